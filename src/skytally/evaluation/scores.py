"""Every figure of an evaluation, from its images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skytally.evaluation.average_precision import average_precisions
from skytally.evaluation.bootstrap import interval, resampled_means
from skytally.evaluation.images import Scene, have_masks
from skytally.evaluation.metrics import (
    TASKS,
    Figures,
    Tallies,
    Totals,
    class_figures,
    class_mean,
    group_means,
    plain,
    tally_scenes,
)
from skytally.evaluation.pairing import ERRORS, greedy, overlaps
from skytally.params.recognition import EvaluateParams

THRESHOLDS = np.arange(51) / 50


def sweep(scenes: Sequence[Scene], classes: Sequence[str], least: float) -> NDArray[np.float64]:
    """F1 by threshold and class, as if the predictions below each had never been made."""
    positions = {name: position for position, name in enumerate(classes)}
    truth = np.zeros(len(classes))
    # What changes as the threshold comes down to each level.
    right, judged = np.zeros((2, len(THRESHOLDS), len(classes)))
    for scene in scenes:
        for name in scene.truth.objects.labels:
            truth[positions[name]] += 1
        if not scene.found:
            continue
        _, options, in_crowd = overlaps(scene.found, scene.truth, least)
        levels = _levels(scene.found.scores).tolist()
        columns = [positions[name] for name in scene.found.labels]
        for row, cell in enumerate(zip(levels, columns, strict=True)):
            judged[cell] += row not in in_crowd
        # A prediction that joins can take another's object, so each level is matched anew.
        before: set[int] = set()
        for level in sorted({levels[row] for row in options}, reverse=True):
            after = set(greedy(one for one in options.items() if levels[one[0]] >= level))
            for row in before ^ after:
                change = 1 if row in after else -1
                right[level, columns[row]] += change
                if row in in_crowd:
                    judged[level, columns[row]] += change
            before = after
    right, judged = (changes[::-1].cumsum(axis=0)[::-1] for changes in (right, judged))
    return class_figures({"truth": truth, "box_tp": right, "box_fp": judged - right})["box_f1"]


def at_level(scene: Scene, level: int) -> Scene:
    """With only the predictions that reach `THRESHOLDS[level]`."""
    if not scene.found:
        return scene
    kept = np.flatnonzero(_levels(scene.found.scores) >= level)
    return replace(scene, found=scene.found.select(kept))


def _levels(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """The highest threshold that each score reaches. The first keeps all, also a cosine below 0."""
    return np.searchsorted(THRESHOLDS[1:], scores, side="right")


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    scenes: Sequence[Scene]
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


def score_scenes(
    scenes: Sequence[Scene],
    groups: Mapping[str, Sequence[str]],
    params: EvaluateParams,
    at_best_threshold: bool,
) -> Scores:
    classes, boxes, masks = groups["all"], scenes[0].found is not None, have_masks(scenes)
    swept = sweep(scenes, classes, params.iou) if boxes else None
    threshold = None
    if swept is not None and at_best_threshold:
        best = int(class_mean(swept).round(9).argmax())
        scenes, threshold = [at_level(scene, best) for scene in scenes], float(THRESHOLDS[best])

    tallies, errors = tally_scenes(scenes, classes, params.iou, masks)
    totals = tallies.totals()
    figures = class_figures(totals)
    if boxes:
        figures |= average_precisions(scenes, classes, params, masks)
    true = {name for name, count in zip(classes, totals["truth"], strict=True) if count}
    groups = {group: members for group, members in groups.items() if true.intersection(members)}
    draws = resampled_means(tallies, groups, params.resamples, params.seed)
    return Scores(
        scenes=scenes,
        groups=groups,
        tallies=tallies,
        means={group: plain(one) for group, one in group_means(figures, classes, groups).items()},
        intervals={
            group: {name: ends for name, one in means.items() if (ends := interval(one))}
            for group, means in draws.items()
        },
        per_class={
            name: _of_class(position, figures, totals)
            for position, name in enumerate(classes)
            if any(column[position] for column in totals.values())
        },
        errors={kind: errors[kind] for kind in ERRORS} if boxes else {},
        swept=swept,
        threshold=threshold,
    )


def _of_class(position: int, figures: Figures, totals: Totals) -> dict[str, float]:
    sums = {name: int(column[position]) for name, column in totals.items()}
    record: dict[str, float] = {"truth": sums["truth"]}
    record |= plain({name: by_class[position] for name, by_class in figures.items()})
    for task in TASKS:
        if (right := sums.get(f"{task}_tp")) is not None:
            record[f"{task}_tp"], record[f"{task}_fp"] = right, sums[f"{task}_fp"]
            record[f"{task}_fn"] = sums["truth"] - right
    return record
