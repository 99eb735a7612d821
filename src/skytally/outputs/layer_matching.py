"""Which features of an edited `objects.gpkg` still have the shape that they were written with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from skytally.core.labels import label_key
from skytally.core.results import ImageResult, object_id
from skytally.core.tables import printable
from skytally.imagery.georeference import WGS84, Georeference, Mapping, between
from skytally.imagery.vectors import Layer
from skytally.outputs.coverage import Placed
from skytally.outputs.layers import ObjectKey, checksum
from skytally.outputs.outlines import Outlines
from skytally.params.layers import Outline

_SAME_PLACE = 0.5
"""In pixels. It allows for a GIS that rounds coordinates, or saves them in another CRS."""


def unmoved(layer: Layer, placed: Sequence[Placed], outline: Outline) -> dict[ObjectKey, int]:
    """Return the row of each object that is still in the layer, with its shape unchanged.

    A checksum says so whichever versions of the libraries drew the shape. Features without a
    right one are compared with outlines that are drawn anew. Those include `pixels`, since
    earlier releases wrote that, and a result's stored settings need not say which wrote its layer.
    """
    rows: dict[ObjectKey, int] = {}
    ids, sums = (
        layer.fields.get(key, [None] * len(layer.shapes)) for key in ("object", "checksum")
    )
    indices = {
        id: (sheet.image.name, own) for sheet in placed for id, own in ids_of(sheet.image).items()
    }
    for row, shape in enumerate(layer.shapes):
        name, own = indices.get(ids[row], ("", []))
        for index in own:
            if sums[row] == checksum(index, shape):
                rows.setdefault((name, index), row)
    named = defaultdict(list)
    for row, name in enumerate(layer.fields.get("image", [])):
        named[name].append(row)
    taken = set(rows.values())
    for kind in dict.fromkeys((outline, "pixels")):
        outlines = Outlines(placed, kind)
        for sheet in placed:
            name, count = sheet.image.name, len(sheet.image.objects or ())
            its_own = named[printable(name)] if named else range(len(layer.shapes))
            free = [row for row in its_own if row not in taken]
            if free and any((name, index) not in rows for index in range(count)):
                for *_, index, row in sorted(_alike(layer, free, sheet, [*outlines.take(sheet)])):
                    if row not in taken and rows.setdefault((name, index), row) == row:
                        taken.add(row)
    return rows


def ids_of(image: ImageResult) -> dict[str, list[int]]:
    """The objects' indices by their id, which objects of one box share."""
    indices = defaultdict(list)
    for index, box in enumerate(image.objects.boxes_xywh.tolist() if image.objects else ()):
        indices[object_id(image.name, box)].append(index)
    return indices


def _alike(
    layer: Layer, rows: Sequence[int], sheet: Placed, outlines: Sequence[BaseGeometry]
) -> Iterator[tuple[bool, float, int, int]]:
    """Yield whether the labels differ, the distance, the object's index and the row."""
    assert sheet.image.objects is not None
    to_pixels, tree = _to_pixels(layer.crs, sheet.georeference), shapely.STRtree(outlines)
    for row in rows:
        shape = shapely.transform(layer.shapes[row], to_pixels)
        if not np.isfinite(bounds := np.array(shape.bounds)).all():
            continue
        near = tree.query(shapely.box(*bounds + _SAME_PLACE * np.array([-1, -1, 1, 1])))
        near = near[abs(shapely.bounds(tree.geometries[near]) - bounds).max(axis=1) < _SAME_PLACE]
        label = label_key(str(layer.fields["label"][row]))
        for index in near.tolist():
            if (distance := shape.hausdorff_distance(outlines[index])) < _SAME_PLACE:
                is_relabelled = label != label_key(printable(sheet.image.objects.labels[index]))
                yield is_relabelled, distance, index, row


def _to_pixels(crs: CRS, georeference: Georeference) -> Mapping:
    # Longitudes need unwrapping, even within one CRS.
    if (crs == georeference.crs and not crs.is_geographic) or not georeference.is_on_earth:
        return georeference.to_pixels
    to_degrees = between(crs, WGS84)
    return lambda points: georeference.from_lonlat(to_degrees(points))
