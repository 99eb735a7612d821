"""Several sheets as one raster, which is read a window at a time from the sheets' own files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.georeference import Georeference, pixel_mapping
from skytally.imagery.nodata import looks_like_fill
from skytally.imagery.raster import Raster, Samples
from skytally.imagery.silhouettes import Silhouette, valid_polygons
from skytally.params.recognition import SceneParams

_ALIGNED_PIXELS = 0.02
"""How far off the grid a sheet may be and still be copied. World files round their numbers."""
_EXACT_EVERY = 32
"""Resampling projects every so many pixels, and interpolates the positions between them."""
_SEGMENTS = 32
"""A straight edge bends in another CRS, so an outline is cut into this many parts first."""
_NO_SHEET, _NO_DATA, _MAYBE_COLLAR, _IMAGERY = range(4)
"""Where sheets overlap, a pixel comes from the first sheet with the highest of these ranks."""
_SAME_RESOLUTION = 1.1
_COARSEST_AVERAGED_SEAM = 64


class Placement:
    """A georeferenced raster on `grid`. Windows and outlines are in the grid's pixels."""

    def __init__(self, raster: Raster, grid: Georeference) -> None:
        assert raster.georeference is not None
        self.raster = raster
        self.to_grid = pixel_mapping(raster.georeference, grid)
        self._to_sheet = pixel_mapping(grid, raster.georeference)
        own = shapely.get_coordinates(_segmented(shapely.box(*raster.extent.xyxy)))
        on_grid = self.to_grid(own)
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
        return Silhouette.of_polygon(shapely.transform(shape.polygon(), self.to_grid))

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


class Mosaic(Raster):
    """Its grid is that of the finest sheets. The order in which sheets are given has no effect."""

    def __init__(self, sheets: Mapping[str, Raster], params: SceneParams) -> None:
        super().__init__(params)
        rasters = {name: sheets[name] for name in sorted(sheets)}
        self.georeference = grid = _common_grid(list(rasters.values()))
        self.size_wh = grid.size_wh
        placed = [(name, Placement(raster, grid)) for name, raster in rasters.items()]
        self.placements = dict(sorted(placed, key=lambda pair: not pair[1].is_aligned))
        """By the sheets' names, in the order in which they cover each other."""
        self._names = list(self.placements)
        self._tree = shapely.STRtree([sheet.outline for sheet in self.placements.values()])

        first = self.placements[self._names[0]].raster
        # The values of unlike sheets have no common scale, so each is stretched by itself.
        self._is_mixed = not all(are_alike(first, raster) for raster in rasters.values())
        self.is_8_bit = self._is_mixed or first.is_8_bit
        self.bands, self.nodata = first.bands, None if self._is_mixed else first.nodata

    @property
    def data_windows(self) -> list[Window]:
        return [sheet.box for sheet in self.placements.values()]

    def sheets_in(self, window: Window) -> list[str]:
        """Return the names of the sheets that have a part in the window."""
        inner = shapely.box(*np.add(window.xyxy, (0.25, 0.25, -0.25, -0.25)))
        return [self._names[index] for index in np.sort(self._tree.query(inner, "intersects"))]

    def imagery_share(self, name: str, window: Window) -> float:
        """Return the share of a window in which this sheet has imagery, and no collar or hole."""
        if not _area(part := window.within(self.placements[name].box)):
            return 0
        try:
            samples = self._read_sheet(name, part, 1 + max(part[2:]) // 256, averaged=False)
        except ImageError:
            return 0
        return float(np.mean(self._ranks(samples) == _IMAGERY)) * _area(part) / _area(window)

    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        shape = window.shape_at(scale)
        # The sheets' own type replaces bool, as the first of them is read.
        channels, kind = (3, np.uint8) if self.is_8_bit else (len(self.bands), np.bool_)
        values: NDArray[Any] = np.zeros((*shape, channels), kind)
        ranks = np.full(shape, _NO_SHEET, np.uint8)
        # A part with no sheet's name is a seam, whose coarse pixels lie across a sheet's edge.
        for part, name in self._parts(window, scale):
            left, top = (offset // scale for offset in part.seen_from(window)[:2])
            slices = Window(left, top, *part.shape_at(scale)[::-1]).slices
            if (ranks[slices] == _IMAGERY).all():
                continue
            if name is None:
                samples = self._read_seam(part, scale, averaged)
            else:
                samples = self._read_sheet(name, part, scale, averaged)
            values = values.astype(np.result_type(values, samples.values), copy=False)
            is_better = (new_ranks := self._ranks(samples)) > ranks[slices]
            np.copyto(values[slices], samples.values, where=is_better[:, :, None])
            np.copyto(ranks[slices], new_ranks, where=is_better)
        return Samples(
            values.astype(np.uint8) if values.dtype == bool else values, ranks > _NO_DATA
        )

    def _parts(self, window: Window, scale: int) -> list[tuple[Window, str | None]]:
        """Divide a window, along its coarse pixels, into parts of single sheets and then seams."""
        parts: list[tuple[Window, str | None]] = []
        seams: list[Window] = []
        for name in self.sheets_in(window):
            sheet = self.placements[name]
            touched, covered = _snapped(sheet.box, window, scale)
            if sheet.is_aligned:
                seams += _frame(touched, covered)
            parts.append((covered if sheet.is_aligned else touched, name))
        parts += [(seam, None) for seam in dict.fromkeys(seams)]
        return [(part, name) for part, name in parts if _area(part)]

    def _read_sheet(self, name: str, window: Window, scale: int, averaged: bool) -> Samples:
        try:
            return self.placements[name].read(window, scale, averaged, self._is_mixed)
        except ImageError as error:
            raise ImageError(f"the sheet {name}: {error}") from error

    def _read_seam(self, seam: Window, scale: int, averaged: bool) -> Samples:
        """Read a seam at full resolution, and shrink it as GDAL would shrink a single file."""
        starts = [np.arange(0, side, scale) for side in (seam.height, seam.width)]
        rows, columns = (
            (first + np.minimum(first + scale, side)) // 2
            for first, side in zip(starts, (seam.height, seam.width), strict=True)
        )
        if not averaged or scale > _COARSEST_AVERAGED_SEAM:
            top, left = int(rows[0]), int(columns[0])
            height, width = int(rows[-1]) + 1 - top, int(columns[-1]) + 1 - left
            centres = Window(seam.left + left, seam.top + top, width, height)
            values, valid = self._samples(centres, 1, averaged=False)
            picked = np.ix_(rows - top, columns - left)
            return Samples(values[picked], valid[picked])

        def sums(plane: NDArray[Any]) -> NDArray[np.float64]:
            by_rows = np.add.reduceat(plane, starts[0], axis=0, dtype=np.float64)
            return np.add.reduceat(by_rows, starts[1], axis=1)

        values, valid = self._samples(seam, 1, averaged=False)
        counted = valid[:, :, None] & (values != self.nodata)
        weights, picked = sums(counted), np.ix_(rows, columns)
        means = sums(np.where(counted, values, 0)) / weights.clip(min=1)
        means = means if values.dtype.kind == "f" else np.floor(means + 0.5)
        return Samples(np.where(weights, means, values[picked]).astype(values.dtype), valid[picked])

    def _ranks(self, samples: Samples) -> NDArray[np.uint8]:
        is_fill = looks_like_fill(samples.values, self.nodata)
        return np.where(samples.valid, _IMAGERY - is_fill, _NO_DATA).astype(np.uint8)


def are_alike(first: Raster, second: Raster) -> bool:
    """Whether the stored values of two rasters mean the same."""
    same_bands = first.is_8_bit or len(first.bands) == len(second.bands)
    return same_bands and (first.is_8_bit, first.nodata) == (second.is_8_bit, second.nodata)


def _common_grid(rasters: Sequence[Raster]) -> Georeference:
    """Return the grid that most of the finest sheets have, extended to hold all sheets."""
    grids = [raster.georeference for raster in rasters if raster.georeference]
    sizes = [Placement(raster, grids[0]).pixel_size for raster in rasters]
    limit = _SAME_RESOLUTION * min(sizes)
    finest = [grid for grid, size in zip(grids, sizes, strict=True) if size <= limit]
    usual = Counter(grid.profile["crs"] for grid in finest)
    # Control points fit only their own sheet, and would bend the others.
    base = max(finest, key=lambda grid: ("transform" in grid.profile, usual[grid.profile["crs"]]))
    sheets = [Placement(raster, base) for raster in rasters]
    edges = np.array([sheet.box.xyxy for sheet in sheets])
    (left, top), (right, bottom) = edges[:, :2].min(0).tolist(), edges[:, 2:].max(0).tolist()
    bounds = Window(left, top, right - left, bottom - top)
    # The upper left sheet gives the origin with no rounding error.
    corner = min((s for s in sheets if s.is_aligned), key=lambda s: s.box.left + s.box.top)
    assert corner.raster.georeference is not None
    return corner.raster.georeference.of_window(bounds.seen_from(corner.box))


def _snapped(box: Window, window: Window, scale: int) -> tuple[Window, Window]:
    """Return the window's coarse pixels that a box touches, and those that it covers."""
    part = box.within(window).seen_from(window)
    near, far, size = np.array(part[:2]), np.array(part.xyxy[2:]), np.array(window[2:])

    def between(start: NDArray[Any], end: NDArray[Any]) -> Window:
        corner, sides = start + window[:2], (np.minimum(end, size) - start).clip(min=0)
        return Window(*corner.tolist(), *sides.tolist())

    return (
        between(near - near % scale, far + -far % scale),
        between(near + -near % scale, np.where(far == size, far, far - far % scale)),
    )


def _frame(outer: Window, inner: Window) -> list[Window]:
    """Return the parts of `outer` above, below, left and right of `inner`."""
    if not _area(inner):
        return [outer]
    return [
        outer._replace(height=inner.top - outer.top),
        outer._replace(top=inner.bottom, height=outer.bottom - inner.bottom),
        inner._replace(left=outer.left, width=inner.left - outer.left),
        inner._replace(left=inner.right, width=outer.right - inner.right),
    ]


def _area(window: Window) -> int:
    return window.width * window.height
