"""AP with no confidence: pycocotools' AP, with every score set to 1."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skytally.core.instances import Instances
from skytally.evaluation.images import Scene
from skytally.evaluation.metrics import Figures
from skytally.params.recognition import EvaluateParams

_Annotations = list[dict[str, Any]]


def average_precisions(
    scenes: Sequence[Scene], classes: Sequence[str], params: EvaluateParams, masks: bool
) -> Figures:
    truth: defaultdict[str, _Annotations] = defaultdict(list)
    found: defaultdict[str, _Annotations] = defaultdict(list)
    # With equal scores the order decides, and pycocotools' is that of the images' ids.
    for number, scene in enumerate(sorted(scenes, key=_by_id), 1):
        _add(truth, scene.truth.objects, number, crowd=False)
        _add(truth, scene.truth.crowds, number, crowd=True)
        if scene.found:
            _add(found, scene.found, number, crowd=False)
    kinds = {"box_ap_nc": "bbox"} | ({"mask_ap_nc": "segm"} if masks else {})
    # One class at a time, so that COCOeval visits only the images that have it.
    with redirect_stdout(io.StringIO()):
        return {
            metric: np.array([_of_class(truth[one], found[one], kind, params) for one in classes])
            for metric, kind in kinds.items()
        }


def _by_id(scene: Scene) -> tuple[int, str]:
    text = scene.truth.id
    return len(text) if text.isdecimal() else 0, text


def _add(
    annotations: defaultdict[str, _Annotations], objects: Instances, image: int, crowd: bool
) -> None:
    for row, box in enumerate(objects.boxes_xywh.tolist()):
        listed = annotations[objects.labels[row]]
        listed.append(
            {
                "id": len(listed) + 1,  # COCOeval takes a match with id 0 for no match
                "image_id": image,
                "category_id": 1,
                "bbox": box,
                "segmentation": objects.masks[row] if objects.masks else None,
                "area": 1,
                "iscrowd": crowd,
                "score": 1,
            }
        )


def _of_class(truth: _Annotations, found: _Annotations, kind: str, params: EvaluateParams) -> float:
    if all(annotation["iscrowd"] for annotation in truth):
        return np.nan
    if not found:
        return 0.0
    if kind == "segm":
        truth = [annotation for annotation in truth if annotation["segmentation"]]
    ids = {annotation["image_id"] for annotation in truth + found}
    # A size is only read to fill polygons, and these masks are run lengths already.
    images = [{"id": image, "width": 0, "height": 0} for image in ids]
    scorer = COCOeval(_data_set(images, truth), _data_set(images, found), kind)
    scorer.params.iouThrs = np.array([params.iou])
    scorer.params.areaRng = scorer.params.areaRng[:1]
    scorer.params.maxDets = [params.max_detections or len(found)]
    scorer.evaluate()
    scorer.accumulate()
    return float(100 * scorer.eval["precision"].mean())


def _data_set(images: _Annotations, annotations: _Annotations) -> COCO:
    data_set = COCO()
    data_set.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    data_set.createIndex()
    return data_set
