"""The plots of `evaluate --out`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from skytally.core.rendering import drawing
from skytally.evaluation.gallery import OUTCOMES
from skytally.evaluation.metrics import class_mean
from skytally.evaluation.result import Evaluation
from skytally.evaluation.scores import THRESHOLDS, Scores
from skytally.evaluation.text import HEADINGS

_MAX_BARS, _MAX_CURVES, _INCHES_WIDE = 30, 10, 8.5
_LEGEND_ANCHOR = (1.01, 1)


def write_plots(evaluation: Evaluation, scores: Scores, folder: Path) -> None:
    bars = len(_commonest(evaluation, _MAX_BARS))
    with drawing(folder / "per_class.png", (_INCHES_WIDE, 1.6 + 0.45 * bars)) as figure:
        _plot_per_class(figure.subplots(), evaluation)
    if evaluation.errors:
        with drawing(folder / "errors.png", (_INCHES_WIDE, 3)) as figure:
            _plot_errors(figure.subplots(), evaluation)
    if scores.swept is not None:
        with drawing(folder / "thresholds.png", (_INCHES_WIDE, 4.5)) as figure:
            _plot_thresholds(figure.subplots(), evaluation, scores)


def _plot_per_class(axes: Axes, evaluation: Evaluation) -> None:
    records, names = evaluation.per_class, _commonest(evaluation, _MAX_BARS)
    shown = ("count_f1", "box_f1", "mask_f1", "proposal_recall")
    metrics = [metric for metric in shown if metric in evaluation.metrics]
    rows, thickness = np.arange(len(names)), 0.8 / len(metrics)
    for index, metric in enumerate(metrics):
        places = rows - 0.4 + (index + 0.5) * thickness
        values = [records[name][metric] for name in names]
        bars = axes.barh(places, values, thickness, label=HEADINGS[metric])
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=6)
    axes.set_yticks(rows, [f"{_shortened(name)} ({records[name]['truth']})" for name in names])
    axes.set(xlim=(0, 105), ylim=(len(names) - 0.5, -0.5), xlabel="Percent")
    axes.set_title("The commonest classes, with their numbers of true objects")
    axes.legend(loc="upper left", bbox_to_anchor=_LEGEND_ANCHOR, frameon=False)


def _plot_errors(axes: Axes, evaluation: Evaluation) -> None:
    errors, total = evaluation.errors, sum(evaluation.errors.values())
    names = [f"{kind}: {OUTCOMES[kind].meaning}" for kind in errors]
    colours = [OUTCOMES[kind].colour for kind in errors]
    bars = axes.barh(names, list(errors.values()), color=colours, edgecolor="black", linewidth=0.5)
    axes.bar_label(bars, [f"{n:,} ({n / max(total, 1):.0%})" for n in errors.values()], padding=4)
    axes.set(xlim=(0, 1.25 * max(1, *errors.values())), title=f"Box errors: {total:,}", xticks=[])
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()


def _plot_thresholds(axes: Axes, evaluation: Evaluation, scores: Scores) -> None:
    assert scores.swept is not None
    names, mean = _commonest(evaluation, _MAX_CURVES), class_mean(scores.swept)
    curves = scores.swept[:, [scores.tallies.classes.index(name) for name in names]]
    lines = axes.plot(THRESHOLDS, mean, color="black", linewidth=2.5, zorder=3)
    lines += axes.plot(THRESHOLDS, curves, linewidth=1)
    best = int(mean.round(9).argmax())
    axes.axvline(THRESHOLDS[best], color="black", linestyle="--", linewidth=1)
    axes.set(xlim=(-0.01, 1), ylim=(0, 102), xlabel="Lowest score kept", ylabel="Box F1, percent")
    axes.set_title(f"The mean is highest at {THRESHOLDS[best]:.2f}, with {mean[best]:.1f}")
    labels = ["mean of all classes", *map(_shortened, names)]
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=_LEGEND_ANCHOR, frameon=False)


def _commonest(evaluation: Evaluation, limit: int) -> list[str]:
    """Return the classes with the most true objects."""
    true = {name: row["truth"] for name, row in evaluation.per_class.items() if row["truth"]}
    return sorted(true, key=lambda name: -true[name])[:limit]


def _shortened(name: str) -> str:
    line = " ".join(name.split())
    return line if len(line) <= 28 else f"{line[:27]}…"
