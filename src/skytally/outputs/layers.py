"""`objects.gpkg` and `objects.geojson`, written a batch of objects at a time."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.files import replacing
from skytally.core.results import Result, object_id
from skytally.imagery.georeference import WGS84, Georeference, Points, measure
from skytally.imagery.scenes import whole_shape
from skytally.imagery.silhouettes import valid_polygons
from skytally.imagery.sources import Source
from skytally.outputs.coverage import Coverage
from skytally.outputs.coverage import Placed as Placed
from skytally.outputs.geopackage import Row, Table, write_layer
from skytally.outputs.outlines import Outlines
from skytally.outputs.overlaps import GAP
from skytally.outputs.styles import add_styles
from skytally.params.layers import Outline

logger = logging.getLogger(__name__)

GEOPACKAGE, GEOJSON = "objects.gpkg", "objects.geojson"


_MEASURES = ("area_m2", "length_m", "width_m", "heading_deg", "centroid_x", "centroid_y")
OBJECT_FIELDS = {"label": str, "score": float, "image": str} | dict.fromkeys(_MEASURES, float)
OBJECT_FIELDS |= {"object": str, "marked": int, "zone": str, "checksum": str}
TILE_FIELDS = {"status": str, "error": str, "scale": int, "image": str}
_PIXELS_AN_EDGE = 64
_EARTH_RADIUS = 6.4e6
_WORLD = shapely.box(-180, -90, 180, 90)


ObjectKey = tuple[str, int]
"""An image's name, and an index in its objects."""


class Feature(NamedTuple):
    shape: BaseGeometry
    values: dict[str, object]
    centroid: Points | None = None


def write_layers(
    placed: Sequence[Placed],
    folder: Path,
    outline: Outline = "simplified",
    zone_names: Mapping[ObjectKey, str] | None = None,
    zones: Table | None = None,
) -> None:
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
            outlines = Outlines(placed, outline)
            for sheet in placed:
                features = _object_features(sheet, outlines.take(sheet), zone_names or {})
                for index, feature in enumerate(features):
                    if add:
                        add(*_row(feature, sheet.georeference, in_degrees=True))
                    shape, values = _row(feature, sheet.georeference, mixed)
                    yield shape, {**values, "checksum": checksum(index, shape)}

        geometry_type = "Point" if outline == "point" else "MultiPolygon"
        write_layer(package, "objects", crs, OBJECT_FIELDS, objects(), geometry_type)
        tiles = (
            _row(tile, image.georeference, mixed)
            for image in placed
            for tile in _tile_features(image)
        )
        write_layer(package, "coverage", crs, TILE_FIELDS, tiles)
        if zones is not None:
            write_layer(package, *zones)
        labels = (label for image, _, _ in placed for label in image.counts or ())
        add_styles(package, [*dict.fromkeys(labels)])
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


def checksum(index: int, shape: BaseGeometry) -> str:
    """Of a feature's shape as it is written, and of its object's index in its image."""
    points = shapely.get_coordinates(shape).astype("<f8")
    # The letter keeps a spreadsheet from reading it as a number.
    return "x" + hashlib.sha256(b"%d " % index + points.tobytes()).hexdigest()[:10]


def _row(feature: Feature, place: Georeference, in_degrees: bool) -> Row:
    move = place.to_lonlat if in_degrees else place.to_crs
    cut_up = shapely.segmentize(feature.shape, _longest_edge(place, in_degrees))
    values: dict[str, Any] = dict(feature.values)
    shape = shapely.transform(cut_up, move)
    if feature.centroid is not None:
        x, y = move(feature.centroid)[0].tolist()
        values |= {"centroid_x": (x + 180) % 360 - 180 if in_degrees else x, "centroid_y": y}
    if isinstance(shape, shapely.Point):
        return shapely.Point(values["centroid_x"], values["centroid_y"]), values
    return _cut_at_antimeridian(shape) if in_degrees else valid_polygons(shape), values


def _longest_edge(place: Georeference, in_degrees: bool) -> float:
    """In pixels. A straight edge bends in another CRS, and must not bend across its neighbour."""
    if "gcps" in place.profile:
        return _PIXELS_AN_EDGE
    if not in_degrees:
        return np.inf
    # In degrees, its middle moves by length² · tan(latitude) / (8 · radius). This holds to 83°.
    return float(np.sqrt(GAP * _EARTH_RADIUS / (place.resolution or 1)))


def placed_images(result: Result, sources: Sequence[Source]) -> Iterator[Placed]:
    for image, source in zip(result.images, sources, strict=True):
        with suppress(ImageError):  # it failed, and its place is unknown
            if georeference := source.raster.georeference:
                yield Placed(image, georeference, Coverage(image, source.raster))


def _object_features(
    sheet: Placed, outlines: Iterable[BaseGeometry], zone_names: Mapping[ObjectKey, str]
) -> Iterator[Feature]:
    """The fields describe each object's mask, whatever its outline."""
    image, georeference, _ = sheet
    if (objects := image.objects) is None:
        return
    for index, (label, outline) in enumerate(zip(objects.labels, outlines, strict=True)):
        shape = whole_shape(image, index)
        values = {"label": label, "score": float(objects.scores[index]), "image": image.name}
        values["object"] = object_id(image.name, objects.boxes_xywh[index].tolist())
        values["marked"] = int(index in image.marked)
        values["zone"] = zone_names.get((image.name, index))
        measures = measure(shape, georeference)._asdict()
        yield Feature(outline, values | measures, shape.centroid[None])


def _tile_features(placed: Placed) -> Iterator[Feature]:
    for tile, outline in placed.coverage.outlines():
        values = {"status": tile.status, "error": tile.error, "scale": tile.scale}
        shape = outline.segmentize(_PIXELS_AN_EDGE * tile.scale)
        yield Feature(shape, values | {"image": placed.image.name})


@contextmanager
def _writing_geojson(
    path: Path,
) -> Iterator[Callable[[BaseGeometry, Mapping[str, object]], None]]:
    """Open an RFC 7946 file, and yield the function that adds a feature.

    GDAL's `RFC7946=YES` is lost when pyogrio appends, and each append rereads the file.
    """
    with replacing(path) as partial, partial.open("w", encoding="ascii") as file:
        start = file.write('{"type": "FeatureCollection", "features": [')

        def add(shape: BaseGeometry, values: Mapping[str, object]) -> None:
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
