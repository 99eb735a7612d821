"""Label formats with one file of boxes or outlines for each image: VOC, DOTA, NWPU and xBD."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from pydantic import BaseModel, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_bytes, read_json
from skytally.datasets.coco import Side
from skytally.datasets.drawings import (
    MAX_LABEL_FILE_BYTES,
    Drawing,
    Figure,
    coordinates,
    read_lines,
)
from skytally.datasets.outlines import joined_rings, rotated_corners

_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
_TAGS_BY_BOX = {
    "robndbox": [f"{axis}_{corner}" for corner in _CORNERS for axis in "xy"],
    "bndbox": ["xmin", "ymin", "xmax", "ymax"],
}
_ROLABELIMG_TAGS = ("cx", "cy", "w", "h", "angle")


def read_voc(path: Path) -> Drawing:
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_LABEL_FILE_BYTES))
        return _drawing(root)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid VOC XML ({error}); correct the file") from error


def _drawing(root: Element) -> Drawing:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag:.40}>, not <annotation>")
    figures = []
    for number, element in enumerate(root.iter("object"), 1):
        try:
            figures.append(_figure(element))
        except ValueError as error:
            raise ValueError(f"object {number}: {error}") from error
    # Labelling tools write 0, or nothing, where they didn't open the image.
    sides = (root.findtext(f"size/{side}", "").strip() or "0" for side in ("width", "height"))
    width, height = map(round, coordinates(sides))
    return Drawing(tuple(figures), (width, height) if min(width, height) > 0 else None)


def _figure(element: Element) -> Figure:
    if (box := element.find("robndbox[cx]")) is not None:
        corners = rotated_corners(*coordinates(_text(box, tag) for tag in _ROLABELIMG_TAGS))
        return Figure(_text(element, "name"), corners)
    for kind, tags in _TAGS_BY_BOX.items():
        if (box := element.find(kind)) is not None:
            return Figure(_text(element, "name"), coordinates(_text(box, tag) for tag in tags))
    raise ValueError("it has no <bndbox> or <robndbox>")


def _text(element: Element, tag: str) -> str:
    if not (text := element.findtext(tag, "").strip()):
        raise ValueError(f"<{element.tag}> has no <{tag}>")
    return text


_HEADER = re.compile(r"[a-z][a-z _]*:", re.IGNORECASE)


def read_dota(path: Path) -> Drawing:
    """Objects marked difficult are kept, as they are in the image all the same."""
    return read_lines(path, _figure_dota, "10 10 30 12 29 20 9 18 ship 0")


def _figure_dota(line: str) -> Figure | None:
    if _HEADER.match(line.lstrip('"')):
        return None
    fields = re.findall(r'[^\s,;"]+', line)
    corners, words = fields[:8], fields[8:]
    if words and words[-1].isdigit():
        words.pop()
    if not words or not words[0][0].isalpha():
        raise ValueError(f"{line!r:.60} is not four corners and a class name")
    return Figure(" ".join(words), coordinates(corners))


CLASSES = {
    "1": "airplane",
    "2": "ship",
    "3": "storage tank",
    "4": "baseball diamond",
    "5": "tennis court",
    "6": "basketball court",
    "7": "ground track field",
    "8": "harbor",
    "9": "bridge",
    "10": "vehicle",
}


def read_nwpu(path: Path) -> Drawing:
    return read_lines(path, _figure_nwpu, "(108,60),(192,154),1")


def _figure_nwpu(line: str) -> Figure:
    fields = re.findall(r'[^\s(),;"]+', line)
    # Without its brackets a line could as well be YOLO's, with the class first.
    if len(fields) != 5 or not line.lstrip('"').startswith("("):
        raise ValueError(f"{line!r:.60} is not two corners and a class")
    *corners, number = fields
    if (label := CLASSES.get(number.lstrip("0"))) is None:
        raise ValueError(f"the class {number:.20} is not a number from 1 to {len(CLASSES)}")
    return Figure(label, coordinates(corners))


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
