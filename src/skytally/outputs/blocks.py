"""A raster and its objects, a square at a time."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.features import geometry_mask

from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.picture import Picture, Window, squares_reached
from skytally.core.results import ImageResult
from skytally.imagery.raster import Raster


class Block(NamedTuple):
    """A square of a raster, with its pixels and objects."""

    window: Window
    picture: Picture
    searched: NDArray[np.bool_]
    """Where there is data within the area of interest, and no failed or waiting tile."""
    objects: Instances
    """The objects whose boxes reach into it, in the raster's pixels."""
    marked: list[bool]


class Blocks:
    """The squares of one image that hold objects or lie in its area of interest."""

    def __init__(self, image: ImageResult, raster: Raster, side: int) -> None:
        self.raster, self._side = raster, side
        self._objects, self._marked = image.objects or Instances.empty(), image.marked
        self._reached = squares_reached(self._objects.boxes_xywh, side)
        self._area = shapely.from_wkt(image.area_wkt)
        fine = (tile for tile in image.tiles if tile.scale == 1)
        self._gaps = [tile.window for tile in fine if tile.status in ("failed", "waiting")]
        self.windows = [
            window
            for window in raster.extent.blocks(side)
            if self.objects_in(window)
            or self._area is None
            or self._area.intersects(shapely.box(*window.xyxy))
        ]

    def objects_in(self, window: Window) -> list[int]:
        return self._reached.get((window.left // self._side, window.top // self._side), [])

    def read(self, window: Window) -> Block | None:
        """Read a square. Return `None` if it has no data, or is unreadable in a failed tile."""
        lost = [part for gap in self._gaps if (part := gap.within(window)).width * part.height]
        try:
            picture = self.raster.read(window)
        except ImageError:
            if lost:
                return None
            raise
        if not picture.has_data:
            return None
        searched = np.ones((window.height, window.width), bool)
        if picture.valid is not None:
            searched &= picture.valid
        if self._area is not None:
            corner = Affine.translation(window.left, window.top)
            searched &= ~geometry_mask([self._area], searched.shape, corner)
        for part in lost:
            searched[part.seen_from(window).slices] = False
        rows = self.objects_in(window)
        marked = [row in self._marked for row in rows]
        return Block(window, picture, searched, self._objects.select(rows), marked)
