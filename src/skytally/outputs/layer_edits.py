"""What a person changed in a result's `objects.gpkg`, as marks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import InputError
from skytally.core.labels import by_key, is_label, label_key
from skytally.core.picture import Window
from skytally.core.results import ImageResult, Mark, Result
from skytally.core.tables import printable
from skytally.core.writing import Output
from skytally.imagery.areas import Areas
from skytally.imagery.scenes import find_scenes
from skytally.imagery.silhouettes import Silhouette, hold_centres, valid_polygons
from skytally.imagery.sources import Source
from skytally.imagery.vectors import Layer, list_features, name_key, read_layer
from skytally.outputs.coverage import Placed
from skytally.outputs.folder import OBJECTS
from skytally.outputs.layer_matching import ids_of, unmoved
from skytally.outputs.layers import GEOPACKAGE, placed_images, with_common_crs
from skytally.outputs.objects import read_objects
from skytally.recognition.marks import Marking, as_mark, mark_of, shape_of

_COVERED = 0.5
_SIDE_WITHOUT_OBJECTS = 8


def edits_in(folder: Path, result: Result, sources: Sequence[Source]) -> list[Mark]:
    """Features are known by their shapes, since a GIS gives a copy the fields of its original."""
    path, is_open = folder / GEOPACKAGE, (folder / f"{GEOPACKAGE}-wal").exists()
    if not path.exists() or (
        Output(folder / OBJECTS, "").is_as_written(GEOPACKAGE) and not is_open
    ):
        return []
    layer = read_layer(path, "objects", option="")
    layer = layer._replace(fields={name_key(name): own for name, own in layer.fields.items()})
    if "label" not in layer.fields:
        raise InputError(f"{path}: its objects have no field called label; restore that")
    placed, spellings = with_common_crs([*placed_images(result, sources)]), by_key(result.labels)
    # From the folder, since `result` may already have the outline that an export asks for.
    rows = unmoved(layer, placed, read_objects(folder / OBJECTS)[0].params.layers.outline)

    def label_of(row: int) -> str:
        return _label(layer.fields["label"][row], spellings, path, layer.numbers[row])

    marks, untouched = [], {}
    for image, _, _ in placed:
        for index in range(len(image.objects or ())):
            found = as_mark(image, index)
            if (row := rows.get((image.name, index))) is None:
                marks.append(replace(found, label=None))
            elif label_key(label := label_of(row)) != label_key(printable(found.label or "")):
                marks.append(replace(found, label=label, score=1))
            else:
                untouched[found] = layer.shapes[row]
    new = {row: label_of(row) for row in sorted({*range(len(layer.shapes))} - {*rows.values()})}
    if not new:
        return marks
    drawn = [*_drawn(layer, new, placed, path)]
    # A mark replaces the objects whose masks it lies on, but a layer need not show a whole mask.
    shown = shapely.STRtree([_polygons_or_points(layer.shapes[row]) for row in new])
    overruled = Marking(result, find_scenes(sources)).applied(drawn).overruled
    kept = [x for x in overruled if x in untouched and not _is_covered(untouched[x], shown)]
    return [*marks, *drawn, *kept]


def _drawn(
    layer: Layer, labels: Mapping[int, str], placed: Sequence[Placed], path: Path
) -> Iterator[Mark]:
    """A mark for each of these rows, on the image that shows most of it."""
    rows, shapes, points = list[int](), list[shapely.MultiPolygon](), set[int]()
    radius = 1e-8 if layer.crs.is_geographic else 1e-3  # about a millimetre
    for row in labels:
        parts = [shape := layer.shapes[row]]
        if shapely.get_dimensions(shape) == 0:
            parts = [*shapely.buffer(shapely.get_parts(shape), radius)]
            points.add(row)
        rows += [row] * len(parts)
        shapes += map(valid_polygons, parts)
    areas = Areas(path, layer.crs, [], shapes, [layer.numbers[row] for row in rows])
    names, ids = (layer.fields.get(key, [None] * len(layer.shapes)) for key in ("image", "object"))
    choices = defaultdict(list)
    for image, georeference, _ in (sheet for sheet in placed if sheet.image.objects is not None):
        frame = shapely.box(0, 0, *georeference.size_wh)
        for number, shape in areas.by_index_on(georeference).items():
            share = (shape & frame).area / shape.area
            if rows[number] in points:
                share = hold_centres(frame, shapely.get_coordinates(shape.centroid)).sum()
            if share:
                is_its_own = names[rows[number]] == printable(image.name)
                choices[number].append((round(share, 2), is_its_own, image, shape))
    stand_ins, unplaced = dict[str, _StandIns](), set()
    for number, row in enumerate(rows):
        if not choices[number]:
            unplaced.add(layer.numbers[row])
            continue
        *_, image, shape = max(choices[number], key=lambda choice: choice[:2])
        extent = Window(0, 0, *image.size_wh or (0, 0))
        if row in points:
            stand_ins[image.name] = stand_ins.get(image.name) or _StandIns(image)
            whole = stand_ins[image.name].at(shape.centroid, ids[row], labels[row])
        else:
            whole = Silhouette.of_polygon(shape)
        if (cut := whole.cut_to(extent)).area:
            yield mark_of(image.name, whole if image.scene else cut, labels[row])
        else:
            unplaced.add(layer.numbers[row])
    if unplaced:
        listed = list_features(sorted(unplaced))
        raise InputError(f"{path}: no searched image shows {listed}; move or delete it")


class _StandIns:
    """Masks for an image's new and moved points, since every object has a shape."""

    def __init__(self, image: ImageResult) -> None:
        self._image, self._indices = image, ids_of(image)
        areas = defaultdict(list)
        for index in range(len(image.objects or ())):
            found = as_mark(image, index)
            areas[found.label].append(shape_of(found).area)
        self._sides = {label: round(sqrt(np.median(own))) for label, own in areas.items()}

    def at(self, point: shapely.Point, id: object, label: str) -> Silhouette:
        """The mask of the object that has this id, or else a square of the class's usual area."""
        if indices := self._indices.get(str(id)):
            shape = shape_of(as_mark(self._image, indices[0]))
        else:
            side = self._sides.get(label, _SIDE_WITHOUT_OBJECTS)
            shape = Silhouette.of_box(Window(0, 0, side, side))
        right, down = np.round((point.x, point.y) - shape.centroid).astype(int).tolist()
        return shape.shifted(right, down)


def _polygons_or_points(shape: BaseGeometry) -> BaseGeometry:
    return valid_polygons(shape) or shape


def _is_covered(shape: BaseGeometry, others: shapely.STRtree) -> bool:
    """Whether it shares most of itself with another shape, or most of the other."""
    shape = _polygons_or_points(shape)
    return any(
        (shape & other).area >= _COVERED * min(shape.area, other.area)
        for other in others.geometries[others.query(shape, "intersects")]
    )


def _label(value: Any, spellings: dict[str, str], path: Path, number: int) -> str:
    text = "" if value is None else str(value).strip()
    if not text and len(spellings) == 1:
        return next(iter(spellings.values()))
    if not is_label(text):
        raise InputError(f"{path}: feature {number} has no class; fill in its label")
    return spellings.get(label_key(text), text)
