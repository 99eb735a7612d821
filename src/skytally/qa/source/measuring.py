"""From an image's labels to the facts of its tiles. Only one class at a time is held dense."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from skytally.core.errors import ImageError
from skytally.core.instances import Instances, Rle
from skytally.datasets.class_maps import NO_DATA, ClassMap, MaskFormat
from skytally.datasets.labelled import LabelledImage
from skytally.params.qa import SourceParams
from skytally.qa.source.counting import count_boxes, count_ids, count_parts
from skytally.qa.source.facts import EMPTY, GRID, MARKED, Footprint, ImageFacts
from skytally.qa.source.tiles import Tile


@dataclass(frozen=True, eq=False)
class _Layer:
    """A class that is in the image, with its count in each tile."""

    label: str
    counts: list[int]
    mask: NDArray[np.bool_]
    only_boxes: bool = False


@dataclass(frozen=True, eq=False)
class MaskLabels:
    form: MaskFormat
    found: ClassMap

    @property
    def size_wh(self) -> tuple[int, int]:
        height, width = self.found.classes.shape
        return width, height

    def facts(self, tiles: Mapping[str, Tile], params: SourceParams) -> Iterator[ImageFacts]:
        """A tile with no data at all is unlabelled, not empty."""
        layers = self._layers(list(tiles.values()), params)
        for facts in _facts(self.form.classes, layers, tiles):
            no_data = tiles[facts.id].of(self.found.classes) == NO_DATA
            if not no_data.all():
                yield facts.model_copy(update={"no_data_pixels": int(no_data.sum())})

    def _layers(self, tiles: Sequence[Tile], params: SourceParams) -> Iterator[_Layer]:
        for place, label in enumerate(self.form.classes):
            if not (mask := self.found.classes == place).any():
                continue
            if self.found.instances is not None:
                counts = count_ids(self.found.instances, mask, tiles)
            elif label in self.form.land_cover:
                # One forest can fill many tiles, and is in each of them.
                counts = [
                    count_parts(one.of(mask), [Tile(0, 0, *one.size_wh)], params)[0]
                    for one in tiles
                ]
            else:
                counts = count_parts(mask, tiles, params)
            yield _Layer(label, counts, mask)


@dataclass(frozen=True, eq=False)
class ObjectLabels:
    classes: Sequence[str]
    image: LabelledImage

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.image.size_wh

    def facts(self, tiles: Mapping[str, Tile], params: SourceParams) -> Iterator[ImageFacts]:
        """Raises `ImageError` for an object that can't be in the picture."""
        crowds = self.image.crowds
        for facts in _facts(self.classes, self._layers(list(tiles.values())), tiles):
            crowded = crowds.select(np.flatnonzero(_overlap(crowds, tiles[facts.id]))).labels
            yield facts.model_copy(update={"unsure": tuple(sorted({*facts.unsure, *crowded}))})

    def _layers(self, tiles: Sequence[Tile]) -> Iterator[_Layer]:
        objects = self.image.objects
        if not (inside := _overlap(objects, Tile(0, 0, *self.size_wh))).all():
            stray = int(inside.argmin())
            box = objects.boxes_xywh[stray].tolist()
            raise ImageError(f"the box {box} of {objects.labels[stray]!r} is outside the image")
        labels = np.array(objects.labels, object)
        for label in sorted(set(objects.labels)):
            own = objects.select(np.flatnonzero(labels == label))
            counts = count_boxes(own.boxes_xywh, tiles)
            yield _Layer(label, counts, _painted(own, self.size_wh), only_boxes=not own.masks)


def _facts(
    classes: Sequence[str], layers: Iterator[_Layer], tiles: Mapping[str, Tile]
) -> Iterator[ImageFacts]:
    counts = {id: dict.fromkeys(classes, 0) for id in tiles}
    footprints: dict[str, list[Footprint]] = {id: [] for id in tiles}
    for layer in layers:
        for (id, tile), count in zip(tiles.items(), layer.counts, strict=True):
            counts[id][layer.label] = count
            if pixels := int(np.count_nonzero(mask := tile.of(layer.mask))):
                area = None if layer.only_boxes else pixels
                footprints[id].append(Footprint(label=layer.label, cells=_cells(mask), pixels=area))
    for id, tile in tiles.items():
        yield ImageFacts(
            id=id,
            counts=counts[id],
            size_wh=tile.size_wh,
            footprints=tuple(footprints[id]),
            unsure=tuple(sorted(one.label for one in footprints[id] if not counts[id][one.label])),
        )


def _cells(mask: NDArray[np.bool_]) -> tuple[str, ...]:
    for axis in (1, 0):
        mask = np.logical_or.reduceat(mask, np.arange(GRID) * mask.shape[axis] // GRID, axis)
    return tuple("".join(row) for row in np.where(mask, MARKED, EMPTY).tolist())


def _overlap(objects: Instances, tile: Tile) -> NDArray[np.bool_]:
    x, y, width, height = objects.boxes_xywh.T
    across = (x <= tile.right) & (x + width >= tile.left)
    return np.asarray(across & (y <= tile.bottom) & (y + height >= tile.top))


def _painted(objects: Instances, size_wh: tuple[int, int]) -> NDArray[np.bool_]:
    if objects.masks:
        return np.asarray(coco_mask.decode(_union(objects.masks)), bool)
    mask = np.zeros(size_wh[::-1], bool)
    starts, sizes = np.hsplit(objects.boxes_xywh, 2)
    corners = np.hstack([np.floor(starts), np.ceil(starts + sizes)]).clip(0).astype(int)
    for box in corners.tolist():
        Tile(*box).of(mask)[:] = True
    return mask


def _union(masks: Sequence[Rle]) -> Rle:
    """By halves, since merging them one after another takes quadratic time."""
    if len(masks) == 1:
        return masks[0]
    middle = len(masks) // 2
    union: Rle = coco_mask.merge([_union(masks[:middle]), _union(masks[middle:])])
    return union
