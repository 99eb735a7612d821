"""The files that `qa score` leaves. The same verdicts give the same bytes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from skytally.files import replacing
from skytally.qa.score import result
from skytally.qa.score.result import GAPS, Scores, metric_name, metrics_of
from skytally.reports.grids import write_table
from skytally.reports.qa_score_plot import plot_accuracy
from skytally.reports.table import as_text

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
