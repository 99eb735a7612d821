"""The part of a raster that was searched: its tiles, without their nodata."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import rasterio.features
import shapely
from rasterio import Affine
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.results import ImageResult, Searched
from skytally.imagery.georeference import Georeference
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import valid_polygons

_SPECK_PIXELS = 64
"""A smaller patch of nodata is a dark or bright spot in the imagery, and no gap in it."""
_COARSE_SCALE = 8
_SMALL_TILE = 512

logger = logging.getLogger(__name__)


class Coverage:
    """What was searched of an image, in pixels. Searched tiles are read on demand, and once."""

    def __init__(self, image: ImageResult, raster: Raster) -> None:
        self._image, self.raster = image, raster
        self._tiles = _tiles_of(image, raster)
        self._gaps: dict[Searched, BaseGeometry] = {}
        self._unreadable: dict[Searched, str] = {}
        finished = [] if image.error else self._tiles
        self._fine = [t for t in finished if t.scale == 1 and t.status in ("done", "empty")]
        self._tree = shapely.STRtree([_box(tile) for tile in self._fine])

    def searched_part(self, shape: BaseGeometry) -> BaseGeometry:
        """Return the part of a shape that has imagery and was searched."""
        part = _overlap(shape, self._reached)
        gaps = [self._gaps_in(self._fine[index]) for index in self._tree.query(part, "intersects")]
        return part - shapely.union_all(gaps)

    def failed_part(self, shape: BaseGeometry) -> BaseGeometry:
        """Return the part in failed tiles. Call `searched_part` first, to find unreadable ones."""
        return _overlap(shape, self._failed) | (
            shape & shapely.union_all([*map(_box, self._unreadable)])
        )

    def outlines(self) -> Iterator[tuple[Searched, BaseGeometry]]:
        """Each tile with its outline. That of a `done` tile leaves out what has no data."""
        done = {
            tile: _box(tile) - self._gaps_in(tile) for tile in self._fine if tile.status == "done"
        }
        all_done = shapely.STRtree([*done.values()])
        for tile in self._tiles:
            outline = done.get(tile, _box(tile))
            if tile in self._unreadable:
                yield tile._replace(status="failed", error=self._unreadable[tile]), _box(tile)
            elif outline.is_empty:
                yield tile._replace(status="empty"), _box(tile)
            elif tile.scale > 1 and tile.status == "done":
                yield tile, _overlap(outline, all_done) or outline
            else:
                yield tile, outline

    @cached_property
    def _reached(self) -> shapely.STRtree:
        tiles = shapely.union_all(self._tree.geometries).simplify(0)
        if self._image.area_wkt:
            tiles &= shapely.from_wkt(self._image.area_wkt)
        return shapely.STRtree(shapely.get_parts(valid_polygons(tiles)))

    @cached_property
    def _failed(self) -> shapely.STRtree:
        failed = [t for t in self._tiles if t.status == "failed" or self._image.error]
        return shapely.STRtree([_box(tile) for tile in failed])

    def _gaps_in(self, tile: Searched) -> BaseGeometry:
        if tile not in self._gaps:
            try:
                self._gaps[tile] = _nodata(self.raster, tile)
            except ImageError as error:
                logger.error(
                    "%s: the tile at %d, %d now %s", self._image.name, *tile.window[:2], error
                )
                self._gaps[tile] = _box(tile)
                self._unreadable[tile] = str(error)
        return self._gaps[tile]


class Placed(NamedTuple):
    """An image's result, with its position and what was searched of it."""

    image: ImageResult
    georeference: Georeference
    coverage: Coverage


def _tiles_of(image: ImageResult, raster: Raster) -> Sequence[Searched]:
    """Return an image's tiles. An image that was seen whole is one tile."""
    if image.tiles and (image.error is None or image.gaps):
        return image.tiles
    if image.is_outside:
        return [Searched(raster.extent, 1, "outside")]
    return [Searched(raster.extent, 1, "failed" if image.error else "done", image.error)]


def _box(tile: Searched) -> shapely.Polygon:
    return shapely.box(*tile.window.xyxy)


def _overlap(shape: BaseGeometry, tree: shapely.STRtree) -> shapely.MultiPolygon:
    return valid_polygons(shape & shapely.union_all(tree.geometries[tree.query(shape)]))


def _nodata(raster: Raster, tile: Searched) -> BaseGeometry:
    """Return the polygons of a tile's missing data."""
    window = tile.window
    # Most tiles have data everywhere or nowhere, and an overview shows that.
    if max(window.width, window.height) > _SMALL_TILE:
        coarse = raster.read(window, _COARSE_SCALE)
        if coarse.valid is None:
            return shapely.Polygon()
        if tile.status == "empty" and not coarse.has_data:
            return _box(tile)
    if (valid := raster.read(window).valid) is None:
        return shapely.Polygon()
    nodata = (~valid).view(np.uint8)
    if nodata.size > _SPECK_PIXELS:
        nodata = rasterio.features.sieve(nodata, _SPECK_PIXELS)
    corner = Affine.translation(window.left, window.top)
    outlines = rasterio.features.shapes(nodata, nodata > 0, transform=corner)
    gaps = [shapely.geometry.shape(outline) for outline, _ in outlines]
    return shapely.union_all([valid_polygons(gap) for gap in gaps])
