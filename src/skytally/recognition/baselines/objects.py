"""What several baselines do to their objects before they hand them on."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from pycocotools import mask as coco_mask

from skytally.core.errors import InputError
from skytally.core.instances import Instances
from skytally.core.labels import by_key, label_key
from skytally.recognition.instruction import Instruction
from skytally.recognition.vocabulary import counts_of_classes

logger = logging.getLogger(__name__)


def likeliest_from(objects: Instances, threshold: float, nms_thresh: float) -> Instances:
    """Keep the objects whose rounded score reaches the threshold, likeliest first.

    Of two whose boxes overlap by more than `nms_thresh`, the likelier stays, whatever their labels.
    """
    scores = objects.scores.round(6)
    order = np.argsort(-scores, kind="stable")
    waiting, boxes, kept = order[scores[order] >= threshold], objects.boxes_xywh, []
    while len(waiting):
        kept.append(best := waiting[0])
        overlaps = coco_mask.iou(boxes[waiting], boxes[[best]], [0])[:, 0]
        waiting = waiting[1:][overlaps[1:] <= nms_thresh]
    return replace(objects, scores=scores).select(kept)


class OneSpelling:
    """Spells each label in all images as it was first written."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def __call__(self, labels: Iterable[str]) -> tuple[str, ...]:
        return tuple(self._spellings.setdefault(label_key(label), label) for label in labels)


def names_asked_for(labels: Iterable[str], asked: Instruction, place: str) -> dict[str, str]:
    """What to call each label of someone else's file. If there are classes, others are left out."""
    written, classes = list(dict.fromkeys(labels)), asked.categories
    if not classes:
        spellings = by_key(written)
        return {label: spellings[label_key(label)] for label in written}
    matches = {
        label: counts_of_classes({asked.respelled(label): 1}, classes)[0] for label in written
    }
    names = {label: name for label, named in matches.items() for name in named}
    others = [label for label in written if label not in names]
    if others and not names:
        raise InputError(
            f"{place}: names none of {_some(classes)}, only {_some(others)}; "
            "give the classes the same names in both"
        )
    if others:
        logger.warning("%s: leaving out what was not asked for: %s", place, _some(others))
    return names


def _some(labels: Sequence[str], most: int = 10) -> str:
    return ", ".join(map(repr, labels[:most])) + (" and more" if len(labels) > most else "")
