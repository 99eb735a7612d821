"""Polygons from a GIS file, in any CRS, and where they fall on a raster."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from skytally.errors import ImageError, InputError
from skytally.imagery.georeference import WGS84, Georeference, between, unwrapped
from skytally.imagery.silhouettes import valid_polygons

MAX_POLYGONS = 100_000
_NAME_FIELDS = ("name", "zone", "id")
_SEGMENTS = 100
"""A straight edge bends in another CRS, so a long one is cut up first."""


@dataclass(frozen=True)
class Areas:
    path: Path
    crs: CRS
    names: list[str]
    shapes: list[shapely.MultiPolygon]

    def on(self, georeference: Georeference | None) -> list[shapely.MultiPolygon]:
        """Each one's part on and near the raster, in its pixels."""
        if georeference is None or georeference.crs is None:
            raise ImageError(
                f"has no CRS, so {self.path} can't be placed on it; "
                "georeference it, or if it has a world file, add --set scene.crs=EPSG:..."
            )
        corners = shapely.get_coordinates(shapely.box(0, 0, *georeference.size_wh).segmentize(256))
        near, far = (bound(georeference.to_crs(corners), axis=0) for bound in (np.min, np.max))
        bounds = [*(near - (far - near) / 10), *(far + (far - near) / 10)]
        if self.crs == georeference.crs and not self.crs.is_geographic:
            return [_moved(shape, bounds, georeference.to_pixels) for shape in self.shapes]
        try:
            # By way of degrees, since a projection fails far from its own part of the world.
            to_degrees = Transformer.from_crs(georeference.crs, WGS84, always_xy=True)
            west, south, east, north = to_degrees.transform_bounds(*near, *far)
            east += 360 * (east < west)
            room = min(east - west, north - south, 10) / 10
            wide = min(room, max(0, 359.999 - (east - west)) / 2)
            bounds = [west - wide, max(-90, south - room), east + wide, min(90, north + room)]
            degrees = self._in_degrees()
        except ProjError:
            raise ImageError(f"its CRS has no link to that of {self.path}; use one CRS") from None
        turned = map(_on_all_turns, degrees)
        return [_moved(one, bounds, georeference.from_lonlat) for one in turned]

    def part_of(self, index: int, pixels: BaseGeometry, georeference: Georeference) -> BaseGeometry:
        """Some of what `on` gave for a polygon, back in its own CRS."""
        assert georeference.crs is not None
        to_own = (
            (lambda points: points)
            if self.crs == georeference.crs
            else between(georeference.crs, self.crs)
        )

        def back(points: Any) -> Any:
            places = to_own(georeference.to_crs(points))
            if self.crs.is_geographic:
                places[:, 0] = unwrapped(places[:, 0], self.shapes[index].centroid.x)
            return places

        return _mapped(pixels, back)

    def _in_degrees(self) -> list[BaseGeometry]:
        to_degrees = between(self.crs, WGS84)

        def continuous(points: Any) -> Any:
            degrees = to_degrees(points)
            # A polygon in degrees is as it is drawn. One in metres may lie across the antimeridian.
            if not self.crs.is_geographic and np.ptp(degrees[:, 0]) > 180:
                close = unwrapped(degrees[:, 0], degrees[0, 0])
                degrees[:, 0] = close if np.ptp(close) < 180 else degrees[:, 0]
            return degrees

        return [shapely.transform(_cut_up(shape), continuous) for shape in self.shapes]


def read_areas(path: Path, name_field: str | None = None) -> Areas:
    if not path.exists():
        raise InputError(f"{path}: no such file; check the path")
    try:
        with warnings.catch_warnings(action="ignore"):
            layer = _only_layer(path := path.absolute())
            meta, _, shapes, columns = pyogrio.raw.read(
                path, layer=layer, force_2d=True, max_features=MAX_POLYGONS + 1
            )
        found = shapely.from_wkb([] if shapes is None else shapes, on_invalid="fix")
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException, ValueError) as error:
        raise InputError(
            f"{path}: can't be read as polygons ({error!s:.120}); "
            "save it as GeoPackage, GeoJSON or Shapefile"
        ) from error
    if not 1 <= len(found) <= MAX_POLYGONS:
        raise InputError(f"{path}: must have from 1 to {MAX_POLYGONS:,} polygons")
    polygons = [_polygons(shape, number, path) for number, shape in enumerate(found, 1)]
    if not meta["crs"]:
        raise InputError(f"{path}: has no CRS; save it with one, or add its .prj file")
    if (crs := CRS(meta["crs"])).is_geographic and abs(
        shapely.bounds(polygons)[:, 1::2]
    ).max() > 90:
        raise InputError(
            f"{path}: has latitudes beyond 90; give longitude first, or save it with its true CRS"
        )
    fields = dict(zip(meta["fields"], columns, strict=True))
    return Areas(path, crs, _names(fields, name_field, len(polygons), path), polygons)


def _only_layer(path: Path) -> str:
    layers = {name: kind for name, kind in pyogrio.list_layers(path) if kind}
    fitting = [name for name, kind in layers.items() if "Polygon" in kind] or list(layers)
    if len(fitting) != 1:
        found = f"several layers ({', '.join(fitting)})" if fitting else "no geometry"
        raise InputError(f"{path}: has {found}; save one layer of polygons as a file of its own")
    return str(fitting[0])


def _polygons(shape: Any, number: int, path: Path) -> shapely.MultiPolygon:
    finite = shape is not None and np.isfinite(shapely.get_coordinates(shape)).all()
    if not finite or (polygons := valid_polygons(shape)).is_empty:
        kind = "nothing" if shape is None or not finite else f"a {shape.geom_type} with no area"
        raise InputError(f"{path}: feature {number} is {kind}; remove it, or buffer it")
    return polygons


def _names(fields: dict[str, Any], asked: str | None, count: int, path: Path) -> list[str]:
    by_case = {name.strip().lower(): values for name, values in fields.items()}
    if asked is not None and asked.strip().lower() not in by_case:
        raise InputError(
            f"{path}: has no field {asked!r}; choose from {', '.join(fields) or 'none'}"
        )
    wanted = [asked.strip().lower()] if asked else _NAME_FIELDS
    values = next((by_case[name].tolist() for name in wanted if name in by_case), [None] * count)
    # A field of whole numbers with a gap in it comes as floats.
    return [
        str(number) if value in (None, "") or value != value else _as_name(value)
        for number, value in enumerate(values, 1)
    ]


def _as_name(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _cut_up(shape: BaseGeometry) -> BaseGeometry:
    return shapely.segmentize(shape, shape.length / _SEGMENTS) if shape.length else shape


def _on_all_turns(shape: BaseGeometry) -> BaseGeometry:
    turns = [shapely.transform(shape, np.array([turn, 0]).__add__) for turn in (-360, 0, 360)]
    return shapely.union_all([valid_polygons(one) for one in turns])


def _moved(shape: BaseGeometry, bounds: Any, to_pixels: Any) -> shapely.MultiPolygon:
    return _mapped(shape.intersection(shapely.box(*bounds)), to_pixels)


def _mapped(shape: BaseGeometry, mapping: Any) -> shapely.MultiPolygon:
    polygons = valid_polygons(shape)
    return (
        valid_polygons(shapely.transform(_cut_up(polygons), mapping)) if polygons.area else polygons
    )
