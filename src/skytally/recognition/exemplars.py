"""A job's confident objects, by which other masks are judged: the objects of one job look alike."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skytally.recognition.assignment import Assignment
from skytally.recognition.candidates import Candidates
from skytally.recognition.footprints import Floats

_LENGTH_WEIGHT, _ELONGATION_WEIGHT = 0.4, 0.8
"""Of their logarithms, beside features of unit length."""
_NEIGHBOURS = 4
_USUAL_DISTANCE, _PRIOR_OBJECTS = 0.15, 4
"""From an object to its neighbours, until many are known, and as how many objects that counts."""
_LIKENESS_RANGE = (-0.4, 0.05)
UNKNOWN = -0.1
"""The likeness for a label with no exemplar."""
_WELL_KNOWN, _FAMILIAR = 12, -0.07
_SAME = 0.01
_MOST_A_LABEL = 300


@dataclass(frozen=True)
class Exemplars:
    """Arrays have a row for each object."""

    looks: NDArray[np.float16]
    elongations: Floats
    labels: NDArray[np.intp]

    @classmethod
    def of(cls, view: Candidates, chosen: Assignment) -> Self:
        elongations = view.footprints.elongations[chosen.masks]
        return cls(view.looks[chosen.masks], elongations, chosen.labels.astype(np.intp))

    @classmethod
    def joined(cls, parts: Sequence["Exemplars"]) -> Self:
        """Where a label has very many, an even sample stands for them."""
        whole = cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
        kept = np.zeros(len(whole.labels), bool)
        for label in np.unique(whole.labels):
            own = np.flatnonzero(whole.labels == label)
            kept[own[:: -(-len(own) // _MOST_A_LABEL)]] = True
        return whole._select(kept)

    def plus(self, view: "Exemplars") -> Self:
        """With a view's own objects, each once, though the view may have been scouted."""
        nearest = distances(self._points, view._points).min(axis=1, initial=np.inf)
        return self.joined([self._select(nearest > _SAME), view])

    def likeness(self, view: Candidates, labels: int) -> Floats:
        """How near each mask is to a label's objects, less how near they are to each other.

        As (masks, labels).
        """
        points = points_of(view.looks, view.footprints.elongations)
        likeness = np.full((len(points), labels), UNKNOWN)
        for label in np.unique(self.labels):
            own = self._points[self.labels == label]
            trust = len(own) / (len(own) + _PRIOR_OBJECTS)
            usual = trust * np.median(_to_neighbours(own, own)) + (1 - trust) * _USUAL_DISTANCE
            likeness[:, label] = (usual - _to_neighbours(points, own)).clip(*_LIKENESS_RANGE)
        return likeness

    def are_in(self, view: Candidates, labels: int) -> bool:
        """Whether each label is well known, and the view has several masks that are like it."""
        best = np.sort(self.likeness(view, labels), axis=0)[-_NEIGHBOURS - 1 :]
        is_known = np.bincount(self.labels, minlength=labels) >= _WELL_KNOWN
        return bool(len(best) and (is_known & (best.mean(axis=0) > _FAMILIAR)).all())

    @property
    def _points(self) -> NDArray[np.float32]:
        return points_of(self.looks, self.elongations)

    def _select(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def points_of(looks: NDArray[np.float16], elongations: Floats) -> NDArray[np.float32]:
    """Masks as points, which are near each other if they look alike and have like shapes."""
    points = np.column_stack([looks, _ELONGATION_WEIGHT * elongations]).astype(np.float32)
    points[:, -2] *= _LENGTH_WEIGHT
    return points


def _to_neighbours(points: NDArray[np.float32], objects: NDArray[np.float32]) -> Floats:
    """Among enough objects, the nearest is left out, as it may be the mask itself."""
    nearest = np.sort(distances(points, objects), axis=1)[:, :_NEIGHBOURS]
    means: Floats = nearest[:, int(len(objects) >= _NEIGHBOURS) :].mean(axis=1, dtype=float)
    return means


def distances(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """Half the squared distance, which for unit vectors is one less their cosine."""
    squares = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1)
    halves: NDArray[np.float32] = squares / 2 - first @ second.T
    return halves
