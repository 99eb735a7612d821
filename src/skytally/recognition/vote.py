"""The `vote` counter, which needs no language model: each mask votes for what it looks like."""

import numpy as np
from pycocotools import mask as coco_mask

from skytally.core.errors import InputError
from skytally.imagery.hulls import Hulls
from skytally.recognition.assignment import Assignment
from skytally.recognition.evidence import Scores, nested_with, probabilities
from skytally.recognition.instruction import Instruction
from skytally.recognition.vocabulary import kinds_of, known_objects, known_parents

_SAME = 0.5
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


def vote(odds: Scores, hulls: Hulls, threshold: float) -> Assignment:
    """Each mask takes its likeliest label, if that is likely enough.

    Duplicates are suppressed: of two masks that overlap, or are nested with one label, the higher
    score stays.
    """
    best, labels, masks = odds.max(axis=1), odds.argmax(axis=1), hulls.masks.masks
    order = np.argsort(-best, kind="stable")
    voters = order[probabilities(best[order]) >= threshold]
    kept = np.zeros(len(odds), bool)
    for voter in voters.tolist():
        nested = nested_with(hulls, voter)
        kept[voter] = not any(
            labels[other] == labels[voter]
            or coco_mask.iou([masks[voter]], [masks[other]], [0])[0, 0] > _SAME
            for other in nested[kept[nested]]
        )
    elected = voters[kept[voters]]
    return Assignment(elected, labels[elected])
