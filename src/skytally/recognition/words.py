"""What the image-text model says of a mask: the log-odds of each label against rival words."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.core.labels import by_key, label_key, spoken
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.examples import Examples
from skytally.recognition.footprints import Floats
from skytally.recognition.vocabulary import (
    colours,
    kinds_of,
    known_objects,
    look_alikes_of,
    weak_rivals,
)

CERTAIN = 8.0
"""Log-odds beyond this say nothing more."""
_WEAK_PRIOR = -4.0
_LEGIBLE, _PER_LOG_LENGTH = 24, 4.0
"""Under this many pixels, any speck passes for a small object, such as a car."""
_NEAREST, _SYNONYM = 0.4, 0.7
"""Cosines between texts, less the rivals' mean: from which a label is sought as the nearest
built-in word, and from which two words mean the same."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Words:
    """The vectors that a mask's embedding is compared with. Their length is the logit scale."""

    names: Vectors
    """A row for each label."""
    rivals: Vectors
    priors: Floats
    """Added to the logit of each rival that no label claims."""
    claims: NDArray[np.bool_]
    """Which rivals are other names for each label, and so speak for it, as (labels, rivals)."""
    other_colours: Vectors
    """For a label such as "red car", the same in other colours."""
    coloured: NDArray[np.intp]
    """The label of each of those."""
    examples: Examples

    @classmethod
    def of(
        cls,
        labels: Sequence[str],
        params: Params,
        embed: LabelEmbeddings,
        examples: Examples | None = None,
    ) -> Self:
        vocabulary, background = params.count.vocabulary, params.match.background
        words = list(by_key([*background, *known_objects(vocabulary)]).values())
        names, rivals = embed(labels), embed(words)
        claims = _claims(labels, names, words, rivals, vocabulary)
        variants = [(k, text) for k, label in enumerate(labels) for text in _recoloured(label)]
        return cls(
            names,
            rivals,
            np.where(np.isin(words, weak_rivals()), _WEAK_PRIOR, 0.0),
            claims,
            embed([text for _, text in variants]) if variants else rivals[:0],
            np.array([k for k, _ in variants], np.intp),
            examples or Examples.none(rivals.shape[1]),
        )

    def odds(self, embeddings: Vectors, lengths: Floats | float = np.inf) -> Floats:
        """As (masks, labels), given the masks' lengths in pixels. At most one label is over 0."""
        vectors = embeddings.astype(np.float64)
        names, rivals = vectors @ self.names.T, vectors @ self.rivals.T
        claimed = [rivals[:, own].max(axis=1, initial=-np.inf) for own in self.claims]
        logits = np.maximum(names, np.column_stack(claimed))
        # Between labels that claim the same word, such as "yacht" and "ferry", their names decide.
        related = (self.claims @ self.claims.T) | np.eye(len(self.names), dtype=bool)
        logits += names - np.column_stack([names[:, kin].max(axis=1) for kin in related])
        free = (rivals + self.priors)[:, ~self.claims.any(axis=0)]
        odds = (
            logits - scipy.special.logsumexp(free, axis=1, keepdims=True)
            if free.size
            else logits + 100
        )
        for label in np.unique(self.coloured):
            best_other = (vectors @ self.other_colours[self.coloured == label].T).max(axis=1)
            lead = names[:, label] - best_other
            odds[:, label] = np.where(
                lead < 0, np.minimum(odds[:, label], lead - 2), odds[:, label]
            )
        odds += _PER_LOG_LENGTH * np.log(np.reshape(lengths, (-1, 1)) / _LEGIBLE).clip(max=0)
        odds = self.examples.corrected(odds, vectors)
        behind = odds - odds.max(axis=1, keepdims=True)
        return np.where(behind < 0, np.minimum(odds, behind), odds).clip(-CERTAIN, CERTAIN)


def cosines(vectors: NDArray[np.floating], others: NDArray[np.floating]) -> Floats:
    """The paper's similarity, as (vectors, others)."""
    return unit(vectors) @ unit(others).T


def unit(vectors: NDArray[np.floating]) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    scaled: Floats = vectors.astype(np.float64) / lengths.clip(min=1e-9)
    return scaled


def _claims(
    labels: Sequence[str], names: Vectors, words: Sequence[str], rivals: Vectors, vocabulary: str
) -> NDArray[np.bool_]:
    """Any name of a thing leads to the same built-in words, so its wording hardly matters."""
    centre, keys = rivals.mean(axis=0), [label_key(word) for word in words]
    claims = np.zeros((len(labels), len(words)), bool)
    for label, own, likeness in zip(
        labels, claims, cosines(names - centre, rivals - centre), strict=True
    ):
        nearest = keys.index(key) if (key := label_key(label)) in keys else int(likeness.argmax())
        own |= (likeness >= _SYNONYM) | np.isin(words, kinds_of(label, vocabulary))
        if key in keys or likeness[nearest] >= _NEAREST:
            own |= cosines(rivals[[nearest]] - centre, rivals - centre)[0] >= _SYNONYM
            own |= np.isin(words, look_alikes_of(words[nearest]))
            if key not in keys:
                logger.info("%r is sought as %r is", label, words[nearest])
    return claims


def _recoloured(label: str) -> list[str]:
    first, *rest = spoken(label).lower().split()
    others = [colour for colour in colours() if colour != first.replace("gray", "grey")]
    is_coloured = rest and len(others) < len(colours())
    return [" ".join([colour, *rest]) for colour in others] if is_coloured else []
