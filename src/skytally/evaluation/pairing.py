"""Which prediction is which true object, and what is wrong with the others."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from skytally.core.instances import Instances
from skytally.datasets.labelled import LabelledImage

ERRORS = ("Cls", "Loc", "Bkg", "Miss")
BACKGROUND_IOU = 0.1


class Overlaps(NamedTuple):
    iou: NDArray[np.float64]
    """Predictions by true objects, whatever their classes."""
    options: dict[int, list[int]]
    """For a prediction, the true objects of its class that it overlaps enough, best first."""
    in_crowd: frozenset[int]
    """The predictions that are not wrong even with no match."""


class Outcomes(NamedTuple):
    found: list[str]
    """`right`, `crowd`, `Cls`, `Loc` or `Bkg`."""
    truth: list[str]
    """`right`, `Miss`, or the error of a prediction that came near."""


def overlaps(found: Instances, truth: LabelledImage, least: float, masks: bool = False) -> Overlaps:
    iou = _iou(found, truth.objects, masks, crowd=False)
    in_crowd: frozenset[int] = frozenset()
    if truth.crowds:
        inside = _iou(found, truth.crowds, masks, crowd=True)
        in_crowd = frozenset(_options(inside, least, found, truth.crowds))
    return Overlaps(iou, _options(iou, least, found, truth.objects), in_crowd)


def greedy(options: Iterable[tuple[int, list[int]]]) -> dict[int, int]:
    """In file order, each prediction takes the best true object that is still free."""
    matches, taken = {}, set()
    for prediction, candidates in options:
        for candidate in candidates:
            if candidate not in taken:
                matches[prediction] = candidate
                taken.add(candidate)
                break
    return matches


def proposed(proposals: Instances, truth: Instances, least: float) -> list[int]:
    """The true objects that get a proposal's box to themselves."""
    iou = _iou(proposals, truth, masks=False, crowd=False)
    return list(greedy(_ranked(iou, least).items()).values())


def box_outcomes(found: Instances, truth: LabelledImage, least: float) -> Outcomes:
    """A wrong box is judged by the true object that it overlaps most."""
    iou, options, in_crowd = overlaps(found, truth, least)
    matches = greedy(options.items())
    outcomes = Outcomes(["Bkg"] * len(found), ["Miss"] * len(truth.objects))
    for row, label in enumerate(found.labels):
        if row in matches:
            outcomes.found[row] = outcomes.truth[matches[row]] = "right"
        elif row in in_crowd:
            outcomes.found[row] = "crowd"
        elif iou.size and iou[row, nearest := int(iou[row].argmax())] >= BACKGROUND_IOU:
            outcomes.found[row] = "Loc" if truth.objects.labels[nearest] == label else "Cls"
            if outcomes.truth[nearest] == "Miss":
                outcomes.truth[nearest] = outcomes.found[row]
    return outcomes


def _iou(found: Instances, truth: Instances, masks: bool, crowd: bool) -> NDArray[np.float64]:
    """Against a crowd, it is the share of the prediction that lies inside."""
    ours, theirs = (list(one.masks) if masks else one.boxes_xywh for one in (found, truth))
    if not len(ours) or not len(theirs):
        return np.zeros((len(found), len(truth)))
    return np.asarray(coco_mask.iou(ours, theirs, [crowd] * len(theirs)))


def _options(
    iou: NDArray[np.float64], least: float, found: Instances, truth: Instances
) -> dict[int, list[int]]:
    options = {
        row: [column for column in columns if truth.labels[column] == found.labels[row]]
        for row, columns in _ranked(iou, least).items()
    }
    return {row: columns for row, columns in options.items() if columns}


def _ranked(iou: NDArray[np.float64], least: float) -> Mapping[int, list[int]]:
    rows, columns = np.nonzero(iou >= least)
    order = np.lexsort((-iou[rows, columns], rows))
    ranked: dict[int, list[int]] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        ranked.setdefault(row, []).append(column)
    return ranked
