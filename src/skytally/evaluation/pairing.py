"""Pairing each image's truth with its predictions, and matching their objects by IoU."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.datasets.labelled import LabelledImage, LabelledSet
from skytally.evaluation.inputs import Inputs, first_few

logger = logging.getLogger(__name__)

ERRORS = ("Cls", "Loc", "Bkg", "Miss")
BACKGROUND_IOU = 0.1


@dataclass(frozen=True, kw_only=True)
class EvalImage:
    """One image's truth and predictions, limited to the scored classes and named by them.

    An input that was not given is None. One that has no result for this image is empty.
    """

    truth: LabelledImage
    predicted: Instances | None = None
    counted: Counts | None = None
    """A counter's own counts, which are scored in place of the number of `predicted`."""
    proposals: Instances | None = None
    problem: str | None = None
    """Why an input has no result for this image."""


def pair_images(
    truth: LabelledSet, run: Inputs, scored: Sequence[str], classes: Mapping[str, str | None]
) -> list[EvalImage]:
    """Return the truth's images in order of name. `classes` maps each label to its class."""
    own = {name: name for name in scored}
    names = {label: name for label, name in classes.items() if name is not None and name in own}
    nothing, inputs = Instances.empty(), run.inputs.values()
    paired = []
    for image in sorted(truth.images, key=lambda image: image.name):
        name = image.name
        counts = run.counts.done.get(name, {}) if run.counts else run.expected.get(name)
        objects = run.objects.done.get(name, nothing) if run.objects else None
        true, crowds = _in_classes(image.objects, own), _in_classes(image.crowds, own)
        paired.append(
            EvalImage(
                truth=replace(image, objects=true, crowds=crowds),
                predicted=None if objects is None else _in_classes(objects, names),
                counted=None if counts is None else _summed_by_class(counts, names),
                proposals=run.proposals.done.get(name, nothing) if run.proposals else None,
                problem=next(filter(None, (given.problem(name) for given in inputs)), None),
            )
        )
    return paired


def have_masks(images: Sequence[EvalImage]) -> bool:
    """Return whether all true and predicted objects have masks. A mean over some would mislead."""
    sides = {
        "true": [(image.truth.name, image.truth.objects) for image in images],
        "predicted": [(image.truth.name, image.predicted) for image in images if image.predicted],
    }
    complete = images[0].predicted is not None
    for side, named in sides.items():
        lacking = [name for name, objects in named if objects and not objects.masks]
        if complete and lacking and any(objects.masks for _, objects in named):
            logger.warning(
                "masks are not scored, since some %s objects have none: see %s",
                *(side, first_few(lacking)),
            )
        complete = complete and not lacking
    return complete


class Overlaps(NamedTuple):
    iou: NDArray[np.float64]
    """Of shape (predictions, true objects), whatever their classes."""
    options: dict[int, list[int]]
    """For a prediction, the true objects of its class that it overlaps enough, best first."""
    in_crowd: frozenset[int]
    """The predictions inside a crowd of their class, which are not wrong even with no match."""


class Outcomes(NamedTuple):
    predicted: list[str]
    """`right`, `crowd`, `Cls`, `Loc` or `Bkg`."""
    truth: list[str]
    """`right`, `Miss`, or the error of a prediction that came near."""

    @property
    def errors(self) -> Counter[str]:
        """How many there are of each kind in `ERRORS` that occurs."""
        kinds = Counter(self.predicted) + Counter(Miss=self.truth.count("Miss"))
        return +Counter({kind: kinds[kind] for kind in ERRORS})


def overlaps(
    predicted: Instances, truth: LabelledImage, min_iou: float, masks: bool = False
) -> Overlaps:
    """Compute the IoUs of boxes, or of masks, and list the matches that they allow."""
    iou = _iou(predicted, truth.objects, masks, crowd=False)
    in_crowd: frozenset[int] = frozenset()
    if truth.crowds:
        inside = _iou(predicted, truth.crowds, masks, crowd=True)
        in_crowd = frozenset(_same_class_options(inside, min_iou, predicted, truth.crowds))
    return Overlaps(iou, _same_class_options(iou, min_iou, predicted, truth.objects), in_crowd)


def match_greedily(options: Iterable[tuple[int, list[int]]]) -> dict[int, int]:
    """Map each prediction, in file order, to its best true object that is still unmatched."""
    matches, taken = {}, set()
    for prediction, candidates in options:
        for candidate in candidates:
            if candidate not in taken:
                matches[prediction] = candidate
                taken.add(candidate)
                break
    return matches


def recalled_by_proposals(proposals: Instances, truth: Instances, min_iou: float) -> list[int]:
    """Return the rows of the true objects that match a proposal's box, one to one."""
    iou = _iou(proposals, truth, masks=False, crowd=False)
    return list(match_greedily(_options_by_iou(iou, min_iou).items()).values())


def match_outcomes(
    predicted: Instances, truth: LabelledImage, min_iou: float, masks: bool = False
) -> Outcomes:
    """Classify each as a match or an error. A wrong one goes by the object it overlaps most."""
    iou, options, in_crowd = overlaps(predicted, truth, min_iou, masks)
    matches = match_greedily(options.items())
    outcomes = Outcomes(["Bkg"] * len(predicted), ["Miss"] * len(truth.objects))
    for row, label in enumerate(predicted.labels):
        if row in matches:
            outcomes.predicted[row] = outcomes.truth[matches[row]] = "right"
        elif row in in_crowd:
            outcomes.predicted[row] = "crowd"
        elif iou.size and iou[row, nearest := int(iou[row].argmax())] >= BACKGROUND_IOU:
            outcomes.predicted[row] = "Loc" if truth.objects.labels[nearest] == label else "Cls"
            if outcomes.truth[nearest] == "Miss":
                outcomes.truth[nearest] = outcomes.predicted[row]
    return outcomes


def _in_classes(objects: Instances, names: Mapping[str, str]) -> Instances:
    """Keep the objects whose label is in `names`, and relabel them with their class."""
    rows = [row for row, label in enumerate(objects.labels) if label in names]
    kept = objects if len(rows) == len(objects) else objects.select(rows)
    labels = tuple(names[label] for label in kept.labels)
    return kept if labels == kept.labels else replace(kept, labels=labels)


def _summed_by_class(counts: Counts, names: Mapping[str, str]) -> Counts:
    summed: Counter[str] = Counter()
    for label, count in counts.items():
        if label in names:
            summed[names[label]] += count
    return dict(summed)


def _iou(predicted: Instances, truth: Instances, masks: bool, crowd: bool) -> NDArray[np.float64]:
    """Return the IoU matrix. Against a crowd, it is the share of the prediction inside it."""
    rows, columns = (list(side.masks) if masks else side.boxes_xywh for side in (predicted, truth))
    if not len(rows) or not len(columns):
        return np.zeros((len(predicted), len(truth)))
    return np.asarray(coco_mask.iou(rows, columns, [crowd] * len(columns)))


def _same_class_options(
    iou: NDArray[np.float64], min_iou: float, predicted: Instances, truth: Instances
) -> dict[int, list[int]]:
    options = {
        row: [column for column in columns if truth.labels[column] == predicted.labels[row]]
        for row, columns in _options_by_iou(iou, min_iou).items()
    }
    return {row: columns for row, columns in options.items() if columns}


def _options_by_iou(iou: NDArray[np.float64], min_iou: float) -> Mapping[int, list[int]]:
    rows, columns = np.nonzero(iou >= min_iou)
    order = np.lexsort((-iou[rows, columns], rows))
    ranked: dict[int, list[int]] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        ranked.setdefault(row, []).append(column)
    return ranked
