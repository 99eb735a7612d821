"""xBD's JSON files: each building's footprint as well-known text, in pixels."""

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from skytally.datasets.coco import Side
from skytally.datasets.drawings import MAX_LABEL_FILE_BYTES, Drawing, Figure, coordinates
from skytally.datasets.outlines import joined_rings
from skytally.errors import InputError
from skytally.files import describe_invalid, read_json

_POLYGON = re.compile(r"\s*(MULTI)?POLYGON\s*\(.*\)\s*", re.IGNORECASE | re.DOTALL)
_RING = re.compile(r"\(([^()]*)\)")


class _Properties(BaseModel):
    feature_type: str


class _Feature(BaseModel):
    properties: _Properties
    wkt: str


class _Features(BaseModel):
    xy: list[_Feature]


class _Metadata(BaseModel):
    width: Side
    height: Side


class _File(BaseModel):
    features: _Features
    metadata: _Metadata


def read_xbd(path: Path) -> Drawing:
    """The label is the feature's type. A post-disaster file's damage grades are not read."""
    try:
        file = _File.model_validate(read_json(path, MAX_LABEL_FILE_BYTES))
        figures = tuple(
            Figure(feature.properties.feature_type.strip(), _outline(feature.wkt))
            for feature in file.features.xy
        )
    except ValueError as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path}: not a valid xBD file ({cause}); correct the file") from error
    return Drawing(figures, (file.metadata.width, file.metadata.height))


def _outline(wkt: str) -> tuple[float, ...]:
    rings = [[point.split() for point in ring.split(",")] for ring in _RING.findall(wkt)]
    malformed = any(len(ring) < 3 or any(len(point) != 2 for point in ring) for ring in rings)
    if malformed or not rings or not _POLYGON.fullmatch(wkt):
        raise ValueError(f"{wkt!r:.60} is not a polygon")
    return joined_rings([[coordinates(point) for point in ring] for ring in rings])
