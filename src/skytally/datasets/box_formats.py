"""Label formats with one file of boxes or outlines for each image: VOC, DOTA, NWPU and xBD."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from pydantic import AliasPath, BaseModel, Field, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_bytes, read_json
from skytally.datasets.annotations import (
    MAX_LABEL_FILE_BYTES,
    Annotation,
    ImageAnnotations,
    joined_rings,
    parse_numbers,
    read_annotation_lines,
    rotated_corners,
)
from skytally.datasets.coco import Side

_VOC_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
_VOC_BOX_TAGS = {
    "robndbox": [f"{axis}_{corner}" for corner in _VOC_CORNERS for axis in "xy"],
    "bndbox": ["xmin", "ymin", "xmax", "ymax"],
}
_ROLABELIMG_TAGS = ("cx", "cy", "w", "h", "angle")

_DOTA_HEADER = re.compile(r"[a-z][a-z _]*:", re.IGNORECASE)
NWPU_CLASSES = {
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
_WKT_POLYGON = re.compile(r"\s*(MULTI)?POLYGON\s*\(.*\)\s*", re.IGNORECASE | re.DOTALL)
_WKT_RING = re.compile(r"\(([^()]*)\)")


def read_voc(path: Path) -> ImageAnnotations:
    """Read Pascal VOC XML, also with the oriented boxes of DIOR-R or roLabelImg."""
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_LABEL_FILE_BYTES))
        return _voc_annotations(root)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid VOC XML ({error}); correct the file") from error


def _voc_annotations(root: Element) -> ImageAnnotations:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag:.40}>, not <annotation>")
    objects = []
    for number, element in enumerate(root.iter("object"), 1):
        try:
            objects.append(_voc_object(element))
        except ValueError as error:
            raise ValueError(f"object {number}: {error}") from error
    # Labelling tools write 0, or nothing, where they didn't open the image.
    sides = (root.findtext(f"size/{side}", "").strip() or "0" for side in ("width", "height"))
    width, height = map(round, parse_numbers(sides))
    return ImageAnnotations(tuple(objects), (width, height) if min(width, height) > 0 else None)


def _voc_object(element: Element) -> Annotation:
    if (box := element.find("robndbox[cx]")) is not None:
        corners = rotated_corners(
            *parse_numbers(_required_text(box, tag) for tag in _ROLABELIMG_TAGS)
        )
        return Annotation(_required_text(element, "name"), corners)
    for kind, tags in _VOC_BOX_TAGS.items():
        if (box := element.find(kind)) is not None:
            return Annotation(
                _required_text(element, "name"),
                parse_numbers(_required_text(box, tag) for tag in tags),
            )
    raise ValueError("it has no <bndbox> or <robndbox>")


def _required_text(element: Element, tag: str) -> str:
    if not (text := element.findtext(tag, "").strip()):
        raise ValueError(f"<{element.tag}> has no <{tag}>")
    return text


def read_dota(path: Path) -> ImageAnnotations:
    """Read DOTA's text. Objects marked difficult are kept, since they are in the image too."""
    return read_annotation_lines(path, _dota_object, "10 10 30 12 29 20 9 18 ship 0")


def _dota_object(line: str) -> Annotation | None:
    if _DOTA_HEADER.match(line.lstrip('"')):
        return None
    fields = re.findall(r'[^\s,;"]+', line)
    corners, words = fields[:8], fields[8:]
    if words and words[-1].isdigit():
        words.pop()
    if not words or not words[0][0].isalpha():
        raise ValueError(f"{line!r:.60} is not four corners and a class name")
    return Annotation(" ".join(words), parse_numbers(corners))


def read_nwpu(path: Path) -> ImageAnnotations:
    """Read the text of NWPU VHR-10."""
    return read_annotation_lines(path, _nwpu_object, "(108,60),(192,154),1")


def _nwpu_object(line: str) -> Annotation:
    fields = re.findall(r'[^\s(),;"]+', line)
    # Without its brackets a line could as well be YOLO's, with the class first.
    if len(fields) != 5 or not line.lstrip('"').startswith("("):
        raise ValueError(f"{line!r:.60} is not two corners and a class")
    *corners, number = fields
    if (label := NWPU_CLASSES.get(number.lstrip("0"))) is None:
        raise ValueError(f"the class {number:.20} is not a number from 1 to {len(NWPU_CLASSES)}")
    return Annotation(label, parse_numbers(corners))


class _XbdFeature(BaseModel):
    label: str = Field(validation_alias=AliasPath("properties", "feature_type"))
    wkt: str


class _XbdFile(BaseModel):
    features: list[_XbdFeature] = Field(validation_alias=AliasPath("features", "xy"))
    width: Side = Field(validation_alias=AliasPath("metadata", "width"))
    height: Side = Field(validation_alias=AliasPath("metadata", "height"))


def read_xbd(path: Path) -> ImageAnnotations:
    """Read xBD's JSON, with each feature's type as its label. Damage grades are ignored."""
    try:
        file = _XbdFile.model_validate(read_json(path, MAX_LABEL_FILE_BYTES))
        objects = tuple(
            Annotation(feature.label.strip(), _wkt_outline(feature.wkt))
            for feature in file.features
        )
    except ValueError as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path}: not a valid xBD file ({cause}); correct the file") from error
    return ImageAnnotations(objects, (file.width, file.height))


def _wkt_outline(wkt: str) -> tuple[float, ...]:
    rings = [[point.split() for point in ring.split(",")] for ring in _WKT_RING.findall(wkt)]
    malformed = any(len(ring) < 3 or any(len(point) != 2 for point in ring) for ring in rings)
    if malformed or not rings or not _WKT_POLYGON.fullmatch(wkt):
        raise ValueError(f"{wkt!r:.60} is not a polygon")
    return joined_rings([[parse_numbers(point) for point in ring] for ring in rings])
