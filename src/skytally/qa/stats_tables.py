"""A data set's statistics as the paper's three tables, for the terminal or as files."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any, NamedTuple

from skytally.core.files import replacing
from skytally.core.tables import NO_FIGURE, aligned, write_table
from skytally.qa.stats import PerImage, Stats, TypeStats

_MOST_NAMED = 10


class _Table(NamedTuple):
    header: list[str]
    rows: list[tuple[Any, ...]]


def stats_lines(stats: Stats) -> Iterator[str]:
    for header, rows in _tables(stats).values():
        yield from aligned([[*map(_cell, row)] for row in (header, *rows)])
        yield ""
    yield "The total's words per answer leave out the captions."


def unknown_types_warning(stats: Stats) -> str:
    commonest = Counter(stats.unknown_types).most_common(_MOST_NAMED)
    named = [f"{name[:60]!r} ({count})" for name, count in commonest]
    named += ["..."] * (len(stats.unknown_types) > _MOST_NAMED)
    return f"unknown question types count as `other`: {', '.join(named)}"


def write_stats(stats: Stats, folder: Path) -> None:
    with replacing(folder / "stats.json") as partial:
        partial.write_text(json.dumps(asdict(stats), indent=2) + "\n", encoding="ascii")
    for name, (header, rows) in _tables(stats).items():
        write_table(header, rows, folder / name)


def _tables(stats: Stats) -> dict[str, _Table]:
    return {
        "overall.csv": _Table(["metric", "value"], list(asdict(stats.overall).items())),
        "annotations.csv": _Table(
            ["per_image", *(field.name for field in fields(PerImage))],
            [(name, *astuple(one)) for name, one in stats.annotations.items()],
        ),
        "question-types.csv": _Table(
            ["type", *(field.name for field in fields(TypeStats))],
            [(name, *astuple(one)) for name, one in (stats.types | {"total": stats.total}).items()],
        ),
    }


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value.replace("_", " ").capitalize()
    if value is None:
        return NO_FIGURE
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
