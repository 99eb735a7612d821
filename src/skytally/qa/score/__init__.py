"""Scoring: each model's accuracy and caption metrics, with intervals, and paired differences."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from skytally.evaluation.bootstrap import image_weights, interval
from skytally.evaluation.metrics import rounded
from skytally.params.qa import ScoreParams
from skytally.qa.score.pages import AnswerPages, likely_folders
from skytally.qa.score.report import write_scores
from skytally.qa.score.result import (
    ACCURACIES,
    AVERAGED,
    GAPS,
    MEASURES,
    OVERLAPS,
    Comparison,
    Difference,
    Interval,
    ModelScores,
    Score,
    Scores,
)
from skytally.qa.score.verdicts import MeasureValues, ModelVerdicts, read_verdicts, warnings_about

logger = logging.getLogger(__name__)


def score_verdicts(
    files: Sequence[Path], out: Path, params: ScoreParams, images: Path | None = None
) -> Scores:
    """Score every model in the verdict files, and write the tables, figure and pages to `out`."""
    with closing(AnswerPages()) as pages:
        by_model = read_verdicts(files, pages.add)
        for warning in warnings_about(by_model):
            logger.warning("%s", warning)
        _measure_captions(by_model.values())
        shared = _shared_categories(by_model.values())
        scores = Scores(
            models={name: model_scores(rows, shared, params) for name, rows in by_model.items()},
            comparisons=tuple(compare(*two, by_model, params) for two in combinations(by_model, 2)),
        )
        write_scores(scores, out)
        pages.write(out, [images] if images else likely_folders(files))
    return scores


def _shared_categories(by_model: Iterable[ModelVerdicts]) -> tuple[str, ...]:
    """Return the categories that all were asked and some has a score in, so that averages compare.

    A model with no score in one of them has no average, and leaves the others' as they are.
    """
    each = [verdicts.measures for verdicts in by_model]
    scored = [own for own in each if any(own[name].values for name in own.keys() & AVERAGED)]
    return tuple(
        name
        for name in AVERAGED
        if all(name in own for own in scored) and any(own[name].values for own in scored)
    )


def _measure_captions(by_model: Collection[ModelVerdicts]) -> None:
    waiting = [(verdicts, caption) for verdicts in by_model for caption in verdicts.captions]
    if not waiting:
        return
    from skytally.qa.score.captions import CaptionScorer  # needs the `qa` extra

    scorer = CaptionScorer()
    for verdicts, caption in tqdm(waiting, "Captions", leave=False, disable=None):
        overlaps = scorer.overlaps(caption.reference, caption.candidate) or {}
        for name in OVERLAPS:
            verdicts.measures[name].add(caption.question, overlaps.get(name))


class _Values(NamedTuple):
    images: NDArray[np.uint64]
    values: NDArray[np.float64]


def model_scores(
    verdicts: ModelVerdicts, shared: tuple[str, ...], params: ScoreParams
) -> ModelScores:
    """Return one model's means, with intervals from resampling images."""
    scored = {
        name: _Values(np.asarray(measure.images), np.asarray(measure.values))
        for name, measure in verdicts.measures.items()
        if measure.values
    }
    counts = {
        name: measure.gaps + Counter(scored=len(measure.values) - measure.gaps["abstained"])
        for name, measure in verdicts.measures.items()
    }
    averaged = shared if scored.keys() >= {*shared} else ()
    if categories := [counts[name] for name in averaged or AVERAGED if name in counts]:
        counts["average"] = sum(categories, Counter[str]())
    means, intervals = _means(scored, averaged), _intervals(scored, averaged, params)
    bounds = _bounds(verdicts.measures, averaged)
    return ModelScores(
        scores={
            name: Score(
                value=means.get(name),
                interval=intervals.get(name),
                bounds=bounds.get(name),
                **{state: counts[name][state] for state in ("scored", *GAPS)},
            )
            for name in MEASURES
            if name in counts
        },
        averaged=averaged,
        images=len(verdicts.images),
        truncated=verdicts.truncated,
        tokens=dict(verdicts.tokens),
        judges=tuple(sorted(verdicts.judges)),
        fingerprints=tuple(sorted(verdicts.fingerprints)),
        questions_hash=verdicts.questions_hash(),
    )


def compare(
    a: str, b: str, by_model: Mapping[str, ModelVerdicts], params: ScoreParams
) -> Comparison:
    """Compare two models on the questions that are scored for both."""
    first, second, changes = {}, {}, {}
    for name in by_model[a].measures.keys() & by_model[b].measures.keys():
        before, after = _scored_by_both(by_model[a].measures[name], by_model[b].measures[name])
        if len(before.values):
            first[name], second[name] = before, after
            changes[name] = _Values(before.images, after.values - before.values)
    averaged = tuple(name for name in AVERAGED if name in changes)
    means_a, means_b, differences = (_means(side, averaged) for side in (first, second, changes))
    intervals = _intervals(changes, averaged, params)
    sizes = {name: len(measure.values) for name, measure in changes.items()}
    sizes["average"] = sum(sizes[name] for name in averaged)
    return Comparison(
        a=a,
        b=b,
        averaged=averaged,
        differences={
            name: Difference(
                a=means_a[name],
                b=means_b[name],
                difference=differences[name],
                interval=intervals.get(name),
                questions=sizes[name],
            )
            for name in MEASURES
            if name in differences
        },
    )


def _scored_by_both(a: MeasureValues, b: MeasureValues) -> tuple[_Values, _Values]:
    _, in_a, in_b = np.intersect1d(np.asarray(a.keys), np.asarray(b.keys), return_indices=True)
    images = np.asarray(a.images)[in_a]
    return _Values(images, np.asarray(a.values)[in_a]), _Values(images, np.asarray(b.values)[in_b])


def _means(measures: Mapping[str, _Values], averaged: Sequence[str]) -> dict[str, float]:
    means = {name: measure.values.mean() for name, measure in measures.items()}
    if averaged:
        means["average"] = np.mean([means[name] for name in averaged])
    return {name: rounded(mean) + 0.0 for name, mean in means.items()}  # the sum has no -0.0


def _bounds(measures: Mapping[str, MeasureValues], averaged: Sequence[str]) -> dict[str, Interval]:
    """Return the ends of each accuracy that leaves some answers out."""
    ends = {}
    for name in measures.keys() & ACCURACIES:
        values, gaps = measures[name].values, measures[name].gaps
        left_out = gaps.total() - gaps["abstained"]
        ends[name] = (sum(values) + np.array([0, 100 * left_out])) / (len(values) + left_out)
    if averaged:
        ends["average"] = np.mean([ends[name] for name in averaged], axis=0)
    return {name: (rounded(low), rounded(high)) for name, (low, high) in ends.items() if low < high}


def _intervals(
    measures: Mapping[str, _Values], averaged: Sequence[str], params: ScoreParams
) -> dict[str, Interval | None]:
    # One image shows nothing of how images differ, and nor do questions that name none.
    usable = {
        name: rows for name, rows in measures.items() if 0 < rows.images.min() < rows.images.max()
    }
    draws = _bootstrap_means(usable, params) if usable and params.resamples else {}
    if averaged and draws.keys() >= set(averaged):
        # A draw that lacks a category is NaN, and left out: its mean would be of something else.
        draws["average"] = np.mean([draws[name] for name in averaged], axis=0)
    return {name: interval(means) for name, means in draws.items()}


def _bootstrap_means(
    measures: Mapping[str, _Values], params: ScoreParams
) -> dict[str, NDArray[np.float64]]:
    """Return each measure's mean in each resampling of the images."""
    images = np.unique(np.concatenate([measure.images for measure in measures.values()]))
    sums, sizes = np.zeros((2, len(images), len(measures)))
    for column, measure in enumerate(measures.values()):
        rows = np.searchsorted(images, measure.images)
        sums[:, column] = np.bincount(rows, measure.values, len(images))
        sizes[:, column] = np.bincount(rows, minlength=len(images))
    batches = image_weights(len(images), len(measures), params.resamples, params.seed)
    with np.errstate(invalid="ignore"):
        means = np.concatenate([(weights @ sums) / (weights @ sizes) for weights in batches])
    return dict(zip(measures, means.T, strict=True))
