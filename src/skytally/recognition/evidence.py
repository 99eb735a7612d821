"""How well each mask fits each label, as log-odds.

The weights here were fitted together on the tuning half of the sample jobs. None knows any class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from skytally.recognition.assignment import Assignment
from skytally.recognition.candidates import Candidates
from skytally.recognition.footprints import Floats, Footprints
from skytally.recognition.vote import vote

WEIGHTS = {
    "bias": -1.0,
    "words": 0.28,
    "heat": 4.4,
    "heat around": -2.8,
    "predicted IoU": 2.8,
    "stability": 0.8,
    "edges": -0.8,
    "darker": -2.0,
    "shadow": -1.0,
    "shorter": -2.4,
    "longer": -1.2,
}
_USUAL_IOU, _USUAL_STABILITY, _USUAL_QUALITY = 0.8, 0.85, 0.7
_WORDS_RANGE = (-6.0, 2.0)
_LEGIBLE_LENGTH = 24
"""In the encoders' pixels. Anything shorter can look like anything."""
_USUAL_SPREAD, _LEAST_SPREAD, _WIDEST_GAP = 0.25, 0.08, 2.0
"""Of log lengths."""
_PRIOR_OBJECTS = 4
"""What is known beforehand counts as much as this many objects."""
_SHADOW_FROM, _SHADOW_BY = 0.75, 0.45
"""A mask's brightness over its neighbour's, from no sign of a shadow to a full one."""


@dataclass(frozen=True)
class Norms:
    """What is usual for each label's objects."""

    counts: NDArray[np.intp]
    """How many objects these are of. A label with none has no norms."""
    log_lengths: Floats
    spreads: Floats
    log_contrasts: Floats

    @classmethod
    def of(cls, views: Sequence[tuple[Candidates, Assignment]], labels: int) -> Self:
        owners = np.concatenate([chosen.labels for _, chosen in views]).astype(np.intp)
        lengths = np.concatenate([view.log_lengths[chosen.masks] for view, chosen in views])
        contrasts = np.concatenate([view.log_contrasts[chosen.masks] for view, chosen in views])
        counts, medians = np.bincount(owners, minlength=labels), np.zeros((3, labels))
        for label in np.flatnonzero(counts):
            own = lengths[owners == label]
            spread = np.median(abs(own - np.median(own)))
            medians[:, label] = np.median(own), spread, np.median(contrasts[owners == label])
        spreads = _blend(medians[1], counts, _USUAL_SPREAD).clip(min=_LEAST_SPREAD)
        return cls(counts, medians[0], spreads, medians[2])

    def adapted(self, view: Self) -> Self:
        """Follow a view's own objects as far as it has many. A folder may hold unlike places."""
        known = self.counts > 0
        lengths = _blend(view.log_lengths, view.counts, self.log_lengths)
        return type(self)(
            self.counts + view.counts,
            np.where(known, lengths, view.log_lengths),
            np.where(known, self.spreads, view.spreads),
            np.where(known, self.log_contrasts, view.log_contrasts),
        )


def objectness(footprints: Footprints, quality: Floats, log_lengths: Floats) -> Floats:
    """Whether a mask is of a whole object, whatever its label, as (masks, 1).

    SAM2 is surer of objects than of patches of ground, and ground runs off the view.
    """
    smallness = (log_lengths - np.log(_LEGIBLE_LENGTH)).clip(max=0)
    terms: Floats = 5 * (quality - _USUAL_QUALITY) - footprints.edges + 2 * smallness
    return terms[:, None]


def first_odds(view: Candidates, words: Floats) -> Floats:
    """Before anything is learned: by the words' log-odds and the mask's own shape."""
    shape = objectness(view.footprints, view.quality, view.log_lengths)
    return words.clip(max=3) + shape - 4 * shadowiness(view, words)


def confident(view: Candidates, odds: Floats, least: float) -> Assignment:
    """The masks to learn from. Of nested ones the longer is preferred, as a part also convinces."""
    priority = odds / 2 + 2 * view.log_lengths[:, None]
    return vote(np.where(odds > least, priority, -np.inf), view.footprints, -np.inf)


def learned_odds(view: Candidates, words: Floats, norms: Norms, is_coarse: bool) -> Floats:
    """By all the evidence. A coarse view's own norms would be those of districts."""
    terms = evidence(view, words, norms, is_coarse)
    odds: Floats = sum((WEIGHTS[name] * term for name, term in terms.items()), np.zeros_like(words))
    return odds


def evidence(view: Candidates, words: Floats, norms: Norms, is_coarse: bool) -> dict[str, Floats]:
    """Each term of `WEIGHTS`, as (masks, labels) or (masks, 1)."""
    darker = (np.minimum(norms.log_contrasts, 0) - view.log_contrasts[:, None]).clip(0, 1)
    terms = {
        "bias": np.ones_like(words),
        "words": words.clip(*_WORDS_RANGE),
        "heat": view.heat,
        "heat around": view.heat_around,
        "predicted IoU": view.masks.scores[:, None] - _USUAL_IOU,
        "stability": view.stabilities[:, None] - _USUAL_STABILITY,
        "edges": view.footprints.edges[:, None].astype(float),
        "darker": darker,
        "shadow": shadowiness(view, words),
    }
    if not is_coarse:
        so_far = sum((WEIGHTS[name] * term for name, term in terms.items()), np.zeros_like(words))
        norms = norms.adapted(Norms.of([(view, confident(view, so_far, 0.5))], words.shape[1]))
    gaps = (view.log_lengths[:, None] - norms.log_lengths) * (norms.counts > 0)
    gaps *= np.sqrt(_USUAL_SPREAD / norms.spreads)
    return terms | {"shorter": (-gaps).clip(0, _WIDEST_GAP), "longer": gaps.clip(min=0)}


def shadowiness(view: Candidates, words: Floats) -> Floats:
    """From 0 to 1: whether a mask is dark, and lies against a brighter one that has the label."""
    areas, signs = view.footprints.areas, np.zeros_like(words)
    if not (view.log_contrasts < 0).any():
        return signs
    masks, others, shared = view.footprints.neighbours
    could_cast = (shared < 0.3 * areas[masks]) & (4 * areas[others] > areas[masks])
    masks, others = masks[could_cast], others[could_cast]
    darkness = np.interp(np.exp(view.log_contrasts[masks]), (_SHADOW_FROM, 1), (1, 0))
    ratios = view.brightness[masks] / view.brightness[others]
    darkness *= np.interp(ratios, (_SHADOW_BY, _SHADOW_FROM), (1, 0))
    np.maximum.at(signs, masks, darkness[:, None] * expit(words[others] + 1))
    return signs


def _blend(own: Floats, counts: NDArray[np.intp], prior: Floats | float) -> Floats:
    return (counts * own + _PRIOR_OBJECTS * prior) / (counts + _PRIOR_OBJECTS)
