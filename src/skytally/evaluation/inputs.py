"""What is to be scored, read for each of the truth's images, with how many it covers."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.datasets.counts import GivenCounts
from skytally.datasets.labelled import LabelledSet
from skytally.datasets.predictions import Predictions
from skytally.datasets.proposals import GivenProposals

T = TypeVar("T")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Answers(Generic[T]):
    """One input, by the truth's image names. An image in neither mapping is missing from it."""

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
        if image in self.done:
            return None
        return self.failed.get(image, "there is no result for this image")


@dataclass(frozen=True, kw_only=True)
class Run:
    """The inputs of one evaluation. At least one of the first three is there."""

    objects: Answers[Instances] | None
    counts: Answers[Counts] | None
    proposals: Answers[Instances] | None
    expected: Mapping[str, Counts]
    """A counter's own counts, for the images that have them."""

    @property
    def inputs(self) -> dict[str, Answers[Instances] | Answers[Counts]]:
        named = {"predictions": self.objects, "counts": self.counts, "proposals": self.proposals}
        return {name: answers for name, answers in named.items() if answers}

    def label_totals(self) -> Counter[str]:
        """How many objects have each label: those found, or else those counted."""
        counted: Counter[str] = Counter()
        for counts in (self.counts.done if self.counts else self.expected).values():
            counted.update(counts)
        objects = self.objects.done.values() if self.objects else ()
        found = Counter(label for instances in objects for label in instances.labels)
        return Counter({**+counted, **found})


def predicted_objects(predictions: Predictions, path: Path) -> Answers[Instances]:
    images = predictions.images
    return Answers(
        place=str(path),
        done={image.name: image.objects for image in images if image.objects is not None},
        failed={image.name: image.error for image in images if image.error is not None},
        unlabelled=len(predictions.unlabelled),
    )


def as_counts(run: Run, truth: str, sweep: bool) -> Run:
    """The run reduced to its counts, for a truth of points, which no box can be matched with."""
    if run.proposals or sweep:
        raise InputError(
            f"{truth}: has points, which can score only counts; "
            "leave out --proposals and add --no-sweep, or draw the objects as polygons"
        )
    logger.warning("%s: has points, so only counts are scored; boxes need polygons", truth)
    counts = run.counts
    if counts is None and (found := run.objects):
        done = {name: dict(Counter(objects.labels)) for name, objects in found.done.items()}
        counts = Answers(
            place=found.place,
            done=done | dict(run.expected),
            failed=found.failed,
            unlabelled=found.unlabelled,
        )
    return Run(objects=None, counts=counts, proposals=None, expected={})


def expected_counts(predictions: Predictions) -> dict[str, Counts]:
    """A baseline takes at most the names from its counter, so its objects are what it counts."""
    images = predictions.images if predictions.baseline is None else ()
    return {
        image.name: image.expected
        for image in images
        if image.expected is not None and image.error is None
    }


def read_counts(
    counts: str | os.PathLike[str] | Mapping[str, Mapping[str, int]], truth: LabelledSet
) -> Answers[Counts]:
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
    return Answers(place=given.place, done=done, failed=failed, unlabelled=max(unlabelled, 0))


def read_proposals(path: Path, truth: LabelledSet) -> Answers[Instances]:
    given = GivenProposals(path, [image.name for image in truth.images])
    done = {}
    for image in truth.images:
        try:
            if given.index.find(image.name) is not None:
                done[image.name] = given.of(image.name, image.size_wh)
        except ImageError as error:
            raise InputError(f"{image.name}: {error}") from error
    return Answers(place=str(path), done=done, unlabelled=len(given.index) - len(done))


def report_gaps(run: Run, images: Sequence[str], skip_unlabelled: bool) -> None:
    for answers in run.inputs.values():
        if answers.failed and not answers.done:
            name, cause = next(iter(answers.failed.items()))
            raise InputError(f"{answers.place}: no image has a result. The first, {name}: {cause}")
        if not answers.done:
            raise InputError(
                f"{answers.place}: it has none of the truth's images, such as {images[0]}; "
                "check that the two belong together"
            )
        if answers.unlabelled and not skip_unlabelled:
            logger.warning(
                "%s: entries for images that the truth lacks are left out: %d",
                answers.place,
                answers.unlabelled,
            )
        for name, cause in answers.failed.items():
            logger.warning("%s failed, so its objects count as missed: %s", name, cause)
        absent = [one for one in images if one not in answers.done and one not in answers.failed]
        if absent:
            logger.warning(
                "%s: no result for %d of %d images, whose objects count as missed: %s",
                answers.place,
                len(absent),
                len(images),
                some_of(absent),
            )


def some_of(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
