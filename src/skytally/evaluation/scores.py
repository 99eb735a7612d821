"""Scoring paired images: the threshold sweep, then every metric with its interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skytally.evaluation.bootstrap import interval, resampled_means
from skytally.evaluation.metrics import (
    TASKS,
    MetricArrays,
    Tallies,
    Totals,
    average_precisions,
    class_mean,
    class_metrics,
    defined_metrics,
    group_means,
    tally_images,
)
from skytally.evaluation.pairing import ERRORS, EvalImage, have_masks, match_greedily, overlaps
from skytally.params.recognition import EvaluateParams

THRESHOLDS = np.arange(51) / 50


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    images: Sequence[EvalImage]
    """As scored: without the predictions below `threshold`."""
    groups: Mapping[str, Sequence[str]]
    tallies: Tallies
    means: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, tuple[float, float]]]
    per_class: dict[str, dict[str, float]]
    errors: dict[str, int]
    swept: NDArray[np.float64] | None
    """Box F1 by threshold and class, where there are predictions."""
    threshold: float | None


def score_images(
    images: Sequence[EvalImage],
    groups: Mapping[str, Sequence[str]],
    params: EvaluateParams,
    at_best_threshold: bool,
) -> Scores:
    """Score the classes in `groups["all"]`, if asked at the threshold with the best box F1."""
    classes, boxes, masks = groups["all"], images[0].predicted is not None, have_masks(images)
    swept = sweep(images, classes, params.iou) if boxes else None
    threshold = None
    if swept is not None and at_best_threshold:
        best = int(class_mean(swept).round(9).argmax())
        images = [above_threshold(image, best) for image in images]
        threshold = float(THRESHOLDS[best])

    tallies, errors = tally_images(images, classes, params.iou, masks)
    totals = tallies.totals()
    metrics = class_metrics(totals)
    if boxes:
        metrics |= average_precisions(images, classes, params, masks)
    true = {name for name, count in zip(classes, totals["truth"], strict=True) if count}
    groups = {group: members for group, members in groups.items() if true.intersection(members)}
    means = group_means(metrics, classes, groups)
    draws = resampled_means(tallies, groups, params.resamples, params.seed)
    return Scores(
        images=images,
        groups=groups,
        tallies=tallies,
        means={group: defined_metrics(values) for group, values in means.items()},
        intervals={
            group: {name: ends for name, values in drawn.items() if (ends := interval(values))}
            for group, drawn in draws.items()
        },
        per_class={
            name: _class_record(position, metrics, totals)
            for position, name in enumerate(classes)
            if any(column[position] for column in totals.values())
        },
        errors={kind: errors[kind] for kind in ERRORS} if boxes else {},
        swept=swept,
        threshold=threshold,
    )


def _class_record(position: int, metrics: MetricArrays, totals: Totals) -> dict[str, float]:
    sums = {name: int(column[position]) for name, column in totals.items()}
    record: dict[str, float] = {"truth": sums["truth"]}
    record |= defined_metrics({name: by_class[position] for name, by_class in metrics.items()})
    for task in TASKS:
        if (right := sums.get(f"{task}_tp")) is not None:
            record[f"{task}_tp"], record[f"{task}_fp"] = right, sums[f"{task}_fp"]
            record[f"{task}_fn"] = sums["truth"] - right
    return record


def sweep(
    images: Sequence[EvalImage], classes: Sequence[str], min_iou: float
) -> NDArray[np.float64]:
    """Return box F1 by threshold and class, dropping the predictions below each threshold."""
    positions = {name: position for position, name in enumerate(classes)}
    truth = np.zeros(len(classes))
    # What changes as the threshold comes down to each level.
    right, judged = np.zeros((2, len(THRESHOLDS), len(classes)))
    for image in images:
        for name in image.truth.objects.labels:
            truth[positions[name]] += 1
        if not image.predicted:
            continue
        _, options, in_crowd = overlaps(image.predicted, image.truth, min_iou)
        levels = _threshold_levels(image.predicted.scores).tolist()
        columns = [positions[name] for name in image.predicted.labels]
        for row, cell in enumerate(zip(levels, columns, strict=True)):
            judged[cell] += row not in in_crowd
        # A prediction that joins can take another's object, so each level is matched anew.
        before: set[int] = set()
        for level in sorted({levels[row] for row in options}, reverse=True):
            after = set(
                match_greedily(item for item in options.items() if levels[item[0]] >= level)
            )
            for row in before ^ after:
                change = 1 if row in after else -1
                right[level, columns[row]] += change
                if row in in_crowd:
                    judged[level, columns[row]] += change
            before = after
    right, judged = (changes[::-1].cumsum(axis=0)[::-1] for changes in (right, judged))
    return class_metrics({"truth": truth, "box_tp": right, "box_fp": judged - right})["box_f1"]


def above_threshold(image: EvalImage, level: int) -> EvalImage:
    """Keep only the predictions whose score reaches `THRESHOLDS[level]`."""
    if not image.predicted:
        return image
    kept = np.flatnonzero(_threshold_levels(image.predicted.scores) >= level)
    return replace(image, predicted=image.predicted.select(kept))


def _threshold_levels(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the index of the highest threshold that each score reaches, and 0 for one below 0."""
    return np.searchsorted(THRESHOLDS[1:], scores, side="right")
