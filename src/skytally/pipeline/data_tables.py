"""`data/` as tables for the gate. A record's fault becomes a value in its row, not an error."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pycocotools import mask as coco_mask
from pydantic import TypeAdapter, ValidationError

from skytally.core.errors import ImageError, InputError
from skytally.core.files import describe_invalid, read_json
from skytally.core.writing import sha256_of
from skytally.datasets.benchmark import Benchmark
from skytally.datasets.coco import Shape, Side, as_instances
from skytally.datasets.names import NameIndex
from skytally.imagery.sources import find_sources
from skytally.integrations.gates import ROW
from skytally.params.recognition import SceneParams

Record = Mapping[str, Any]
SECTIONS = ("images", "categories", "annotations")
NOTHING = "(none)"

_SHAPE, _SIZE = TypeAdapter(Shape), TypeAdapter(tuple[Side, Side])


def read_sections(path: Path) -> dict[str, Any]:
    """Read a COCO file's lists without validating their records. A missing file has none."""
    content = read_json(path) if os.path.lexists(path) else dict.fromkeys(SECTIONS, ())
    for key in SECTIONS:
        records = content.get(key) if isinstance(content, dict) else None
        if not isinstance(records, list | tuple) or not all(isinstance(r, dict) for r in records):
            raise InputError(
                f"{path}: not a COCO data set, as `{key}` is not a list of objects; correct it"
            )
    return {key: list(content[key]) for key in SECTIONS} | {"info": content.get("info")}


def file_table(folder: Path, scene: SceneParams | None) -> pd.DataFrame:
    """Build a row for each image file, decoding it in full unless it will be tiled."""
    if not os.path.isdir(folder):
        remedy = "fill it with `skytally data import`"
        if others := sorted(other.parent.name for other in folder.parent.glob(f"*/{folder.name}")):
            remedy += f", or set `dataset` to one of {', '.join(others)}"
        raise InputError(f"{folder}: no such folder; {remedy}")
    rows = []
    for source in find_sources(folder, scene):
        row: dict[str, Any] = {ROW: source.name, "name": source.name}
        try:
            row["width"], row["height"] = (
                source.raster.size_wh if source.is_tiled else source.read().size_wh
            )
            row["sha256"] = sha256_of(Path(str(source.content)))
        except ImageError as error:
            row["read_error"] = str(error)
        rows.append(row)
    return _frame(rows, ["name", "sha256", "width", "height", "read_error"])


def image_table(images: Sequence[Record], files: pd.DataFrame) -> pd.DataFrame:
    """Build a row for each image that the labels list, joined to its file."""
    names = [_text(image.get("file_name")) for image in images]
    known = files.to_dict("records")
    index = NameIndex(files["name"], sorted(set(names)), "")
    rows = []
    for image, name in zip(images, names, strict=True):
        try:
            file = known[index.position(name)]
        except ImageError:
            file = {}
        size_wh, opened = _size_wh(image), pd.notna(file.get("sha256"))
        rows.append(
            {
                ROW: f"image {_text(image.get('id'))} ({name})",
                "id": _id(image.get("id")),
                "file": file.get("name"),
                "labelled_size": "{}x{}".format(*size_wh) if size_wh else NOTHING,
                "file_size": f"{file['width']}x{file['height']}" if opened else None,
            }
        )
    return _frame(rows, ["id", "file", "labelled_size", "file_size"])


def category_table(categories: Sequence[Record]) -> pd.DataFrame:
    rows = [
        {
            ROW: f"category {_text(category.get('id'))} ({_text(category.get('name'))})",
            "id": _id(category.get("id")),
            "name": _id(category.get("name")),
        }
        for category in categories
    ]
    return _frame(rows, ["id", "name"])


def annotation_table(
    sections: Mapping[str, Sequence[Record]], benchmark: Benchmark
) -> pd.DataFrame:
    images = {_id(image.get("id")): image for image in sections["images"]}
    labels = {
        _id(category.get("id")): _id(category.get("name")) for category in sections["categories"]
    }
    classes = {label: benchmark.class_of(label) or label for label in labels.values() if label}
    rows = []
    for record in sections["annotations"]:
        image_id, category_id = _id(record.get("image_id")), _id(record.get("category_id"))
        image, label = images.get(image_id, {}), labels.get(category_id)
        where = f" in {_text(image.get('file_name'))}" if image else ""
        rows.append(
            {
                ROW: f"annotation {_text(record.get('id'))}{where}",
                "id": _id(record.get("id")),
                "image_id": image_id or NOTHING,
                "listed_image_id": image_id if image else None,
                "category_id": category_id or NOTHING,
                "class": classes.get(label or ""),
                **_geometry(label or NOTHING, record, _size_wh(image)),
            }
        )
    columns = ["id", "image_id", "listed_image_id", "category_id", "class", "shape_error", "box"]
    measures = ["pixels_outside", "shorter_side", "is_fractions", "mask_area", "has_mask"]
    return _frame(rows, [*columns, *measures])


def _geometry(label: str, record: Record, size_wh: tuple[int, int] | None) -> dict[str, Any]:
    if size_wh is None:
        return {}
    try:
        parsed = as_instances([(label, _SHAPE.validate_python(record))], size_wh)
    except ValidationError as error:
        return {"shape_error": describe_invalid(error)}
    except ValueError as error:
        return {"shape_error": str(error)}
    x, y, width, height = parsed.boxes_xywh[0].tolist()
    outside = max(0, -x, -y, x + width - size_wh[0], y + height - size_wh[1])
    return {
        "box": f"[{x:g}, {y:g}, {width:g}, {height:g}]",
        "pixels_outside": round(outside, 2),
        "shorter_side": min(width, height),
        "is_fractions": max(x, y, width, height) <= 1 and bool(width % 1 and height % 1),
        "mask_area": int(coco_mask.area(parsed.masks[0])) if parsed.masks else None,
        "has_mask": bool(parsed.masks),
    }


def _size_wh(image: Record) -> tuple[int, int] | None:
    try:
        return _SIZE.validate_python((image.get("width"), image.get("height")))
    except ValidationError:
        return None


def _id(value: object) -> str | None:
    """Return an id as text, as the COCO reader does: 7, 7.0 and "7" are one id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | str) and str(value).strip() else None


def _text(value: object) -> str:
    return _id(value) or NOTHING


def _frame(rows: Sequence[Record], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=[ROW, *columns], dtype=object)
