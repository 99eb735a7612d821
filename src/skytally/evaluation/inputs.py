"""Reading the predictions, counts and proposals to score, and checking that they fit the truth."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances
from skytally.core.labels import MAX_LABEL_LENGTH, MAX_LABELS, Counts, is_label
from skytally.datasets.counts import GivenCounts
from skytally.datasets.labelled import LabelledSet
from skytally.datasets.predictions import Predictions
from skytally.datasets.proposals import GivenProposals
from skytally.evaluation.mapping import UNKNOWN, Link
from skytally.evaluation.scope import Scope

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_PAIRS = 25_000_000
MAX_PREDICTED_LABELS = 10_000
_BOX_FORMAT = "boxes are [x, y, width, height] in pixels"


@dataclass(frozen=True, kw_only=True)
class Input(Generic[T]):
    """Predictions, counts or proposals, keyed by the truth's image names.

    An image is `done`, `failed` (with the cause), or missing from both. `place` is the file, for
    messages, and `unlabelled` counts its entries for images that the truth lacks.
    """

    place: str
    done: Mapping[str, T]
    failed: Mapping[str, str] = field(default_factory=dict)
    unlabelled: int = 0

    def coverage(self, images: int) -> dict[str, int]:
        return {
            "images": images,
            "done": len(self.done),
            "failed": len(self.failed),
            "missing": images - len(self.done) - len(self.failed),
            "unlabelled": self.unlabelled,
        }

    def problem(self, image: str) -> str | None:
        """Return why the image has no result, or None if it has one."""
        if image in self.done:
            return None
        return self.failed.get(image, "there is no result for this image")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The inputs of one evaluation. At least one of the first three is given."""

    objects: Input[Instances] | None
    counts: Input[Counts] | None
    proposals: Input[Instances] | None
    expected: Mapping[str, Counts]
    """A counter's own counts, for the images that have them."""

    @property
    def inputs(self) -> dict[str, Input[Instances] | Input[Counts]]:
        named = {"predictions": self.objects, "counts": self.counts, "proposals": self.proposals}
        return {name: given for name, given in named.items() if given}

    def label_totals(self) -> Counter[str]:
        """Return each label's number of predicted objects, or its count if none is predicted."""
        counted: Counter[str] = Counter()
        for counts in (self.counts.done if self.counts else self.expected).values():
            counted.update(counts)
        objects = self.objects.done.values() if self.objects else ()
        found = Counter(label for instances in objects for label in instances.labels)
        return Counter({**+counted, **found})


def predicted_objects(predictions: Predictions, path: Path) -> Input[Instances]:
    images = predictions.images
    return Input(
        place=str(path),
        done={image.name: image.objects for image in images if image.objects is not None},
        failed={image.name: image.error for image in images if image.error is not None},
        unlabelled=len(predictions.unlabelled),
    )


def expected_counts(predictions: Predictions) -> dict[str, Counts]:
    """Return the counter's counts by image. A baseline is scored on its objects, so has none."""
    images = predictions.images if predictions.baseline is None else ()
    return {
        image.name: image.expected
        for image in images
        if image.expected is not None and image.error is None
    }


def read_counts(
    counts: str | os.PathLike[str] | Mapping[str, Mapping[str, int]], truth: LabelledSet
) -> Input[Counts]:
    names = [image.name for image in truth.images]
    given = GivenCounts(counts, names)
    done, failed = {}, {}
    for name in names:
        try:
            if given.index.find(name) is not None:
                done[name] = given.of(name)
        except ImageError as error:
            failed[name] = str(error)
    unlabelled = len(given.index) - len(done) - len(failed)
    return Input(place=given.place, done=done, failed=failed, unlabelled=max(unlabelled, 0))


def read_proposals(path: Path, truth: LabelledSet) -> Input[Instances]:
    given = GivenProposals(path, [image.name for image in truth.images])
    done = {}
    for image in truth.images:
        try:
            if given.index.find(image.name) is not None:
                done[image.name] = given.of(image.name, image.size_wh)
        except ImageError as error:
            raise InputError(f"{image.name}: {error}") from error
    return Input(place=str(path), done=done, unlabelled=len(given.index) - len(done))


def as_counts(run: Inputs, truth: str, sweep: bool) -> Inputs:
    """Reduce a run to its counts. A truth of points has no boxes to match with."""
    if run.proposals or sweep:
        raise InputError(
            f"{truth}: has points, which can score only counts; "
            "leave out --proposals and add --no-sweep, or draw the objects as polygons"
        )
    logger.warning("%s: has points, so only counts are scored; boxes need polygons", truth)
    counts = run.counts
    if counts is None and (found := run.objects):
        done = {name: dict(Counter(objects.labels)) for name, objects in found.done.items()}
        counts = Input(
            place=found.place,
            done=done | dict(run.expected),
            failed=found.failed,
            unlabelled=found.unlabelled,
        )
    return Inputs(objects=None, counts=counts, proposals=None, expected={})


def check_truth(truth: LabelledSet, place: str) -> None:
    """Refuse a truth with bad labels, repeated image names or impossible boxes."""
    _check_labels(set(truth.classes.values()), MAX_LABELS, place)
    for name, times in Counter(image.name for image in truth.images).items():
        if times > 1:
            raise InputError(f"{place}: {times} images are called {name}; give each its own name")
    _check_boxes({image.name: image.objects for image in truth.images}, truth, place)


def check_scope(scope: Scope, truth: LabelledSet, place: str) -> None:
    if not _classes_with_objects(truth).intersection(scope.scored):
        raise InputError(
            f"{place}: it has no object of the classes to score ({first_few(scope.scored)}); "
            "give labels that have some"
        )


def check_inputs(run: Inputs, truth: LabelledSet, sweep: bool) -> None:
    """Refuse predictions with bad labels, boxes or scores, or too many objects to match."""
    _check_labels(run.label_totals(), MAX_PREDICTED_LABELS, _label_sources(run))
    if run.objects:
        _check_boxes(run.objects.done, truth, run.objects.place)
        if sweep and any((objects.scores > 1).any() for objects in run.objects.done.values()):
            raise InputError(
                f"{run.objects.place}: a score is above 1, where the sweep ends; "
                "scale the scores to run from 0 to 1"
            )
    for given in filter(None, (run.objects, run.proposals)):
        for image in truth.images:
            found, true = len(given.done.get(image.name, ())), len(image.objects)
            if found * (true + len(image.crowds)) > MAX_PAIRS:
                raise InputError(
                    f"{given.place}: {image.name} has {found} objects to match with {true} true "
                    f"ones, over the limit of {MAX_PAIRS:,} pairs; cut it into tiles"
                )


def check_coverage(run: Inputs, images: Sequence[str], skip_unlabelled: bool) -> None:
    """Refuse an input with no result for any image, and warn of failed and missing images."""
    for given in run.inputs.values():
        if given.failed and not given.done:
            name, cause = next(iter(given.failed.items()))
            raise InputError(f"{given.place}: no image has a result. The first, {name}: {cause}")
        if not given.done:
            raise InputError(
                f"{given.place}: it has none of the truth's images, such as {images[0]}; "
                "check that the two belong together"
            )
        if given.unlabelled and not skip_unlabelled:
            logger.warning(
                "%s: entries for images that the truth lacks are left out: %d",
                given.place,
                given.unlabelled,
            )
        for name, cause in given.failed.items():
            logger.warning("%s failed, so its objects count as missed: %s", name, cause)
        absent = [name for name in images if name not in given.done and name not in given.failed]
        if absent:
            logger.warning(
                "%s: no result for %d of %d images, whose objects count as missed: %s",
                given.place,
                len(absent),
                len(images),
                first_few(absent),
            )


def check_links(links: Mapping[str, Link], run: Inputs) -> None:
    """Refuse labels that name no class. In open-vocabulary, only the user may leave one out."""
    if unknown := [label for label, link in links.items() if link == UNKNOWN]:
        raise InputError(
            f"{_label_sources(run)}: the truth lacks the unknown class "
            f"{first_few(map(repr, unknown))}; if the model chose its own labels, add "
            "--setting open-ended or --subclass PARENT, or else give --mapping or --classes"
        )


def warn_of_unasked_classes(asked: Iterable[Link], scope: Scope, truth: LabelledSet) -> None:
    present = _classes_with_objects(truth) - {link.name for link in asked}
    if unasked := [name for name in scope.scored if name in present]:
        logger.warning(
            "the run never asked for %s, whose objects count as missed; "
            "--classes scores only the classes that it names",
            first_few(unasked),
        )


def warn_of_merged_sheets(predictions: Predictions, truth: LabelledSet, place: str) -> None:
    """Warn if labels drawn image by image may hold twice what the run reports once."""
    sheets = [image.name for image in predictions.images if image.scene]
    if sheets and truth.format != "vector":
        logger.warning(
            "%s: %s were searched as sheets of a scene, so an object that is labelled in two of "
            "them is missed in one; detect with --sheets separate, or give a vector layer as truth",
            *(place, first_few(sheets)),
        )


def _classes_with_objects(truth: LabelledSet) -> set[str]:
    return {label for image in truth.images for label in image.objects.labels}


def _label_sources(run: Inputs) -> str:
    return " and ".join(given.place for given in (run.objects, run.counts) if given)


def _check_labels(labels: Collection[str], limit: int, place: str) -> None:
    if len(labels) > limit:
        raise InputError(f"{place}: over the limit of {limit} different labels; merge some")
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
        raise InputError(f"{place}: a box in {name} has a negative width or height; {_BOX_FORMAT}")
    if boxes.max() <= 1 and (boxes % 1).any():
        raise InputError(f"{place}: its boxes are fractions of the image; {_BOX_FORMAT}")
    sizes = np.array([image.size_wh for image in images])[owners]
    if len(outside := owners[(boxes[:, :2] + boxes[:, 2:] / 2 > sizes).any(axis=1)]):
        logger.warning(
            "%s: %d of %d boxes lie mostly outside their image, as in %s; %s",
            *(place, len(outside), len(boxes), images[outside[0]].name, _BOX_FORMAT),
        )


def first_few(names: Iterable[str], limit: int = 5) -> str:
    """Join the first names with commas, and say how many more there are."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
