"""RSVLM-QA's figure 3: each model's accuracy in each category, here with intervals and coverage."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes

from skytally.qa.score.result import AVERAGED, ModelScores, Scores
from skytally.reports.figures import drawing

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
