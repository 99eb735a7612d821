"""Footprints with right angles: Building Regulariser's, fitted to the mask and to the image."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from math import ceil, floor
from typing import NamedTuple

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.georeference import Points
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import valid_polygons
from skytally.outputs import walls
from skytally.outputs.simplifying import simplified

Matrix = NDArray[np.float64]

# Lengths are shares of the root of a ring's area, so that they suit any resolution.
_TOLERANCE, _FITTING_REACH = 0.03, 0.1
_LEAST_STEP = 0.02
"""The smallest step, wing or courtyard that is kept, as a share of the area."""
_LARGEST_TURN = np.radians(30)
_LEAST_IOU = 0.6
_LARGEST_SNAPPED = 512


class _Ring(NamedTuple):
    owner: int
    is_hole: bool
    filled: BaseGeometry
    """In square pixels, where a right angle is one on the ground."""


def squared(
    masks: Sequence[shapely.MultiPolygon], steps: Sequence[Matrix], raster: Raster
) -> list[shapely.MultiPolygon]:
    """Square each mask, or only simplify one that has no good fit.

    `steps` has each one's matrix from pixels to the ground.
    """
    stretches = [_stretch(matrix) for matrix in steps]
    rings = [
        _Ring(owner, number > 0, _mapped(filled, stretches[owner]))
        for owner, mask in enumerate(masks)
        for part in mask.geoms
        for number, filled in enumerate(map(shapely.Polygon, shapely.get_rings(part)))
        if filled.area >= _LEAST_STEP * mask.area
    ]
    shapes: list[BaseGeometry] = [shapely.Polygon()] * len(masks)
    # Largest first, so that a hole follows its shell, and an island its hole.
    rings.sort(key=lambda ring: (ring.owner, -ring.filled.area))
    for ring, rough in zip(rings, _regularised([ring.filled for ring in rings]), strict=True):
        own, fit = shapes[ring.owner], _fitted(rough, ring.filled, stretches[ring.owner], raster)
        shapes[ring.owner] = own - fit if ring.is_hole else own | fit
    return [
        valid_polygons(shape)
        if (shape & mask).area >= _LEAST_IOU * (shape | mask).area
        else simplified(mask)
        for shape, mask in zip(shapes, masks, strict=True)
    ]


def _regularised(polygons: Sequence[BaseGeometry]) -> list[BaseGeometry]:
    """The library may split a polygon or drop it. Return its largest part, or else the polygon."""
    # GeoPandas is slow to import.
    from buildingregulariser import regularize_geodataframe
    from geopandas import GeoDataFrame

    rough = list(polygons)
    if not rough:
        return rough
    # It takes one tolerance for all, so each polygon is scaled to make its own 1.
    units = [_tolerance(polygon) for polygon in polygons]
    scaled = [_mapped(p, np.eye(2) / unit) for p, unit in zip(polygons, units, strict=True)]
    with warnings.catch_warnings(action="ignore"):
        found = regularize_geodataframe(
            GeoDataFrame({"number": range(len(scaled))}, geometry=scaled),
            simplify_tolerance=1,
            parallel_threshold=0.5,
            allow_45_degree=False,
            allow_circles=False,
            num_cores=1,
        ).explode()
    parts = zip(found["number"], found.geometry, strict=True)
    for number, part in sorted(parts, key=lambda pair: pair[1].area):
        rough[number] = _mapped(part, np.eye(2) * units[number])
    return rough


def _fitted(
    rough: BaseGeometry, mask: BaseGeometry, stretch: Matrix, raster: Raster
) -> shapely.MultiPolygon:
    """The library leaves small steps, and walls a pixel or two off. Return the fit, in pixels."""
    # Its direction is in whole degrees, and the mask's long edges give a closer one.
    direction = _direction(rough)
    turn = np.angle(np.exp(4j * (_direction(mask.simplify(_tolerance(mask))) - direction))) / 4
    direction += turn * (abs(turn) < _LARGEST_TURN)
    cos, sin = np.cos(direction), np.sin(direction)
    rotation = np.array([[cos, sin], [-sin, cos]])
    offsets = walls.walls_of(_exterior(rough) @ rotation.T)
    if len(offsets) < 4:
        return shapely.MultiPolygon()
    turned, reach = _mapped(mask, rotation), _FITTING_REACH * np.sqrt(mask.area)
    for _ in range(3):  # fitting levels some steps
        offsets = walls.fitted(walls.without_steps(offsets, _LEAST_STEP * mask.area), turned, reach)
    to_pixels = np.linalg.inv(rotation @ stretch)
    with suppress(ImageError):  # it was moved or changed during the run
        if colours := _colours_near(_mapped(turned, to_pixels), raster, to_pixels):
            offsets = walls.snapped(offsets, colours)
    return _mapped(walls.polygon_of(offsets), to_pixels)


def _colours_near(shape: BaseGeometry, raster: Raster, to_pixels: Matrix) -> walls.Colours | None:
    """`None` for a shape so large that a pixel hardly matters, or at the edge of nodata."""
    left, top, right, bottom = np.add(shape.bounds, np.array([-2, -2, 2, 2]) * walls.SNAP_REACH)
    window = Window(floor(left), floor(top), ceil(right - left), ceil(bottom - top))
    if max(window[2:]) > _LARGEST_SNAPPED:
        return None
    picture = raster.read(window := window.within(raster.extent))
    if picture.valid is not None and not picture.valid.all():
        return None
    bands = np.moveaxis(picture.pixels, 2, 0).astype(np.float64)

    def colours(points: Points) -> NDArray[np.float64]:
        places = (points @ to_pixels.T - window[:2] - 0.5).T[::-1]
        return np.column_stack(
            [scipy.ndimage.map_coordinates(band, places, order=1, mode="nearest") for band in bands]
        )

    return colours


def _direction(polygon: BaseGeometry) -> float:
    """The mean direction of the edges, modulo a right angle. Long ones count far more."""
    edges = np.diff(_exterior(polygon), axis=0) @ np.array([1, 1j])
    return float(np.angle(np.abs(edges) ** 3 @ np.exp(4j * np.angle(edges))) / 4)


def _exterior(polygon: BaseGeometry) -> Points:
    return shapely.get_coordinates(shapely.get_exterior_ring(shapely.get_geometry(polygon, 0)))


def _tolerance(polygon: BaseGeometry) -> float:
    return max(1.0, _TOLERANCE * float(np.sqrt(polygon.area)))


def _stretch(steps: Matrix) -> Matrix:
    """The part of the mapping that makes pixels square, without its turn and its scale."""
    _, scales, axes = np.linalg.svd(steps)
    stretch: Matrix = (axes.T * scales / np.sqrt(scales.prod()) @ axes).round(4)
    return stretch


def _mapped(shape: BaseGeometry, matrix: Matrix) -> shapely.MultiPolygon:
    return valid_polygons(shapely.transform(shape, lambda points: points @ matrix.T))
