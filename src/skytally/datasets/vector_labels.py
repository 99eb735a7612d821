"""A vector layer as labels, placed on georeferenced images."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError, InputError
from skytally.core.labels import is_label, label_key
from skytally.datasets.annotations import DECIMALS, Annotation, joined_rings, to_instances
from skytally.datasets.labelled import LabelledImage, LabelledSet, LabelOptions, merged_spellings
from skytally.imagery.areas import Areas
from skytally.imagery.mosaic import Mosaic
from skytally.imagery.scenes import owning_sheet
from skytally.imagery.silhouettes import Silhouette, hold_centres, valid_polygons
from skytally.imagery.sources import Source
from skytally.imagery.vectors import Layer, list_features, name_key, read_layer

_CLASS_FIELDS = ("label", "class", "class_name", "classname", "category", "category_name")
_KIND_FIELDS = ("type", "kind")
_MIN_VISIBLE_SHARE = 0.1
"""A smaller part of an object, at an image's edge, can't be recognised."""

logger = logging.getLogger(__name__)


def has_class_field(path: Path) -> bool:
    """Return whether a layer has a field such as `class`, which zones and areas lack."""
    with suppress(DataSourceError, DataLayerError):
        layers = (pyogrio.read_info(path, layer=name) for name, _ in pyogrio.list_layers(path))
        return any(name_key(field) in _CLASS_FIELDS for info in layers for field in info["fields"])
    return False


def read_vector_labels(
    path: Path,
    sources: Sequence[Source],
    options: LabelOptions,
    scenes: Mapping[str, str] | None = None,
) -> LabelledSet:
    """Place a layer on each georeferenced image. A point becomes a box with no size.

    `scenes` has the scene of each image that is a sheet. An object goes to only one of its sheets.
    """
    layer = read_layer(path, options.layer or _result_layer(path), option="--layer")
    if not layer.shapes:
        raise InputError(f"{path}: has no features; draw the objects, or name another --layer")
    written = _labels(layer, options, path)
    spelled = merged_spellings(written, path)
    rows, areas, points = _as_areas(layer, path)
    shown = _visible_parts(areas, points, sources)
    owners = _owning_images(
        layer, {source.name: {rows[i] for i in parts} for source, parts in shown}
    )
    parts_on = {
        source: {i: part for i, part in parts.items() if owners[rows[i]] in (None, source.name)}
        for source, parts in shown
    }
    sheets = defaultdict(list)
    for source in parts_on:
        if scenes and source.name in scenes:
            sheets[scenes[source.name]].append(source)
    for members in sheets.values():
        _keep_in_one_sheet(areas, {sheet: parts_on[sheet] for sheet in members})
    images, placed = list[LabelledImage](), set()
    for source, own in parts_on.items():
        placed |= {rows[index] for index in own}
        annotations = [Annotation(written[rows[i]], _outline(part)) for i, part in own.items()]
        size_wh = source.raster.size_wh
        objects = to_instances(annotations, size_wh, spelled)
        images.append(
            LabelledImage(
                id=str(len(images) + 1), name=source.name, size_wh=size_wh, objects=objects
            )
        )
    if not placed:
        raise InputError(f"{path}: no feature lies on the images; check the CRS of both")
    if outside := [number for row, number in enumerate(layer.numbers) if row not in placed]:
        logger.warning("%s: left out, on none of the images: %s", path, list_features(outside))
    classes = {str(id): name for id, name in enumerate(sorted(set(spelled.values())), 1)}
    return LabelledSet(
        classes=classes, images=tuple(images), format="vector", has_points=bool(points)
    )


def read_drawn(
    path: Path,
    sources: Sequence[Source],
    classes: Sequence[str],
    scenes: Mapping[str, str] | None = None,
) -> LabelledSet:
    """As `read_vector_labels`, for a command that has no options to name a layer or a field."""
    try:
        return read_vector_labels(path, sources, LabelOptions(classes=tuple(classes)), scenes)
    except InputError as error:
        cause, _, remedy = str(error).rpartition("; ")
        if "--" not in remedy:
            raise
        raise InputError(
            f"{cause}; save one layer, with each object's class in a field called label"
        ) from error


def _result_layer(path: Path) -> str | None:
    """Return the layer of objects, if the file is a GeoPackage that `detect` wrote."""
    with suppress(DataSourceError):  # `read_layer` says why
        layers = pyogrio.list_layers(path) if path.is_file() else ()
        if {name for name, kind in layers if kind} - {"zones"} == {"objects", "coverage"}:
            return "objects"
    return None


def _labels(layer: Layer, options: LabelOptions, path: Path) -> list[str]:
    if (field := _class_field(layer, options, path)) is None:
        return [options.classes[0]] * len(layer.shapes)
    labels = [_text(value) for value in layer.fields[field]]
    numbered = zip(layer.numbers, labels, strict=True)
    if unnamed := [number for number, label in numbered if not is_label(label)]:
        raise InputError(
            f"{path}: the field {field!r} gives no class for {list_features(unnamed)}; "
            "fill it in, or name another with --class-field"
        )
    return labels


def _class_field(layer: Layer, options: LabelOptions, path: Path) -> str | None:
    """Return the field that holds the class, or None if all are of the user's one class.

    The first choice is `--class-field`, then a name such as `label`, `class` or `category`, then
    `type` or `kind`, then the text field that holds a wanted class, and last the only text field.
    """
    listed = ", ".join(layer.fields) or "none"
    if options.class_field is not None:
        for field in layer.fields:
            if name_key(field) == name_key(options.class_field):
                return field
        raise InputError(f"{path}: has no field {options.class_field!r}; its fields are {listed}")
    texts = [f for f, values in layer.fields.items() if any(isinstance(v, str) for v in values)]
    for usual in (_CLASS_FIELDS, _KIND_FIELDS):
        found = [field for field in layer.fields if name_key(field) in usual]
        found = [field for field in found if field in texts] or found
        if differing := [field for field in found if layer.fields[field] != layer.fields[found[0]]]:
            raise InputError(
                f"{path}: {found[0]!r} or {differing[0]!r} could hold the class; "
                "name one with --class-field"
            )
        if found:
            return found[0]
    # Any other field may be a remark, so it must hold a wanted class or be the only candidate.
    wanted = set(map(label_key, options.classes))
    fitting = [f for f in texts if wanted & {label_key(_text(value)) for value in layer.fields[f]}]
    if len(wanted) == 1 and not fitting:
        return None
    if len(candidates := fitting or texts) != 1:
        raise InputError(
            f"{path}: no field is known to hold the class (it has {listed}); name one with "
            "--class-field, or the class of all features with --classes"
        )
    logger.warning("%s: the classes are taken from the field %r", path, candidates[0])
    return candidates[0]


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def _as_areas(layer: Layer, path: Path) -> tuple[list[int], Areas, set[int]]:
    """Return each object's row in the layer, the objects as areas, and which of them are points."""
    rows, shapes, points = list[int](), list[shapely.MultiPolygon](), set[int]()
    radius = 1e-8 if layer.crs.is_geographic else 1e-3  # about a millimetre
    for row, shape in enumerate(layer.shapes):
        if shapely.get_dimensions(shape) == 0:
            dots = shapely.buffer(shapely.get_parts(shape), radius, quad_segs=1)
            parts = [valid_polygons(dot) for dot in dots]
            points.update(range(len(shapes), len(shapes) + len(parts)))
        elif not (parts := [valid_polygons(shape)])[0].area:
            raise InputError(
                f"{path}: feature {layer.numbers[row]} is a {shape.geom_type} with no area; "
                "redraw it as a polygon, or remove it"
            )
        rows += [row] * len(parts)
        shapes += parts
    numbers = [layer.numbers[row] for row in rows]
    return rows, Areas(path, layer.crs, [""] * len(rows), shapes, numbers), points


def _owning_images(layer: Layer, rows_on: Mapping[str, set[int]]) -> list[str | None]:
    """Return the one image that each feature belongs to, if the layer is these images' result.

    Where images overlap, such a layer has a feature for each image that shows the object. A feature
    that was copied or moved off its image belongs to none, like a newly drawn one.
    """
    names = {name.rpartition("/")[2]: name for name in rows_on} | {name: name for name in rows_on}
    stated: list[Any] = [names.get(value, value) or None for value in layer.fields.get("image", [])]
    if rows_on.keys().isdisjoint(stated):
        return [None] * len(layer.shapes)
    return [
        None if name in rows_on and row not in rows_on[name] else name
        for row, name in enumerate(stated)
    ]


def _visible_parts(
    areas: Areas, points: set[int], sources: Sequence[Source]
) -> list[tuple[Source, dict[int, BaseGeometry]]]:
    """Return each georeferenced image, with the parts of objects that it shows, in pixels."""
    placed, unplaced = [], []
    for source in sources:
        try:
            if (georeference := source.raster.georeference) is None:
                unplaced.append(source.place)
                continue
            near = areas.by_index_on(georeference)
        except ImageError as error:
            raise InputError(f"{source.place}: {error}") from error
        frame, parts = shapely.box(0, 0, *source.raster.size_wh), dict[int, BaseGeometry]()
        for index, shape in near.items():
            if index in points:
                if hold_centres(frame, shapely.get_coordinates(shape.centroid)).any():
                    parts[index] = shape.centroid
            elif frame.contains(shape):
                parts[index] = shape
            elif (part := valid_polygons(shape & frame)).area:
                share = areas.part_of(index, part, georeference).area / areas.shapes[index].area
                if max(share, part.area / frame.area) >= _MIN_VISIBLE_SHARE:
                    parts[index] = part
        placed.append((source, parts))
    if not placed:
        raise InputError(
            f"{areas.path}: can't be placed, as no image is georeferenced; "
            "use the original rasters, with their world files"
        )
    if unplaced:
        logger.warning(
            "%s can't label %d images that are not georeferenced, such as %s",
            *(areas.path, len(unplaced), unplaced[0]),
        )
    return placed


def _keep_in_one_sheet(areas: Areas, parts_on: Mapping[Source, dict[int, BaseGeometry]]) -> None:
    """Delete each object from all of a scene's sheets but the one that `detect` would choose."""
    holders = defaultdict(list)
    for sheet, parts in parts_on.items():
        for index in parts:
            holders[index].append(sheet)
    if not (repeated := [index for index, sheets in holders.items() if len(sheets) > 1]):
        return
    mosaic = Mosaic({sheet.name: sheet.raster for sheet in parts_on}, next(iter(parts_on)).params)
    assert mosaic.georeference is not None
    shapes, frame = areas.by_index_on(mosaic.georeference), shapely.box(*mosaic.extent.xyxy)
    for index in repeated:
        name, _ = owning_sheet(Silhouette.of_polygon(valid_polygons(shapes[index] & frame)), mosaic)
        _, *others = sorted(holders[index], key=lambda sheet: sheet.name != name)
        for sheet in others:
            del parts_on[sheet][index]


def _outline(part: BaseGeometry) -> tuple[float, ...]:
    if isinstance(part, shapely.Point):
        return (part.x, part.y) * 2
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(part, 10**-DECIMALS)))
    return joined_rings([np.round(ring.coords, DECIMALS).tolist() for ring in rings])
