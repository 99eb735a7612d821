"""Polygons from a GIS file, in any CRS, and where they fall on a raster."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError
from shapely.affinity import translate
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError, InputError
from skytally.imagery.georeference import (
    WGS84,
    Georeference,
    Points,
    between,
    transformer,
    unwrapped,
)
from skytally.imagery.silhouettes import valid_polygons
from skytally.imagery.vectors import Layer, list_features, name_key, read_layer

MAX_POLYGONS = 100_000
_NAME_FIELDS = ("name", "zone", "id")
_SEGMENTS = 100
"""A straight edge bends in another CRS, so a long one is cut up first."""
_STRAIGHT_METRES, _STRAIGHT_DEGREES = 100, 0.001
"""An edge this short bends by less than a millimetre."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Areas:
    """The named polygons of an area of interest, or of zones."""

    path: Path | str
    """Their file, or the argument that held them, for messages."""
    crs: CRS
    names: list[str]
    shapes: list[shapely.MultiPolygon]
    numbers: list[int]
    """Each polygon's feature number in its file, from 1."""

    def as_record(self) -> dict[str, Any]:
        """Plain JSON, without the path."""
        return {
            "crs": self.crs.to_wkt(),
            "names": self.names,
            "numbers": self.numbers,
            "shapes": [json.loads(shapely.to_geojson(shape)) for shape in self.shapes],
        }

    @classmethod
    def of_record(cls, record: Mapping[str, Any], place: str | Path) -> Self:
        """The inverse of `as_record`. `place` is the file that held the record."""
        try:
            rows = zip(record["names"], record["shapes"], record["numbers"], strict=True)
            names, outlines, numbers = zip(*rows, strict=True)
            shapes = [valid_polygons(shapely.geometry.shape(outline)) for outline in outlines]
            crs = CRS(record["crs"])
            return cls(Path(place), crs, [*map(str, names)], shapes, [*map(int, numbers)])
        except (LookupError, TypeError, ValueError, AttributeError, ShapelyError, ProjError):
            raise InputError(f"{place}: its zones are damaged; give --zones again") from None

    def on(self, georeference: Georeference | None) -> list[shapely.MultiPolygon]:
        """The parts of the polygons that are on or near the raster, in its pixels."""
        return list(self.by_index_on(georeference).values())

    def by_index_on(self, georeference: Georeference | None) -> dict[int, shapely.MultiPolygon]:
        """Return the same parts as `on`, by the polygons' indices."""
        if georeference is None or georeference.crs is None:
            raise ImageError(
                f"has no CRS, so {self.path} can't be placed on it; "
                "georeference it, or if it has a world file, add --set scene.crs=EPSG:..."
            )
        edge = shapely.box(0, 0, *georeference.size_wh).segmentize(256)
        corners = georeference.to_crs(shapely.get_coordinates(edge))
        low, high = corners.min(axis=0), corners.max(axis=0)
        if self.crs == georeference.crs and not self.crs.is_geographic:
            around = shapely.box(*(low - (high - low) / 10), *(high + (high - low) / 10))
            parts = _clipped(self._tree, around)
            # An affine grid bends no edge, but one of control points does.
            straight = 0 if "gcps" in georeference.profile else around.length
            return {
                index: _mapped(part, georeference.to_pixels, straight)
                for index, part in parts.items()
            }
        try:
            # By way of degrees, since a projection fails far from its own part of the world.
            around = _box_in_degrees(georeference.crs, low, high)
            tree = self._tree_in_degrees
        except ProjError:
            raise ImageError(f"its CRS has no link to that of {self.path}; use one CRS") from None
        pieces = defaultdict(list)
        for turn in (-360, 0, 360):
            for index, part in _clipped(tree, translate(around, turn)).items():
                pieces[index].append(translate(part, -turn))
        return {
            index: _mapped(
                shapely.union_all(pieces[index]), georeference.from_lonlat, _STRAIGHT_DEGREES
            )
            for index in sorted(pieces)
        }

    def part_of(self, index: int, pixels: BaseGeometry, georeference: Georeference) -> BaseGeometry:
        """Bring a part of one polygon from a raster's pixels back to the polygon's own CRS."""

        def back(points: Points) -> Points:
            assert georeference.crs is not None
            places = georeference.to_crs(points)
            if georeference.crs != self.crs:
                places = between(georeference.crs, self.crs)(places)
            if self.crs.is_geographic:
                west, _, east, _ = self.shapes[index].bounds
                places[:, 0] = unwrapped(places[:, 0], (west + east) / 2)
            return places

        straight_pixels = _STRAIGHT_METRES / (georeference.resolution or np.inf)
        return _mapped(pixels, back, straight_pixels)

    @cached_property
    def areas(self) -> dict[str, float]:
        """Of all the polygons that have each name, in the units of the CRS."""
        areas = defaultdict[str, float](float)
        for name, shape in zip(self.names, self.shapes, strict=True):
            areas[name] += shape.area
        return areas

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @cached_property
    def _tree_in_degrees(self) -> shapely.STRtree:
        if self.crs.equals(WGS84, ignore_axis_order=True):
            return self._tree
        to_degrees = between(self.crs, WGS84)

        def continuous(points: Points) -> Points:
            degrees = to_degrees(points)
            # A polygon in degrees is as it is drawn. One in metres may lie across the antimeridian.
            if not self.crs.is_geographic and np.ptp(degrees[:, 0]) > 180:
                close = unwrapped(degrees[:, 0], degrees[0, 0])
                degrees[:, 0] = close if np.ptp(close) < 180 else degrees[:, 0]
            return degrees

        straight = _STRAIGHT_DEGREES if self.crs.is_geographic else _STRAIGHT_METRES
        return shapely.STRtree([_mapped(shape, continuous, straight) for shape in self.shapes])


def read_areas(
    place: str | Path,
    name_field: str | None = None,
    layer: str | None = None,
    *,
    option: str = "--zone-layer",
) -> Areas:
    found = read_layer(place, layer, option=option, limit=MAX_POLYGONS)
    return areas_of(found, name_field, Path(place))


def areas_of(found: Layer, name_field: str | None, path: Path | str) -> Areas:
    """Take a layer's polygons. Its pins and lines are left out, with a warning."""
    polygons = [valid_polygons(shape) for shape in found.shapes]
    kept = [index for index, shape in enumerate(polygons) if shape.area]
    if not found.shapes:
        raise InputError(f"{path}: has no polygons; draw at least one")
    if not kept:
        raise InputError(
            f"{path}: has no polygons, and feature {found.numbers[0]} is a "
            f"{found.shapes[0].geom_type} with no area; draw polygons, or buffer its features"
        )
    numbers = [found.numbers[index] for index in kept]
    if others := sorted({*found.numbers} - {*numbers}):
        logger.warning("%s: left out, with no area: %s", path, list_features(others))
    names = _names(found, name_field, path)
    return Areas(path, found.crs, [names[i] for i in kept], [polygons[i] for i in kept], numbers)


def _names(layer: Layer, asked: str | None, path: Path | str) -> list[str]:
    """Name each polygon by the field that was asked for, a usual field, or its number."""
    fields = {name_key(name): values for name, values in layer.fields.items()}
    if asked is not None and name_key(asked) not in fields:
        raise InputError(
            f"{path}: has no field {asked!r}; choose from {', '.join(layer.fields) or 'none'}"
        )
    wanted = [name_key(asked)] if asked else _NAME_FIELDS
    values = next((fields[name] for name in wanted if name in fields), layer.numbers)
    return [
        str(number) if value is None else _as_name(value) or str(number)
        for number, value in zip(layer.numbers, values, strict=True)
    ]


def _as_name(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _box_in_degrees(crs: CRS, low: Points, high: Points) -> shapely.Polygon:
    """Return bounds in degrees with a margin, continued past 180 where the raster is."""
    west, south, east, north = transformer(crs, WGS84).transform_bounds(*low, *high)
    east += 360 * (east < west)
    room = min(east - west, north - south, 10) / 10
    wide = min(room, max(0, 359.999 - (east - west)) / 2)
    return shapely.box(west - wide, max(-90, south - room), east + wide, min(90, north + room))


def _clipped(tree: shapely.STRtree, box: BaseGeometry) -> dict[int, BaseGeometry]:
    near = np.sort(tree.query(box))
    parts = shapely.intersection(tree.geometries[near], box)
    return {index: part for index, part in zip(near.tolist(), parts, strict=True) if part.area}


def _mapped(shape: BaseGeometry, mapping: Any, straight: float) -> shapely.MultiPolygon:
    """Transform polygons, after cutting up edges that are longer than `straight`."""
    if not (polygons := valid_polygons(shape)).area:
        return polygons
    cut_up = shapely.segmentize(polygons, max(straight, polygons.length / _SEGMENTS))
    return valid_polygons(shapely.transform(cut_up, mapping))
