"""How many objects of one class each tile has. An object that an edge cuts goes to one tile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from skytally.params.qa import SourceParams
from skytally.qa.source.tiles import Tile


def count_parts(mask: NDArray[np.bool_], tiles: Sequence[Tile], params: SourceParams) -> list[int]:
    neighbours = ndimage.generate_binary_structure(2, 1 if params.connectivity == 4 else 2)
    return count_ids(ndimage.label(mask, neighbours)[0], mask, tiles, params.min_area)


def count_ids(
    ids: NDArray[Any], mask: NDArray[np.bool_], tiles: Sequence[Tile], min_area: int = 1
) -> list[int]:
    """An object goes to the tile with most of its pixels, and to the first of equals."""
    pieces = [np.unique(tile.of(ids)[tile.of(mask)], return_counts=True) for tile in tiles]
    objects, areas = (np.concatenate(column) for column in zip(*pieces, strict=True))
    places = np.repeat(np.arange(len(tiles)), [len(found) for found, _ in pieces])
    order = np.lexsort((-areas, objects))
    _, largest = np.unique(objects[order], return_index=True)
    large_enough = np.add.reduceat(areas[order], largest) >= min_area
    return [int(n) for n in np.bincount(places[order][largest][large_enough], minlength=len(tiles))]


def count_boxes(boxes_xywh: NDArray[np.float64], tiles: Sequence[Tile]) -> list[int]:
    """An object goes to the tile with the centre of its box, or to the nearest."""
    last_xy = tiles[-1].right - 1, tiles[-1].bottom - 1
    x, y = (boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2).clip(0, last_xy).T
    return [
        int(((tile.left <= x) & (x < tile.right) & (tile.top <= y) & (y < tile.bottom)).sum())
        for tile in tiles
    ]
