"""Measuring an image's labels by tile. Only one class at a time is held as a dense mask."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from scipy import ndimage

from skytally.core.errors import ImageError
from skytally.core.instances import Instances, Rle
from skytally.datasets.labelled import LabelledImage
from skytally.datasets.mask_sets import NO_DATA, ClassMap, MaskFormat
from skytally.params.qa import SourceParams
from skytally.qa.records import EMPTY, GRID, MARKED, Footprint, ImageFacts


class Tile(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def crop(self, array: NDArray[Any]) -> NDArray[Any]:
        return array[self.top : self.bottom, self.left : self.right]


def tiles_of(size_wh: tuple[int, int], tile_size: int | None) -> list[Tile]:
    """Cut an image into tiles of near-equal size, row by row, without overlap or slivers."""
    columns, rows = (_spans(side, tile_size or side) for side in size_wh)
    return [Tile(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def _spans(side: int, longest: int) -> list[tuple[int, int]]:
    count = -(-side // longest)
    return list(pairwise(side * step // count for step in range(count + 1)))


def count_parts(mask: NDArray[np.bool_], tiles: Sequence[Tile], params: SourceParams) -> list[int]:
    """Count a mask's connected components in each tile."""
    neighbours = ndimage.generate_binary_structure(2, 1 if params.connectivity == 4 else 2)
    return count_ids(ndimage.label(mask, neighbours)[0], mask, tiles, params.min_area)


def count_ids(
    ids: NDArray[Any], mask: NDArray[np.bool_], tiles: Sequence[Tile], min_area: int = 1
) -> list[int]:
    """Count instances by tile. Each goes to the first tile with the most of its pixels."""
    pieces = [np.unique(tile.crop(ids)[tile.crop(mask)], return_counts=True) for tile in tiles]
    objects, areas = (np.concatenate(column) for column in zip(*pieces, strict=True))
    places = np.repeat(np.arange(len(tiles)), [len(found) for found, _ in pieces])
    order = np.lexsort((-areas, objects))
    _, largest = np.unique(objects[order], return_index=True)
    large_enough = np.add.reduceat(areas[order], largest) >= min_area
    return [int(n) for n in np.bincount(places[order][largest][large_enough], minlength=len(tiles))]


def count_boxes(boxes_xywh: NDArray[np.float64], tiles: Sequence[Tile]) -> list[int]:
    """Count boxes by tile. Each goes to the tile with its centre, or to the nearest."""
    last_xy = tiles[-1].right - 1, tiles[-1].bottom - 1
    x, y = (boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2).clip(0, last_xy).T
    return [
        int(((tile.left <= x) & (x < tile.right) & (tile.top <= y) & (y < tile.bottom)).sum())
        for tile in tiles
    ]


@dataclass(frozen=True, eq=False)
class _Layer:
    """A class that is in the image, with its count in each tile."""

    label: str
    counts: list[int]
    mask: NDArray[np.bool_]
    only_boxes: bool = False


@dataclass(frozen=True, eq=False)
class MaskLabels:
    """An image's labels as a class map."""

    mask_format: MaskFormat
    class_map: ClassMap

    @property
    def size_wh(self) -> tuple[int, int]:
        height, width = self.class_map.classes.shape
        return width, height

    def facts(self, tiles: Mapping[str, Tile], params: SourceParams) -> Iterator[ImageFacts]:
        """Yield each tile's facts. A tile that is all no-data is unlabelled, and is skipped."""
        layers = self._layers(list(tiles.values()), params)
        for facts in _facts_by_tile(self.mask_format.classes, layers, tiles):
            no_data = tiles[facts.id].crop(self.class_map.classes) == NO_DATA
            if not no_data.all():
                yield facts.model_copy(update={"no_data_pixels": int(no_data.sum())})

    def _layers(self, tiles: Sequence[Tile], params: SourceParams) -> Iterator[_Layer]:
        for place, label in enumerate(self.mask_format.classes):
            if not (mask := self.class_map.classes == place).any():
                continue
            if self.class_map.instances is not None:
                counts = count_ids(self.class_map.instances, mask, tiles)
            elif label in self.mask_format.land_cover:
                # One forest can fill many tiles, and is in each of them.
                counts = [
                    count_parts(tile.crop(mask), [Tile(0, 0, *tile.size_wh)], params)[0]
                    for tile in tiles
                ]
            else:
                counts = count_parts(mask, tiles, params)
            yield _Layer(label, counts, mask)


@dataclass(frozen=True, eq=False)
class ObjectLabels:
    """An image's labels as boxes or instance masks."""

    classes: Sequence[str]
    image: LabelledImage

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.image.size_wh

    def facts(self, tiles: Mapping[str, Tile], params: SourceParams) -> Iterator[ImageFacts]:
        """Yield each tile's facts. Raise `ImageError` for an object outside the image."""
        crowds = self.image.crowds
        for facts in _facts_by_tile(self.classes, self._layers(list(tiles.values())), tiles):
            crowded = crowds.select(np.flatnonzero(_touches_tile(crowds, tiles[facts.id]))).labels
            yield facts.model_copy(update={"unsure": tuple(sorted({*facts.unsure, *crowded}))})

    def _layers(self, tiles: Sequence[Tile]) -> Iterator[_Layer]:
        objects = self.image.objects
        if not (inside := _touches_tile(objects, Tile(0, 0, *self.size_wh))).all():
            stray = int(inside.argmin())
            box = objects.boxes_xywh[stray].tolist()
            raise ImageError(f"the box {box} of {objects.labels[stray]!r} is outside the image")
        labels = np.array(objects.labels, object)
        for label in sorted(set(objects.labels)):
            own = objects.select(np.flatnonzero(labels == label))
            counts = count_boxes(own.boxes_xywh, tiles)
            yield _Layer(label, counts, _paint(own, self.size_wh), only_boxes=not own.masks)


def _facts_by_tile(
    classes: Sequence[str], layers: Iterator[_Layer], tiles: Mapping[str, Tile]
) -> Iterator[ImageFacts]:
    counts = {id: dict.fromkeys(classes, 0) for id in tiles}
    footprints: dict[str, list[Footprint]] = {id: [] for id in tiles}
    for layer in layers:
        for (id, tile), count in zip(tiles.items(), layer.counts, strict=True):
            counts[id][layer.label] = count
            if pixels := int(np.count_nonzero(mask := tile.crop(layer.mask))):
                area = None if layer.only_boxes else pixels
                footprints[id].append(
                    Footprint(label=layer.label, cells=_grid_cells(mask), pixels=area)
                )
    for id, tile in tiles.items():
        yield ImageFacts(
            id=id,
            counts=counts[id],
            size_wh=tile.size_wh,
            footprints=tuple(footprints[id]),
            unsure=tuple(
                sorted(seen.label for seen in footprints[id] if not counts[id][seen.label])
            ),
        )


def _grid_cells(mask: NDArray[np.bool_]) -> tuple[str, ...]:
    for axis in (1, 0):
        mask = np.logical_or.reduceat(mask, np.arange(GRID) * mask.shape[axis] // GRID, axis)
    return tuple("".join(row) for row in np.where(mask, MARKED, EMPTY).tolist())


def _touches_tile(objects: Instances, tile: Tile) -> NDArray[np.bool_]:
    x, y, width, height = objects.boxes_xywh.T
    across = (x <= tile.right) & (x + width >= tile.left)
    return np.asarray(across & (y <= tile.bottom) & (y + height >= tile.top))


def _paint(objects: Instances, size_wh: tuple[int, int]) -> NDArray[np.bool_]:
    """Return a dense mask of all the objects, from their masks or else their boxes."""
    if objects.masks:
        return np.asarray(coco_mask.decode(_union(objects.masks)), bool)
    mask = np.zeros(size_wh[::-1], bool)
    starts, sizes = np.hsplit(objects.boxes_xywh, 2)
    corners = np.hstack([np.floor(starts), np.ceil(starts + sizes)]).clip(0).astype(int)
    for box in corners.tolist():
        Tile(*box).crop(mask)[:] = True
    return mask


def _union(masks: Sequence[Rle]) -> Rle:
    """Merge masks by halves, since merging them one after another takes quadratic time."""
    if len(masks) == 1:
        return masks[0]
    middle = len(masks) // 2
    union: Rle = coco_mask.merge([_union(masks[:middle]), _union(masks[middle:])])
    return union
