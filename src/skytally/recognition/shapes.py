"""What a mask's shape says that its crop does not, as terms to add to log-odds."""

import numpy as np
from numpy.typing import NDArray

from skytally.instances import Instances
from skytally.recognition.assignment import Assignment

_FEWEST_FOR_A_SIZE = 3
_NESTED = 0.7
_USUAL_SCORE, _LOWEST_SCORE, _PER_SCORE = 0.9, 0.6, 8.0
_LOWEST_WITH_LEEWAY = 0.5
_LEGIBLE_LENGTH, _PER_LOG_LENGTH = 32, 3.0


def objectness(masks: Instances) -> NDArray[np.float64]:
    """Whether a mask is of a whole object, whatever its label, as (masks, 1).

    SAM2 is surer of objects than of patches of ground, ground runs off the image, and a few pixels
    can look like anything.
    """
    sureness = _PER_SCORE * (masks.scores.clip(_LOWEST_SCORE, 1) - _USUAL_SCORE)
    if masks.scores.max() < _LOWEST_WITH_LEEWAY:  # given with some other kind of score
        sureness[:] = 0
    near, sides = masks.boxes_xywh[:, :2], masks.boxes_xywh[:, 2:]
    margins = np.hstack([near, masks.masks[0]["size"][::-1] - near - sides])
    smallness = _PER_LOG_LENGTH * np.log(lengths(masks) / _LEGIBLE_LENGTH).clip(max=0)
    terms: NDArray[np.float64] = sureness - (margins <= 2).sum(axis=1) + smallness
    return terms[:, None]


def are_repeats(masks: Instances, evidence: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each label, the masks that hold a likelier one or lie in it, as (masks, labels)."""
    nested = [np.flatnonzero(nested_with(masks.boxes_xywh, index)) for index in range(len(masks))]
    repeats = np.zeros(evidence.shape[::-1], bool)
    for row, order in zip(repeats, (-evidence).argsort(axis=0, kind="stable").T, strict=True):
        for index in order.tolist():
            if not row[index]:
                row[nested[index]], row[index] = True, False
    return repeats.T


def nested_with(boxes_xywh: NDArray[np.float64], index: int) -> NDArray[np.bool_]:
    nested: NDArray[np.bool_] = box_overlaps(boxes_xywh[[index]], boxes_xywh)[0] > _NESTED
    return nested


def box_overlaps(some: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """The share of the smaller box of each pair that lies in the larger."""
    width, height = (
        np.minimum.outer(some[:, i] + some[:, i + 2], others[:, i] + others[:, i + 2])
        - np.maximum.outer(some[:, i], others[:, i])
        for i in (0, 1)
    )
    smaller = np.minimum.outer(some[:, 2] * some[:, 3], others[:, 2] * others[:, 3]).clip(min=1)
    shares: NDArray[np.float64] = width.clip(min=0) * height.clip(min=0) / smaller
    return shares


def lengths(masks: Instances) -> NDArray[np.float64]:
    longer: NDArray[np.float64] = masks.boxes_xywh[:, 2:].max(axis=1).clip(min=1)
    return longer


def log_solidity(masks: Instances) -> NDArray[np.float64]:
    """Of the share of its box that each mask fills, as (masks, 1).

    A rim, a shadow or a scatter of specks has the same crop as the object that it surrounds.
    """
    areas = np.maximum(masks.areas, 1)
    shares: NDArray[np.float64] = np.minimum(np.log(areas) - _log_sizes(masks), 0)
    return shares[:, None]


def size_gaps(masks: Instances, chosen: Assignment, labels: int) -> NDArray[np.float64]:
    """How far each box's log area is from the median of those chosen, as (masks, labels).

    Seen from above, the objects of one class in one image have like sizes, and their parts and
    groups do not.
    """
    sizes, gaps = _log_sizes(masks), np.zeros((len(masks), labels))
    for label in range(labels):
        if len(own := chosen.masks[chosen.labels == label]) >= _FEWEST_FOR_A_SIZE:
            gaps[:, label] = np.abs(sizes - np.median(sizes[own]))
    return gaps


def _log_sizes(masks: Instances) -> NDArray[np.float64]:
    sizes: NDArray[np.float64] = np.log(masks.boxes_xywh[:, 2:].prod(axis=1).clip(min=1))
    return sizes
