"""Inputs that are valid files, and would still give figures that mean nothing."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from skytally.core.errors import InputError
from skytally.core.instances import Instances
from skytally.core.labels import MAX_LABEL_LENGTH, MAX_LABELS, is_label
from skytally.datasets.labelled import LabelledSet
from skytally.evaluation.inputs import Run, some_of
from skytally.evaluation.mapping import UNKNOWN, Link
from skytally.evaluation.scope import Scope

MAX_PAIRS = 25_000_000
MAX_PREDICTED_LABELS = 10_000
_BOXES = "boxes are [x, y, width, height] in pixels"

logger = logging.getLogger(__name__)


def check_truth(truth: LabelledSet, place: str) -> None:
    _check_labels(set(truth.classes.values()), MAX_LABELS, place)
    for name, times in Counter(image.name for image in truth.images).items():
        if times > 1:
            raise InputError(f"{place}: {times} images are called {name}; give each its own name")
    _check_boxes({image.name: image.objects for image in truth.images}, truth, place)


def check_scope(scope: Scope, truth: LabelledSet, place: str) -> None:
    if not _present(truth).intersection(scope.scored):
        raise InputError(
            f"{place}: it has no object of the classes to score ({some_of(scope.scored)}); "
            "give labels that have some"
        )


def check_run(run: Run, truth: LabelledSet, sweep: bool) -> None:
    _check_labels(run.label_totals(), MAX_PREDICTED_LABELS, _labelled_place(run))
    if run.objects:
        _check_boxes(run.objects.done, truth, run.objects.place)
        if sweep and any((objects.scores > 1).any() for objects in run.objects.done.values()):
            raise InputError(
                f"{run.objects.place}: a score is above 1, where the sweep ends; "
                "scale the scores to run from 0 to 1"
            )
    for answers in filter(None, (run.objects, run.proposals)):
        for image in truth.images:
            found, true = len(answers.done.get(image.name, ())), len(image.objects)
            if found * (true + len(image.crowds)) > MAX_PAIRS:
                raise InputError(
                    f"{answers.place}: {image.name} has {found} objects to match with {true} true "
                    f"ones, over the limit of {MAX_PAIRS:,} pairs; cut it into tiles"
                )


def check_links(links: Mapping[str, Link], run: Run) -> None:
    """For open-vocabulary, where only the user may say that a label has no class."""
    if unknown := [label for label, link in links.items() if link == UNKNOWN]:
        raise InputError(
            f"{_labelled_place(run)}: the truth lacks the unknown class "
            f"{some_of(map(repr, unknown))}; if the model chose its own labels, add "
            "--setting open-ended or --subclass PARENT, or else give --mapping or --classes"
        )


def warn_of_unasked(asked: Iterable[Link], scope: Scope, truth: LabelledSet) -> None:
    present = _present(truth) - {link.name for link in asked}
    if unasked := [name for name in scope.scored if name in present]:
        logger.warning(
            "the run never asked for %s, whose objects count as missed; "
            "--classes scores only the classes that it names",
            some_of(unasked),
        )


def _present(truth: LabelledSet) -> set[str]:
    return {label for image in truth.images for label in image.objects.labels}


def _labelled_place(run: Run) -> str:
    return " and ".join(one.place for one in (run.objects, run.counts) if one)


def _check_labels(labels: Collection[str], most: int, place: str) -> None:
    if len(labels) > most:
        raise InputError(f"{place}: over the limit of {most} different labels; merge some")
    for label in sorted(labels):
        if not is_label(label):
            raise InputError(
                f"{place}: {label!r:.60} can't be a label; "
                f"use words, {MAX_LABEL_LENGTH} characters at most"
            )


def _check_boxes(objects: Mapping[str, Instances], truth: LabelledSet, place: str) -> None:
    images = [image for image in truth.images if image.name in objects]
    lengths = [len(objects[image.name]) for image in images]
    if not sum(lengths):
        return
    boxes = np.concatenate([objects[image.name].boxes_xywh for image in images])
    owners = np.repeat(np.arange(len(images)), lengths)
    if len(negative := owners[(boxes[:, 2:] < 0).any(axis=1)]):
        name = images[negative[0]].name
        raise InputError(f"{place}: a box in {name} has a negative width or height; {_BOXES}")
    if boxes.max() <= 1 and (boxes % 1).any():
        raise InputError(f"{place}: its boxes are fractions of the image; {_BOXES}")
    sizes = np.array([image.size_wh for image in images])[owners]
    if len(outside := owners[(boxes[:, :2] + boxes[:, 2:] / 2 > sizes).any(axis=1)]):
        logger.warning(
            "%s: %d of %d boxes lie mostly outside their image, as in %s; %s",
            *(place, len(outside), len(boxes), images[outside[0]].name, _BOXES),
        )
