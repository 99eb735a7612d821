"""Pascal VOC's XML, with plain boxes as in DIOR, or oriented ones as in DIOR-R and roLabelImg."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from skytally.datasets.drawings import MAX_LABEL_FILE_BYTES, Drawing, Figure, coordinates
from skytally.datasets.outlines import rotated_corners
from skytally.errors import InputError
from skytally.files import read_bytes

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
