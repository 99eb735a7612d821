"""What examples say of a mask, by its likeness to them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skytally.cache import ItemCache, digest
from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances, encode_mask
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import Source
from skytally.models.backends import Models, UsedModels
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.recognition.counting import Counting
from skytally.recognition.embedding import embed_masks, region_window
from skytally.recognition.footprints import Floats
from skytally.recognition.instruction import Instruction
from skytally.recognition.vocabulary import class_named

_ALIKE, _SAME = (0.7, 0.9), (0.85, 0.95)
"""The cosines between which an example goes from no effect to its whole effect. A correction takes
more, since what was corrected is often a part, a double or a near relation of a true object."""
_SURE = 6.0
_MUCH_NEARER = 3
_LARGEST_SIDE = 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    source: Source
    shape: Instances
    """One object, with a mask or only a box. A point is a box of no size."""
    label: str | None
    refutes: str | None = None
    """What a run took it for, and a person says that it is not."""

    @property
    def is_point(self) -> bool:
        return not self.shape.boxes_xywh[0, 2:].any()


@dataclass(frozen=True)
class ExampleFile:
    path: Path
    examples: Sequence[Example]


@dataclass(frozen=True)
class Examples:
    """Embedded examples. Labels are given by their index, or as -1."""

    vectors: Vectors
    shown: NDArray[np.intp]
    refuted: NDArray[np.intp]

    @classmethod
    def none(cls, channels: int) -> Self:
        return cls(np.empty((0, channels), np.float32), np.empty(0, np.intp), np.empty(0, np.intp))

    def corrected(self, odds: Floats, embeddings: Floats) -> Floats:
        """Raise the log-odds of masks that are like an example, and lower those like a mistake."""
        likeness, odds = embeddings @ self.vectors.T, odds.copy()
        same = np.interp(likeness, _SAME, (0, 1))
        reach = np.where(self.refuted < 0, np.interp(likeness, _ALIKE, (0, 1)), same)
        distances = (1 - likeness).clip(min=1e-4)
        nearest = distances.min(axis=1, where=(self.shown >= 0) & (reach == 1), initial=np.inf)
        for label in np.setdiff1d([self.shown, self.refuted], -1):
            is_one, is_not = self.shown == label, self.refuted == label
            gain, loss = _most(reach[:, is_one]), _most(same[:, is_not])
            raised = np.where(gain > 0, _SURE * (2 * gain - 1), -np.inf)
            lowered = odds[:, label] - loss * (odds[:, label] + _SURE).clip(min=0)
            against = _most(likeness[:, is_not]) > _most(likeness[:, is_one])
            odds[:, label] = np.where(against, lowered, np.maximum(odds[:, label], raised))
            # A label yields to a much nearer example, or similar classes could not be told apart.
            if is_one.any():
                yields = distances[:, is_one].min(axis=1) > _MUCH_NEARER * nearest
                odds[yields, label] = np.minimum(odds[yields, label], -_SURE)
        return odds


def embed_examples(
    file: ExampleFile, labels: Sequence[str], params: Params, models: UsedModels, cache: ItemCache
) -> Examples | None:
    """`None` if all are points, which have no shape to embed."""
    shapes = [example for example in file.examples if not example.is_point]
    embedded = [_embed(example, params, models, cache) for example in shapes]
    shown, refuted = [x.label for x in shapes], [x.refutes for x in shapes]
    points = [(x.label, x.shape.boxes_xywh.tolist()) for x in file.examples if x.is_point]
    models.fingerprints["examples"] = digest([x for _, x in embedded], shown, refuted, points)
    if not shapes:
        return None
    vectors = [vector for vector, _ in embedded]
    return Examples(np.vstack(vectors), _columns(shown, labels), _columns(refuted, labels))


def check_use(file: ExampleFile, instruction: Instruction, counting: Counting) -> None:
    asked = instruction.categories or counting.candidates
    labels = asked or list(
        {k for counted in counting.images.values() for k in counted.counts or ()}
    )
    named = list(
        dict.fromkeys(k for example in file.examples for k in (example.label, example.refutes) if k)
    )
    unused = [label for label in named if labels and class_named(label, labels) is None]
    listed = f"{', '.join(map(repr, unused)):.200}"
    if asked and unused == named:
        raise InputError(f"{file.path}: shows only {listed}; ask for those, as with --classes")
    if unused:
        logger.warning("%s: its examples of %s are not used, as none is sought", file.path, listed)


def _columns(names: Sequence[str | None], labels: Sequence[str]) -> NDArray[np.intp]:
    """Where each name is among the labels, or -1."""
    classes = {name: name and class_named(name, labels) for name in set(names)}
    return np.array([labels.index(k) if (k := classes[name]) else -1 for name in names])


def _most(values: Floats) -> Floats:
    most: Floats = values.max(axis=1, initial=0)
    return most


def _embed(
    example: Example, params: Params, models: Models, cache: ItemCache
) -> tuple[Vectors, str]:
    """Return the example's embedding and a digest of its pixels. Only its surroundings are read."""
    raster, shape = example.source.raster, Silhouette.of(example.shape, 0)
    context = max(params.embed.context, params.embed.min_crop)
    window = region_window(shape, context, raster.size_wh)
    scale = -(-max(window.width, window.height) // _LARGEST_SIDE)
    mask = Instances.from_masks([encode_mask(shape.dense(window, scale))], [1])
    try:
        picture = raster.read(window, scale)
        vector = embed_masks(picture, mask, params.embed, models.embedder, cache, lambda _: None)
    except ImageError as error:  # every image depends on the examples
        place = f"the example at {shape.box.left}, {shape.box.top} in {example.source.place}"
        raise InputError(f"{place}: {error}") from error
    return vector, digest(picture.digest, mask.masks[0])
