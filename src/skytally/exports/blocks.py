"""A raster and its objects, a square at a time."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.features import geometry_mask
from shapely.geometry.base import BaseGeometry

from skytally.errors import ImageError
from skytally.imagery.picture import Picture, Window, squares_reached
from skytally.imagery.raster import Raster
from skytally.instances import Instances
from skytally.results import ImageResult


class Block(NamedTuple):
    window: Window
    picture: Picture
    searched: NDArray[np.bool_]
    """Where there is data within the area of interest, and no failed tile."""
    objects: Instances
    """Those whose boxes reach into it, in the raster's pixels."""


def blocks_of(image: ImageResult, raster: Raster, side: int, with_empty: bool) -> Iterator[Block]:
    """Those with no data are left out."""
    objects = image.objects or Instances.empty()
    reached, area = squares_reached(objects.boxes_xywh, side), shapely.from_wkt(image.area_wkt)
    gaps = [tile.window for tile in image.tiles if tile.status == "failed" and tile.scale == 1]
    for window in raster.extent.blocks(side):
        own = reached.get((window.left // side, window.top // side), [])
        in_area = area is None or area.intersects(shapely.box(*window.xyxy))
        if not own and not (with_empty and in_area):
            continue
        lost = [part for gap in gaps if (part := gap.within(window)).width * part.height]
        with suppress(*[ImageError] * bool(lost)):
            if (picture := raster.read(window)).has_data:
                searched = _searched(window, picture, area, lost)
                yield Block(window, picture, searched, objects.select(own))


def _searched(
    window: Window, picture: Picture, area: BaseGeometry | None, lost: list[Window]
) -> NDArray[np.bool_]:
    searched = np.ones((window.height, window.width), bool)
    if picture.valid is not None:
        searched &= picture.valid
    if area is not None:
        searched &= ~geometry_mask([area], searched.shape, Affine.translation(*window[:2]))
    for part in lost:
        searched[part.seen_from(window).slices] = False
    return searched
