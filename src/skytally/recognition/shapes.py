"""What a mask's shape says that its crop does not, as terms to add to log-odds."""

import numpy as np
from numpy.typing import NDArray

from skytally.imagery.hulls import Hulls
from skytally.recognition.assignment import Assignment

_FEWEST_FOR_A_SIZE = 3
_NESTED = 0.7
_USUAL_SCORE, _LOWEST_SCORE, _PER_SCORE = 0.9, 0.6, 8.0
_LOWEST_WITH_LEEWAY = 0.5
_LEGIBLE_LENGTH, _PER_LOG_LENGTH = 32, 3.0


def objectness(hulls: Hulls) -> NDArray[np.float64]:
    """Whether a mask is of a whole object, whatever its label, as (masks, 1).

    SAM2 is surer of objects than of patches of ground, ground runs off the image, and a few pixels
    can look like anything.
    """
    masks = hulls.masks
    sureness = _PER_SCORE * (masks.scores.clip(_LOWEST_SCORE, 1) - _USUAL_SCORE)
    if masks.scores.max() < _LOWEST_WITH_LEEWAY:  # given with some other kind of score
        sureness[:] = 0
    near, sides = masks.boxes_xywh[:, :2], masks.boxes_xywh[:, 2:]
    margins = np.hstack([near, masks.masks[0]["size"][::-1] - near - sides])
    smallness = _PER_LOG_LENGTH * np.log(hulls.lengths / _LEGIBLE_LENGTH).clip(max=0)
    terms: NDArray[np.float64] = sureness - (margins <= 2).sum(axis=1) + smallness
    return terms[:, None]


def are_repeats(hulls: Hulls, evidence: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each label, the masks that hold a likelier one or lie in it, as (masks, labels)."""
    nested = [nested_with(hulls, index) for index in range(len(evidence))]
    repeats = np.zeros(evidence.shape[::-1], bool)
    for row, order in zip(repeats, (-evidence).argsort(axis=0, kind="stable").T, strict=True):
        for index in order.tolist():
            if not row[index]:
                row[nested[index]] = True
    return repeats.T


def nested_with(hulls: Hulls, index: int) -> NDArray[np.intp]:
    """The other masks that are a part of this one, or that it is a part of."""
    indices, shares = hulls.overlaps[index]
    return indices[shares > _NESTED]


def log_solidity(hulls: Hulls) -> NDArray[np.float64]:
    """Of the share of its hull that each mask fills, as (masks, 1).

    A rim, a shadow or a scatter of specks has the same crop as the object that it surrounds.
    """
    shares: NDArray[np.float64] = np.log(np.maximum(hulls.masks.areas, 1) / hulls.areas)
    return shares[:, None]


def size_gaps(areas: NDArray[np.float64], chosen: Assignment, labels: int) -> NDArray[np.float64]:
    """How far each log area is from the median of those chosen, as (masks, labels).

    Seen from above, the objects of one class in one image have like sizes, and their parts and
    groups do not.
    """
    sizes, gaps = np.log(areas), np.zeros((len(areas), labels))
    for label in range(labels):
        if len(own := chosen.masks[chosen.labels == label]) >= _FEWEST_FOR_A_SIZE:
            gaps[:, label] = np.abs(sizes - np.median(sizes[own]))
    return gaps
