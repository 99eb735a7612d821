"""Precision, recall and F1, from sums for each image and class."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from scipy import sparse

from skytally.core.instances import Instances, Rle
from skytally.datasets.labelled import LabelledImage
from skytally.evaluation.images import Scene
from skytally.evaluation.pairing import box_outcomes, greedy, overlaps, proposed

Totals = Mapping[str, NDArray[np.float64]]
_Sums = dict[str, Counter[str]]


@dataclass(frozen=True, eq=False)
class Tallies:
    images: tuple[str, ...]
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    rows: NDArray[np.float64]
    """An image's position, a class's, and then the columns. Rows of zeros are left out."""

    def totals(self, weights: NDArray[np.float64] | None = None) -> Totals:
        """Each column by class. With weights, (draws, images), it is by draw and class."""
        images, classes, values = self.rows[:, 0], self.rows[:, 1], self.rows[:, 2:]
        cells, shape = (images.astype(int), classes.astype(int)), len(self.classes)
        weights = np.ones(len(self.images)) if weights is None else weights
        return {
            column: weights @ sparse.csr_array((sums, cells), shape=(len(self.images), shape))
            for column, sums in zip(self.columns, values.T, strict=True)
        }


class Tallied(NamedTuple):
    tallies: Tallies
    errors: Counter[str]


def tally_scenes(
    scenes: Sequence[Scene], classes: Sequence[str], least: float, masks: bool
) -> Tallied:
    positions = {name: position for position, name in enumerate(classes)}
    errors: Counter[str] = Counter()
    rows = []
    for number, scene in enumerate(scenes):
        truth, found = scene.truth, scene.found
        sums = {"truth": Counter(truth.objects.labels)}
        if found is not None or scene.counted is not None:
            sums |= _counts(scene, sums["truth"])
        if found is not None:
            outcomes = box_outcomes(found, truth, least)
            errors.update(outcomes.found + [one for one in outcomes.truth if one == "Miss"])
            sums |= _boxes(found, outcomes.found)
            if masks:
                sums |= _masks(found, truth, least) | _pixels(found, truth)
        if scene.proposals is not None:
            hits = proposed(scene.proposals, truth.objects, least)
            sums["proposal_tp"] = Counter(truth.objects.labels[row] for row in hits)
        present = {name for column in sums.values() for name, n in column.items() if n}
        rows += [
            [number, positions[name], *(column[name] for column in sums.values())]
            for name in sorted(present, key=positions.__getitem__)
        ]
    names = tuple(scene.truth.name for scene in scenes)
    return Tallied(Tallies(names, tuple(classes), tuple(sums), np.array(rows, float)), errors)


def _counts(scene: Scene, true: Counter[str]) -> _Sums:
    found = scene.found.labels if scene.found else ()
    counted = Counter(found) if scene.counted is None else Counter(scene.counted)
    right, surplus = counted & true, counted - true
    for name in scene.truth.crowds.labels:
        del surplus[name]  # nobody knows how many are in a crowd
    return {"count_tp": right, "count_fp": surplus}


def _boxes(found: Instances, outcomes: Sequence[str]) -> _Sums:
    judged = list(zip(found.labels, outcomes, strict=True))
    return {
        "box_tp": Counter(name for name, outcome in judged if outcome == "right"),
        "box_fp": Counter(name for name, outcome in judged if outcome not in ("right", "crowd")),
    }


def _masks(found: Instances, truth: LabelledImage, least: float) -> _Sums:
    _, options, in_crowd = overlaps(found, truth, least, masks=True)
    matches = greedy(options.items())
    wrong = set(range(len(found))) - matches.keys() - in_crowd
    return {
        "mask_tp": Counter(found.labels[row] for row in matches),
        "mask_fp": Counter(found.labels[row] for row in wrong),
    }


def _pixels(found: Instances, truth: LabelledImage) -> _Sums:
    """Each class as one region on either side, less its crowds."""
    ours, theirs, crowds = map(_regions, (found, truth.objects, truth.crowds))
    sums: _Sums = {"intersection": Counter(), "union": Counter()}
    for name in ours.keys() | theirs.keys():
        predicted, true, crowd = (side.get(name, []) for side in (ours, theirs, crowds))
        both = _area(predicted + true + crowd)
        sums["union"][name] = both - _area(crowd)
        apart = _area(predicted + crowd) + _area(true + crowd)
        sums["intersection"][name] = apart - both - _area(crowd)
    return sums


def _regions(objects: Instances) -> dict[str, list[Rle]]:
    masks = defaultdict(list)
    for name, mask in zip(objects.labels, objects.masks, strict=False):
        masks[name].append(mask)
    return {name: [coco_mask.merge(parts)] for name, parts in masks.items()}


def _area(masks: list[Rle]) -> int:
    return int(coco_mask.area(coco_mask.merge(masks))) if masks else 0


Figures = dict[str, NDArray[np.float64]]

METRICS = (
    *("count_precision", "count_recall", "count_f1"),
    *("box_precision", "box_recall", "box_f1", "box_ap_nc"),
    *("mask_precision", "mask_recall", "mask_f1", "mask_ap_nc"),
    *("miou", "proposal_recall"),
)
TASKS = ("count", "box", "mask")


def class_figures(totals: Totals) -> Figures:
    """The classes are on the last axis."""
    truth, figures = totals["truth"], {}
    for task in TASKS:
        if f"{task}_tp" in totals:
            right = totals[f"{task}_tp"]
            predicted = right + totals[f"{task}_fp"]
            figures[f"{task}_precision"] = _percent(right, predicted, truth > 0)
            figures[f"{task}_recall"] = _percent(right, truth, truth > 0)
            figures[f"{task}_f1"] = _percent(2 * right, predicted + truth, truth > 0)
    if "union" in totals:
        figures["miou"] = _percent(totals["intersection"], totals["union"], totals["union"] > 0)
    if "proposal_tp" in totals:
        figures["proposal_recall"] = _percent(totals["proposal_tp"], truth, truth > 0)
    return figures


def group_means(
    figures: Figures, classes: Sequence[str], groups: Mapping[str, Sequence[str]]
) -> dict[str, Figures]:
    means = {}
    for group, members in groups.items():
        inside = np.array([name in members for name in classes])
        means[group] = {name: class_mean(one[..., inside]) for name, one in figures.items()}
    return means


def class_mean(figures: NDArray[np.float64]) -> NDArray[np.float64]:
    classes = np.isfinite(figures).sum(axis=-1)
    return np.where(classes > 0, np.nansum(figures, axis=-1) / np.maximum(classes, 1), np.nan)


def plain(figures: Mapping[str, NDArray[np.float64] | float]) -> dict[str, float]:
    """Those that are defined, in the usual order."""
    return {
        name: rounded(figures[name])
        for name in METRICS
        if name in figures and np.isfinite(figures[name])
    }


def rounded(figure: NDArray[np.float64] | float) -> float:
    """Short of the last digits, which depend on the order of a sum."""
    return round(float(figure), 6)


def _percent(
    part: NDArray[np.float64], whole: NDArray[np.float64], defined: NDArray[np.bool_]
) -> NDArray[np.float64]:
    return np.where(defined, 100 * part / np.maximum(whole, 1), np.nan)
