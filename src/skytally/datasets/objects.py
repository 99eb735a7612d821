"""`objects.json`: a run's result as a COCO data set."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from skytally.files import replacing
from skytally.params import QA_SECTIONS
from skytally.results import ImageResult, Result

FORMAT_VERSION = 1


def write_objects(result: Result, instruction: Mapping[str, Any], path: Path) -> None:
    """Failed images are listed apart, where no COCO reader can take them for empty ones."""
    labels = [*dict.fromkeys([*result.images[0].classes, *result.totals])]
    numbered = list(enumerate(result.images, 1))
    annotations = [one for number, image in numbered for one in _objects(image, number, labels)]
    data_set = {
        "info": {
            "description": f"Model-labelled by SkyTally {version('skytally')}",
            "format_version": FORMAT_VERSION,
            "instruction": instruction,
            "params": result.params.model_dump(exclude={"instruction", "evaluate", *QA_SECTIONS}),
            "fingerprints": result.fingerprints,
        },
        "images": [{"id": i} | _image(image) for i, image in numbered if image.error is None],
        "failures": [_image(image) for image in result.failures],
        "categories": [{"id": i, "name": label} for i, label in enumerate(labels, 1)],
        "annotations": [{"id": i} | annotation for i, annotation in enumerate(annotations, 1)],
    }
    with replacing(path) as partial:
        partial.write_text(json.dumps(data_set) + "\n", encoding="ascii")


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
    }
    return {key: value for key, value in record.items() if value is not None}


def _objects(image: ImageResult, image_id: int, labels: Sequence[str]) -> list[dict[str, Any]]:
    if (objects := image.objects) is None:
        return []
    annotations = []
    for index, box in enumerate(objects.boxes_xywh.tolist()):
        mask = objects.masks[index] if objects.masks else None
        annotations.append(
            {
                "image_id": image_id,
                "category_id": labels.index(objects.labels[index]) + 1,
                "bbox": box,
                "area": int(coco_mask.area(mask)) if mask else box[2] * box[3],
                **({"segmentation": mask} if mask else {}),
                "score": float(objects.scores[index]),
                "iscrowd": 0,
            }
        )
    return annotations
