"""How well each mask fits each label, as log-odds.

The weights here were fitted together on the tuning half of the sample jobs. None knows any class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.recognition.assignment import Assignment
from skytally.recognition.candidates import Candidates
from skytally.recognition.exemplars import UNKNOWN, Exemplars
from skytally.recognition.footprints import Floats, Footprints
from skytally.recognition.vote import vote

WEIGHTS = {
    "bias": -2.8,
    "words": 0.22,
    "heat": 5.0,
    "heat around": -2.4,
    "predicted IoU": 3.3,
    "edges": -0.8,
    "darker": -2.4,
    "group": -2.4,
    "part": -0.6,
    "shorter": -2.2,
    "longer": -0.8,
    "company": 0.3,
    "chance": -4.0,
}
"""docs/method.md says what each term is."""
_USUAL_IOU, _USUAL_QUALITY = 0.8, 0.7
_WORDS_RANGE = (-6.0, 5.0)
_EXEMPLARY = 0.5
_OWN_WEIGHT, _LIKENESS_WEIGHT, _LIKENESS_BIAS = 0.5, 8.0, 0.6
"""Of a mask's learned log-odds, and of its likeness to the exemplars."""
_LIKELY = 1.9
"""Of the terms that a mask has by itself: from here it stands for its label in the view."""
_MANY_CELLS = 3 * 64 * 64
"""In this many, a few masks pass for any label by chance."""
_BEYOND_CHANCE = (1.0, 6.0)
"""The words' log-odds between which chance ceases to explain them."""
_LEGIBLE_LENGTH = 24
"""In the encoders' pixels. Anything shorter can look like anything."""
_USUAL_SPREAD, _LEAST_SPREAD, _WIDEST_GAP = 0.25, 0.08, 2.0
"""Of log lengths."""
_PRIOR_OBJECTS = 4
"""What is known beforehand counts as much as this many objects."""
_LEAST_TO_CAST = 0.55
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
    cells: float
    """How many were searched to find them."""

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
        cells = sum(view.shape[0] * view.shape[1] for view, _ in views)
        return cls(counts, medians[0], spreads, medians[2], float(cells))

    def adapted(self, view: Self) -> Self:
        """Follow a view's own objects as far as it has many. A folder may hold unlike places."""
        known = self.counts > 0
        lengths = _blend(view.log_lengths, view.counts, self.log_lengths)
        return type(self)(
            self.counts + view.counts,
            np.where(known, lengths, view.log_lengths),
            np.where(known, self.spreads, view.spreads),
            np.where(known, self.log_contrasts, view.log_contrasts),
            self.cells,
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
    return words + shape - 4 * shadowiness(view, words) - 4 * groupness(view, words)


def confident(view: Candidates, odds: Floats, least: float) -> Assignment:
    """The masks to learn from. Of nested ones the larger is preferred, as a part also convinces."""
    priority = odds + np.log(view.footprints.areas)[:, None]
    return vote(np.where(odds > least, priority, -np.inf), view.footprints, -np.inf)


def learned_odds(view: Candidates, words: Floats, norms: Norms, is_coarse: bool) -> Floats:
    return _weighted(evidence(view, words, norms, is_coarse))


def exemplars_of(view: Candidates, learned: Floats) -> Exemplars:
    """They are chosen without regard to other exemplars, or mistakes would vouch for each other."""
    return Exemplars.of(view, vote(learned, view.footprints, _EXEMPLARY))


def final_terms(
    view: Candidates, words: Floats, norms: Norms, exemplars: Exemplars, is_coarse: bool
) -> Floats:
    """What adds up to the final log-odds, as (masks, labels, terms)."""
    terms = evidence(view, words, norms, is_coarse)
    learned = _weighted(terms)
    if not is_coarse:  # a folder may hold unlike places, so the view's best masks count too
        exemplars = exemplars.plus(exemplars_of(view, learned))
    likeness = exemplars.likeness(view, words.shape[1])
    # One ship among boats is unlike them all, and is a ship if everything else says so.
    is_sure = (learned > _EXEMPLARY) & (words > _BEYOND_CHANCE[1])
    likeness = np.where(is_sure, likeness.clip(min=UNKNOWN), likeness)
    own = (_OWN_WEIGHT * weight * terms[name] for name, weight in WEIGHTS.items())
    return np.stack(np.broadcast_arrays(*own, _LIKENESS_WEIGHT * likeness + _LIKENESS_BIAS), axis=2)


def evidence(view: Candidates, words: Floats, norms: Norms, is_coarse: bool) -> dict[str, Floats]:
    """Each term of `WEIGHTS`, in a shape that broadcasts to (masks, labels)."""
    darker = (np.minimum(norms.log_contrasts, 0) - view.log_contrasts[:, None]).clip(0, 1)
    terms = {
        "words": words.clip(*_WORDS_RANGE),
        "heat": view.heat,
        "heat around": view.heat_around,
        "predicted IoU": view.masks.scores[:, None] - _USUAL_IOU,
        "edges": view.footprints.edges[:, None].astype(float),
        "darker": darker * norms.counts / (norms.counts + 2 * _PRIOR_OBJECTS),
        "group": groupness(view, words),
    }
    alone, labels = _weighted(terms) - _LIKELY, words.shape[1]
    if not is_coarse:  # a coarse view's own norms would be those of districts
        norms = norms.adapted(Norms.of([(view, confident(view, alone, 0.5))], labels))
    gaps = (view.log_lengths[:, None] - norms.log_lengths) * (norms.counts > 0)
    gaps *= np.sqrt(_USUAL_SPREAD / norms.spreads)
    shorter = (-gaps).clip(0, _WIDEST_GAP)
    company = vote(alone + WEIGHTS["shorter"] * shorter, view.footprints, 0)
    said = words[company.masks, company.labels].clip(-3, 4)
    totals, counts = (np.bincount(company.labels, x, labels) for x in (said, None))
    rarity = np.sqrt(min(1, norms.cells / _MANY_CELLS) / (1 + norms.counts))
    return terms | {
        "bias": np.ones_like(words),
        "part": _within(view.footprints, scipy.special.expit(alone)),
        "shorter": shorter,
        "longer": gaps.clip(0, np.inf if is_coarse else _WIDEST_GAP),
        "company": totals / (counts + 1),
        "chance": rarity * np.interp(words, _BEYOND_CHANCE, (1, 0)),
    }


def groupness(view: Candidates, words: Floats) -> Floats:
    """From 0 to 1: whether a mask is mostly made of several like objects, as a row of courts is."""
    footprints, areas, signs = view.footprints, view.footprints.areas, np.zeros_like(words)
    masks, others, shared = footprints.neighbours
    holds = (shared > 0.8 * areas[others]) & (areas[others] < 0.6 * areas[masks])
    is_clear = (view.quality > _USUAL_QUALITY) & (view.log_lengths > np.log(_LEGIBLE_LENGTH))
    is_solid = view.masks.areas > 0.5 * footprints.lengths**2
    for label in np.flatnonzero((words > 0).any(axis=0) & holds.any()):
        smallest_first = np.where(is_clear & (words[:, label] > 0), -areas, -np.inf)
        pairs = holds & np.isin(others, vote(smallest_first[:, None], footprints, -np.inf).masks)
        count, total, squares = (
            np.bincount(masks[pairs], areas[others[pairs]] ** power, len(areas))
            for power in range(3)
        )
        is_made_of_them = (total > 0.45 * areas) & (total**2 > 0.9 * count * squares)
        # Two halves may be one roof, and two wings one airplane. But twins in a yard are two.
        is_yard = (count > 1) & (total**2 > 0.98 * count * squares) & is_solid
        is_yard &= (total > 0.3 * areas) & (total < 0.7 * areas)
        signs[:, label] = np.where(is_yard, 1, is_made_of_them * ((count - 1) / 2).clip(0, 1))
    return signs


def _within(footprints: Footprints, probabilities: Floats) -> Floats:
    """For each mask, the highest probability of a larger one that holds it."""
    (masks, others, shared), areas = footprints.neighbours, footprints.areas
    held = (shared > 0.75 * areas[masks]) & (areas[others] > 1.3 * areas[masks])
    highest = np.zeros_like(probabilities)
    np.maximum.at(highest, masks[held], probabilities[others[held]])
    return highest


def _weighted(terms: dict[str, Floats]) -> Floats:
    return sum((WEIGHTS[name] * term for name, term in terms.items()), np.zeros(1))


def shadowiness(view: Candidates, words: Floats) -> Floats:
    """From 0 to 1: whether a mask is dark, and lies against a brighter one that has the label."""
    areas, signs = view.footprints.areas, np.zeros_like(words)
    if not (view.log_contrasts < 0).any():
        return signs
    masks, others, shared = view.footprints.neighbours
    could_cast = (shared < 0.3 * areas[masks]) & (3 * areas[others] > areas[masks])
    could_cast &= view.quality[others] > _LEAST_TO_CAST
    masks, others = masks[could_cast], others[could_cast]
    darkness = np.interp(np.exp(view.log_contrasts[masks]), (_SHADOW_FROM, 1), (1, 0))
    ratios = view.brightness[masks] / view.brightness[others]
    darkness *= np.interp(ratios, (_SHADOW_BY, _SHADOW_FROM), (1, 0))
    np.maximum.at(signs, masks, darkness[:, None] * scipy.special.expit(words[others] + 1))
    return signs


def _blend(own: Floats, counts: NDArray[np.intp], prior: Floats | float) -> Floats:
    return (counts * own + _PRIOR_OBJECTS * prior) / (counts + _PRIOR_OBJECTS)
