"""The `vote` counter, which needs no language model: each mask votes for what it looks like."""

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import InputError
from skytally.recognition.assignment import Assignment
from skytally.recognition.footprints import Floats, Footprints
from skytally.recognition.instruction import Instruction
from skytally.recognition.vocabulary import kinds_of, known_objects, known_parents

SAME, NESTED = 0.5, 0.6
"""From this IoU two masks are one object, and from this share of the smaller they are nested."""
_USE_A_MODEL = (
    "or count with a language model: --profile gpu, --profile paper, "
    "or --set count.counter=openai|local with --set count.model=NAME"
)


def candidate_labels(instruction: Instruction, vocabulary: str) -> list[str]:
    """The labels that masks can vote for. Refuses what only a language model could follow."""
    if instruction.setting in ("free-text", "prompt-file"):
        raise InputError(
            "the vote counter can't read a free instruction or a prompt; "
            f"name the objects with --classes, {_USE_A_MODEL}"
        )
    if instruction.rules:
        raise InputError(f"the vote counter can't follow a rule; leave --rule out, {_USE_A_MODEL}")
    if instruction.setting == "open-vocabulary":
        return list(instruction.categories)
    if instruction.setting == "open-ended":
        return known_objects(vocabulary)
    if kinds := kinds_of(instruction.text, vocabulary):
        return kinds
    raise InputError(
        f"the vote counter knows no kinds of {instruction.text!r}, only of "
        f"{', '.join(known_parents(vocabulary))}; list them with --classes, {_USE_A_MODEL}"
    )


def vote(odds: Floats, footprints: Footprints, least: float) -> Assignment:
    """Each mask takes its likeliest label, if that has log-odds over `least`.

    Duplicates are suppressed: of two masks that are much the same, or are nested with one label,
    the higher score stays.
    """
    best, labels = odds.max(axis=1), odds.argmax(axis=1)
    order = np.argsort(-best, kind="stable")
    voters, kept = order[best[order] > least], np.zeros(len(odds), bool)
    for voter in voters.tolist():
        others, ious, shares = footprints.overlaps(voter)
        repeats = (ious > SAME) | ((shares > NESTED) & (labels[others] == labels[voter]))
        kept[voter] = not kept[others[repeats]].any()
    elected = voters[kept[voters]]
    return Assignment(elected, labels[elected])


def are_repeats(odds: Floats, footprints: Footprints) -> NDArray[np.bool_]:
    """For each label, the masks that `vote` would suppress, as (masks, labels)."""
    repeats = np.ones(odds.shape, bool)
    for label, column in enumerate(odds.T):
        repeats[vote(column[:, None], footprints, -np.inf).masks, label] = False
    return repeats


def without_limbs(chosen: Assignment, footprints: Footprints) -> Assignment:
    """Drop each object that touches a likelier one of its label, and lies in or around its hull.

    A fuselage shares few pixels with a mask of both wings. `chosen` has the likeliest first.
    """
    ranks = np.full(len(footprints.areas), -1)
    ranks[chosen.masks] = np.arange(len(chosen.masks))
    first, second = (ranks[masks] for masks in footprints.neighbours[:2])
    kept = np.ones(len(chosen.masks), bool)
    pairs = np.column_stack([first, second])[(first >= 0) & (first < second)]
    for better, worse in sorted(pairs.tolist()):
        if kept[better] and kept[worse] and chosen.labels[better] == chosen.labels[worse]:
            kept[worse] = footprints.hull_share(*chosen.masks[[better, worse]]) <= NESTED
    return Assignment(chosen.masks[kept], chosen.labels[kept])
