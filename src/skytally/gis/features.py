"""Objects and tiles as shapes in a raster's pixels, with their attributes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import shapely
from shapely.geometry.base import BaseGeometry

from skytally.errors import ImageError
from skytally.gis.coverage import Coverage
from skytally.imagery.georeference import Georeference, Points
from skytally.imagery.measures import measure
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import Source
from skytally.results import ImageResult, Result

OBJECT_FIELDS = {"label": str, "score": float, "image": str} | dict.fromkeys(
    ("area_m2", "length_m", "width_m", "heading_deg", "centroid_x", "centroid_y"), float
)
TILE_FIELDS = {"status": str, "error": str, "scale": int, "image": str}
_PIXELS_AN_EDGE = 64


class Placed(NamedTuple):
    image: ImageResult
    georeference: Georeference
    coverage: Coverage


class Feature(NamedTuple):
    shape: BaseGeometry
    values: dict[str, object]
    centroid: Points | None = None


def placed_images(result: Result, sources: Sequence[Source]) -> Iterator[Placed]:
    for image, source in zip(result.images, sources, strict=True):
        with suppress(ImageError):  # it failed, and its place is unknown
            if georeference := source.raster.georeference:
                yield Placed(image, georeference, Coverage(image, source.raster))


def object_features(image: ImageResult, georeference: Georeference) -> Iterator[Feature]:
    if (objects := image.objects) is None:
        return
    for index, label in enumerate(objects.labels):
        shape = Silhouette.of(objects, index)
        values = {"label": label, "score": float(objects.scores[index]), "image": image.name}
        measures = measure(shape, georeference)._asdict()
        # A straight edge bends in another CRS.
        polygon = shapely.segmentize(shape.polygon(), _PIXELS_AN_EDGE)
        yield Feature(polygon, values | measures, shape.centroid[None])


def tile_features(placed: Placed) -> Iterator[Feature]:
    for tile, outline in placed.coverage.outlines():
        values = {"status": tile.status, "error": tile.error, "scale": tile.scale}
        shape = outline.segmentize(_PIXELS_AN_EDGE * tile.scale)
        yield Feature(shape, values | {"image": placed.image.name})
