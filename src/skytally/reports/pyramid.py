"""A raster as JPEG squares at several scales, for the report's map and gallery."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from skytally.errors import ImageError
from skytally.files import replacing
from skytally.imagery.picture import Picture, Pixels, Window, squares_reached
from skytally.imagery.raster import Raster
from skytally.instances import Instances

_LARGEST_OVERVIEW, _SIDE, _COARSER = 2048, 1024, 4
_MOST_WITHOUT_OBJECTS = 64
_NO_DATA = 40


class Pyramid:
    """The coarsest scale is one picture. A fine scale of a large scene has only the squares with
    objects in them, since the rest would fill a disk.
    """

    def __init__(self, raster: Raster, objects: Instances, has_gaps: bool) -> None:
        self._raster, self._objects, self.coarsest = raster, objects, 1
        while max(raster.size_wh) > _LARGEST_OVERVIEW * self.coarsest:
            self.coarsest *= 2
        self.side, self._has_gaps = _SIDE, has_gaps

    @cached_property
    def overview(self) -> Picture:
        extent, scale = self._raster.extent, self.coarsest
        pixels = np.full((*extent.shape_at(scale), 3), _NO_DATA, np.uint8)
        # In parts, so that a damaged one leaves only a hole.
        side = max(scale, min(4096, 128 * scale if self._has_gaps else 4096))
        for window in extent.blocks(side):
            with suppress(*[ImageError] * self._has_gaps):
                part = _greyed(self._raster.read(window, scale))
                top, left = window.top // scale, window.left // scale
                pixels[top : top + part.shape[0], left : left + part.shape[1]] = part
        return Picture(pixels)

    def write(self, folder: Path, number: int) -> list[tuple[int, int, int]]:
        """Each picture's scale, and its left and top in the raster. The overview is first."""
        written = [(self.coarsest, 0, 0)]
        _save(self.overview.pixels, folder / f"{number}-{self.coarsest}-0-0.jpg")
        scales = [_COARSER**power for power in range(16) if _COARSER**power < self.coarsest]
        for scale in reversed(scales):
            for window in self._windows(scale):
                with suppress(ImageError):
                    if (picture := self._raster.read(window, scale)).has_data:
                        name = f"{number}-{scale}-{window.left}-{window.top}.jpg"
                        _save(_greyed(picture), folder / name)
                        written.append((scale, window.left, window.top))
        return written

    def _windows(self, scale: int) -> list[Window]:
        windows = list(self._raster.extent.blocks(side := _SIDE * scale))
        if len(windows) <= _MOST_WITHOUT_OBJECTS:
            return windows
        boxes = self._objects.boxes_xywh
        # An object that is larger than a square is looked at from further off.
        reached = squares_reached(boxes[boxes[:, 2:].max(axis=1, initial=0) < side], side)
        return [one for one in windows if (one.left // side, one.top // side) in reached]


def _greyed(picture: Picture) -> Pixels:
    if picture.valid is None:
        return picture.pixels
    return np.where(picture.valid[:, :, None], picture.pixels, np.uint8(_NO_DATA))


def _save(pixels: Pixels, path: Path) -> None:
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, "JPEG", quality=85)
