"""A table's figures, from its runs' scores, and the table as lines for the terminal."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from skytally.core.tables import NO_FIGURE, aligned
from skytally.evaluation.text import HEADINGS
from skytally.pipeline.tables.catalog import Columns, Line
from skytally.qa.score.report import heading

Scores = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """`interval` is for one run, and `deviation` over repeats."""

    paper: float | None
    value: float | None = None
    interval: Sequence[float] | None = None
    bounds: Sequence[float] | None = None
    deviation: float | None = None


@dataclass(frozen=True)
class Outcome:
    """One row on one data set. `not_run` says why it has no figures."""

    row: str
    data: str
    about: str | None
    cells: dict[str, Cell]
    paper_deviation: float | None
    swaps: dict[str, str]
    experiments: list[str]
    not_run: str | None = None
    images: int | None = None
    failed_images: int = 0
    averaged: Sequence[str] = ()


def outcome_of(
    line: Line, names: list[str], scores: Sequence[Scores], not_run: str | None
) -> Outcome:
    cells = dict(zip(line.columns.metrics, map(Cell, line.paper), strict=True))
    known = line.name, line.data, line.columns.about, cells, line.deviation, line.swaps, names
    if not_run or not all(scores):
        return Outcome(*known, not_run or "nothing that it looks for is labelled here")
    first, *_ = scores = [next(iter(s["models"].values())) if "models" in s else s for s in scores]
    for metric, cell in cells.items():
        each = [_cell(cell, one, metric, line.columns) for one in scores]
        values = [one.value for one in each if one.value is not None]
        cells[metric] = each[0]
        if len(values) > 1:
            cells[metric] = Cell(
                cell.paper, statistics.mean(values), deviation=statistics.stdev(values)
            )
    if "averaged" in first:
        return Outcome(*known, images=first["images"], averaged=first["averaged"])
    coverages = [one["coverage"]["predictions"] for one in scores]
    failed = max(coverage["images"] - coverage["done"] for coverage in coverages)
    return Outcome(*known, images=coverages[0]["images"], failed_images=failed)


def _cell(cell: Cell, scores: Scores, metric: str, columns: Columns) -> Cell:
    if "averaged" in scores:
        score = scores["scores"].get(metric, {})
        return replace(cell, **{key: score.get(key) for key in ("value", "interval", "bounds")})
    if columns.of_class:
        return replace(cell, value=scores["per_class"].get(columns.of_class, {}).get(metric))
    means = scores["groups"].get(columns.of_group, {}) if columns.of_group else scores
    interval = scores["intervals"].get(columns.of_group or "all", {}).get(metric)
    return replace(cell, value=means.get(metric), interval=interval)


def with_comparable_averages(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Drop an average that lacks a type which another row's has."""
    every = {name for outcome in outcomes for name in outcome.averaged}
    return [
        replace(outcome, cells=outcome.cells | {"average": Cell(outcome.cells["average"].paper)})
        if "average" in outcome.cells and set(outcome.averaged) != every
        else outcome
        for outcome in outcomes
    ]


def table_lines(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for (data, about), grouped in groupby(outcomes, lambda outcome: (outcome.data, outcome.about)):
        block = list(grouped)
        rows = [[", ".join(filter(None, (data, about))), *map(_heading, block[0].cells), "Images"]]
        for outcome in block:
            rows += _rows(outcome)
        yield from (*map(str.rstrip, aligned(rows)), "")
        for outcome in block:
            if outcome.not_run:
                yield f"{outcome.row}: not run; {outcome.not_run}"
                continue
            notes = [f"with {other} for {part}" for part, other in outcome.swaps.items()]
            if outcome.failed_images:
                notes.append(f"{outcome.failed_images} images failed, and count as missed")
            if notes:
                yield f"{outcome.row}: {', '.join(notes)}"
        yield ""


def _rows(outcome: Outcome) -> Iterator[list[str]]:
    cells = outcome.cells
    if outcome.not_run:
        yield [outcome.row, *["not run"] * len(cells), ""]
    else:
        figures = (_figure(name, cell.value, cell.deviation) for name, cell in cells.items())
        yield [outcome.row + " *" * bool(outcome.swaps), *figures, str(outcome.images)]
    for title, key in (("  95% interval", "interval"), ("  bounds", "bounds")):
        if any(spans := [getattr(cell, key) for cell in cells.values()]):
            yield [title, *("{:.1f}-{:.1f}".format(*s) if s else NO_FIGURE for s in spans), ""]
    if any(cell.paper is not None for cell in cells.values()):
        papers = (_figure(name, c.paper, outcome.paper_deviation) for name, c in cells.items())
        yield ["  the paper", *papers, ""]


def _figure(metric: str, value: float | None, deviation: float | None) -> str:
    if value is None:
        return NO_FIGURE
    figure = f"{value:.2f}" if metric == "threshold" else f"{value:.1f}"
    return figure if deviation is None else f"{figure} ± {deviation:.2f}"


def _heading(metric: str) -> str:
    return HEADINGS.get(metric) or heading(metric)
