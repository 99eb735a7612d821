"""Means over questions, with intervals from resampling the images that they are about."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.evaluation.bootstrap import image_weights, interval
from skytally.evaluation.metrics import rounded
from skytally.params.qa import ScoreParams
from skytally.qa.score.ledger import Ledger, Sample
from skytally.qa.score.result import (
    AVERAGED,
    GAPS,
    MEASURES,
    Comparison,
    Difference,
    Interval,
    ModelScores,
    Score,
)


class _Values(NamedTuple):
    images: NDArray[np.uint64]
    values: NDArray[np.float64]


def model_scores(ledger: Ledger, params: ScoreParams) -> ModelScores:
    scored = {
        name: _Values(np.asarray(one.images), np.asarray(one.values))
        for name, one in ledger.samples.items()
        if one.values
    }
    counts = {
        name: one.gaps + Counter(scored=len(one.values)) for name, one in ledger.samples.items()
    }
    if categories := [counts[name] for name in AVERAGED if name in counts]:
        counts["average"] = sum(categories, Counter[str]())
    means, intervals = _means(scored), _intervals(scored, params)
    return ModelScores(
        scores={
            name: Score(
                value=means.get(name),
                interval=intervals.get(name),
                **{state: counts[name][state] for state in ("scored", *GAPS)},
            )
            for name in MEASURES
            if name in counts
        },
        averaged=_averaged(scored),
        images=len(ledger.images),
        truncated=ledger.truncated,
        tokens=dict(ledger.tokens),
        judges=tuple(sorted(ledger.judges)),
        fingerprints=tuple(sorted(ledger.fingerprints)),
        questions_hash=ledger.questions_hash(),
    )


def compare(a: str, b: str, ledgers: Mapping[str, Ledger], params: ScoreParams) -> Comparison:
    first, second, changes = {}, {}, {}
    for name in ledgers[a].samples.keys() & ledgers[b].samples.keys():
        before, after = _shared(ledgers[a].samples[name], ledgers[b].samples[name])
        if len(before.values):
            first[name], second[name] = before, after
            changes[name] = _Values(before.images, after.values - before.values)
    means_a, means_b, differences = _means(first), _means(second), _means(changes)
    intervals, averaged = _intervals(changes, params), _averaged(changes)
    sizes = {name: len(one.values) for name, one in changes.items()}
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


def _shared(a: Sample, b: Sample) -> tuple[_Values, _Values]:
    _, in_a, in_b = np.intersect1d(np.asarray(a.keys), np.asarray(b.keys), return_indices=True)
    images = np.asarray(a.images)[in_a]
    return _Values(images, np.asarray(a.values)[in_a]), _Values(images, np.asarray(b.values)[in_b])


def _averaged(measures: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(name for name in AVERAGED if name in measures)


def _means(measures: Mapping[str, _Values]) -> dict[str, float]:
    means = {name: one.values.mean() for name, one in measures.items()}
    if averaged := _averaged(means):
        means["average"] = np.mean([means[name] for name in averaged])
    return {name: rounded(mean) + 0.0 for name, mean in means.items()}  # the sum has no -0.0


def _intervals(measures: Mapping[str, _Values], params: ScoreParams) -> dict[str, Interval | None]:
    # One image shows nothing of how images differ, and nor do questions that name none.
    usable = {
        name: one for name, one in measures.items() if 0 < one.images.min() < one.images.max()
    }
    draws = _resampled(usable, params) if usable and params.resamples else {}
    if (averaged := _averaged(measures)) and averaged == _averaged(draws):
        # A draw that lacks a category is NaN, and left out: its mean would be of something else.
        draws["average"] = np.mean([draws[name] for name in averaged], axis=0)
    return {name: interval(one) for name, one in draws.items()}


def _resampled(
    measures: Mapping[str, _Values], params: ScoreParams
) -> dict[str, NDArray[np.float64]]:
    """Each measure's mean in each draw."""
    images = np.unique(np.concatenate([one.images for one in measures.values()]))
    sums, sizes = np.zeros((2, len(images), len(measures)))
    for column, one in enumerate(measures.values()):
        rows = np.searchsorted(images, one.images)
        sums[:, column] = np.bincount(rows, one.values, len(images))
        sizes[:, column] = np.bincount(rows, minlength=len(images))
    batches = image_weights(len(images), len(measures), params.resamples, params.seed)
    with np.errstate(invalid="ignore"):
        means = np.concatenate([(weights @ sums) / (weights @ sizes) for weights in batches])
    return dict(zip(measures, means.T, strict=True))
