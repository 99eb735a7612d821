"""Cutting an image into tiles that don't overlap."""

from itertools import pairwise
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Tile(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def of(self, array: NDArray[Any]) -> NDArray[Any]:
        return array[self.top : self.bottom, self.left : self.right]


def tiles_of(size_wh: tuple[int, int], tile_size: int | None) -> list[Tile]:
    """Row by row. They are alike in size, so that no sliver is left at an edge."""
    columns, rows = (_spans(side, tile_size or side) for side in size_wh)
    return [Tile(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def _spans(side: int, longest: int) -> list[tuple[int, int]]:
    count = -(-side // longest)
    return list(pairwise(side * step // count for step in range(count + 1)))
