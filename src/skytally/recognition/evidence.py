"""How well each mask fits each label: by its embedding, by its look-alikes, and by its shape."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skytally.core.labels import by_key, label_key
from skytally.imagery.hulls import Hulls
from skytally.models.protocols import Vectors
from skytally.recognition.assignment import Assignment
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.vocabulary import rivals_of

Scores = NDArray[np.float64]

_CERTAIN = 100
"""A label with no rival would have infinite odds."""


def cosines(vectors: Vectors, labels: Vectors) -> Scores:
    """The paper's similarity, as (vectors, labels)."""
    return _unit(vectors) @ _unit(labels).T


def log_odds(logits: Scores, labels: int) -> Scores:
    """Of each of the first `labels` columns against all the others, as (rows, labels)."""
    padded = np.pad(logits, ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded, axis=1)[:, :labels]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1][:, 2 : labels + 2]
    odds: Scores = logits[:, :labels] - np.logaddexp(before, after)
    return odds.clip(-_CERTAIN, _CERTAIN)


def probabilities(odds: Scores) -> Scores:
    return np.exp(-np.logaddexp(0, -odds))


def rival_vectors(
    labels: Sequence[str],
    background: Sequence[str],
    objects: Sequence[str],
    embed: LabelEmbeddings,
    synonym_similarity: float,
) -> Vectors:
    """The background words and known objects that compete with the labels.

    One that means a label gives way. The vocabulary decides that for the words that it lists, and
    the embedder for any other label.
    """
    listed = by_key([*background, *objects])
    words = list(listed.values())
    vectors, rivals = embed(words), set(rivals_of(labels, words))
    for label in labels:
        if label_key(label) in listed:
            continue
        likeness = cosines(vectors, embed([label]))[:, 0]
        rivals -= {
            word for word, near in zip(words, likeness, strict=True) if near >= synonym_similarity
        }
        # "Ship" would take the votes of "trawler". But "red car" asks to be told apart from "car".
        nearest = words[likeness.argmax()]
        if nearest in objects and not label_key(label).endswith(label_key(nearest)):
            rivals.discard(nearest)
    return vectors[[word in rivals for word in words]]


def _unit(vectors: Vectors) -> Scores:
    unit: Scores = vectors.astype(np.float64) / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit


_NEIGHBOURS = 12
_LOOK_SPREAD, _SIZE_SPREAD = 0.1, 0.1
_APART = 0.2
"""A part of an object is no second witness to it."""
_ROWS_AT_ONCE = 256


def smoothed(logits: Scores, embeddings: Vectors, hulls: Hulls, weight: float) -> Scores:
    """Each row's mean with those of its look-alikes. A perfect one counts `weight` times."""
    sizes, result = np.log(hulls.lengths), logits.copy()
    for start in range(0, len(sizes) if weight else 0, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        unlike = (1 - embeddings[rows] @ embeddings.T).clip(min=0) / _LOOK_SPREAD
        weights = weight * np.exp(-unlike - (sizes[rows, None] - sizes) ** 2 / _SIZE_SPREAD)
        for row, (others, shares) in enumerate(hulls.overlaps[rows]):
            weights[row, start + row] = weights[row, others[shares >= _APART]] = 0
        if len(sizes) > _NEIGHBOURS:
            np.put_along_axis(weights, (-weights).argpartition(_NEIGHBOURS)[:, _NEIGHBOURS:], 0, 1)
        result[rows] = (logits[rows] + weights @ logits) / (1 + weights.sum(1, keepdims=True))
    return result


_FEWEST_FOR_A_SIZE = 3
_NESTED = 0.7
_USUAL_SCORE, _LOWEST_SCORE, _PER_SCORE = 0.9, 0.6, 8.0
_LOWEST_OF_SAM2 = 0.5
_LEGIBLE_LENGTH, _PER_LOG_LENGTH = 32, 3.0


def objectness(hulls: Hulls) -> NDArray[np.float64]:
    """Whether a mask is of a whole object, whatever its label, as (masks, 1).

    SAM2 is surer of objects than of patches of ground, ground runs off the image, and a few pixels
    can look like anything.
    """
    masks = hulls.masks
    sureness = _PER_SCORE * (masks.scores.clip(_LOWEST_SCORE, 1) - _USUAL_SCORE)
    if masks.scores.max() < _LOWEST_OF_SAM2:  # given with some other kind of score
        sureness[:] = 0
    near, sides = masks.boxes_xywh[:, :2], masks.boxes_xywh[:, 2:]
    margins = np.hstack([near, masks.masks[0]["size"][::-1] - near - sides])
    smallness = _PER_LOG_LENGTH * np.log(hulls.lengths / _LEGIBLE_LENGTH).clip(max=0)
    terms: NDArray[np.float64] = sureness - (margins <= 2).sum(axis=1) + smallness
    return terms[:, None]


def are_repeats(hulls: Hulls, evidence: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each label, the masks that hold a likelier one or lie in it, as (masks, labels)."""
    nested = [nested_with(hulls, index) for index in range(len(evidence))]
    repeats = np.zeros(evidence.shape[::-1], bool)
    for row, order in zip(repeats, (-evidence).argsort(axis=0, kind="stable").T, strict=True):
        for index in order.tolist():
            if not row[index]:
                row[nested[index]] = True
    return repeats.T


def nested_with(hulls: Hulls, index: int) -> NDArray[np.intp]:
    """The other masks that are a part of this one, or that it is a part of."""
    indices, shares = hulls.overlaps[index]
    return indices[shares > _NESTED]


def log_solidity(hulls: Hulls) -> NDArray[np.float64]:
    """Of the share of its hull that each mask fills, as (masks, 1).

    A rim, a shadow or a scatter of specks has the same crop as the object that it surrounds.
    """
    shares: NDArray[np.float64] = np.log(np.maximum(hulls.masks.areas, 1) / hulls.areas)
    return shares[:, None]


def size_gaps(areas: NDArray[np.float64], chosen: Assignment, labels: int) -> NDArray[np.float64]:
    """How far each log area is from the median of those chosen, as (masks, labels).

    Seen from above, the objects of one class in one image have like sizes, and their parts and
    groups do not.
    """
    sizes, gaps = np.log(areas), np.zeros((len(areas), labels))
    for label in range(labels):
        if len(own := chosen.masks[chosen.labels == label]) >= _FEWEST_FOR_A_SIZE:
            gaps[:, label] = np.abs(sizes - np.median(sizes[own]))
    return gaps
