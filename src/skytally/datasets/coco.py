"""Reading COCO data sets."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypeVar

import numpy as np
from pycocotools import mask as coco_mask
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_json
from skytally.core.instances import Instances
from skytally.core.labels import Counts, by_key, label_key
from skytally.core.rle import MAX_MASK_PIXELS, Segmentation, checked_masks
from skytally.datasets.annotations import MAX_SIDE, enclosing_box, rotated_corners
from skytally.datasets.crowds import CrowdRule, crowd_rows
from skytally.datasets.labelled import LabelledImage, LabelledSet, merged_spellings

# Ids are numbers in most files and strings in some, at times both in one.
Id = Annotated[int | str, AfterValidator(str)]
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
_Coordinate = Annotated[float, Field(ge=-10 * MAX_SIDE, le=10 * MAX_SIDE)]
# Exporters write [], [[]] or null for a box or mask that they don't have.
_OrNone = BeforeValidator(lambda value: None if value in ([], [[]], {}, "") else value)

T = TypeVar("T")

logger = logging.getLogger(__name__)


def _cvat_attributes(attributes: object) -> dict[str, object]:
    """Keep CVAT's own attributes. Other tools put anything under this key."""
    given = attributes if isinstance(attributes, dict) else {}
    kept = {"occluded": given["occluded"]} if "occluded" in given else {}
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        kept["rotation"] = float(given["rotation"])
    return kept


@with_config(ConfigDict(allow_inf_nan=False))
class _Attributes(TypedDict, total=False):
    occluded: Any
    rotation: float
    """Degrees clockwise about the centre of `bbox`, which is the box before the turn."""


@with_config(ConfigDict(allow_inf_nan=False))
class Shape(TypedDict):
    """What an annotation and a result have in common."""

    bbox: NotRequired[
        Annotated[tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate] | None, _OrNone]
    ]
    segmentation: NotRequired[Annotated[Segmentation | None, _OrNone]]
    score: NotRequired[float | None]
    iscrowd: NotRequired[bool | None]
    attributes: NotRequired[Annotated[_Attributes, BeforeValidator(_cvat_attributes)]]


class _Image(TypedDict):
    id: Id
    file_name: str


class _Size(TypedDict):
    width: Side
    height: Side


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Category(TypedDict):
    id: Id
    name: str


class _Annotation(TypedDict):
    image_id: Id
    category_id: Id


class _Index(TypedDict):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class _Geometry(TypedDict):
    images: list[_Size]
    annotations: list[Shape]


_INDEX, _GEOMETRY = TypeAdapter(_Index), TypeAdapter(_Geometry)


def read_coco(path: Path, crowds: CrowdRule | None = None) -> LabelledSet:
    """Read a COCO file. Boxes are taken as written, also if they lie outside the image."""
    return parse_coco(read_json(path), path, crowds=crowds)


def json_unless_vectors(path: Path) -> object | None:
    """A file's content, or `None` if it is for a GIS: GeoJSON, or no JSON by its name."""
    if path.suffix.lower() != ".json":
        return None
    content = read_json(path)
    return None if isinstance(content, dict) and "features" in content else content


def with_points_as_boxes(content: Any) -> object:
    """Give each annotation that has a `point`, and no shape, a box of no size."""

    def boxed(row: Any) -> object:
        if not isinstance(row, dict) or row.get("bbox") or row.get("segmentation"):
            return row
        return row | {"bbox": [*row["point"], 0, 0]} if isinstance(row.get("point"), list) else row

    if isinstance(content, dict) and isinstance(content.get("annotations"), list):
        return content | {"annotations": [*map(boxed, content["annotations"])]}
    return content


def parse_coco(
    content: object,
    path: Path,
    *,
    scored: bool = False,
    crowds: CrowdRule | None = None,
    quiet: bool = False,
) -> LabelledSet:
    """Convert a COCO file's content. Scores are 1 unless `scored`; `quiet` omits a warning."""
    classes, members = _read_index(content, path)
    geometry = _validated(_GEOMETRY, content, path)
    shapes, rule = geometry["annotations"], crowds or CrowdRule()
    by_row = {row: label for _, labels in members for row, label in labels.items()}
    in_crowds = crowd_rows(shapes, by_row, rule, path, _written_by_skytally(content))
    if in_crowds and not quiet:
        logger.warning(
            "%s: %d of %d annotations are crowds (iscrowd), which are neither counted nor scored; "
            "if each is one object, %s",
            *(path, len(in_crowds), len(shapes), rule.how_to_count),
        )
    oriented = any(map(is_rotated, shapes))
    images = []
    for (image, labels), size in zip(members, geometry["images"], strict=True):
        size_wh = size["width"], size["height"]
        kinds: dict[bool, list[tuple[str, Shape]]] = {False: [], True: []}
        for row, label in labels.items():
            shape: Shape = shapes[row] if scored else {**shapes[row], "score": None}
            kinds[row in in_crowds].append((label, shape))
        try:
            objects, crowd_regions = (
                as_instances(kind, size_wh, oriented) for kind in kinds.values()
            )
        except ValueError as error:
            raise _invalid_coco(path, f"in {image['file_name']}, {error}") from error
        images.append(
            LabelledImage(
                id=str(image["id"]),
                name=image["file_name"],
                size_wh=size_wh,
                objects=objects,
                crowds=crowd_regions,
            )
        )
    return LabelledSet(classes=classes, images=tuple(images))


def read_coco_counts(content: object, path: Path) -> list[tuple[str, Counts]]:
    """Return each image's file name, with its number of annotations in every category."""
    classes, members = _read_index(content, path)
    zeros = dict.fromkeys(classes.values(), 0)
    return [(image["file_name"], zeros | Counter(labels.values())) for image, labels in members]


def is_rotated(shape: Shape) -> bool:
    return bool(shape.get("attributes", {}).get("rotation", 0) % 360)


def as_instances(
    labelled: Sequence[tuple[str, Shape]], size_wh: tuple[int, int], oriented: bool = False
) -> Instances:
    """Convert one image's shapes, with masks if all have one. Raises `ValueError`.

    A rotated box is its own mask. So is an upright one, if its file has `oriented` boxes.
    """
    labelled = [(label, _with_oriented_mask(shape, size_wh, oriented)) for label, shape in labelled]
    outlines = [shape.get("segmentation") for _, shape in labelled]
    masks = checked_masks([outline for outline in outlines if outline], size_wh)
    unused = iter(masks)
    boxes, scores = [], []
    for (label, shape), outline in zip(labelled, outlines, strict=True):
        box, score = shape.get("bbox"), shape.get("score")
        mask = next(unused) if outline else None
        if box is None and mask is None:
            raise ValueError(f"an object labelled {label!r:.60} has no bbox and no segmentation")
        boxes.append(box or coco_mask.toBbox(mask))
        scores.append(1.0 if score is None else score)
    return Instances(
        np.array(boxes, float).reshape(-1, 4),
        masks if len(masks) == len(labelled) else (),
        tuple(label for label, _ in labelled),
        np.array(scores, float),
    )


def _with_oriented_mask(shape: Shape, size_wh: tuple[int, int], oriented: bool) -> Shape:
    """Give an oriented box its outline as a mask, and its upright extent as its box."""
    box, rotated = shape.get("bbox"), is_rotated(shape)
    if box is None or shape.get("segmentation") or not (rotated or oriented):
        return shape
    x, y, width, height = box
    degrees = shape.get("attributes", {}).get("rotation", 0)
    corners = rotated_corners(x + width / 2, y + height / 2, width, height, math.radians(degrees))
    if rotated:
        x, y, width, height = enclosing_box(corners, size_wh)
    mask = list(corners) if math.prod(size_wh) <= MAX_MASK_PIXELS else None
    return {**shape, "bbox": (x, y, width, height), "segmentation": mask}


def _read_index(
    content: object, path: Path
) -> tuple[dict[str, str], list[tuple[_Image, dict[int, str]]]]:
    """Return the classes by id, and each image with its annotations' labels by row."""
    data = _validated(_INDEX, content, path)
    spellings = by_key(category["name"].strip() for category in data["categories"])
    classes = {
        str(entry["id"]): spellings[label_key(entry["name"])] for entry in data["categories"]
    }
    labels: dict[Id, dict[int, str]] = {image["id"]: {} for image in data["images"]}
    if len(classes) < len(data["categories"]) or len(labels) < len(data["images"]):
        raise _invalid_coco(path, "two images or two categories share an id")
    for row, annotation in enumerate(data["annotations"]):
        image, category = annotation["image_id"], str(annotation["category_id"])
        if image not in labels:
            raise _invalid_coco(path, f"annotations.{row} has the unknown image_id {image:.60}")
        if category not in classes:
            raise _invalid_coco(
                path, f"annotations.{row} has the unknown category_id {category:.60}"
            )
        labels[image][row] = classes[category]
    used = {str(annotation["category_id"]) for annotation in data["annotations"]}
    merged_spellings((c["name"].strip() for c in data["categories"] if c["id"] in used), path)
    return classes, [(image, labels[image["id"]]) for image in data["images"]]


def _written_by_skytally(content: Any) -> bool:
    return isinstance(info := content.get("info"), dict) and "format_version" in info


def _validated(adapter: TypeAdapter[T], content: object, path: Path) -> T:
    if not isinstance(content, dict):
        raise _invalid_coco(path, "it should be an object with images, categories and annotations")
    try:
        return adapter.validate_python(content)
    except ValidationError as error:
        raise _invalid_coco(path, describe_invalid(error)) from error


def _invalid_coco(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: not a valid COCO data set ({cause}); correct the file")
