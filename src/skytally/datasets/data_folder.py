"""The pipeline's `data/` folder, and its labels as a COCO file under a benchmark's class names."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from skytally.core.errors import InputError
from skytally.core.files import replacing
from skytally.datasets.benchmark import Benchmark
from skytally.datasets.labelled import LabelledImage, LabelledSet

IMAGES, LABELS, BENCHMARK = PARTS = ("images", "labels.json", "benchmark.yaml")

FORMAT_VERSION = 1


def check_destination(data: Path, sources: Iterable[Path], replace: bool) -> None:
    """Refuse to import over the source itself, or over earlier data unless `replace` is set."""
    parts = [data / name for name in PARTS if os.path.lexists(data / name)]
    if not parts:
        return
    real_parts = {part: Path(os.path.realpath(part)) for part in parts}
    for source in sources:
        real = Path(os.path.realpath(source))
        for part, real_part in real_parts.items():
            if real.is_relative_to(real_part) or real_part.is_relative_to(real):
                raise InputError(
                    f"{part}: is part of what is being imported ({source}), and would be "
                    "replaced; choose another place with --to"
                )
    if not replace:
        raise InputError(
            f"{data}: already has {', '.join(part.name for part in parts)}; "
            "add --replace to give that up, or choose another place with --to"
        )


def used_labels(labelled: LabelledSet) -> dict[str, str]:
    """Return each label that some object has, with the name of an image that shows it."""
    return {
        label: image.name
        for image in labelled.images
        for label in (*image.objects.labels, *image.crowds.labels)
    }


def relabelled(image: LabelledImage, names: Mapping[str, str]) -> LabelledImage:
    objects, crowds = (
        replace(part, labels=tuple(names[label] for label in part.labels))
        for part in (image.objects, image.crowds)
    )
    return replace(image, objects=objects, crowds=crowds)


def with_classes_of(benchmark: Benchmark, labelled: LabelledSet, place: Path) -> LabelledSet:
    """Relabel with exactly the benchmark's classes, in its order. Classes keep their ids."""
    names = {}
    for label, image in used_labels(labelled).items():
        if (name := benchmark.class_of(label)) is None:
            raise InputError(
                f"{place}: {image} has a {label!r}, which is not among the classes "
                f"({', '.join(benchmark.classes):.200}); add it as a class, or as a spelling of one"
            )
        names[label] = name
    ids = {benchmark.class_of(label): id for id, label in reversed(labelled.classes.items())}
    unused = (id for id in map(str, itertools.count(1)) if id not in labelled.classes)
    return LabelledSet(
        classes={ids.get(name) or next(unused): name for name in benchmark.classes},
        images=tuple(relabelled(image, names) for image in labelled.images),
    )


def write_coco(labelled: LabelledSet, credit: str, path: Path) -> None:
    """Write a COCO file with one record a line, for the sake of editors and diffs."""
    images = sorted(labelled.images, key=lambda image: image.name)
    ids = {name: _json_id(id) for id, name in labelled.classes.items()}
    annotations = (record for image in images for record in _annotation_records(image, ids))
    lists = {
        "categories": [{"id": id, "name": name} for name, id in ids.items()],
        "images": [_image_record(image) for image in images],
        # From 1, as pycocotools takes a match with the id 0 for no match.
        "annotations": [{"id": id} | record for id, record in enumerate(annotations, 1)],
    }
    parts = [f'"info": {json.dumps({"format_version": FORMAT_VERSION, "description": credit})}']
    for key, records in lists.items():
        parts.append(f'"{key}": [\n' + ",\n".join(map(json.dumps, records)) + "\n]")
    with replacing(path) as partial:
        partial.write_bytes(("{\n" + ",\n".join(parts) + "\n}\n").encode("ascii"))


def _image_record(image: LabelledImage) -> dict[str, Any]:
    width, height = image.size_wh
    return {"id": _json_id(image.id), "file_name": image.name, "width": width, "height": height}


def _annotation_records(
    image: LabelledImage, ids: Mapping[str, int | str]
) -> Iterator[dict[str, Any]]:
    for is_crowd, objects in enumerate((image.objects, image.crowds)):
        for index, box in enumerate(objects.boxes_xywh.tolist()):
            mask = objects.masks[index] if objects.masks else None
            yield {
                "image_id": _json_id(image.id),
                "category_id": ids[objects.labels[index]],
                "bbox": box,
                "area": int(coco_mask.area(mask)) if mask else box[2] * box[3],
                "iscrowd": is_crowd,
                **({"segmentation": mask} if mask else {}),
            }


def _json_id(text: str) -> int | str:
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,17}", text) else text
