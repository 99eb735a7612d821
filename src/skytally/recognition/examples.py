"""A mask that looks like an example gets what the example needs to pass for its label."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytally.cache import ItemCache, digest
from skytally.datasets.examples import Example, ExampleFile
from skytally.errors import ImageError, InputError
from skytally.imagery.silhouettes import Silhouette
from skytally.instances import Instances, encode_mask
from skytally.models.backends import Models, UsedModels
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.recognition.embedding import embed_masks, region_window
from skytally.recognition.scoring import Scores
from skytally.recognition.vocabulary import class_named

_SURE, _LEAST = 4.0, 1.0
"""In log-odds: where an example should stand, and the least that it is moved by."""
_FOR, _AGAINST = (0.7, 0.85), (0.85, 0.95)
"""The cosines between which an example goes from no effect to its whole one. Against takes more,
since what was rejected is often a part or a double of a true object."""
_LARGEST_VIEW = 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    vectors: Vectors
    labels: Sequence[str | None]
    refuted: Sequence[str | None]

    def pull(self, crops: Vectors, labels: Sequence[str], own_odds: Scores) -> Scores:
        """For or against, as (crops, labels). `own_odds` are the examples', by text alone."""
        likeness = crops.astype(np.float64) @ self.vectors.T
        pull = np.zeros((len(crops), len(labels)))
        shown, refuted = _classes(self.labels, labels), _classes(self.refuted, labels)
        for column, label in enumerate(labels):
            odds, is_one, is_not = own_odds[:, column], shown == label, refuted == label
            gain = np.interp(likeness, _FOR, (0, 1)) * np.maximum(_SURE - odds, _LEAST)
            loss = np.interp(likeness, _AGAINST, (0, 1)) * np.maximum(2 * _SURE + odds, _LEAST)
            nearest_for, nearest_against = (_most(likeness, one) for one in (is_one, is_not))
            against = (nearest_against > nearest_for) & (_most(loss, is_not) > 0)
            pull[:, column] = np.where(against, -_most(loss, is_not), _most(gain, is_one))
        return pull


def embed_examples(
    file: ExampleFile, asked: Sequence[str], params: Params, models: UsedModels, cache: ItemCache
) -> Examples:
    """`asked` is empty where only a counter will say what the labels are."""
    _check_use(file, asked, params)
    vectors, seen = zip(*(_embed(one, params, models, cache) for one in file.examples), strict=True)
    labels, refuted = [one.label for one in file.examples], [one.refutes for one in file.examples]
    models.fingerprints["examples"] = digest(seen, labels, refuted)
    return Examples(np.vstack(vectors), labels, refuted)


def _check_use(file: ExampleFile, asked: Sequence[str], params: Params) -> None:
    path, examples = file.path, file.examples
    if params.baseline.method or params.match.scoring == "cosine":
        raise InputError(f"{path}: only the default method takes examples; leave one of them out")
    named = list(dict.fromkeys(k for one in examples for k in (one.label, one.refutes) if k))
    unused = [label for label in named if asked and class_named(label, asked) is None]
    listed = f"{', '.join(map(repr, unused)):.200}"
    if unused == named:
        raise InputError(f"{path}: shows only {listed}; ask for those classes by these names")
    if unused:
        logger.warning("%s: its examples of %s are not used, as none was asked for", path, listed)


def _classes(names: Sequence[str | None], labels: Sequence[str]) -> np.ndarray:
    known = {name: class_named(name, labels) if name else None for name in set(names)}
    return np.array([known[name] for name in names], object)


def _most(values: Scores, columns: np.ndarray) -> Scores:
    most: Scores = values[:, columns].max(axis=1, initial=0)
    return most


def _embed(one: Example, params: Params, models: Models, cache: ItemCache) -> tuple[Vectors, str]:
    """Its vector, and a digest of what was seen. Of a scene, only its surroundings are read."""
    raster, shape = one.source.raster, Silhouette.of(one.shape, 0)
    context = max(params.embed.context, params.embed.min_crop)
    window = region_window(np.array(shape.box, float), context, raster.size_wh)
    scale = -(-max(window.width, window.height) // _LARGEST_VIEW)
    try:
        picture = raster.read(window, scale)
    except ImageError as error:
        raise InputError(f"{one.source.place}: {error}") from error
    mask = Instances.from_masks([encode_mask(shape.dense(window, scale))], [1])
    vector = embed_masks(picture, mask, params.embed, models.embedder, cache, lambda _: None)
    return vector, digest(picture.digest, mask.masks[0])
