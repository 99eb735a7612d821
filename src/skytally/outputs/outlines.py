"""The shape that the layers give each object, in its image's pixels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skytally.core.instances import Instances
from skytally.imagery.georeference import Georeference, pixel_mapping, smallest_box
from skytally.imagery.scenes import whole_shape
from skytally.imagery.silhouettes import Silhouette, valid_polygons
from skytally.outputs.coverage import Placed
from skytally.outputs.overlaps import without_overlaps
from skytally.outputs.simplifying import simplified, without_specks
from skytally.outputs.squaring import squared
from skytally.params.layers import Outline

_SQUARED_AT_ONCE = 500


class Outlines:
    """Makes the outlines of a scene's sheets together, so that none overlaps another's."""

    def __init__(self, placed: Sequence[Placed], kind: Outline) -> None:
        self._kind = kind
        self._scenes = defaultdict[str, list[Placed]](list)
        self._waiting: dict[str, list[shapely.MultiPolygon]] = {}
        for sheet in sorted(placed, key=lambda sheet: sheet.image.name):
            self._scenes[sheet.image.scene or sheet.image.name].append(sheet)

    def take(self, sheet: Placed) -> Iterator[BaseGeometry]:
        """Return one for each of the image's objects, in their order, and forget them."""
        image, georeference, _ = sheet
        match self._kind:
            case "pixels":
                return (shape.polygon() for shape in _silhouettes(sheet))
            case "point":
                return (shapely.Point(shape.centroid) for shape in _silhouettes(sheet))
            case "box":
                return (_box(shape, georeference) for shape in _silhouettes(sheet))
        if image.name not in self._waiting:
            sheets = self._scenes[image.scene or image.name]
            shapes = [[*_footprints(sheet, self._kind)] for sheet in sheets]
            _separate(sheets, shapes)
            self._waiting.update(zip((sheet.image.name for sheet in sheets), shapes, strict=True))
        return iter(self._waiting.pop(image.name))


def _silhouettes(sheet: Placed) -> Iterator[Silhouette]:
    return (whole_shape(sheet.image, index) for index in range(len(sheet.image.objects or ())))


def _box(shape: Silhouette, georeference: Georeference) -> shapely.Polygon:
    (steps,) = _steps(georeference, shape.centroid[None])
    axes, low, high = smallest_box(shape, steps)
    corners = shapely.get_coordinates(shapely.box(*low, *high))
    return shapely.Polygon(corners @ np.linalg.inv(axes @ steps).T + shape.centroid)


def _footprints(sheet: Placed, kind: Outline) -> Iterator[shapely.MultiPolygon]:
    masks = (without_specks(shape.polygon()) for shape in _silhouettes(sheet))
    if kind == "simplified":
        yield from map(simplified, masks)
        return
    while batch := list(islice(masks, _SQUARED_AT_ONCE)):
        steps = _steps(sheet.georeference, shapely.get_coordinates(shapely.centroid(batch)))
        yield from squared(batch, list(steps), sheet.coverage.raster)


def _steps(georeference: Georeference, pixels: NDArray[np.float64]) -> NDArray[np.float64]:
    """As `ground_steps`, but in the grid's own units where there is no CRS."""
    if np.isfinite(steps := georeference.ground_steps(pixels)).all():
        return steps
    to_crs = georeference.to_crs
    return np.stack([to_crs(pixels + step) - to_crs(pixels) for step in np.eye(2)], axis=2)


def _separate(sheets: Sequence[Placed], shapes: Sequence[list[shapely.MultiPolygon]]) -> None:
    """Remove the overlaps within each class, in place. Shapes meet in the first sheet's pixels."""
    frame, classes = sheets[0].georeference, defaultdict(list)
    for number, (image, georeference, _) in enumerate(sheets):
        to_frame = pixel_mapping(georeference, frame)
        objects = image.objects or Instances.empty()
        for index, (label, score) in enumerate(zip(objects.labels, objects.scores, strict=True)):
            shape = shapes[number][index]
            moved = valid_polygons(shapely.transform(shape, to_frame)) if number else shape
            classes[label].append((number, index, score, moved))
    to_sheet = [pixel_mapping(frame, sheet.georeference) for sheet in sheets]
    for members in classes.values():
        *_, scores, in_frame = zip(*members, strict=True)
        separate = without_overlaps(in_frame, scores)
        for (number, index, _, before), after in zip(members, separate, strict=True):
            if after is not before:
                moved = shapely.transform(after, to_sheet[number]) if number else after
                shapes[number][index] = valid_polygons(moved)
