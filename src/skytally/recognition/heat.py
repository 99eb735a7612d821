"""Where a class is likely: logistic regression on a view's cells, taught by confident masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.models.protocols import Vectors
from skytally.recognition.footprints import Floats, Sparse

_INSIDE, _GRAZED = 0.5, 0.15
"""A cell is an example if an object covers this share, and no counterexample from that one."""
_MOST_EXAMPLES = 500
_POSITIVE_WEIGHT, _NEGATIVE_WEIGHT = 3000.0, 9000.0
"""Of all examples and all counterexamples, against a penalty of half the squared weights."""
_HEAVIEST_EXAMPLE = 60.0
"""Or a class with one or two objects would claim all that is faintly like them."""
_NEVER = -30.0
_STEPS = 60


@dataclass(frozen=True)
class Samples:
    """Cells to learn from."""

    features: NDArray[np.float16]
    weights: NDArray[np.float16]
    """As (cells, labels): over zero for an example, under it for a counterexample."""

    @classmethod
    def of_view(
        cls,
        features: Vectors,
        cover: Sparse,
        objects: NDArray[np.bool_],
        possible: NDArray[np.bool_],
        ground: NDArray[np.intp],
    ) -> Self:
        """`objects` and `possible` mark (masks, labels). Counterexamples come from `ground`."""
        weights = np.zeros((len(features), objects.shape[1]), np.float16)
        weights[ground] = np.where((cover.T @ (possible | objects))[ground] > _GRAZED, 0, -1)
        for mask, label in np.argwhere(objects).tolist():
            row = slice(*cover.indptr[mask : mask + 2])
            cells, shares = cover.indices[row], cover.data[row]
            inside = shares >= min(_INSIDE, 0.8 * shares.max())  # a thin object fills no cell
            weights[cells[inside], label] = shares[inside] / np.sqrt(shares[inside].sum())
        for column in weights.T:
            examples = np.flatnonzero(column > 0)
            stride = -(-len(examples) // _MOST_EXAMPLES)
            column[examples] *= stride * (np.arange(len(examples)) % max(stride, 1) == 0)
        used = weights.any(axis=1)
        return cls(features[used].astype(np.float16), weights[used])

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> Self:
        return cls(np.vstack([p.features for p in parts]), np.vstack([p.weights for p in parts]))


@dataclass(frozen=True)
class Head:
    weights: Vectors
    """As (channels, labels), with the biases as a last row."""

    @classmethod
    def blind(cls, channels: int, labels: int) -> Self:
        """A head that sees nothing anywhere."""
        weights = np.zeros((channels + 1, labels), np.float32)
        weights[-1] = _NEVER
        return cls(weights)

    @classmethod
    def fit(cls, samples: Samples) -> Self:
        """A label with no example is nowhere likely."""
        weights = cls.blind(samples.features.shape[1], samples.weights.shape[1]).weights
        if (taught := (samples.weights > 0).any(axis=0)).any():
            weights[:, taught] = _logistic_regression(samples.features, samples.weights[:, taught])
        return cls(weights)

    def heat(self, features: Vectors) -> Floats:
        """Probabilities, as (cells, labels)."""
        heat: Floats = scipy.special.expit(features @ self.weights[:-1] + self.weights[-1]).astype(
            np.float64
        )
        return heat


def _logistic_regression(features: NDArray[np.float16], marks: NDArray[np.float16]) -> Floats:
    """One regression for each column of `marks`, solved together since they share the features."""
    inputs = features.astype(np.float32)
    centre = inputs.mean(axis=0)
    inputs = np.column_stack([inputs - centre, np.ones(len(inputs), np.float32)])
    positive, negative = (side.clip(min=0).astype(np.float64) for side in (marks, -marks))
    costs = positive * np.minimum(_POSITIVE_WEIGHT / positive.sum(axis=0), _HEAVIEST_EXAMPLE)
    costs += _NEGATIVE_WEIGHT * negative / negative.sum(axis=0).clip(min=1)

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(inputs.shape[1], -1)
        logits = (inputs @ weights.astype(np.float32)).astype(np.float64)
        errors = (costs * (scipy.special.expit(logits) - (marks > 0))).astype(np.float32)
        total = (costs * np.logaddexp(0, np.where(marks > 0, -logits, logits))).sum()
        return total + flat @ flat / 2, (inputs.T @ errors + weights).ravel()

    start = np.zeros(inputs.shape[1] * marks.shape[1])
    solved = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}
    )
    weights: Floats = solved.x.reshape(inputs.shape[1], -1)
    weights[-1] -= centre @ weights[:-1]
    return weights
