"""A raster as JPEG squares at several scales, for the report's map and gallery."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.files import write_jpeg
from skytally.core.instances import Instances
from skytally.core.picture import Picture, Pixels, Window, squares_reached
from skytally.imagery.raster import Raster

_LARGEST_OVERVIEW, _SIDE, _COARSER = 2048, 1024, 4
_MOST_WITHOUT_OBJECTS = 64
_NO_DATA = 40
_MARGIN = 128


class Square(NamedTuple):
    """One picture's scale, and the part of the raster that it shows."""

    scale: int
    left: int
    top: int
    width: int
    height: int


class Pyramid:
    """The coarsest scale is one picture. A fine scale of a large scene has only the squares with
    objects in them, since the rest would fill a disk.

    Given an `area` in pixels, only its surroundings and the objects are read and drawn.
    """

    def __init__(
        self, raster: Raster, objects: Instances, has_gaps: bool, area: BaseGeometry | None = None
    ) -> None:
        self._raster, self._objects, self._has_gaps = raster, objects, has_gaps
        self._drawn = shapely.box(*raster.extent.xyxy) if area is None else _around(area, objects)
        shapely.prepare(self._drawn)
        self.bounds, self.coarsest = _bounds(self._drawn, raster.extent, 1), 1
        while max(self.bounds[2:]) > _LARGEST_OVERVIEW * self.coarsest:
            self.coarsest *= 2

    @cached_property
    def overview(self) -> Picture:
        scale = self.coarsest
        pixels = np.full((*self.bounds.shape_at(scale), 3), _NO_DATA, np.uint8)
        # In parts, so that a damaged one leaves only a hole.
        side = max(scale, min(4096, 128 * scale if self._has_gaps else 4096))
        for window in self._windows(side, scale):
            with suppress(*[ImageError] * self._has_gaps):
                part = _greyed(self._raster.read(window, scale))
                left, top = (offset // scale for offset in window.seen_from(self.bounds)[:2])
                pixels[top : top + part.shape[0], left : left + part.shape[1]] = part
        return Picture(pixels)

    def write(self, folder: Path, number: int) -> list[Square]:
        """The overview is first."""
        written = [Square(self.coarsest, *self.bounds)]
        _save(self.overview.pixels, folder, number, written[0])
        scales = [_COARSER**power for power in range(16) if _COARSER**power < self.coarsest]
        for scale in reversed(scales):
            for window in self._worth_drawing(scale):
                with suppress(ImageError):
                    if (picture := self._raster.read(window, scale)).has_data:
                        written.append(Square(scale, *window))
                        _save(_greyed(picture), folder, number, written[-1])
        return written

    def _windows(self, side: int, scale: int) -> list[Window]:
        """Blocks of the bounds, each cut down to what is drawn of it."""
        blocks = ((block, shapely.box(*block.xyxy)) for block in self.bounds.blocks(side))
        parts = ((block, box & self._drawn) for block, box in blocks if self._drawn.intersects(box))
        return [_bounds(part, block, scale) for block, part in parts if part.area]

    def _worth_drawing(self, scale: int) -> list[Window]:
        windows = self._windows(side := _SIDE * scale, scale)
        if len(windows) <= _MOST_WITHOUT_OBJECTS:
            return windows
        boxes = self._objects.boxes_xywh - [self.bounds.left, self.bounds.top, 0, 0]
        # An object that is larger than a square is looked at from further off.
        reached = squares_reached(boxes[boxes[:, 2:].max(axis=1, initial=0) < side], side)
        corners = (window.seen_from(self.bounds)[:2] for window in windows)
        return [
            window
            for window, (left, top) in zip(windows, corners, strict=True)
            if (left // side, top // side) in reached
        ]


def _around(area: BaseGeometry, objects: Instances) -> BaseGeometry:
    """The area with a margin, and the objects that reach beyond that."""
    around = area.simplify(_MARGIN / 8).buffer(_MARGIN, join_style="mitre", mitre_limit=2)
    left, top, width, height = objects.boxes_xywh.T
    boxes = shapely.box(left, top, left + width, top + height)
    shapely.prepare(around)
    return shapely.union_all([around, *boxes[~shapely.covers(around, boxes)]])


def _bounds(shape: BaseGeometry, frame: Window, scale: int) -> Window:
    """The smallest part of the frame that holds the shape, on the frame's grid at this scale."""
    corner, bounds = np.array(frame[:2]), np.array(shape.bounds)
    near = np.floor((bounds[:2] - corner) / scale).astype(int) * scale + corner
    far = np.ceil((bounds[2:] - corner) / scale).astype(int) * scale + corner
    return Window(*near.tolist(), *(far - near).tolist()).within(frame)


def _greyed(picture: Picture) -> Pixels:
    if picture.valid is None:
        return picture.pixels
    return np.where(picture.valid[:, :, None], picture.pixels, np.uint8(_NO_DATA))


def _save(pixels: Pixels, folder: Path, number: int, square: Square) -> None:
    name = f"{number}-{square.scale}-{square.left}-{square.top}.jpg"
    write_jpeg(Image.fromarray(pixels), folder / name, quality=85)
