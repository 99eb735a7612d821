"""What a person's marks add to a finder: a head that knows their cells, and a correction of odds.

The correction is a Gaussian-process classifier whose prior mean is the finder's own log-odds. So
it moves masks that look like the marked ones, and reweighs the evidence as far as the marks show.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.recognition.candidates import Candidates
from skytally.recognition.evidence import WEIGHTS
from skytally.recognition.exemplars import Exemplars, distances, points_of
from skytally.recognition.footprints import Floats
from skytally.recognition.heat import Head, Samples

_LOOK_VARIANCE, _LOOK_SCALE = 3.0, 0.15
_TERM_VARIANCE, _BIAS_VARIANCE = 0.25, 0.05
_NEWTON_STEPS = 12
_MOST_ROWS = 1500
"""The solution's cost grows with their cube."""


@dataclass(frozen=True)
class Rows:
    """One for each mask that a person's marks decide."""

    looks: NDArray[np.float16]
    elongations: Floats
    terms: Floats
    """As (masks, labels, terms)."""
    targets: Floats
    """As (masks, labels): over zero for an object, and under it for a mask that is none."""
    origins: NDArray[np.int64]
    """Which review each is from. A review replaces only its own."""

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> Self:
        columns = (np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls))
        return cls(*(column[-_MOST_ROWS:] for column in columns))

    def select(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Taught:
    rows: Rows
    weights: Floats
    """Of the rows in the correction, as (masks, labels)."""
    cells: Samples
    cell_origins: NDArray[np.int64]
    head: Head

    @classmethod
    def none(cls, channels: int, labels: int) -> Self:
        nobody, by_label = np.empty(0, np.int64), np.empty((0, labels))
        looks, terms = np.empty((0, channels + 1), np.float16), (0, labels, len(WEIGHTS) + 1)
        rows = Rows(looks, np.empty(0), np.empty(terms), by_label, nobody)
        cells = Samples(looks[:, :-1], by_label.astype(np.float16))
        return cls(rows, by_label, cells, nobody, Head.blind(channels, labels))

    def __bool__(self) -> bool:
        return bool(len(self.weights))

    @property
    def exemplars(self) -> Exemplars:
        masks, labels = np.nonzero(self.rows.targets > 0)
        return Exemplars(self.rows.looks[masks], self.rows.elongations[masks], labels)

    def corrections(self, view: Candidates, terms: Floats) -> Floats:
        """What to add to these masks' log-odds, as (masks, labels)."""
        added, points = np.zeros(terms.shape[:2]), None
        for label in np.flatnonzero(self.weights.any(axis=0)).tolist():
            points = (
                points_of(view.looks, view.footprints.elongations) if points is None else points
            )
            kernel = _kernel(points, terms[:, label], self.rows, label)
            added[:, label] = kernel @ self.weights[:, label]
        return added

    def fits(self, channels: int, labels: int) -> bool:
        """Whether arrays that were read from a file have the shapes that they must."""
        blank, rows, cells = self.none(channels, labels), len(self.weights), len(self.cell_origins)
        arrays = [
            *(
                (x, y, rows)
                for x, y in zip(*(vars(t.rows).values() for t in (self, blank)), strict=True)
            ),
            (self.weights, blank.weights, rows),
            (self.cells.features, blank.cells.features, cells),
            (self.cells.weights, blank.cells.weights, cells),
            (self.cell_origins, blank.cell_origins, cells),
            (self.head.weights, blank.head.weights, channels + 1),
        ]
        return all(own.shape == (length, *like.shape[1:]) for own, like, length in arrays)


def solve(rows: Rows) -> Floats:
    """The rows' weights at the posterior's mode, by Newton's method."""
    weights, points = np.zeros_like(rows.targets), points_of(rows.looks, rows.elongations)
    for label, targets in enumerate(rows.targets.T):
        if not len(used := np.flatnonzero(targets)):
            continue
        kernel = _kernel(points[used], rows.terms[used, label], rows, label)[:, used]
        prior, counts = rows.terms[used, label].sum(axis=1), abs(targets[used])
        own = np.zeros(len(used))
        for _ in range(_NEWTON_STEPS):
            odds = scipy.special.expit(prior + kernel @ own)
            # A floor on the curvature keeps the steps from overshooting.
            curvatures = counts * (odds * (1 - odds)).clip(min=0.1)
            gradient = counts * ((targets[used] > 0) - odds) - own
            system = kernel + np.diag(1 / curvatures)
            own += scipy.linalg.solve(system, gradient / curvatures, assume_a="sym")
        weights[used, label] = own
    return weights


def _kernel(points: NDArray[np.float32], terms: Floats, rows: Rows, label: int) -> Floats:
    looks = np.exp(-distances(points, points_of(rows.looks, rows.elongations)) / _LOOK_SCALE)
    centre = rows.terms[rows.targets[:, label] != 0, label].mean(axis=0)
    linear = (terms - centre) @ (rows.terms[:, label] - centre).T
    kernel: Floats = _LOOK_VARIANCE * looks + _TERM_VARIANCE * linear + _BIAS_VARIANCE
    return kernel
