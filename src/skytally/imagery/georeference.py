"""Where a raster's pixels lie: in its own CRS, in degrees, and in metres on the ground.

Points are arrays of (x, y). A pixel's coordinates are those of its upper left corner.
"""

import logging
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.errors import NotGeoreferencedWarning
from rasterio.transform import GCPTransformer

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.silhouettes import Silhouette

logger = logging.getLogger(__name__)

Points = NDArray[np.float64]
Mapping = Callable[[Points], Points]

WGS84 = CRS("EPSG:4326")
_EARTH = Geod(ellps="WGS84")
_STEP = 0.25


@dataclass(frozen=True)
class Georeference:
    """The mappings between a raster's pixels and its CRS."""

    crs: CRS | None
    to_crs: Mapping
    to_pixels: Mapping
    size_wh: tuple[int, int]
    profile: dict[str, Any]
    """What rasterio needs to write a raster on the same grid."""

    @property
    def is_on_earth(self) -> bool:
        """Whether the CRS converts to longitude and latitude, as a site's own grid does not."""
        return self._to_degrees is not None

    @cached_property
    def is_in_degrees(self) -> bool:
        return self.crs is not None and self.crs.is_geographic

    def to_lonlat(self, pixels: Points) -> Points:
        assert self._to_degrees is not None
        return self._to_degrees(self.to_crs(pixels))

    def from_lonlat(self, degrees: Points) -> Points:
        return self.to_pixels(self._from_degrees(degrees))

    def of_window(self, window: Window) -> Self:
        """Return the georeference of a window, which may reach beyond the raster."""
        left, top = corner = window[:2]
        if "transform" in self.profile:
            transform = self.profile["transform"] @ Affine.translation(left, top)
            profile = self.profile | {"transform": transform}
            return type(self)(self.crs, *_affine(transform), window[2:], profile)
        points = [
            GroundControlPoint(point.row - top, point.col - left, point.x, point.y)
            for point in self.profile["gcps"]
        ]
        return type(self)(
            self.crs,
            lambda pixels: self.to_crs(pixels + corner),
            lambda places: self.to_pixels(places) - corner,
            window[2:],
            self.profile | {"gcps": points},
        )

    def ground_steps(self, pixels: Points) -> NDArray[np.float64]:
        """At each point, the matrix that takes a step in pixels to metres east and north.

        So sizes are true also in degrees, feet or Web Mercator. NaN if there is no CRS.
        """
        steps = [(pixels - step, pixels + step) for step in np.eye(2) * _STEP]
        if self.is_on_earth:
            moves = [_metres_between(*map(self.to_lonlat, step)) for step in steps]
        else:
            in_metres = self.crs is not None and self.crs.axis_info and not self.crs.is_geographic
            unit = (
                self.crs.axis_info[0].unit_conversion_factor if self.crs and in_metres else np.nan
            )
            moves = [unit * (self.to_crs(end) - self.to_crs(start)) for start, end in steps]
        matrices: NDArray[np.float64] = np.stack(moves, axis=2) / (2 * _STEP)
        return matrices

    @cached_property
    def resolution(self) -> float | None:
        east, north = self.ground_steps(self._centre)[0]
        metres = float(np.sqrt(abs(east[0] * north[1] - east[1] * north[0])))
        return metres if metres > 0 else None

    @property
    def _centre(self) -> Points:
        return np.array([[side / 2 for side in self.size_wh]])

    @cached_property
    def _from_degrees(self) -> Mapping:
        """The mapping to the CRS, continued past the antimeridian where the grid crosses it."""
        assert self.crs is not None
        onward = between(WGS84, self.crs, force_over=True)
        centre, longitude = self.to_crs(self._centre), self.to_lonlat(self._centre)
        turns = [longitude + np.array([turn, 0]) for turn in (0, -360, 360)]
        misses = np.nan_to_num([np.abs(onward(turn) - centre).sum() for turn in turns], nan=np.inf)
        near = turns[int(misses.round(3).argmin())][0, 0]
        return lambda points: onward(np.column_stack([unwrapped(points[:, 0], near), points[:, 1]]))

    @cached_property
    def _to_degrees(self) -> Mapping | None:
        with suppress(ProjError):  # a site's own grid, or another planet
            return between(self.crs, WGS84) if self.crs else None
        return None


def pixel_mapping(source: Georeference, target: Georeference) -> Mapping:
    """Return the function from one raster's pixels to another's."""
    # Longitudes need unwrapping, even within one CRS.
    is_direct = source.profile["crs"] == target.profile["crs"] and not source.is_in_degrees
    if is_direct or not (source.is_on_earth and target.is_on_earth):
        return lambda pixels: target.to_pixels(source.to_crs(pixels))
    return lambda pixels: target.from_lonlat(source.to_lonlat(pixels))


@lru_cache(maxsize=64)
def transformer(source: CRS, target: CRS, force_over: bool = False) -> Transformer:
    """Cached, since making one takes far longer than using it, and most sheets share their CRS."""
    return Transformer.from_crs(source, target, always_xy=True, force_over=force_over)


def between(source: CRS, target: CRS, force_over: bool = False) -> Mapping:
    """Return the function that moves points from one CRS to another."""
    transform = transformer(source, target, force_over).transform
    return lambda points: np.column_stack(transform(*points.T.tolist()))


def unwrapped(longitudes: NDArray[np.float64], near: float) -> NDArray[np.float64]:
    """Move longitudes by whole turns, to within 180 degrees of `near`."""
    return longitudes - 360 * np.round((longitudes - near) / 360)


def find_georeference(
    file: Any, place: str, projection: Path | None, assumed: str | None
) -> Georeference | None:
    """Read an open file's georeference. The CRS is its own, its `.prj` file's, or `assumed`."""
    points, crs_of_points = file.gcps
    has_grid = _has_grid(file)
    if not has_grid and not points:
        if file.rpcs:
            logger.warning("%s: has only RPCs; for a GIS layer, run `gdalwarp -rpc`", place)
        return None
    crs = _crs(file.crs if has_grid else crs_of_points, projection, assumed)
    if has_grid:
        if file.transform.is_degenerate:
            raise ImageError("its pixels have no size on the ground; correct its georeferencing")
        mappings, profile = _affine(file.transform), {"transform": file.transform}
    else:
        mappings, profile = _fitted(points, bool(crs and crs.is_geographic)), {"gcps": points}
    profile["crs"] = crs.to_wkt() if crs else None
    found = Georeference(crs, *mappings, (file.width, file.height), profile)
    if crs and crs.is_geographic and abs(found.to_crs(found._centre)[0, 1]) > 90:
        raise ImageError("its CRS is in degrees, but its coordinates are not; correct its CRS")
    return found


def _has_grid(file: Any) -> bool:
    """For some formats with no grid, such as PPM, rasterio's transform is uninitialised memory."""
    with suppress(NotGeoreferencedWarning), warnings.catch_warnings():
        warnings.simplefilter("error", NotGeoreferencedWarning)
        file.read_transform()
        return not file.transform.is_identity
    return False


def _crs(own: Any, projection: Path | None, assumed: str | None) -> CRS | None:
    try:
        beside = projection and projection.read_text(encoding="utf-8-sig")
        stated = (CRS(text) for text in (own and own.to_wkt(), beside, assumed) if text)
        # Programs write a nameless local grid where they know no CRS.
        found = next(stated, None)
        return next(stated, found) if found and found.is_engineering else found
    except (ProjError, UnicodeDecodeError):
        raise ImageError("its CRS can't be read; correct it, or its .prj file") from None


def _affine(transform: Any) -> tuple[Mapping, Mapping]:
    def through(affine: Any) -> Mapping:
        matrix = np.reshape(tuple(affine)[:6], (2, 3))
        return lambda points: points @ matrix[:, :2].T + matrix[:, 2]

    return through(transform), through(~transform)


def _fitted(points: list[Any], in_degrees: bool) -> tuple[Mapping, Mapping]:
    """Fit mappings to and from the CRS through ground control points."""
    xs = np.array([point.x for point in points])
    # A polynomial can't follow the jump from 180 to -180, unless the scene is the whole world.
    if in_degrees and np.ptp(close := unwrapped(xs, xs[0])) < 180 < np.ptp(xs) < 360:
        xs = close
    moved = [GroundControlPoint(p.row, p.col, x, p.y) for p, x in zip(points, xs, strict=True)]
    fit = GCPTransformer(moved)
    return (
        lambda pixels: np.column_stack(fit.xy(pixels[:, 1], pixels[:, 0], offset="ul")),
        lambda places: np.column_stack(fit.rowcol(places[:, 0], places[:, 1], op=float)[::-1]),
    )


def _metres_between(start: Points, end: Points) -> Points:
    bearings, _, lengths = _EARTH.inv(*start.T.tolist(), *end.T.tolist())
    angles = np.radians(bearings)
    return np.column_stack([np.sin(angles) * lengths, np.cos(angles) * lengths])


class Measures(NamedTuple):
    """An object's area, and its smallest rotated box, on the ground. NaN if there is no CRS."""

    area_m2: float
    length_m: float
    width_m: float
    heading_deg: float
    """The direction of the long side, clockwise from true north, from 0 to under 180."""


def measure(shape: Silhouette, georeference: Georeference) -> Measures:
    steps = georeference.ground_steps(shape.centroid[None])[0]
    if not np.isfinite(steps).all():
        return Measures(*[np.nan] * 4)
    axes, low, high = smallest_box(shape, steps)
    sides = high - low
    east, north = axes[sides.argmax()]
    return Measures(
        round(shape.area * abs(float(np.linalg.det(steps))), 6),
        round(float(sides.max()), 4),
        round(float(sides.min()), 4),
        round(float(np.degrees(np.arctan2(east, north))) % 180, 2) % 180,
    )


def smallest_box(shape: Silhouette, steps: NDArray[np.float64]) -> tuple[Points, Points, Points]:
    """Return the box's two axes on the ground, and its ends along them, from the centroid."""
    # The hull is taken in whole pixels, and the box here: GEOS's own can collapse where rounding
    # has left points nearly in line.
    on_ground = (shapely.get_coordinates(shape.hull()) - shape.centroid) @ steps.T
    edges = np.diff(on_ground, axis=0)
    edges /= np.linalg.norm(edges, axis=1, keepdims=True)
    axes = np.stack([edges, edges[:, ::-1] * (1, -1)], axis=1)
    along = axes @ on_ground.T
    best = np.ptp(along, axis=2).prod(axis=1).round(9).argmin()
    return axes[best], along[best].min(axis=1), along[best].max(axis=1)
