"""Reporting scores: as files, as a figure, in the terminal and as MLflow runs."""

import shutil
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import read_json
from skytally.core.rendering import drawing
from skytally.core.tables import NO_FIGURE, aligned, as_text, write_table
from skytally.integrations.tracking import Dataset, Outbox, Run, send_or_warn
from skytally.qa.rows import write_json
from skytally.qa.score.result import (
    AVERAGED,
    CAPTION_MEASURES,
    COUNT_ERRORS,
    DETAILS,
    GAPS,
    ModelScores,
    Score,
    Scores,
    metric_name,
    metrics_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RECORD, METRICS, FIGURE = "scores.json", "metrics.json", "accuracy.png"
LONG_TABLE, CAPTION_TABLE, COMPARISON_TABLE = "scores.csv", "captions.csv", "comparison.csv"
ACCURACY_TABLE = "accuracy.csv"
FILES = (RECORD, METRICS, FIGURE, ACCURACY_TABLE, CAPTION_TABLE, LONG_TABLE, COMPARISON_TABLE)

_NO_INTERVAL, _BOUNDS = (None, None), ("at_least", "at_most")

_PANELS = (*AVERAGED, "average")
_LABEL_WIDTH, _LABEL_LINES = 24, 3

_HEADINGS = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "count_absolute_error": "In objects",
    "count_relative_error": "In percent",
}
_GAP_WORDS = {
    "failed": "failed and left out",
    "abstained": "unanswered and scored as zero",
    "unreadable": "undecided and left out",
}
_FEW_IMAGES = 30
_COMPARED = ("average", "meteor", "caption_score")
_SECTIONS = {
    "Accuracy, in percent": (*AVERAGED, "average", "pooled"),
    "Accuracy by type, and by the source of the right answer": DETAILS,
    "Mean error of the counts that were given": COUNT_ERRORS,
    "Captions, from 0 to 100": CAPTION_MEASURES,
}


def write_scores(scores: Scores, folder: Path) -> None:
    """Write the JSON files, the tables and the figure. The same scores give the same bytes."""
    metrics = {model: metrics_of(figures) for model, figures in scores.models.items()}
    write_json(folder / RECORD, asdict(scores))
    write_json(folder / METRICS, metrics)
    _write_wide(scores, (*AVERAGED, "average", "pooled"), folder / ACCURACY_TABLE)
    _write_wide(scores, CAPTION_MEASURES, folder / CAPTION_TABLE)
    write_table(
        ["model", "metric", "value", "low", "high", "coverage", "asked", "scored", *GAPS, *_BOUNDS],
        _long_rows(scores),
        folder / LONG_TABLE,
    )
    write_table(
        ["model_a", "model_b", "metric", "a", "b", "difference", "low", "high", "questions"],
        _comparison_rows(scores),
        folder / COMPARISON_TABLE,
    )
    plot_accuracy(scores, folder / FIGURE)


def _write_wide(scores: Scores, measures: Sequence[str], path: Path) -> None:
    """Write a row for each model that has any of the measures: values, then coverages."""
    names = [*map(metric_name, measures)]
    names += [f"{name}_coverage" for name in names]
    rows = (
        [as_text(model), *map(metrics_of(figures).get, names)]
        for model, figures in scores.models.items()
        if figures.scores.keys() & measures
    )
    write_table(["model", *names], rows, path)


def _long_rows(scores: Scores) -> Iterator[list[object]]:
    for model, measured in scores.models.items():
        for measure, score in measured.scores.items():
            low, high = score.interval or _NO_INTERVAL
            figures, bounds = (score.value, low, high, score.coverage), score.bounds or _NO_INTERVAL
            counts = (score.asked, score.scored, score.failed, score.abstained, score.unreadable)
            yield [as_text(model), metric_name(measure), *figures, *counts, *bounds]


def _comparison_rows(scores: Scores) -> Iterator[list[object]]:
    for pair in scores.comparisons:
        for measure, change in pair.differences.items():
            low, high = change.interval or _NO_INTERVAL
            figures = (change.a, change.b, change.difference, low, high, change.questions)
            yield [as_text(pair.a), as_text(pair.b), metric_name(measure), *figures]


def plot_accuracy(scores: Scores, path: Path) -> None:
    """Draw a panel for each category and the average, with a bar for each model."""
    names, models = _axis_labels(list(scores.models)), list(scores.models.values())
    lines = max((name.count("\n") + 1 for name in names), default=1)
    with drawing(path, (12, 2 + 2 * max(len(names), 1) * max(0.34, 0.17 * lines))) as figure:
        panels = figure.subplots(2, 3, sharey=True)
        for axes, measure in zip(panels.flat, _PANELS, strict=True):
            for row, model in enumerate(models):
                _draw_bar(axes, row, model, measure)
            # The figures stand to the right of the scale, where no bar can hide them.
            axes.set(xlim=(0, 155), xticks=range(0, 101, 25), ylim=(max(len(names), 1) - 0.5, -0.5))
            axes.spines["bottom"].set_bounds(0, 100)
            axes.set_yticks(range(len(names)), names, fontsize=9)
            axes.set_title(measure.capitalize(), loc="left")
            axes.grid(axis="x", color="0.9")
            axes.set_axisbelow(True)
        title = "Accuracy in percent, with 95% intervals by image"
        figure.suptitle(title if names else "There are no answers")


def _draw_bar(axes: "Axes", row: int, model: ModelScores, measure: str) -> None:
    score = model.scores.get(measure)
    if score is None or score.value is None:
        note = "not asked" if score is None else f"none of {score.asked:,} scored"
        axes.text(2, row, note, va="center", fontsize=8, color="0.35", style="italic")
        return
    axes.barh(row, score.value, 0.62, color=f"C{row}", alpha=0.8)
    if score.interval:
        axes.plot(score.interval, (row, row), "k|-", linewidth=1, markersize=6, clip_on=False)
    note = f"{score.counted:,} of {score.asked:,} scored"
    if measure == "average" and len(model.averaged) < len(AVERAGED):
        note = f"only {len(model.averaged)} of {len(AVERAGED)} categories"
    axes.text(104, row, f"{score.value:.1f}", va="bottom", fontsize=9, weight="bold")
    axes.text(104, row + 0.04, note, va="top", fontsize=6.5, color="0.35")


def _axis_labels(names: Sequence[str]) -> list[str]:
    """Shorten long names in the middle, and number them all if two then look alike."""
    half = _LABEL_WIDTH * _LABEL_LINES // 2 - 3
    short = [f"{name[:half]}…{name[-half:]}" if len(name) > 2 * half else name for name in names]
    if len(set(short)) < len(short):
        short = [f"{number}. {name}" for number, name in enumerate(short, 1)]
    return [textwrap.fill(name, _LABEL_WIDTH) for name in short]


def score_lines(scores: Scores) -> Iterator[str]:
    """Yield the scores as tables and notes for the terminal."""
    for title, measures in _SECTIONS.items():
        if rows := _table(scores, measures):
            yield from (title, "", *aligned(rows), "")
    if scores.comparisons:
        yield from ("Differences, on the questions that are scored for both", "")
        yield from aligned(_differences(scores))
        yield from ("Where the interval includes 0, other images could reverse the difference.", "")
    for name, model in scores.models.items():
        yield f"{name}: {'; '.join(_notes(model))}"
    if any(score.bounds for model in scores.models.values() for score in model.scores.values()):
        yield "The bounds take all that is left out as wrong, and as correct."
    averages = {name: m.scores["average"] for name, m in scores.models.items() if m.averaged}
    for (a, first), (b, second) in combinations(averages.items(), 2):
        ends = [score.bounds or (score.value or 0,) * 2 for score in (first, second)]
        if (first.bounds or second.bounds) and max(e[0] for e in ends) <= min(e[1] for e in ends):
            yield f"{a} and {b} can't be ranked: what is left out could reverse their order."
    if any(1 < model.images < _FEW_IMAGES for model in scores.models.values()):
        yield f"With fewer than {_FEW_IMAGES} images, the intervals are too narrow."


def _table(scores: Scores, measures: Sequence[str]) -> list[list[str]]:
    models = {
        name: model for name, model in scores.models.items() if model.scores.keys() & measures
    }
    shown = [name for name in measures if any(name in model.scores for model in models.values())]
    rows = []
    for name, model in models.items():
        values, intervals, bounds, counts = zip(
            *(_cells(model.scores.get(measure)) for measure in shown), strict=True
        )
        rows.append([name, *values])
        if set(intervals) != {NO_FIGURE}:
            rows.append(["  95% interval", *intervals])
        if set(bounds) != {NO_FIGURE}:
            rows.append(["  bounds", *bounds])
        rows.append(["  scored", *counts])
    return [["Model", *map(heading, shown)], *rows] if rows else []


def _cells(score: Score | None) -> tuple[str, ...]:
    if score is None:
        return (NO_FIGURE,) * 4
    spans = (score.interval, score.bounds)
    return (
        NO_FIGURE if score.value is None else f"{score.value:.1f}",
        *("{:.1f}-{:.1f}".format(*ends) if ends else NO_FIGURE for ends in spans),
        f"{score.counted}/{score.asked}",
    )


def _differences(scores: Scores) -> list[list[str]]:
    rows = [["A, B", "Metric", "A", "B", "B - A", "95% interval", "Questions"]]
    for pair in scores.comparisons:
        names = f"{pair.a}, {pair.b}"
        if not pair.differences:
            rows.append([names, *[NO_FIGURE] * 5, "0"])
        for measure in [name for name in _COMPARED if name in pair.differences]:
            change, title = pair.differences[measure], heading(measure)
            if measure == "average" and pair.averaged != AVERAGED:
                title = f"Average of {len(pair.averaged)}"
            span = "{:+.1f} to {:+.1f}".format(*change.interval) if change.interval else NO_FIGURE
            figures = (f"{change.a:.1f}", f"{change.b:.1f}", f"{change.difference:+.1f}")
            rows.append([names, title, *figures, span, str(change.questions)])
            names = ""
    return rows


def _notes(model: ModelScores) -> Iterator[str]:
    for kind, measure in {"questions": "pooled", "captions": "meteor"}.items():
        if score := model.scores.get(measure):
            gaps = (f"{n} {_GAP_WORDS[gap]}" for gap in GAPS if (n := getattr(score, gap)))
            yield ", ".join([f"{score.counted} of {score.asked} {kind} scored", *gaps])
    if model.averaged and model.averaged != AVERAGED:
        yield f"the average is of {', '.join(model.averaged)} only"
    if model.truncated:
        yield f"{model.truncated} cut off"
    if model.judges:
        yield f"judged by {', '.join(model.judges)}"
    if model.tokens:
        yield "{input} tokens in, {output} out".format_map(model.tokens)


def heading(measure: str) -> str:
    spoken = measure.removeprefix("type_").replace("source_", "from_").replace("_", " ")
    return _HEADINGS.get(measure, spoken.capitalize())


def log_scores(
    out: Path, runs: Path, run_of: Callable[[str], Run], artifacts: Sequence[Path] = ()
) -> None:
    """Log one MLflow run for each model scored in `out`, with its files and the `artifacts`.

    `run_of` gives what the caller knows of a model's run.
    """
    for name, model in _read_scores(out / RECORD).models.items():
        run = run_of(name)
        scored = {
            "params": run.params | _run_params(name, model),
            "metrics": metrics_of(model),
            "tags": {"task": "qa"} | run.tags,
            "dataset": run.dataset or Dataset(name="questions", digest=model.questions_hash),
        }
        with Outbox(runs).adding(run.model_copy(update=scored)) as folder:
            for file in (*(out / written for written in FILES), *artifacts):
                shutil.copyfile(file, folder / file.name)
    send_or_warn(runs)


def _read_scores(path: Path) -> Scores:
    try:
        return TypeAdapter(Scores).validate_python(read_json(path))
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged, or from a later SkyTally; upgrade, or score again"
        ) from error


def _run_params(name: str, model: ModelScores) -> dict[str, str]:
    known = {
        "model": name,
        "judges": ", ".join(model.judges),
        "fingerprint": ", ".join(model.fingerprints),
        "questions.hash": model.questions_hash,
        "averaged": ", ".join(model.averaged),
    }
    return {key: value for key, value in known.items() if value}
