"""Whether a text says yes or no."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from skytally.qa.judge.rules.tokens import (
    NEGATIONS,
    ClassRef,
    Sentence,
    Span,
    Token,
    clauses,
    is_content,
    token_set,
    tokens,
)

_OPENING = re.compile(
    r"(?:[^,:]{0,60}[,:] |(?:the|my) (?:\w+ )?answer is |i (?:would say|think) )??"
    r"(?:(?P<yes>yes|yeah|yep|no (?:doubt|question)|(?:true|correct|indeed|absolutely|certainly"
    r"|present|affirmative|probably|it does|i think so)(?= ?(?:$|[,.!])))"
    r"|(?:no|nope|none|false|absent|negative|not (?:really|entirely|exactly|at all|that i can see)"
    r"|probably not|it does(?: not|n't)|i do(?: not|n't) think so)"
    r"(?= ?(?:$|[-,.!;:(]))"
    r"|no(?= (?:there|it|the|i|they)\b))\b",
    re.IGNORECASE,
)
_BOTH = re.compile(r"\b(?:yes(?: and | or | ?/ ?|,? )no|no(?: and | or | ?/ ?|,? )yes)\b[.!,]?$")
_DOUBT = token_set(
    """whether if determine tell sure certain unclear uncertain impossible difficult hard unable
    maybe perhaps might may possibly possible know confirm say sorry would could typically usually
    generally like resemble resembles resembling rather instead"""
)
_OF_COUNTING = token_set("count counted number way exact precise enough")
_ABSENT = token_set("absent missing none")
_THERE = token_set("there there's image see")
_NOT_ALL = token_set("other additional further more much")
_SHOWING = token_set(
    """there there's see shows show contains contain has have includes features depicts indicates
    including with visible present seen"""
)
_NO_KIND = NEGATIONS | token_set(
    """clear obvious distinct identifiable discernible apparent noticeable recognizable significant
    actual such see show contain have include depict feature find identify detect spot"""
)
_TRACES = token_set(
    "sign signs trace traces evidence indication indications presence instances free devoid"
)
_AS_IF = token_set("nowhere nothing absence fail fails empty hardly barely lack cannot former")
_FOR_A_CLASS = token_set("parking hangar hangars stand stands lane lanes terminal yard")
_BARE_NAME = 3
"""The most tokens of an answer that is only a class's name."""
_OF_THE_WHOLE = token_set("image picture scene actually")


def read_presence(sentences: Sequence[Sentence], names: tuple[str, ...]) -> bool | None:
    """Return whether the text says that the class is present; `None` for neither or both."""
    if not sentences or _BOTH.search(sentences[0].text.lower()):
        return None
    said = [tokens(sentence.text, names) for sentence in sentences if not sentence.listed]
    answer = yes_or_no(sentences)
    if answer is None:
        if yes_or_no(sentences[:1]) is not None:
            return None
        answer = _implied(sentences, names)
    # "Yes, there are no ships."
    outright = {
        says_present(clause)
        for sentence in said
        for clause in clauses(sentence)
        if _is_outright(clause)
    }
    return None if (not answer) in outright else answer


def yes_or_no(sentences: Sequence[Sentence]) -> bool | None:
    """Return the yes or no that sentences open with, or `None` if there is none or they differ."""
    openings = (_OPENING.match(sentence.text) for sentence in sentences if not sentence.listed)
    answers = {bool(opening["yes"]) for opening in openings if opening}
    return answers.pop() if len(answers) == 1 else None


def says_present(clause: Sequence[Token], named: ClassRef | None = None) -> bool | None:
    """Return whether a clause affirms `named`, or its first class; `None` if unclear."""
    places = (i for i, t in enumerate(clause) if isinstance(t, ClassRef) and named in (None, t))
    place = next(places, None)
    if place is None or is_doubtful(clause):
        return None
    before, after = list(clause[:place]), clause[place + 1 : place + 5]
    if before[1:2] == [","]:
        del before[:2]  # an opening "No,"
    if _NOT_ALL.intersection(before[-2:]) or {"doubt", "question"}.intersection(before):
        return None
    if before and isinstance(before[-1], Span) and not before[-1].vague:
        return before[-1].high > 0
    denied_after = _ABSENT.intersection(after) or (
        "not" in after and after[0] in ("are", "is", "do", "does", "can", "ca")
    )
    if NEGATIONS.intersection(before) or denied_after or before[-2:] == ["free", "of"]:
        # "No large ships" denies only a kind.
        is_a_kind = before and is_content(before[-1]) and before[-1] not in _NO_KIND
        is_a_lack = before[-1:] == ["of"] and before[-2] not in _TRACES
        return None if (is_a_kind or is_a_lack) and not denied_after else False
    # To name a class is not yet to say that it is there.
    is_shown = before[-1:] in (["a"], ["an"]) or not _SHOWING.isdisjoint(clause)
    is_shown &= _AS_IF.isdisjoint(clause) and not (after and after[0] in _FOR_A_CLASS)
    is_bare = len(clause) <= _BARE_NAME and not any(map(is_content, clause))
    return True if is_shown or is_bare else None


def is_doubtful(clause: Sequence[Token]) -> bool:
    """Return whether a clause hedges. "I can't count the ships" does: it doesn't deny them."""
    negated = list(dropwhile(lambda token: token not in NEGATIONS, clause))
    return bool(
        _DOUBT.intersection(clause)
        or _OF_COUNTING.intersection(negated)
        or negated[:2] == ["not", "clear"]
    )


def _implied(sentences: Sequence[Sentence], names: tuple[str, ...]) -> bool | None:
    for loosely in (False, True):
        parts = [part for s in sentences for part in clauses(tokens(s.text, names, loosely))]
        if signs := set(map(says_present, parts)) - {None}:
            return signs.pop() if len(signs) == 1 else None
    return _without_a_name(tokens(sentences[0].text, names), bool(names))


def _without_a_name(sentence: Sequence[Token], has_names: bool) -> bool | None:
    """Read a sentence that names no class, such as "3", "There are none" or "I don't see any"."""
    nouns = {token for token in sentence if is_content(token)}
    nouns -= _THERE | _OF_THE_WHOLE | NEGATIONS | {"do", "ca"}
    if is_doubtful(sentence) or (nouns and (has_names or sentence[0] != "there")):
        return None
    if spans := [token for token in sentence if isinstance(token, Span)]:
        return spans[0].high > 0
    return NEGATIONS.isdisjoint(sentence) if "there" in sentence or "any" in sentence else None


def _is_outright(clause: Sequence[Token]) -> bool:
    """Return whether a clause is about the class in the whole image, not a kind or a corner."""
    rest = {token for token in clause if is_content(token)}
    is_a_statement = not _THERE.isdisjoint(clause) or clause[:1] == ["but"]
    return is_a_statement and rest <= _THERE | _OF_THE_WHOLE | {"yes", "do"}
