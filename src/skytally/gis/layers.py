"""`objects.gpkg` and `objects.geojson`, written as the objects come."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import shapely

from skytally.files import replacing
from skytally.gis.features import (
    OBJECT_FIELDS,
    TILE_FIELDS,
    Feature,
    Placed,
    object_features,
    tile_features,
)
from skytally.gis.geojson import cut_at_antimeridian, writing_geojson
from skytally.gis.geopackage import Row, write_layer
from skytally.imagery.georeference import WGS84, Georeference
from skytally.imagery.silhouettes import valid_polygons

GEOPACKAGE, GEOJSON = "objects.gpkg", "objects.geojson"

logger = logging.getLogger(__name__)


def write_layers(placed: Sequence[Placed], folder: Path) -> None:
    if not (placed := _with_a_common_ground(placed)):
        return
    crs = placed[0].georeference.crs
    if mixed := any(one.georeference.crs != crs for one in placed):
        logger.warning("the rasters differ in CRS, so %s is in WGS 84", GEOPACKAGE)
        crs = WGS84
    on_earth = placed[0].georeference.is_on_earth

    with ExitStack() as stack:
        package = stack.enter_context(replacing(folder / GEOPACKAGE, suffix=".gpkg"))
        add = stack.enter_context(writing_geojson(folder / GEOJSON)) if on_earth else None

        def objects() -> Iterator[Row]:
            for image, place, _ in placed:
                for feature in object_features(image, place):
                    if add:
                        add(*_row(feature, place, in_degrees=True))
                    yield _row(feature, place, mixed)

        write_layer(package, "objects", crs, OBJECT_FIELDS, objects())
        tiles = (
            _row(tile, one.georeference, mixed) for one in placed for tile in tile_features(one)
        )
        write_layer(package, "coverage", crs, TILE_FIELDS, tiles)
    if not on_earth:
        logger.warning(
            "%s: has no CRS on the earth, so there is no GeoJSON; "
            "if you know it, add --set scene.crs=EPSG:...",
            placed[0].image.name,
        )


def _with_a_common_ground(placed: Sequence[Placed]) -> Sequence[Placed]:
    """One layer has one CRS, and not every raster can be brought into another."""
    kept = [one for one in placed if one.georeference.is_on_earth]
    kept = kept or [one for one in placed if one.georeference.crs == placed[0].georeference.crs]
    for name in sorted({one.image.name for one in placed} - {one.image.name for one in kept}):
        logger.warning("%s: has no CRS like the others', so the layers leave it out", name)
    return kept


def _row(feature: Feature, place: Georeference, in_degrees: bool) -> Row:
    move = place.to_lonlat if in_degrees else place.to_crs
    values, shape = dict(feature.values), shapely.transform(feature.shape, move)
    if feature.centroid is not None:
        x, y = move(feature.centroid)[0].tolist()
        values |= {"centroid_x": (x + 180) % 360 - 180 if in_degrees else x, "centroid_y": y}
    return cut_at_antimeridian(shape) if in_degrees else valid_polygons(shape), values
