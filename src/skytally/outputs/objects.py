"""`objects.json`: a run's result as a COCO data set."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter

from skytally.core.errors import InputError
from skytally.core.files import read_json, replacing
from skytally.core.instances import Instances, Rle
from skytally.core.labels import is_label
from skytally.core.picture import Window
from skytally.core.results import (
    Correction,
    Estimate,
    ImageResult,
    Mark,
    NearMiss,
    Result,
    Searched,
    Uncut,
)
from skytally.core.rle import run_lengths
from skytally.params import Params

FORMAT_VERSION = 1


def _checked(mark: Mark) -> Mark:
    _check_shape(mark.box, mark.mask)
    if not all(label is None or is_label(label) for label in (mark.label, mark.was)):
        raise ValueError("not a label")
    return mark


CheckedMark = Annotated[Mark, AfterValidator(_checked)]
_TILES = TypeAdapter(tuple[Searched, ...])
_UNCUT = TypeAdapter(Uncut)
_NEAR_MISS = TypeAdapter(NearMiss)
_BY_A_PERSON: dict[str, TypeAdapter[Any]] = {
    "corrections": TypeAdapter(tuple[Correction, ...]),
    "marks": TypeAdapter(tuple[CheckedMark, ...]),
    "overruled": TypeAdapter(tuple[CheckedMark, ...]),
    "estimates": TypeAdapter(tuple[Estimate, ...]),
    "run": TypeAdapter(Annotated[str, Field(pattern="^[0-9a-f]{64}$")]),
}
"""Fields of `Result` that `info` has only if they are set."""


def write_objects(result: Result, instruction: Mapping[str, Any], path: Path) -> None:
    """Write a result. Failed images are listed apart, so that none passes for an empty one."""
    labels, numbered = result.labels, list(enumerate(result.images, 1))
    by_a_person = {
        name: kind.dump_python(value, mode="json")
        for name, kind in _BY_A_PERSON.items()
        if (value := getattr(result, name))
    }
    head = {
        "info": {
            "description": f"Model-labelled by SkyTally {version('skytally')}",
            "format_version": FORMAT_VERSION,
            "instruction": instruction,
            "params": result.params.as_record(),
            "fingerprints": result.fingerprints,
            **by_a_person,
        },
        "images": [{"id": i} | _image(image) for i, image in numbered if image.error is None],
        "failures": [_image(image) for image in result.failures],
        "categories": [{"id": i, "name": label} for i, label in enumerate(labels, 1)],
    }
    annotations = (row for number, image in numbered for row in _objects(image, number, labels))
    write_coco_stream(head, annotations, path)


def write_coco_stream(
    head: Mapping[str, Any], annotations: Iterable[Mapping[str, Any]], path: Path
) -> None:
    """Write a COCO file, numbering the annotations and holding only one at a time."""
    with replacing(path) as partial, partial.open("w", encoding="ascii") as file:
        file.write(json.dumps({**head, "annotations": []}).removesuffix("]}"))
        for number, annotation in enumerate(annotations, 1):
            file.write(", " * (number > 1) + json.dumps({"id": number, **annotation}))
        file.write("]}\n")


def read_objects(path: Path) -> tuple[Result, dict[str, Any]]:
    """Read a result, and the record of its instruction."""
    content = read_json(path)
    try:
        info = content["info"]
        if info["format_version"] != FORMAT_VERSION:
            raise InputError(f"{path}: is from a later SkyTally; upgrade to read it")
        names = {category["id"]: category["name"] for category in content["categories"]}
        found = defaultdict(list)
        for annotation in content["annotations"]:
            found[annotation["image_id"]].append(annotation)
        classes = tuple(info["instruction"]["categories"])
        done = {
            record["id"]: replace(
                _result(record, classes, _instances(found[record["id"]], names)),
                uncut=_uncut(found[record["id"]]),
                marked=frozenset(n for n, row in enumerate(found[record["id"]]) if "marked" in row),
            )
            for record in content["images"]
        }
        failed = [_result(record, classes, None) for record in content["failures"]]
        # The failed images had the numbers that the others lack.
        numbers = range(1, len(done) + len(failed) + 1)
        images = tuple(done[number] if number in done else failed.pop(0) for number in numbers)
        result = Result(
            images=images,
            params=Params.of_record(info["params"]),
            fingerprints=info["fingerprints"],
            **{k: kind.validate_python(info[k]) for k, kind in _BY_A_PERSON.items() if k in info},
        )
        return result, info["instruction"]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: damaged, or not written by `skytally detect`; run that again"
        ) from error


def _image(image: ImageResult) -> dict[str, Any]:
    width, height = image.size_wh or (None, None)
    record = {
        "file_name": image.name,
        "width": width,
        "height": height,
        "error": image.error,
        "expected_counts": image.expected,
        "input_tokens": image.input_tokens,
        "output_tokens": image.output_tokens,
        "tiles": image.tiles or None,
        "area_of_interest": image.area_wkt,
        "scene": image.scene,
        "near_misses": [
            {"label": label, "score": score, "bbox": box} for label, score, box in image.near_misses
        ]
        or None,
    }
    return {key: value for key, value in record.items() if value is not None}


def _result(record: Any, classes: tuple[str, ...], objects: Instances | None) -> ImageResult:
    return ImageResult(
        name=record["file_name"],
        size_wh=(record["width"], record["height"]) if "width" in record else None,
        objects=objects,
        error=record.get("error"),
        classes=classes,
        expected=record.get("expected_counts"),
        input_tokens=record.get("input_tokens"),
        output_tokens=record.get("output_tokens"),
        tiles=_TILES.validate_python(record.get("tiles", ())),
        area_wkt=record.get("area_of_interest"),
        scene=record.get("scene"),
        near_misses=tuple(map(_near_miss, record.get("near_misses", ()))),
    )


def _near_miss(record: Any) -> NearMiss:
    miss = _NEAR_MISS.validate_python((record["label"], record["score"], record["bbox"]))
    if min(miss.box[2:]) < 1:
        raise ValueError("a near miss has an empty box")
    return miss


def _objects(image: ImageResult, image_id: int, labels: Sequence[str]) -> Iterator[dict[str, Any]]:
    objects = image.objects or Instances.empty()
    for index, label in enumerate(objects.labels):
        box = objects.boxes_xywh[index].tolist()
        mask = objects.masks[index] if objects.masks else None
        uncut = image.uncut.get(index)
        yield {
            "image_id": image_id,
            "category_id": labels.index(label) + 1,
            "bbox": box,
            "area": int(run_lengths(mask)[1::2].sum()) if mask else box[2] * box[3],
            **({"segmentation": mask} if mask else {}),
            "score": float(objects.scores[index]),
            "iscrowd": 0,
            **({"marked": True} if index in image.marked else {}),
            **({"uncut": {"bbox": uncut.box, "segmentation": uncut.mask}} if uncut else {}),
        }


def _uncut(annotations: Sequence[Any]) -> dict[int, Uncut]:
    """Return the whole shapes of the objects that cross their sheet's edge, by index."""
    shapes = {}
    for index, annotation in enumerate(annotations):
        if record := annotation.get("uncut"):
            shapes[index] = _UNCUT.validate_python((record["bbox"], record["segmentation"]))
            _check_shape(*shapes[index])
    return shapes


def _check_shape(box: Window, mask: Rle | None) -> None:
    fits = not mask or (mask["size"] == [box.height, box.width] and run_lengths(mask)[1:].any())
    if min(box[2:]) < 1 or not fits:
        raise ValueError("a shape is empty, or is not of its box's size")


def _instances(annotations: Sequence[Any], names: Mapping[int, str]) -> Instances:
    masks = tuple(row["segmentation"] for row in annotations if "segmentation" in row)
    for mask in masks:
        run_lengths(mask)
    return Instances(
        np.array([row["bbox"] for row in annotations], float).reshape(-1, 4),
        masks,
        tuple(names[row["category_id"]] for row in annotations),
        np.array([row["score"] for row in annotations], float),
    )
