"""How well each crop fits each label."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skytally.core.labels import by_key, label_key
from skytally.models.protocols import Vectors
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
