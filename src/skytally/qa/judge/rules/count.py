"""The count that a text gives, among all the numbers in it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from operator import add

from skytally.qa.judge.rules.presence import read_presence
from skytally.qa.judge.rules.tokens import (
    ClassRef,
    Sentence,
    Span,
    Token,
    exactly,
    is_content,
    stem,
    stems,
    token_set,
    tokens,
)

Readings = tuple[Span, ...]
"""The counts that a text can be read as. Empty if it gives no count."""

_LONGEST_PHRASE = 7
_GENERIC = frozenset(stems("area patch region section instance object item thing"))
_MEASURES = frozenset(
    stems(
        "percent meter metre m km feet mile acre hectare square pixel degree story storey lane way "
        "x time third half type kind category row group cluster side end corner"
    )
)
_SIZES = token_set("large larger big small smaller tiny medium long short tall")
_SUBJECTS = token_set("there i image number count")
_NOT_BEFORE = token_set("the each every this that another which no not step figure row section / .")
_CONCLUDING = token_set("total totaling totalling altogether therefore thus final answer =")
_OPENS_A_CONCLUSION = token_set("so overall actually wait correction")
_BEFORE_A_BARE_ONE = token_set("is are only just exactly see count of : ( =")


@dataclass(frozen=True)
class Mention:
    """A number in a text that counts objects."""

    span: Span
    about: ClassRef | bool
    """The class that it counts; else `True` if it has no noun of its own, or a generic one."""
    sentence: int
    listed: bool
    concluding: bool
    after_and: bool


def read_count(sentences: Sequence[Sentence], names: tuple[str, ...]) -> Readings:
    """Read how many objects of the class in `names` a text gives."""
    vague: Readings = ()
    denied = read_presence(sentences, names) is False
    for loosely in (False, True):
        found = [m for m in mentions(sentences, names, loosely) if m.about or not names]
        numbers = [mention for mention in found if not mention.span.vague]
        named = [mention.span for mention in found if isinstance(mention.about, ClassRef)]
        if any(not span.vague for span in named) or (numbers and loosely and not denied):
            return _combine(numbers)
        vague = vague or tuple(named[:1])
    if denied:
        return (exactly(0),)
    return vague or _implied_one(sentences, names)


def read_total(sentences: Sequence[Sentence], names: tuple[str, ...]) -> Readings:
    """Read the total that a text gives for the classes in `names`, or for all objects."""
    found = [mention for mention in mentions(sentences, names) if not mention.span.vague]
    wholes = [mention for mention in found if mention.about is True and not mention.listed]
    if concluding := [mention for mention in found if mention.concluding]:
        return (concluding[-1].span,)
    if wholes:
        return _combine(wholes)
    parts = [mention for mention in found if isinstance(mention.about, ClassRef) or not names]
    if not parts:
        return read_count(sentences, names) if names else read_count(sentences, ("objects",))
    if len(parts) == 1 and not parts[0].listed and names:
        return (parts[0].span,)  # "12 ships and planes"
    complete = len(names) == len(parts) == len({mention.about for mention in parts})
    return (_sum(parts) if complete else Span(_sum(parts).low, math.inf),)


def mentions(
    sentences: Sequence[Sentence], names: tuple[str, ...], loosely: bool = False
) -> Iterator[Mention]:
    for number, sentence in enumerate(sentences):
        said = tokens(sentence.text, names, loosely)
        found = [
            (place, token, about)
            for place, token in enumerate(said)
            if isinstance(token, Span)
            and (about := _what_is_counted(said, place, names)) is not None
        ]
        exact = [(place, about) for place, span, about in found if not span.vague]
        result = _conclusion(said, exact)
        for place, span, about in found:
            after_and = said[place - 1 : place] in (["and"], ["plus"])
            yield Mention(span, about, number, sentence.listed, place == result, after_and)


def _what_is_counted(
    said: Sequence[Token], place: int, names: tuple[str, ...]
) -> ClassRef | bool | None:
    """Return `Mention.about` for the number at `place`, or `None` if it counts no objects."""
    before, after = said[max(0, place - 3) : place], said[place + 1 : place + _LONGEST_PHRASE]
    if after[1:2] == [","] and after[0] in _SIZES:
        after = [after[0], *after[2:]]  # "four large, white ships"
    phrase = list(takewhile(_is_in_a_noun_phrase, after[1:] if after[:1] == ["-"] else after))
    kind = list(takewhile(lambda token: isinstance(token, str), phrase))
    nouns = {stem(word) for word in kind if isinstance(word, str) and word != "of"}
    if after[:1] == ["%"] or nouns & _MEASURES or _NOT_BEFORE.intersection(before[-1:]):
        return None
    if after[:2] == ["of", "the"]:
        return None
    if len(kind) < len(phrase) and isinstance(named := phrase[len(kind)], ClassRef):
        return named
    if nouns and _SIZES.issuperset(kind):
        # "Three large and two small ships", where size may be what tells the classes apart.
        sizes = [_SIZES.intersection(stems(name)) for name in names]
        sized = (ClassRef(index) for index, size in enumerate(sizes) if size == set(kind))
        return next(sized, not any(sizes))
    if nouns:
        return bool(nouns & _GENERIC) and "of" not in kind
    if len(before) > 1 and before[-1] in (":", "(", "="):
        if isinstance(label := before[-2], ClassRef):
            return label
        if isinstance(label, str) and is_content(label) and label.endswith("s"):
            return stem(label) in _GENERIC
    # "One is on the left."
    is_a_pronoun = said[place] == exactly(1) and any(map(is_content, after))
    return None if is_a_pronoun and _BEFORE_A_BARE_ONE.isdisjoint(before[-1:]) else True


def _is_in_a_noun_phrase(token: Token) -> bool:
    return is_content(token) or isinstance(token, ClassRef) or token in ("of", "visible", "more")


def _conclusion(said: Sequence[Token], found: list[tuple[int, ClassRef | bool]]) -> int | None:
    """Return the position of the number that the sentence offers as its conclusion."""
    places = [place for place, _ in found]
    cues = [
        place
        for place, token in enumerate(said)
        if token in _CONCLUDING
        or (place == 0 and token in _OPENS_A_CONCLUSION and _SUBJECTS.intersection(said))
        or (token == "all" and said[place - 1] == "in")
        or (token in ("makes", "making", "gives") and said[place - 1] in ("that", "which", ","))
    ]
    if not cues or not places:
        return None
    cue = cues[-1]
    earlier = [place for place in places if place < cue]
    later = [(place, about) for place, about in found if place > cue]
    if earlier and (not later or said[cue - 1] == "in" or _is_cue_for(said, earlier[-1], cue)):
        return earlier[-1]  # "12 in total: 5 ships and 7 planes"
    # "So there are 5 ships and 7 planes" concludes with no one number.
    if len(later) > 1 and said[later[1][0] - 1] == "and":
        return None
    return later[0][0]


def _is_cue_for(said: Sequence[Token], number: int, cue: int) -> bool:
    """Return whether a cue marks the number before it: "12 ships total", but not "5 + 7 = 12"."""
    return said[cue] != "=" and all(map(_is_in_a_noun_phrase, said[number + 1 : cue]))


def _combine(found: Sequence[Mention]) -> Readings:
    """Decide whether several numbers are a total and its parts, parts to add, or rival counts."""
    if concluding := [mention for mention in found if mention.concluding]:
        return (concluding[-1].span,)
    prose = [mention for mention in found if not mention.listed]
    if not prose:
        # A list may have been cut off, so its sum is the least that the answer would have been.
        return (found[0].span,) if len(found) == 1 else (Span(_sum(found).low, math.inf),)
    first = next((mention for mention in prose if isinstance(mention.about, ClassRef)), prose[0])
    if prose[0].sentence < first.sentence or first.after_and:
        first = prose[0]
    beside = [
        mention for mention in prose[prose.index(first) + 1 :] if mention.sentence == first.sentence
    ]
    later = [
        mention
        for mention in prose
        if mention.sentence > first.sentence and mention.about == first.about
    ]
    count = first.span
    # Numbers that follow are its parts, unless they are joined to it or come to more.
    if beside and (beside[0].after_and or _sum(beside).low > count.high):
        count = _sum([first, *beside])
    if larger := [mention for mention in later if mention.span.low > count.high]:
        return count, larger[-1].span, count + _sum(later)
    return (count,)


def _sum(found: Sequence[Mention]) -> Span:
    return reduce(add, (mention.span for mention in found))


def _implied_one(sentences: Sequence[Sentence], names: tuple[str, ...]) -> Readings:
    """Read "There is a bridge" as a count of 1, if nothing speaks of another."""
    said = [token for sentence in sentences for token in tokens(sentence.text, names)]
    places = [place for place, token in enumerate(said) if isinstance(token, ClassRef)]
    if len(places) != 1 or not read_presence(sentences, names):
        return ()
    opening = [token for token in said[: places[0]] if not is_content(token)][-3:]
    is_one = opening[-1:] in (["a"], ["an"]) and not {"is", "only", "just"}.isdisjoint(opening)
    return (exactly(1),) if is_one and "there" in opening else ()
