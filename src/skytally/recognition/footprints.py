"""A view's masks as rows of one sparse matrix, from which all their overlaps and means follow."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from skytally.core.instances import Instances, Rle
from skytally.imagery.hulls import length
from skytally.imagery.silhouettes import Silhouette
from skytally.models.protocols import CELL

Floats = NDArray[np.float64]
Sparse = Any

_SAMPLES_A_CELL = 8
_TOUCHING_SAMPLES = 2
_REMEMBERED_MASKS = 8192


class Footprints:
    """The masks, sampled on a lattice that divides the view's cells."""

    def __init__(self, masks: Instances, size_wh: tuple[int, int], shape: tuple[int, int]) -> None:
        """`shape` has the view's rows and columns of cells."""
        self.masks, self._size_wh, self._shape = masks, size_wh, shape
        self._ys, self._xs = _lattice(size_wh, shape)
        self._sampled = [_sampled(mask["counts"], size_wh, shape) for mask in masks.masks]
        rows = [mask.samples for mask in self._sampled]
        self.areas: Floats = np.array([len(row) for row in rows], float)
        """In samples."""
        self._matrix = self._rows_of(np.concatenate([np.empty(0, int), *rows]))

    @property
    def input_areas(self) -> Floats:
        """In the encoders' pixels."""
        return self.areas * (CELL / _SAMPLES_A_CELL) ** 2

    @cached_property
    def lengths(self) -> Floats:
        """In pixels, and the same at any heading."""
        return np.array([mask.length for mask in self._sampled], float)

    @cached_property
    def elongations(self) -> Floats:
        """The log of the length over the mean width of the convex hull."""
        ratios: Floats = self.lengths**2 / [mask.hull.area for mask in self._sampled]
        return np.log(ratios)

    @cached_property
    def edges(self) -> NDArray[np.intp]:
        """How many of the view's sides each mask reaches."""
        near, sides = self.masks.boxes_xywh[:, :2], self.masks.boxes_xywh[:, 2:]
        reached: NDArray[np.intp] = (np.hstack([near, self._size_wh - near - sides]) <= 1).sum(1)
        return reached

    @cached_property
    def shared(self) -> Sparse:
        """The samples that two masks have in common, as (masks, masks)."""
        return (self._matrix @ self._matrix.T).tocsr()

    def overlaps(self, index: int) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The masks that meet this one, itself too; their IoU; and the share of the smaller."""
        row = slice(*self.shared.indptr[index : index + 2])
        others, shared = self.shared.indices[row], self.shared.data[row]
        own, theirs = self.areas[index], self.areas[others]
        return others, shared / (own + theirs - shared), shared / np.minimum(own, theirs)

    @cached_property
    def neighbours(self) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """The pairs of masks that meet or nearly do, both ways round, and their shared samples."""
        rows, columns = np.divmod(self._matrix.indices, len(self._xs))
        grown, lattice = self._matrix, (len(self._ys), len(self._xs))
        for down, across in _TOUCHING_SAMPLES * np.array([(0, 1), (0, -1), (1, 0), (-1, 0)]):
            moved = np.ravel_multi_index((rows + down, columns + across), lattice, mode="clip")
            grown = grown + self._rows_of(moved)
        pairs = ((grown @ self._matrix.T).sign() + self.shared).tocoo()
        return pairs.row, pairs.col, pairs.data - 1

    def hull_share(self, first: int, second: int) -> float:
        """The share of the smaller of two convex hulls that is in the other."""
        a, b = self._sampled[first].hull, self._sampled[second].hull
        return float(a.intersection(b).area / min(a.area, b.area))

    @cached_property
    def cover(self) -> Sparse:
        """The share of each cell that each mask covers, as (masks, cells)."""
        rows, columns = np.divmod(self._matrix.indices, len(self._xs))
        cells = rows // _SAMPLES_A_CELL * self._shape[1] + columns // _SAMPLES_A_CELL
        cover = self._rows_of(cells, self._shape[0] * self._shape[1])
        cover.sum_duplicates()
        return cover / _SAMPLES_A_CELL**2

    def inside(self, cells: NDArray[Any]) -> Floats:
        """Each mask's mean of (cells, channels). Cells that it only grazes count for little."""
        return _mean(self.cover.power(2), cells)

    def around(self, cells: NDArray[Any]) -> Floats:
        """The mean over a ring, one cell wide, around each mask."""
        return _mean(self._ring, cells)

    def brightness(self, grey: NDArray[Any]) -> tuple[Floats, Floats]:
        """The mean of a picture's pixels in each mask, and around it."""
        samples = grey[self._ys][:, self._xs]
        cells = samples.reshape(self._shape[0], _SAMPLES_A_CELL, -1, _SAMPLES_A_CELL).mean((1, 3))
        inside = _mean(self._matrix, samples.reshape(-1, 1))
        return inside[:, 0], self.around(cells.reshape(-1, 1))[:, 0]

    @cached_property
    def _ring(self) -> Sparse:
        grown = (self.cover @ _adjacent(self._shape)).minimum(1)
        return (grown - (2 * self.cover).minimum(1)).maximum(0)

    def _rows_of(self, columns: NDArray[Any], width: int | None = None) -> Sparse:
        """A matrix of ones, given the column of each sample of each mask."""
        starts = np.append(0, self.areas.cumsum()).astype(int)
        shape = len(self.areas), width or len(self._ys) * len(self._xs)
        return scipy.sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, starts), shape=shape
        )


class _Sampled:
    def __init__(self, counts: str, size_wh: tuple[int, int], shape: tuple[int, int]) -> None:
        self._mask = Silhouette.of_mask(Rle(size=[*size_wh[::-1]], counts=counts))
        (ys, xs), box = _lattice(size_wh, shape), self._mask.box
        top, bottom = ys.searchsorted([box.top, box.bottom])
        left, right = xs.searchsorted([box.left, box.right])
        dense = self._mask.dense(box)[ys[top:bottom] - box.top][:, xs[left:right] - box.left]
        # A mask that falls between the samples takes the next one.
        rows, columns = np.nonzero(dense) if dense.any() else np.zeros((2, 1), int)
        samples = ((rows + top) * len(xs) + columns + left).clip(max=len(ys) * len(xs) - 1)
        self.samples = samples.astype(np.int32)

    @cached_property
    def hull(self) -> shapely.Polygon:
        return self._mask.hull()

    @cached_property
    def length(self) -> float:
        return length(self.hull)


# A view's masks are measured again in each round.
_sampled = lru_cache(maxsize=_REMEMBERED_MASKS)(_Sampled)


@lru_cache(maxsize=8)
def _lattice(size_wh: tuple[int, int], shape: tuple[int, int]) -> list[NDArray[np.intp]]:
    """The pixel rows, and the pixel columns, that are sampled."""
    return [
        ((np.arange(samples) + 0.5) * side / samples).astype(int)
        for samples, side in zip(_SAMPLES_A_CELL * np.array(shape), size_wh[::-1], strict=True)
    ]


@lru_cache(maxsize=8)
def _adjacent(shape: tuple[int, int]) -> Sparse:
    """Each cell with itself and its eight neighbours, as (cells, cells)."""
    down, across = (scipy.sparse.csr_array(np.tri(n, k=1) - np.tri(n, k=-2)) for n in shape)
    return scipy.sparse.kron(down, across, "csr")


def _mean(weights: Sparse, values: NDArray[Any]) -> Floats:
    means: Floats = (weights @ values).astype(float) / weights.sum(axis=1).clip(1e-6)[:, None]
    return means
