"""Each image's truth beside its answers, in the truth's classes and only the scored ones."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.datasets.labelled import LabelledImage, LabelledSet
from skytally.evaluation.inputs import Run, some_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Scene:
    """`None` is an input that was not given. Where an image has no result, they are empty."""

    truth: LabelledImage
    found: Instances | None = None
    counted: Counts | None = None
    """A counter's own counts, which go before those of `found`."""
    proposals: Instances | None = None
    problem: str | None = None


def build_scenes(
    truth: LabelledSet, run: Run, scored: Sequence[str], classes: Mapping[str, str | None]
) -> list[Scene]:
    """`classes` has each label's class. The scenes are in the order of their images' names."""
    own = {name: name for name in scored}
    names = {label: name for label, name in classes.items() if name is not None and name in own}
    nothing, inputs = Instances.empty(), run.inputs.values()
    scenes = []
    for image in sorted(truth.images, key=lambda image: image.name):
        name = image.name
        counts = run.counts.done.get(name, {}) if run.counts else run.expected.get(name)
        objects, crowds = _renamed(image.objects, own), _renamed(image.crowds, own)
        scenes.append(
            Scene(
                truth=replace(image, objects=objects, crowds=crowds),
                found=_renamed(run.objects.done.get(name, nothing), names) if run.objects else None,
                counted=None if counts is None else _summed(counts, names),
                proposals=run.proposals.done.get(name, nothing) if run.proposals else None,
                problem=next(filter(None, (answers.problem(name) for answers in inputs)), None),
            )
        )
    return scenes


def have_masks(scenes: Sequence[Scene]) -> bool:
    """Whether every object on both sides has one. A mean over only some would mislead."""
    sides = {
        "true": [(scene.truth.name, scene.truth.objects) for scene in scenes],
        "predicted": [(scene.truth.name, scene.found) for scene in scenes if scene.found],
    }
    complete = scenes[0].found is not None
    for side, images in sides.items():
        lacking = [name for name, objects in images if objects and not objects.masks]
        if complete and lacking and any(objects.masks for _, objects in images):
            logger.warning(
                "masks are not scored, since some %s objects have none: see %s",
                *(side, some_of(lacking)),
            )
        complete = complete and not lacking
    return complete


def _renamed(objects: Instances, names: Mapping[str, str]) -> Instances:
    rows = [row for row, label in enumerate(objects.labels) if label in names]
    kept = objects if len(rows) == len(objects) else objects.select(rows)
    labels = tuple(names[label] for label in kept.labels)
    return kept if labels == kept.labels else replace(kept, labels=labels)


def _summed(counts: Counts, names: Mapping[str, str]) -> Counts:
    summed: Counter[str] = Counter()
    for label, count in counts.items():
        if label in names:
            summed[names[label]] += count
    return dict(summed)
