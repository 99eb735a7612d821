"""What a person changed in a result's `objects.gpkg`, as marks."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import InputError
from skytally.core.labels import by_key, is_label, label_key
from skytally.core.picture import Window
from skytally.core.results import ImageResult, Mark, Result
from skytally.core.tables import printable
from skytally.core.writing import Output
from skytally.imagery.areas import Areas
from skytally.imagery.georeference import Points
from skytally.imagery.scenes import find_scenes
from skytally.imagery.silhouettes import Silhouette, hold_centres, valid_polygons
from skytally.imagery.sources import Source
from skytally.imagery.vectors import Layer, list_features, name_key, read_layer
from skytally.outputs.coverage import Placed
from skytally.outputs.folder import OBJECTS
from skytally.outputs.layer_matching import ids_of, unmoved
from skytally.outputs.layers import GEOPACKAGE, ObjectKey, placed_images, with_common_crs
from skytally.recognition.marks import Marking, as_mark, mark_of, shape_of

_COVERED = 0.5
_SIDE_WITHOUT_OBJECTS = 8
_BARE_GRID = CRS('LOCAL_CS["a grid with no CRS"]')

logger = logging.getLogger(__name__)


def edits_in(folder: Path, result: Result, sources: Sequence[Source]) -> list[Mark]:
    """Features are known by their shapes, since a GIS gives a copy the fields of its original."""
    path, is_open = folder / GEOPACKAGE, (folder / f"{GEOPACKAGE}-wal").exists()
    if not path.exists() or (
        Output(folder / OBJECTS, "").is_as_written(GEOPACKAGE) and not is_open
    ):
        return []
    placed, spellings = with_common_crs([*placed_images(result, sources)]), by_key(result.labels)
    has_crs = any(sheet.georeference.crs for sheet in placed)
    layer = read_layer(path, "objects", option="", default_crs=None if has_crs else _BARE_GRID)
    layer = layer._replace(fields={name_key(name): own for name, own in layer.fields.items()})
    if "label" not in layer.fields:
        raise InputError(f"{path}: its objects have no field called label; restore that")
    rows = unmoved(layer, placed, result.params.layers.outline)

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
                untouched[found] = row
    new = {row: label_of(row) for row in sorted({*range(len(layer.shapes))} - {*rows.values()})}
    if not new:
        return marks
    drawn = [*_drawn(layer, new, placed, rows, path)]
    applied = Marking(result, find_scenes(sources)).applied(mark for _, mark in drawn)
    # A mark replaces the objects whose masks it lies on, but a layer need not show a whole mask.
    shown = shapely.STRtree([_polygons_or_points(layer.shapes[row]) for row in new])
    hit = {mark: untouched[mark] for mark in applied.overruled if mark in untouched}
    kept = {mark: row for mark, row in hit.items() if not _is_covered(layer.shapes[row], shown)}
    last = {mark: row for row, mark in drawn}
    counted = {*kept.values(), *(last[mark] for mark in applied.marks)}
    if merged := sorted({*hit.values(), *new} - counted):
        logger.warning(
            "%s: not counted, since a new or changed feature lies on it: %s",
            *(path, list_features([layer.numbers[row] for row in merged])),
        )
    return [*marks, *(mark for _, mark in drawn), *kept]


def _drawn(
    layer: Layer,
    labels: Mapping[int, str],
    placed: Sequence[Placed],
    in_place: Collection[ObjectKey],
    path: Path,
) -> Iterator[tuple[int, Mark]]:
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
        grid = georeference if georeference.crs else replace(georeference, crs=layer.crs)
        for number, shape in areas.by_index_on(grid).items():
            share = (shape & frame).area / shape.area
            if rows[number] in points:
                share = hold_centres(frame, shapely.get_coordinates(shape.centroid)).sum()
            if share:
                is_its_own = names[rows[number]] == printable(image.name)
                choices[number].append((round(share, 2), is_its_own, image, shape))
    unplaced = {layer.numbers[row] for number, row in enumerate(rows) if not choices[number]}
    chosen = [
        (rows[number], *max(own, key=lambda choice: choice[:2])[2:])
        for number, own in sorted(choices.items())
        if own
    ]
    centres, stand_ins = defaultdict(list), dict[str, _StandIns]()
    for _, image, shape in chosen:
        centres[image.name].append(shape.centroid)
    for row, image, shape in chosen:
        extent = Window(0, 0, *image.size_wh or (0, 0))
        if row in points:
            if image.name not in stand_ins:
                stand_ins[image.name] = _StandIns(image, in_place, centres[image.name])
            whole = stand_ins[image.name].at(shape.centroid, ids[row], labels[row])
        else:
            whole = Silhouette.of_polygon(shape)
        if (cut := whole.cut_to(extent)).area:
            yield row, mark_of(image.name, whole if image.scene else cut, labels[row])
        else:
            unplaced.add(layer.numbers[row])
    if unplaced:
        listed = list_features(sorted(unplaced))
        raise InputError(f"{path}: no searched image shows {listed}; move or delete it")


class _StandIns:
    """Masks for an image's new and moved points, since every object has a shape."""

    def __init__(
        self, image: ImageResult, in_place: Collection[ObjectKey], new: Sequence[shapely.Point]
    ) -> None:
        self._image, self._indices = image, ids_of(image)
        areas, centres = defaultdict(list), [*shapely.get_coordinates(new)]
        for index in range(len(image.objects or ())):
            shape = shape_of(found := as_mark(image, index))
            areas[found.label].append(shape.area)
            centres += [shape.centroid] * ((image.name, index) in in_place)
        self._sides = {label: round(sqrt(np.median(own))) for label, own in areas.items()}
        self._centres = scipy.spatial.KDTree(centres)

    def at(self, point: shapely.Point, id: object, label: str) -> Silhouette:
        """The mask of the object that has this id, or else a square of the class's usual area.

        A mask on another feature would be merged with it, and one that the image's edge cuts would
        have another centroid. So there, the square is made as small as it takes.
        """
        centre, extent = np.array([point.x, point.y]), Window(0, 0, *self._image.size_wh or (0, 0))
        # The second nearest, since the nearest is itself.
        apart, nearest = (np.ravel(x)[1] for x in self._centres.query(centre, 2, p=np.inf))
        if indices := self._indices.get(str(id)):
            own = _centred(shape_of(as_mark(self._image, indices[0])), centre)
            neighbour = shapely.MultiPoint(self._centres.data[nearest : nearest + 1])
            is_whole = self._image.scene or own.box.within(extent) == own.box
            if is_whole and not own.polygon().convex_hull.intersects(neighbour):
                return own
        inside = 2 * min(*centre, *(extent[2:] - centre))
        side = max(1, int(min(self._sides.get(label, _SIDE_WITHOUT_OBJECTS), apart, inside)))
        return _centred(Silhouette.of_box(Window(0, 0, side, side)), centre)


def _centred(shape: Silhouette, centre: Points) -> Silhouette:
    right, down = np.round(centre - shape.centroid).astype(int).tolist()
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
