"""The count that a text gives, among all the numbers in it."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, takewhile
from operator import add
from typing import NamedTuple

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
_NOT_BEFORE = token_set("the each every this that another no not step figure row section / .")
_CONCLUDING = token_set("total totaling totalling altogether therefore thus final answer =")
_OPENS_A_CONCLUSION = token_set("so overall")
_ADDING = token_set("more another additional other others extra plus further also")
_NO_NOUNS = _ADDING | {"of", "visible"}
_REVISING = token_set(
    """but however though although actually wait correction initially first instead rather maybe
    perhaps possibly probably likely or if except excluding minus mean"""
)
_OR_MORE = re.compile(
    r"\b(?:(?:possibly|maybe|perhaps|probably|likely|if not|or) (?:even |a few )?more"
    r"|at (?:the |a )?(?:very )?(?:least|minimum))\W*$",
    re.IGNORECASE,
)
_IN_EACH = re.compile(r"\b(?:in|on|at) each\b|\bper\b", re.IGNORECASE)
_PLACING = token_set("in on at near along by beside next around to")
_PICTURE = token_set("image picture photo photograph scene view total all")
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
    placed: bool
    """Whether a place follows it, so that there may be more elsewhere."""

    def includes(self, other: "Mention") -> bool:
        return other.span.low <= self.span.low


class Count(NamedTuple):
    """The counts that a text can be read as. It is `sure` of one, or else gives none or several."""

    spans: tuple[Span, ...] = ()
    sure: bool = False
    implied: tuple[int, ...] = ()
    """Counts that it may mean, where only arithmetic could tell: a sum of its numbers, say."""


def doubted(count: Count, sentences: Sequence[Sentence]) -> Count:
    """Return every number in the text as a possible reading."""
    said = (token for sentence in sentences for token in tokens(sentence.text, ()))
    stated = [*count.spans, *(token for token in said if isinstance(token, Span))]
    implied = count.implied + tuple(abs(a.low - b.low) for a, b in pairwise(stated))
    return Count(tuple(dict.fromkeys(stated)), implied=implied)


def read_count(sentences: Sequence[Sentence], names: tuple[str, ...]) -> Count:
    """Read how many objects of the class in `names` a text gives."""
    vague = list[Span]()
    denied = read_presence(sentences, names) is False
    for loosely in (False, True):
        found = [m for m in mentions(sentences, names, loosely) if m.about or not names]
        numbers = [mention for mention in found if not mention.span.vague]
        is_named = any(isinstance(mention.about, ClassRef) for mention in numbers)
        if is_named or (numbers and loosely and not denied):
            count = _combine(numbers, sentences, names)
            first = sentences[numbers[0].sentence].text
            if count.sure and _OR_MORE.search(first):
                return _sure(Span(count.spans[0].low, math.inf))
            if count.sure and _IN_EACH.search(first):  # of an unknown number of parts
                return Count(implied=tuple(count.spans[0].low * parts for parts in range(1, 25)))
            return count
        vague += [mention.span for mention in found if mention.span.vague]
    if denied:
        return _sure(exactly(0))
    # It may list the objects one by one, or call them by a name that is unknown here.
    items = sum(sentence.listed for sentence in sentences)
    others = [m.span for m in mentions(sentences, names) if m.span.is_exact]
    if vague and not items and not others:
        return _sure(vague[0])
    return Count(tuple(others), implied=(items,) if items else ())


def read_total(sentences: Sequence[Sentence], names: tuple[str, ...]) -> Count:
    """Read the total that a text gives for the classes in `names`, or for all objects."""
    found = [mention for mention in mentions(sentences, names) if not mention.span.vague]
    wholes = [mention for mention in found if mention.about is True and not mention.listed]
    # "9 ships in total and 2 harbors" concludes only on the ships.
    is_split = len({mention.about for mention in found if mention.about is not True}) > 1
    if concluding := [m for m in found if m.concluding and (m.about is True or not is_split)]:
        return _sure(concluding[-1].span)
    if wholes:
        return _combine(wholes, sentences, names)
    parts = [mention for mention in found if isinstance(mention.about, ClassRef) or not names]
    if not parts:
        return read_count(sentences, names or ("objects",))
    if len(parts) == 1 or len(names) == len(parts) == len({mention.about for mention in parts}):
        return _sure(_sum(parts))  # one part alone is as in "12 ships and planes"
    totals = () if parts[-1].after_and else (parts[0].span.low, parts[-1].span.low)
    return Count(implied=(_sum(parts).low, *totals))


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
            placed = _is_placed(said[place + 1 : place + _LONGEST_PHRASE + 3])
            yield Mention(span, about, number, sentence.listed, place == result, after_and, placed)


def _is_placed(after: Sequence[Token]) -> bool:
    phrase = list(takewhile(lambda token: token not in (",", ":", ".", "(", "and"), after))
    return not _PLACING.isdisjoint(phrase) and _PICTURE.isdisjoint(phrase)


def _what_is_counted(
    said: Sequence[Token], place: int, names: tuple[str, ...]
) -> ClassRef | bool | None:
    """Return `Mention.about` for the number at `place`, or `None` if it counts no objects."""
    before, after = said[max(0, place - 3) : place], said[place + 1 : place + _LONGEST_PHRASE]
    if after[1:2] == [","] and after[0] in _SIZES:
        after = [after[0], *after[2:]]  # "four large, white ships"
    phrase = list(takewhile(_is_in_a_noun_phrase, after[1:] if after[:1] == ["-"] else after))
    kind = list(takewhile(lambda token: isinstance(token, str), phrase))
    nouns = {stem(word) for word in kind if isinstance(word, str) and word not in _NO_NOUNS}
    if after[:1] == ["%"] or nouns & _MEASURES or _NOT_BEFORE.intersection(before[-1:]):
        return None
    if after[:2] == ["of", "the"]:
        return None
    if after[:1] == ["are"] and after[1:] and isinstance(after[1], ClassRef):
        return after[1]
    if len(kind) < len(phrase) and isinstance(named := phrase[len(kind)], ClassRef):
        return named
    if "ones" in kind:
        return True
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
        or (
            place == 0
            and token in _OPENS_A_CONCLUSION
            and (len(said) < 5 or _SUBJECTS.intersection(said))
        )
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


def _combine(
    found: Sequence[Mention], sentences: Sequence[Sentence], names: tuple[str, ...]
) -> Count:
    """Read numbers as a conclusion, as parts to add, or as a total and its parts; or else don't."""
    if concluding := [mention for mention in found if mention.concluding]:
        last = concluding[-1]
        # "Total objects: 10" may take in the other things that it has counted.
        has_others = any(mention.about is False for mention in mentions(sentences, names))
        if last.about is not True or not has_others or last is found[0]:
            return _sure(last.span)
        return doubted(Count(), sentences)
    prose = [mention for mention in found if not mention.listed]
    named = next((mention for mention in prose if isinstance(mention.about, ClassRef)), None)
    if named and named.sentence == prose[0].sentence and not named.after_and:
        prose = prose[prose.index(named) :]  # as in "In 2019, there were 4 ships"
    first, *rest = prose or found
    each = (tokens(s.text, names) for s in sentences[first.sentence :] if not s.listed)
    with_numbers = (said for said in each if "another" in said or any(map(_is_a_number, said)))
    said = [token for sentence in with_numbers for token in sentence]
    start = said.index(first.span) + 1 if prose else len(said)
    later = said[start:]
    others, adds = list[int](), False
    for place, token in enumerate(later, start):
        around = said[max(0, place - 3) : place + 3]
        is_added = not _ADDING.isdisjoint(around) and "the" not in said[place - 2 : place]
        if token == "another" and exactly(1) not in later:
            others, adds = [*others, 1], True
        # A pronoun counts too: in "4 ships, but one is a pier", the one changes the four.
        elif isinstance(token, Span) and not token.vague:
            counts_another_thing = _what_is_counted(said, place, names) is False
            if not counts_another_thing or not _ADDING.isdisjoint(around[-2:-1]):
                others, adds = [*others, token.low], adds or is_added
    revises = bool(others) and not _REVISING.isdisjoint(said)

    items = sum(sentence.listed for sentence in sentences)
    if not prose and len(found) in (1, items):
        return _sure(_sum(found))
    if prose and not revises:
        side_by_side = rest and rest[-1].after_and and rest[-1].sentence == first.sentence
        are_places = all(mention.placed for mention in prose) and {"is", "are"}.isdisjoint(later)
        if side_by_side and (adds or are_places):
            return _sure(_sum(prose))
        is_joined = rest and rest[0].after_and and rest[0].sentence == first.sentence
        are_parts = not (first.placed or is_joined) and all(map(first.includes, rest))
        stands_alone = len(sentences[first.sentence].text.split()) == 1
        if (stands_alone or not adds) and (not rest or are_parts):
            return _sure(first.span)
    changed = (first.span.low + sign * number for number in others for sign in (1, -1))
    stated = tuple(dict.fromkeys(mention.span for mention in prose or found))
    implied = (_sum(prose or found).low, items, *others, *changed)
    if revises and len(stated) > 1 and not adds:
        return Count(stated, implied=implied)
    return Count(implied=(*(span.low for span in stated if span.is_exact), *implied))


def _is_a_number(token: Token) -> bool:
    return isinstance(token, Span) and not token.vague


def _sure(span: Span) -> Count:
    return Count((span,), sure=True)


def _sum(found: Sequence[Mention]) -> Span:
    return reduce(add, (mention.span for mention in found))
