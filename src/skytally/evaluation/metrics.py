"""Precision, recall, F1 and IoU from sums by image and class, and AP from pycocotools."""

import io
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import sparse

from skytally.core.instances import Instances, Rle
from skytally.datasets.labelled import LabelledImage
from skytally.evaluation.pairing import EvalImage, Outcomes, match_outcomes, recalled_by_proposals
from skytally.params.recognition import EvaluateParams

Totals = Mapping[str, NDArray[np.float64]]
MetricArrays = dict[str, NDArray[np.float64]]
_Sums = dict[str, Counter[str]]
_Annotations = list[dict[str, Any]]

METRICS = (
    *("count_precision", "count_recall", "count_f1"),
    *("box_precision", "box_recall", "box_f1", "box_ap_nc"),
    *("mask_precision", "mask_recall", "mask_f1", "mask_ap_nc"),
    *("miou", "proposal_recall"),
)
TASKS = ("count", "box", "mask")


@dataclass(frozen=True, eq=False)
class Tallies:
    """Sums such as `truth`, `box_tp` and `box_fp`, for each image and class."""

    images: tuple[str, ...]
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    rows: NDArray[np.float64]
    """Each has an image index, a class index, and then the columns. Rows of zeros are omitted."""

    def totals(self, weights: NDArray[np.float64] | None = None) -> Totals:
        """Sum each column by class, or by draw and class given `weights` (draws, images)."""
        images, classes, values = self.rows[:, 0], self.rows[:, 1], self.rows[:, 2:]
        cells = images.astype(int), classes.astype(int)
        shape = len(self.images), len(self.classes)
        weights = np.ones(len(self.images)) if weights is None else weights
        return {
            column: weights @ sparse.csr_array((sums, cells), shape=shape)
            for column, sums in zip(self.columns, values.T, strict=True)
        }


def tally_images(
    images: Sequence[EvalImage], classes: Sequence[str], min_iou: float, masks: bool
) -> tuple[Tallies, Counter[str]]:
    """Match each image's objects, and return the sums and the number of each kind of box error."""
    positions = {name: position for position, name in enumerate(classes)}
    errors: Counter[str] = Counter()
    rows = []
    for number, image in enumerate(images):
        truth, predicted = image.truth, image.predicted
        sums = {"truth": Counter(truth.objects.labels)}
        if predicted is not None or image.counted is not None:
            sums |= _count_sums(image, sums["truth"])
        if predicted is not None:
            outcomes = match_outcomes(predicted, truth, min_iou)
            errors.update(outcomes.errors)
            sums |= _match_sums("box", predicted, outcomes)
            if masks:
                outcomes = match_outcomes(predicted, truth, min_iou, masks=True)
                sums |= _match_sums("mask", predicted, outcomes) | _pixel_sums(predicted, truth)
        if image.proposals is not None:
            hits = recalled_by_proposals(image.proposals, truth.objects, min_iou)
            sums["proposal_tp"] = Counter(truth.objects.labels[row] for row in hits)
        present = {name for column in sums.values() for name, n in column.items() if n}
        rows += [
            [number, positions[name], *(column[name] for column in sums.values())]
            for name in sorted(present, key=positions.__getitem__)
        ]
    names = tuple(image.truth.name for image in images)
    return Tallies(names, tuple(classes), tuple(sums), np.array(rows, float)), errors


def _count_sums(image: EvalImage, true: Counter[str]) -> _Sums:
    predicted = image.predicted.labels if image.predicted else ()
    counted = Counter(predicted) if image.counted is None else Counter(image.counted)
    right, surplus = counted & true, counted - true
    for name in image.truth.crowds.labels:
        del surplus[name]  # nobody knows how many are in a crowd
    return {"count_tp": right, "count_fp": surplus}


def _match_sums(task: str, predicted: Instances, outcomes: Outcomes) -> _Sums:
    judged = list(zip(predicted.labels, outcomes.predicted, strict=True))
    return {
        f"{task}_tp": Counter(name for name, kind in judged if kind == "right"),
        f"{task}_fp": Counter(name for name, kind in judged if kind not in ("right", "crowd")),
    }


def _pixel_sums(predicted: Instances, truth: LabelledImage) -> _Sums:
    """Return each class's intersection and union in pixels, leaving out its crowds."""
    regions = [_merged_by_class(side) for side in (predicted, truth.objects, truth.crowds)]
    sums: _Sums = {"intersection": Counter(), "union": Counter()}
    for name in regions[0].keys() | regions[1].keys():
        predicted_mask, true_mask, crowd = (side.get(name, []) for side in regions)
        both = _union_area(predicted_mask + true_mask + crowd)
        sums["union"][name] = both - _union_area(crowd)
        apart = _union_area(predicted_mask + crowd) + _union_area(true_mask + crowd)
        sums["intersection"][name] = apart - both - _union_area(crowd)
    return sums


def _merged_by_class(objects: Instances) -> dict[str, list[Rle]]:
    masks = defaultdict(list)
    for name, mask in zip(objects.labels, objects.masks, strict=False):
        masks[name].append(mask)
    return {name: [coco_mask.merge(parts)] for name, parts in masks.items()}


def _union_area(masks: list[Rle]) -> int:
    return int(coco_mask.area(coco_mask.merge(masks))) if masks else 0


def class_metrics(totals: Totals) -> MetricArrays:
    """Compute each metric that the totals allow, in percent, with classes on the last axis."""
    truth, metrics = totals["truth"], {}
    for task in TASKS:
        if f"{task}_tp" in totals:
            right = totals[f"{task}_tp"]
            predicted = right + totals[f"{task}_fp"]
            metrics[f"{task}_precision"] = _percent(right, predicted, truth > 0)
            metrics[f"{task}_recall"] = _percent(right, truth, truth > 0)
            metrics[f"{task}_f1"] = _percent(2 * right, predicted + truth, truth > 0)
    if "union" in totals:
        metrics["miou"] = _percent(totals["intersection"], totals["union"], totals["union"] > 0)
    if "proposal_tp" in totals:
        metrics["proposal_recall"] = _percent(totals["proposal_tp"], truth, truth > 0)
    return metrics


def group_means(
    metrics: MetricArrays, classes: Sequence[str], groups: Mapping[str, Sequence[str]]
) -> dict[str, MetricArrays]:
    """Average each metric over the classes of each group."""
    means = {}
    for group, members in groups.items():
        inside = np.array([name in members for name in classes])
        means[group] = {name: class_mean(values[..., inside]) for name, values in metrics.items()}
    return means


def class_mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average over the last axis, skipping NaN, which stands for a class with no true object."""
    classes = np.isfinite(values).sum(axis=-1)
    return np.where(classes > 0, np.nansum(values, axis=-1) / np.maximum(classes, 1), np.nan)


def defined_metrics(metrics: Mapping[str, NDArray[np.float64] | float]) -> dict[str, float]:
    """Return the metrics that are not NaN, rounded and in the order of `METRICS`."""
    return {
        name: rounded(metrics[name])
        for name in METRICS
        if name in metrics and np.isfinite(metrics[name])
    }


def rounded(value: NDArray[np.float64] | float) -> float:
    """Round off the last digits, which depend on the order of a sum."""
    return round(float(value), 6)


def _percent(
    part: NDArray[np.float64], whole: NDArray[np.float64], defined: NDArray[np.bool_]
) -> NDArray[np.float64]:
    return np.where(defined, 100 * part / np.maximum(whole, 1), np.nan)


def average_precisions(
    images: Sequence[EvalImage], classes: Sequence[str], params: EvaluateParams, masks: bool
) -> MetricArrays:
    """Compute each class's AP with no confidence: pycocotools' AP, with every score set to 1."""
    truth: defaultdict[str, _Annotations] = defaultdict(list)
    predicted: defaultdict[str, _Annotations] = defaultdict(list)
    # With equal scores the order decides, and pycocotools' is that of the images' ids.
    for number, image in enumerate(sorted(images, key=_id_order), 1):
        _add_annotations(truth, image.truth.objects, number, crowd=False)
        _add_annotations(truth, image.truth.crowds, number, crowd=True)
        if image.predicted:
            _add_annotations(predicted, image.predicted, number, crowd=False)
    kinds = {"box_ap_nc": "bbox"} | ({"mask_ap_nc": "segm"} if masks else {})
    # One class at a time, so that COCOeval visits only the images that have it.
    with redirect_stdout(io.StringIO()):
        return {
            metric: np.array(
                [_class_ap(truth[name], predicted[name], kind, params) for name in classes]
            )
            for metric, kind in kinds.items()
        }


def _id_order(image: EvalImage) -> tuple[int, str]:
    text = image.truth.id
    return len(text) if text.isdecimal() else 0, text


def _add_annotations(
    annotations: defaultdict[str, _Annotations], objects: Instances, image_id: int, crowd: bool
) -> None:
    for row, box in enumerate(objects.boxes_xywh.tolist()):
        listed = annotations[objects.labels[row]]
        listed.append(
            {
                "id": len(listed) + 1,  # COCOeval takes a match with id 0 for no match
                "image_id": image_id,
                "category_id": 1,
                "bbox": box,
                "segmentation": objects.masks[row] if objects.masks else None,
                "area": 1,
                "iscrowd": crowd,
                "score": 1,
            }
        )


def _class_ap(
    truth: _Annotations, predicted: _Annotations, kind: str, params: EvaluateParams
) -> float:
    if all(annotation["iscrowd"] for annotation in truth):
        return np.nan
    if not predicted:
        return 0.0
    if kind == "segm":
        truth = [annotation for annotation in truth if annotation["segmentation"]]
    ids = {annotation["image_id"] for annotation in truth + predicted}
    # A size is only read to fill polygons, and these masks are run lengths already.
    images = [{"id": image_id, "width": 0, "height": 0} for image_id in ids]
    scorer = COCOeval(_coco(images, truth), _coco(images, predicted), kind)
    scorer.params.iouThrs = np.array([params.iou])
    scorer.params.areaRng = scorer.params.areaRng[:1]
    scorer.params.maxDets = [params.max_detections or len(predicted)]
    scorer.evaluate()
    scorer.accumulate()
    return float(100 * scorer.eval["precision"].mean())


def _coco(images: _Annotations, annotations: _Annotations) -> COCO:
    data_set = COCO()
    data_set.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    data_set.createIndex()
    return data_set
