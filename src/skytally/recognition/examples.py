"""What examples say of a mask: by its likeness to them, and by its length beside theirs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skytally.cache import ItemCache, digest
from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances, encode_mask
from skytally.imagery.hulls import Hulls
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import Source
from skytally.models.backends import Models, UsedModels
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.recognition.counting import Counting
from skytally.recognition.embedding import embed_masks, region_window
from skytally.recognition.evidence import Scores
from skytally.recognition.instruction import Instruction
from skytally.recognition.vocabulary import class_named

_SURE, _LEAST = 4.0, 1.0
"""In log-odds: where an example should stand, and the least that it is moved by."""
_ALIKE, _SAME = (0.72, 0.85), (0.85, 0.95)
"""The cosines between which an example goes from no effect to its whole effect. A correction takes
more, since what was corrected is often a part, a double or a near relation of a true object."""
_LIKE_LENGTH, _PER_LOG_LENGTH, _MOST_FOR_LENGTH = 0.3, 4.0, 3.0
"""Capped, so that a clear match survives an example of another resolution."""
_LARGEST_SIDE = 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    source: Source
    shape: Instances
    """One object, with a mask or only a box."""
    label: str | None
    refutes: str | None = None
    """What a run took it for, and a person says that it is not."""
    is_correction: bool = False


@dataclass(frozen=True)
class ExampleFile:
    path: Path
    examples: Sequence[Example]


@dataclass(frozen=True)
class Examples:
    vectors: Vectors
    labels: Sequence[str | None]
    refuted: Sequence[str | None]
    lengths: NDArray[np.float64]
    """In pixels. NaN for a correction, which is no typical object."""

    def size_costs(self, lengths: NDArray[np.float64], labels: Sequence[str]) -> Scores:
        """For being longer or shorter than any example of a label, as (lengths, labels)."""
        shown = np.where(np.isnan(self.lengths), -1, _columns(self.labels, labels))
        gaps = np.zeros((len(lengths), len(labels)))
        for column in np.setdiff1d(shown, -1):
            gaps[:, column] = abs(np.log(lengths[:, None] / self.lengths[shown == column])).min(1)
        return (_PER_LOG_LENGTH * (gaps - _LIKE_LENGTH)).clip(0, _MOST_FOR_LENGTH)

    def pull(
        self, likeness: Scores, shared: Scores, labels: Sequence[str], own_odds: Scores
    ) -> Scores:
        """For or against, as (masks, labels): what a like example needs to pass for its label.

        `likeness` has the cosines to the examples, and `shared` those smoothed over look-alikes.
        `own_odds` are the examples', by text alone.
        """
        shown, refuted = _columns(self.labels, labels), _columns(self.refuted, labels)
        alike, same = np.interp(shared, _ALIKE, (0, 1)), np.interp(likeness, _SAME, (0, 1))
        # An example yields to a much nearer one, or similar classes could not be told apart.
        distances = (1 - likeness).clip(min=1e-4)
        reach = np.where(refuted < 0, alike, same) * distances.min(1, keepdims=True) / distances
        pull = np.zeros((len(likeness), len(labels)))
        for column in np.setdiff1d([shown, refuted], -1):
            odds, is_one, is_not = own_odds[:, column], shown == column, refuted == column
            gain = _most(reach[:, is_one] * np.maximum(_SURE - odds[is_one], _LEAST))
            loss = _most(same[:, is_not] * np.maximum(2 * _SURE + odds[is_not], _LEAST))
            against = (_most(likeness[:, is_not]) > _most(likeness[:, is_one])) & (loss > 0)
            pull[:, column] = np.where(against, -loss, gain)
        return pull


def embed_examples(
    file: ExampleFile, params: Params, models: UsedModels, cache: ItemCache
) -> Examples:
    embedded = (_embed(example, params, models, cache) for example in file.examples)
    vectors, seen = zip(*embedded, strict=True)
    labels = [example.label for example in file.examples]
    refuted = [example.refutes for example in file.examples]
    sizes = [
        np.nan if example.is_correction else Hulls(example.shape).lengths[0]
        for example in file.examples
    ]
    models.fingerprints["examples"] = digest(seen, labels, refuted, [*map(str, sizes)])
    return Examples(np.vstack(vectors), labels, refuted, np.array(sizes))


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


def _most(values: Scores) -> Scores:
    most: Scores = values.max(axis=1, initial=0)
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
