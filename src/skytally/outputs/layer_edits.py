"""What a person changed in a result's `objects.gpkg`, as marks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import InputError
from skytally.core.labels import by_key, is_label, label_key
from skytally.core.picture import Window
from skytally.core.results import Mark, Result
from skytally.core.tables import printable
from skytally.core.writing import Output
from skytally.imagery.areas import Areas
from skytally.imagery.silhouettes import Silhouette, valid_polygons
from skytally.imagery.sources import Source
from skytally.imagery.vectors import list_features, name_key, read_layer
from skytally.outputs.folder import OBJECTS
from skytally.outputs.layers import GEOPACKAGE, placed_images, with_common_crs
from skytally.recognition.marks import as_mark, mark_of, shape_of

_SAME_AREA = 0.02


def edits_in(folder: Path, result: Result, sources: Sequence[Source]) -> list[Mark]:
    """Features are known by their shapes, since a GIS gives a copy the fields of its original."""
    path, is_open = folder / GEOPACKAGE, (folder / f"{GEOPACKAGE}-wal").exists()
    if not path.exists() or (
        Output(folder / OBJECTS, "").is_as_written(GEOPACKAGE) and not is_open
    ):
        return []
    layer = read_layer(path, "objects", option="")
    fields = {name_key(name): values for name, values in layer.fields.items()}
    if "label" not in fields:
        raise InputError(f"{path}: its objects have no field called label; restore that")
    named = fields.get("image", [None] * len(layer.shapes))
    areas = Areas(path, layer.crs, [], [*map(valid_polygons, layer.shapes)], layer.numbers)
    spellings, unplaced = by_key(result.labels), set(range(len(layer.shapes)))
    images = [
        x for x in with_common_crs([*placed_images(result, sources)]) if x.image.objects is not None
    ]
    marks, drawn = [], defaultdict(list)
    for image, georeference, _ in images:
        assert image.objects is not None
        own = defaultdict(list)
        for index in range(len(image.objects)):
            found = as_mark(image, index)
            own[found.box].append(found)
        for row, shape in areas.by_index_on(georeference).items():
            is_its_own = named[row] == printable(image.name)
            if is_its_own and (same := _taken(own, shape)):
                unplaced.discard(row)
                label = _label(fields["label"][row], spellings, path, layer.numbers[row])
                if label_key(label) != label_key(printable(same.label or "")):
                    marks.append(replace(same, label=label, score=1))
            elif inside := (shape & shapely.box(0, 0, *georeference.size_wh)).area:
                drawn[row].append((round(inside / shape.area, 2), is_its_own, image, shape))
        marks += [replace(gone, label=None) for left in own.values() for gone in left]
    for row in sorted(unplaced & drawn.keys()):
        *_, image, shape = max(drawn[row], key=lambda choice: choice[:2])
        whole, extent = Silhouette.of_polygon(shape), Window(0, 0, *image.size_wh or (0, 0))
        if (cut := whole.cut_to(extent)).area:
            label = _label(fields["label"][row], spellings, path, layer.numbers[row])
            marks.append(mark_of(image.name, whole if image.scene else cut, label))
            unplaced.remove(row)
    if unplaced:
        listed = list_features([layer.numbers[row] for row in sorted(unplaced)])
        raise InputError(f"{path}: no searched image shows {listed}; move or delete it")
    return marks


def _taken(objects: dict[Window, list[Mark]], shape: BaseGeometry) -> Mark | None:
    """Remove and return the object that has this very shape."""
    left, top, right, bottom = np.round(shape.bounds).astype(int).tolist()
    for found in (alike := objects.get(Window(left, top, right - left, bottom - top), [])):
        if abs(shape_of(found).area / shape.area - 1) < _SAME_AREA:
            alike.remove(found)
            return found
    return None


def _label(value: Any, spellings: dict[str, str], path: Path, number: int) -> str:
    text = "" if value is None else str(value).strip()
    if not text and len(spellings) == 1:
        return next(iter(spellings.values()))
    if not is_label(text):
        raise InputError(f"{path}: feature {number} has no class; fill in its label")
    return spellings.get(label_key(text), text)
