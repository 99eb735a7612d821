"""Where a sheet lies on another pixel grid, and how its pixels and objects move between the two."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from skytally.core.picture import Window
from skytally.imagery.georeference import Georeference, pixel_mapping
from skytally.imagery.raster import Raster, Samples
from skytally.imagery.silhouettes import Silhouette, valid_polygons

_ALIGNED_PIXELS = 0.02
"""How far off the grid a sheet may be and still be copied. World files round their numbers."""
_EXACT_EVERY = 32
"""Resampling projects every so many pixels, and interpolates the positions between them."""
_SEGMENTS = 32
"""A straight edge bends in another CRS, so an outline is cut into this many parts first."""


class Placement:
    """A georeferenced raster on `grid`. Windows and outlines are in the grid's pixels."""

    def __init__(self, raster: Raster, grid: Georeference) -> None:
        assert raster.georeference is not None
        self.raster = raster
        self._to_grid = pixel_mapping(raster.georeference, grid)
        self._to_sheet = pixel_mapping(grid, raster.georeference)
        own = shapely.get_coordinates(_segmented(shapely.box(*raster.extent.xyxy)))
        on_grid = self._to_grid(own)
        shift = (on_grid - own)[0].round()
        self.is_aligned = bool(np.abs(on_grid - own - shift).max() < _ALIGNED_PIXELS)
        """Whether its pixels are pixels of the grid, so that they need no resampling."""
        self.outline = shapely.Polygon(own + shift if self.is_aligned else on_grid)
        self.box = window_around(self.outline)

    @cached_property
    def pixel_size(self) -> float:
        """The side of the sheet's pixels, in the grid's."""
        return float(np.sqrt(self.outline.area / np.prod(self.raster.size_wh, dtype=float)))

    def read(self, window: Window, scale: int, averaged: bool, stretched: bool) -> Samples:
        """Read a window of the grid, which must lie within `box` if the sheet is aligned.

        If `stretched`, the values are those of the sheet's own 8-bit picture.
        """
        if self.is_aligned:
            return self._read_own(window.seen_from(self.box), scale, averaged, stretched)
        x, y = self._positions(window, scale)
        width, height = self.raster.size_wh
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if not inside.any():
            return Samples(np.zeros((*inside.shape, 1), np.uint8), inside)
        bounds = (x[inside].min(), y[inside].min(), x[inside].max() + 1, y[inside].max() + 1)
        left, top, right, bottom = map(int, bounds)
        step = max(1, int(scale / self.pixel_size + _ALIGNED_PIXELS))
        part = Window(left, top, right - left, bottom - top)
        values, valid = self._read_own(part, step, averaged, stretched)
        # Nearest neighbour, since interpolation would mix fill values into the imagery.
        rows = ((y - top) // step).astype(np.intp).clip(0, valid.shape[0] - 1)
        columns = ((x - left) // step).astype(np.intp).clip(0, valid.shape[1] - 1)
        return Samples(values[rows, columns] * inside[:, :, None], valid[rows, columns] & inside)

    def shape_to_sheet(self, shape: BaseGeometry) -> shapely.MultiPolygon:
        """Return the part of a polygon that is on the sheet, in the sheet's pixels."""
        if (part := valid_polygons(shape & self.outline)).is_empty:
            return part
        if self.is_aligned:
            return shapely.transform(part, lambda points: points - self.box[:2])
        moved = valid_polygons(shapely.transform(_segmented(part), self._to_sheet))
        return valid_polygons(moved & shapely.box(*self.raster.extent.xyxy))

    def window_to_sheet(self, window: Window) -> Window | None:
        """Return the sheet's window around its part of this one, or `None` if it has no part."""
        part = self.shape_to_sheet(shapely.box(*window.xyxy))
        own = window_around(part) if part.area else None
        return own if own and own.width and own.height else None

    def silhouette_to_sheet(self, shape: Silhouette) -> Silhouette:
        """Return the whole shape in the sheet's pixels. It may reach beyond the sheet."""
        if self.is_aligned:
            return shape.shifted(-self.box.left, -self.box.top)
        return Silhouette.of_polygon(shapely.transform(shape.polygon(), self._to_sheet))

    def silhouette_to_grid(self, shape: Silhouette) -> Silhouette:
        if self.is_aligned:
            return shape.shifted(self.box.left, self.box.top)
        return Silhouette.of_polygon(shapely.transform(shape.polygon(), self._to_grid))

    def _read_own(self, window: Window, scale: int, averaged: bool, stretched: bool) -> Samples:
        if not stretched:
            return self.raster.read_stored(window, scale, averaged)
        picture = self.raster.read(window, scale)
        valid = np.ones(window.shape_at(scale), bool) if picture.valid is None else picture.valid
        return Samples(picture.pixels, valid)

    def _positions(self, window: Window, scale: int) -> list[NDArray[Any]]:
        """Return the sheet's x and y at the centre of each pixel of a window of the grid."""
        shape, every = window.shape_at(scale), max(1, _EXACT_EVERY // scale)
        rows, columns = np.mgrid[: shape[0] + every : every, : shape[1] + every : every]
        centres = (np.dstack([columns, rows]) + 0.5) * scale + window[:2]
        exact = self._to_sheet(centres.reshape(-1, 2)).reshape(centres.shape)
        return [
            ndimage.affine_transform(axis, [1 / every] * 2, output_shape=shape, order=1)
            for axis in np.moveaxis(np.nan_to_num(exact, posinf=-1, neginf=-1), 2, 0)
        ]


def window_around(shape: BaseGeometry) -> Window:
    """Return the smallest window that holds the shape, but for rounding errors."""
    bounds = np.array(shape.bounds)
    left, top = np.floor(bounds[:2] + _ALIGNED_PIXELS).astype(int).tolist()
    right, bottom = np.ceil(bounds[2:] - _ALIGNED_PIXELS).astype(int).tolist()
    return Window(left, top, right - left, bottom - top)


def _segmented(shape: BaseGeometry) -> BaseGeometry:
    return shape.segmentize(shape.length / _SEGMENTS)
