"""The files that `qa score` leaves. The same verdicts give the same bytes."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from matplotlib.axes import Axes

from skytally.core.figures import drawing
from skytally.core.files import replacing
from skytally.core.tables import as_text, write_table
from skytally.qa.score import result
from skytally.qa.score.result import AVERAGED, GAPS, ModelScores, Scores, metric_name, metrics_of

_NO_INTERVAL = (None, None)


def write_scores(scores: Scores, folder: Path) -> None:
    metrics = {model: metrics_of(one) for model, one in scores.models.items()}
    for name, content in {result.RECORD: asdict(scores), result.METRICS: metrics}.items():
        with replacing(folder / name) as partial:
            partial.write_text(json.dumps(content, indent=2) + "\n", encoding="ascii")
    _write_wide(scores, (*result.AVERAGED, "average", "pooled"), folder / result.ACCURACY_TABLE)
    _write_wide(scores, result.CAPTION_MEASURES, folder / result.CAPTION_TABLE)
    write_table(
        ["model", "metric", "value", "low", "high", "coverage", "asked", "scored", *GAPS],
        _long_rows(scores),
        folder / result.LONG_TABLE,
    )
    write_table(
        ["model_a", "model_b", "metric", "a", "b", "difference", "low", "high", "questions"],
        _comparison_rows(scores),
        folder / result.COMPARISON_TABLE,
    )
    plot_accuracy(scores, folder / result.FIGURE)


def _write_wide(scores: Scores, measures: Sequence[str], path: Path) -> None:
    """A row for each model that was asked for any of the measures: values, then coverages."""
    names = [*map(metric_name, measures)]
    names += [f"{name}_coverage" for name in names]
    rows = (
        [as_text(model), *map(metrics_of(one).get, names)]
        for model, one in scores.models.items()
        if one.scores.keys() & measures
    )
    write_table(["model", *names], rows, path)


def _long_rows(scores: Scores) -> Iterator[list[object]]:
    for model, measured in scores.models.items():
        for measure, one in measured.scores.items():
            yield [
                *(as_text(model), metric_name(measure), one.value, *(one.interval or _NO_INTERVAL)),
                *(one.coverage, one.asked, one.scored, one.failed, one.abstained, one.unreadable),
            ]


def _comparison_rows(scores: Scores) -> Iterator[list[object]]:
    for pair in scores.comparisons:
        for measure, one in pair.differences.items():
            yield [
                *(as_text(pair.a), as_text(pair.b), metric_name(measure)),
                *(one.a, one.b, one.difference, *(one.interval or _NO_INTERVAL), one.questions),
            ]


_PANELS = (*AVERAGED, "average")
_LINE, _LINES = 24, 3


def plot_accuracy(scores: Scores, path: Path) -> None:
    names, models = _labels(list(scores.models)), list(scores.models.values())
    lines = max((name.count("\n") + 1 for name in names), default=1)
    with drawing(path, (12, 2 + 2 * max(len(names), 1) * max(0.34, 0.17 * lines))) as figure:
        panels = figure.subplots(2, 3, sharey=True)
        for axes, measure in zip(panels.flat, _PANELS, strict=True):
            for row, model in enumerate(models):
                _bar(axes, row, model, measure)
            # The figures stand to the right of the scale, where no bar can hide them.
            axes.set(xlim=(0, 155), xticks=range(0, 101, 25), ylim=(max(len(names), 1) - 0.5, -0.5))
            axes.spines["bottom"].set_bounds(0, 100)
            axes.set_yticks(range(len(names)), names, fontsize=9)
            axes.set_title(measure.capitalize(), loc="left")
            axes.grid(axis="x", color="0.9")
            axes.set_axisbelow(True)
        title = "Accuracy in percent, with 95% intervals by image"
        figure.suptitle(title if names else "There are no answers")


def _bar(axes: Axes, row: int, model: ModelScores, measure: str) -> None:
    score = model.scores.get(measure)
    if score is None or score.value is None:
        note = "not asked" if score is None else f"none of {score.asked:,} scored"
        axes.text(2, row, note, va="center", fontsize=8, color="0.35", style="italic")
        return
    axes.barh(row, score.value, 0.62, color=f"C{row}", alpha=0.8)
    if score.interval:
        axes.plot(score.interval, (row, row), "k|-", linewidth=1, markersize=6, clip_on=False)
    note = f"{score.scored:,} of {score.asked:,} scored"
    if measure == "average" and len(model.averaged) < len(AVERAGED):
        note = f"only {len(model.averaged)} of {len(AVERAGED)} categories"
    axes.text(104, row, f"{score.value:.1f}", va="bottom", fontsize=9, weight="bold")
    axes.text(104, row + 0.04, note, va="top", fontsize=6.5, color="0.35")


def _labels(names: Sequence[str]) -> list[str]:
    """Long names lose their middle. If two then look alike, all are numbered as in the tables."""
    half = _LINE * _LINES // 2 - 3
    short = [f"{name[:half]}…{name[-half:]}" if len(name) > 2 * half else name for name in names]
    if len(set(short)) < len(short):
        short = [f"{number}. {name}" for number, name in enumerate(short, 1)]
    return [textwrap.fill(name, _LINE) for name in short]
