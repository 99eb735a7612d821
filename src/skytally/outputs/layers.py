"""`objects.gpkg` and `objects.geojson`, written a batch of objects at a time."""

import json
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.files import replacing
from skytally.core.results import ImageResult, Result, object_id
from skytally.core.storage import storage_errors
from skytally.core.tables import printable
from skytally.imagery.georeference import WGS84, Georeference, Points, measure
from skytally.imagery.scenes import whole_shape
from skytally.imagery.silhouettes import valid_polygons
from skytally.imagery.sources import Source
from skytally.outputs.coverage import Coverage

logger = logging.getLogger(__name__)

GEOPACKAGE, GEOJSON = "objects.gpkg", "objects.geojson"


Row = tuple[shapely.MultiPolygon, Mapping[str, object]]

_ROWS_AT_ONCE = 500
_DTYPES = {str: object, float: np.float64, int: np.int32}
# Older GDAL, as in a long-term QGIS, warns of later versions.
_VERSION = {"VERSION": "1.2"}


_MEASURES = ("area_m2", "length_m", "width_m", "heading_deg", "centroid_x", "centroid_y")
OBJECT_FIELDS = {"label": str, "score": float, "image": str} | dict.fromkeys(_MEASURES, float)
OBJECT_FIELDS |= {"object": str, "marked": int}
TILE_FIELDS = {"status": str, "error": str, "scale": int, "image": str}
_PIXELS_AN_EDGE = 64
_WORLD = shapely.box(-180, -90, 180, 90)


class Placed(NamedTuple):
    """An image's result, with its position and what was searched of it."""

    image: ImageResult
    georeference: Georeference
    coverage: Coverage


class Feature(NamedTuple):
    shape: BaseGeometry
    values: dict[str, object]
    centroid: Points | None = None


def write_layers(placed: Sequence[Placed], folder: Path) -> None:
    if not (placed := with_common_crs(placed)):
        return
    crs = placed[0].georeference.crs
    if mixed := any(image.georeference.crs != crs for image in placed):
        logger.warning("the rasters differ in CRS, so %s is in WGS 84", GEOPACKAGE)
        crs = WGS84
    on_earth = placed[0].georeference.is_on_earth

    with ExitStack() as stack:
        package = stack.enter_context(replacing(folder / GEOPACKAGE, suffix=".gpkg"))
        add = stack.enter_context(_writing_geojson(folder / GEOJSON)) if on_earth else None

        def objects() -> Iterator[Row]:
            for image, place, _ in placed:
                for feature in _object_features(image, place):
                    if add:
                        add(*_row(feature, place, in_degrees=True))
                    yield _row(feature, place, mixed)

        write_layer(package, "objects", crs, OBJECT_FIELDS, objects())
        tiles = (
            _row(tile, image.georeference, mixed)
            for image in placed
            for tile in _tile_features(image)
        )
        write_layer(package, "coverage", crs, TILE_FIELDS, tiles)
    if not on_earth:
        logger.warning(
            "%s: has no CRS on the earth, so there is no GeoJSON; "
            "if you know it, add --set scene.crs=EPSG:...",
            placed[0].image.name,
        )


def with_common_crs(placed: Sequence[Placed]) -> Sequence[Placed]:
    """Return the images that can be brought into one CRS, and warn of the others."""
    kept = [image for image in placed if image.georeference.is_on_earth]
    kept = kept or [
        image for image in placed if image.georeference.crs == placed[0].georeference.crs
    ]
    for name in sorted(
        {image.name for image, _, _ in placed} - {image.name for image, _, _ in kept}
    ):
        logger.warning("%s: has no CRS like the others', so the layers leave it out", name)
    return kept


def _row(feature: Feature, place: Georeference, in_degrees: bool) -> Row:
    move = place.to_lonlat if in_degrees else place.to_crs
    values, shape = dict(feature.values), shapely.transform(feature.shape, move)
    if feature.centroid is not None:
        x, y = move(feature.centroid)[0].tolist()
        values |= {"centroid_x": (x + 180) % 360 - 180 if in_degrees else x, "centroid_y": y}
    return _cut_at_antimeridian(shape) if in_degrees else valid_polygons(shape), values


def placed_images(result: Result, sources: Sequence[Source]) -> Iterator[Placed]:
    for image, source in zip(result.images, sources, strict=True):
        with suppress(ImageError):  # it failed, and its place is unknown
            if georeference := source.raster.georeference:
                yield Placed(image, georeference, Coverage(image, source.raster))


def _object_features(image: ImageResult, georeference: Georeference) -> Iterator[Feature]:
    if (objects := image.objects) is None:
        return
    for index, label in enumerate(objects.labels):
        shape = whole_shape(image, index)
        values = {"label": label, "score": float(objects.scores[index]), "image": image.name}
        values["object"] = object_id(image.name, objects.boxes_xywh[index].tolist())
        values["marked"] = int(index in image.marked)
        measures = measure(shape, georeference)._asdict()
        # A straight edge bends in another CRS.
        polygon = shapely.segmentize(shape.polygon(), _PIXELS_AN_EDGE)
        yield Feature(polygon, values | measures, shape.centroid[None])


def _tile_features(placed: Placed) -> Iterator[Feature]:
    for tile, outline in placed.coverage.outlines():
        values = {"status": tile.status, "error": tile.error, "scale": tile.scale}
        shape = outline.segmentize(_PIXELS_AN_EDGE * tile.scale)
        yield Feature(shape, values | {"image": placed.image.name})


def write_layer(
    path: Path, layer: str, crs: CRS | None, fields: Mapping[str, type], rows: Iterable[Row]
) -> None:
    """Write a GeoPackage layer in batches, with a fixed date so that its bytes repeat."""
    remaining, is_new, count = iter(rows), True, 0
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        while (batch := list(islice(remaining, _ROWS_AT_ONCE))) or is_new:
            columns = [
                np.array([_cell(values[name]) for _, values in batch], _DTYPES[kind])
                for name, kind in fields.items()
            ]
            with _writing(path):
                pyogrio.raw.write(
                    path.absolute(),
                    shapely.to_wkb([shape for shape, _ in batch]),
                    columns,
                    list(fields),
                    layer=layer,
                    driver="GPKG",
                    geometry_type="MultiPolygon",
                    crs=crs and crs.to_wkt(),
                    append=not is_new,
                    dataset_options=_VERSION if is_new else None,
                )
            is_new, count = False, count + len(batch)
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})
    # GDAL finishes a layer as it closes the file, and pyogrio reports no failure of that.
    with _writing(path):
        info = pyogrio.read_info(path.absolute(), layer=layer)
        if info["features"] != count or not info["capabilities"]["fast_spatial_filter"]:
            raise OSError(f"its layer {layer} was cut short")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    with (
        storage_errors(path.parent, "can't be written", "make room or choose another place"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _cell(value: object) -> object:
    return printable(value) if isinstance(value, str) else value


@contextmanager
def _writing_geojson(
    path: Path,
) -> Iterator[Callable[[shapely.MultiPolygon, Mapping[str, object]], None]]:
    """Open an RFC 7946 file, and yield the function that adds a feature.

    GDAL's `RFC7946=YES` is lost when pyogrio appends, and each append rereads the file.
    """
    with replacing(path) as partial, partial.open("w", encoding="ascii") as file:
        start = file.write('{"type": "FeatureCollection", "features": [')

        def add(shape: shapely.MultiPolygon, values: Mapping[str, object]) -> None:
            geometry = shapely.to_geojson(shapely.orient_polygons(shape))
            known = json.dumps(
                {name: cell if cell == cell else None for name, cell in values.items()}
            )
            file.write("," * (file.tell() > start))
            file.write(f'\n{{"type": "Feature", "properties": {known}, "geometry": {geometry}}}')

        yield add
        file.write("\n]}\n")


def _cut_at_antimeridian(shape: BaseGeometry) -> shapely.MultiPolygon:
    """Split a shape in degrees at 180. Its edges must be short, so that a long one is a jump."""
    west, _, east, _ = shape.bounds
    if east - west < 180 and west >= -180 and east <= 180:
        return valid_polygons(shape)
    polygons = [
        shapely.Polygon(
            shell := _continuous(part.exterior), [_beside(shell, hole) for hole in part.interiors]
        )
        for part in shapely.get_parts(shape)
    ]
    whole = valid_polygons(shapely.MultiPolygon(polygons))
    turns = [shapely.transform(whole, np.array([turn, 0]).__add__) for turn in (-360, 0, 360)]
    return valid_polygons(shapely.union_all([valid_polygons(turn) & _WORLD for turn in turns]))


def _continuous(ring: shapely.LinearRing) -> Points:
    points = shapely.get_coordinates(ring)
    points[:, 0] = np.unwrap(points[:, 0], period=360)
    return points


def _beside(shell: Points, hole: shapely.LinearRing) -> Points:
    points = _continuous(hole)
    points[:, 0] -= 360 * np.floor((points[0, 0] - shell[:, 0].min()) / 360)
    return points
