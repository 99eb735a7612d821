"""Which of two classes a text says that there is more of."""

import re
from collections.abc import Sequence

from skytally.qa.judge.rules.count import mentions
from skytally.qa.judge.rules.presence import is_doubtful, says_present, yes_or_no
from skytally.qa.judge.rules.tokens import (
    NEGATIONS,
    ClassRef,
    Sentence,
    Token,
    clauses,
    is_content,
    token_set,
    tokens,
)

FIRST, SECOND, TIED = 0, 1, 2
Outcomes = frozenset[int]
"""The outcomes that a text allows, of `FIRST`, `SECOND` and `TIED`."""

_ALL = frozenset((FIRST, SECOND, TIED))
_MORE = token_set(
    """more greater higher larger outnumber outnumbers outnumbering exceed exceeds majority most
    dominate dominates dominant dominated predominant predominantly twice times"""
)
_FEWER = token_set("fewer less lower smaller outnumbered minority half")
_EQUAL = token_set("equal equally same tie tied neither identical")
_OF_NUMBER = token_set("number count amount portion proportion area share than")
_OF_SIZE_OR_PLACE = token_set("higher larger lower smaller half times")
_ASKS_FOR_FEWER = re.compile(r"\b(?:fewer|less)\b", re.IGNORECASE)
_ASKS_YES_OR_NO = re.compile(r"\b(?:than|as (?:many|much))\b", re.IGNORECASE)


def asked_outcome(question: str) -> int | None:
    """Return the outcome that "yes" would mean, or `None` if it is no yes-or-no question."""
    if not (match := _ASKS_YES_OR_NO.search(question)):
        return None
    if match[0].lower() != "than":
        return TIED
    return SECOND if _ASKS_FOR_FEWER.search(question) else FIRST


def read_comparison(
    sentences: Sequence[Sentence], names: tuple[str, ...], question: str
) -> Outcomes | None:
    """Return the outcomes that a text allows: none if it claims more of both classes."""
    asked, answer = asked_outcome(question), yes_or_no(sentences)
    if asked is not None and answer is not None:
        return frozenset({asked}) if answer else _ALL - {asked}
    said = [tokens(sentence.text, names, loosely=True) for sentence in sentences]
    for sentence in said:
        if stated := [o for o in map(_stated_outcomes, clauses(sentence)) if o is not None]:
            # Clauses that disagree leave it open.
            return frozenset.intersection(*stated) or (None if stated[0] else stated[0])
    if outcomes := by_counts(sentences, names) or _by_absence(said):
        return outcomes
    # A class's name, and little else.
    named = {token.index for token in said[0] if isinstance(token, ClassRef)} if said else set()
    if len(named) == 1 and sum(map(is_content, said[0])) <= 1 and _is_plain(said[0]):
        return frozenset({1 - named.pop() if _ASKS_FOR_FEWER.search(question) else named.pop()})
    return None


def _is_plain(sentence: Sequence[Token]) -> bool:
    return NEGATIONS.isdisjoint(sentence) and not is_doubtful(sentence)


def by_counts(sentences: Sequence[Sentence], names: tuple[str, ...]) -> Outcomes | None:
    """Return the outcomes that the text's counts of both classes allow, if it gives both."""
    found = [mention for mention in mentions(sentences, names) if not mention.span.vague]
    counts = {mention.about: mention.span for mention in reversed(found)}
    first, second = counts.get(ClassRef(FIRST)), counts.get(ClassRef(SECOND))
    if first is None or second is None:
        return None
    possible = {
        FIRST: first.high > second.low,
        SECOND: second.high > first.low,
        TIED: first.low <= second.high and second.low <= first.high,
    }
    return frozenset(outcome for outcome in possible if possible[outcome])


def _stated_outcomes(clause: Sequence[Token]) -> Outcomes | None:
    cue = next((place for place in range(len(clause)) if _is_a_cue(clause, place)), None)
    if cue is None or is_doubtful(clause):
        return None
    named = [
        (place, token.index) for place, token in enumerate(clause) if isinstance(token, ClassRef)
    ]
    negated = "not" in clause[:cue] or clause[cue - 1 : cue] == ["no"]
    if clause[cue] in _EQUAL:
        return _ALL - {TIED} if negated else frozenset({TIED})
    if not named:
        return None
    # "Compared with roads, there are more buildings", but "Buildings are more common than roads".
    following = [(place, index) for place, index in named if place > cue]
    direct = following and {"than", "compared", "by", "to"}.isdisjoint(
        clause[cue : following[0][0]]
    )
    is_a_verb = str(clause[cue]).startswith(("outnumber", "exceed", "dominate"))
    place, subject = following[0] if direct and not is_a_verb else named[0]
    if clause[cue] == "as":
        return frozenset({1 - subject if negated else TIED})
    if other := next((later for later, index in named if later > place and index != subject), None):
        link = [token for token in clause[place + 1 : other] if token not in ("more", "the")]
        if link in (["and"], ["or"]):
            return frozenset() if link == ["and"] else None
    winner = subject if clause[cue] in _MORE else 1 - subject
    return _ALL - {winner} if negated else frozenset({winner})


def _is_a_cue(clause: Sequence[Token], place: int) -> bool:
    token, after = clause[place], clause[place + 1 : place + 3]
    if token in _OF_SIZE_OR_PLACE:  # not "the lower left", or "smaller buildings"
        return not _OF_NUMBER.isdisjoint(after[:1]) or after[:1] == ["as"]
    if token in ("same", "most") and after and after[0] not in _OF_NUMBER:
        return not isinstance(after[0], ClassRef) and after[0] != "of"  # not "the same harbor"
    if token == "as":
        return after[:1] == ["much"] or any(getattr(word, "vague", False) for word in after[:1])
    return token in _MORE or token in _FEWER or token in _EQUAL


def _by_absence(said: Sequence[Sequence[Token]]) -> Outcomes | None:
    """Read a comparison from presence, as in "There are buildings, but no roads"."""
    parts = [clause for sentence in said for clause in clauses(sentence)]
    first, second = (
        next(
            (seen for part in parts if (seen := says_present(part, ClassRef(i))) is not None), None
        )
        for i in (FIRST, SECOND)
    )
    if first is None or second is None or (first and second):
        return None
    return frozenset({FIRST if first else SECOND if second else TIED})
