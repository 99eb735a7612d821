"""Which pairs make an answer guessable: those beyond an even split for their kind and class."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from math import isqrt
from typing import NamedTuple

from skytally.qa.questions import RELATIONS, SHARES, SIDES, category_of, plain_type, subjects
from skytally.qa.records import TIE, QAPair

FEWEST_TO_BALANCE = 50
"""Fewer questions of a kind may be uneven by chance alone."""

_YES_OR_NO = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)
_ANSWERS_PER_TIE = 10


class Choice(NamedTuple):
    """What a guesser knows of a question, and its answer. A number has no `options`."""

    kind: str
    classes: tuple[str, ...]
    options: tuple[Hashable, ...]
    answer: Hashable


def choice_of(pair: QAPair) -> Choice | None:
    """Return `None` for a question that is answered in free words."""
    kind, value = plain_type(pair.question_type), pair.value
    about = pair.about or subjects(pair.question.lower())
    if (
        value is None
        and category_of(kind) == "presence"
        and (said := _YES_OR_NO.match(pair.answer))
    ):
        value = said[1].lower() == "yes"
    # "A is above B" is "B is below A", so two classes are always taken in one order.
    classes = tuple(sorted(about))
    if isinstance(value, bool):
        return Choice(f"{kind} (yes or no)", classes, (True, False), value)
    if isinstance(value, int):
        return Choice(kind, classes, (), value)
    if len(about) == 2 and value in (*about, TIE):
        return Choice(f"{kind} (which class)", classes, classes, value)
    for options in (*SIDES, *RELATIONS, SHARES):
        if value in options:
            answer = value if classes == about else options[options.index(value) - 1]
            return Choice(f"{kind} ({' or '.join(options)})", classes, options, answer)
    return None


def surplus(choices: Sequence[Choice]) -> set[int]:
    """Return the positions to drop, the later ones first, so that no answer is a good guess."""
    kept = dict(enumerate(choices))
    while excess := set(_excess(kept, by_class=True)) or set(_excess(kept, by_class=False)):
        kept = {position: kept[position] for position in kept if position not in excess}
    return set(range(len(choices))) - kept.keys()


def _excess(choices: dict[int, Choice], by_class: bool) -> Iterator[int]:
    groups = defaultdict[Hashable, dict[int, Choice]](dict)
    for position, choice in choices.items():
        groups[choice.kind, by_class and choice.classes][position] = choice
    for group in groups.values():
        totals, seen = Counter(choice.answer for choice in group.values()), Counter[Hashable]()
        for position, choice in group.items():
            seen[choice.answer] += 1
            if seen[choice.answer] > _most_allowed(choice, totals, len(group), by_class):
                yield position


def _most_allowed(choice: Choice, totals: Counter[Hashable], size: int, by_class: bool) -> int:
    others = size - totals[choice.answer]
    if choice.options == choice.classes != () and not by_class:
        # Other pairs of classes have other options, and share only the tie, which none offers.
        return 1 + others // _ANSWERS_PER_TIE if choice.answer == TIE else size
    even = min((totals[option] for option in choice.options), default=others)
    # As uneven as a fair coin may be, since an exact split tells a guesser what is left.
    return even + max(1, isqrt(even))
