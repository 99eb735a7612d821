"""The objects of one class in one image look alike and have like sizes, so they share evidence."""

import numpy as np

from skytally.imagery.hulls import Hulls
from skytally.models.protocols import Vectors
from skytally.recognition.scoring import Scores

_NEIGHBOURS = 12
_LOOK_SPREAD, _SIZE_SPREAD = 0.1, 0.1
_APART = 0.2
"""A part of an object is no second witness to it."""
_ROWS_AT_ONCE = 256


def smoothed(logits: Scores, crops: Vectors, hulls: Hulls, weight: float) -> Scores:
    """Each row's mean with those of its look-alikes. A perfect one counts `weight` times."""
    sizes, result = np.log(hulls.lengths), logits.copy()
    for start in range(0, len(sizes) if weight else 0, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        unlike = (1 - crops[rows] @ crops.T).clip(min=0) / _LOOK_SPREAD
        weights = weight * np.exp(-unlike - (sizes[rows, None] - sizes) ** 2 / _SIZE_SPREAD)
        for row, (others, shares) in enumerate(hulls.overlaps[rows]):
            weights[row, start + row] = weights[row, others[shares >= _APART]] = 0
        if len(sizes) > _NEIGHBOURS:
            np.put_along_axis(weights, (-weights).argpartition(_NEIGHBOURS)[:, _NEIGHBOURS:], 0, 1)
        result[rows] = (logits[rows] + weights @ logits) / (1 + weights.sum(1, keepdims=True))
    return result
