"""A sentence as words and marks, with each quantity and each class asked about as one token."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from skytally.qa.judge.prose import stem
from skytally.qa.judge.rules.numbers import Span, span_at


@dataclass(frozen=True)
class Named:
    """One of the question's classes, by its place in the question."""

    index: int


Token = str | Span | Named
_Spellings = dict[str, list[tuple[tuple[str, ...], Named]]]


def wordset(text: str) -> frozenset[Token]:
    return frozenset(text.split())


NEGATIONS = wordset("no not none never neither nor without lacks lack lacking devoid")
GLUE = wordset(
    """a an the any some no not of in on at to for from by with within near next along around
    across between and or but than as is are was were be been being it they them there that which
    can could may might appear appears seem seems visible present seen shown here total overall
    altogether each if so based i more fewer less only these those this"""
)
_PLAIN_ADJECTIVES = wordset("distinct separate individual different such main clear")
_TOKEN = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?[^\W_]*|[^\W_]+(?:'\w+)?|\S")
_CONTRACTION = re.compile(r"n't\b|(?<=\bcan)not\b")
_CLAUSE_ENDS = wordset("; but however although though while whereas only just")
# What models call the classes of the common aerial data sets.
_OTHER_NAMES = {
    "agriculture": "farmland, cropland, field, farm",
    "airplane": "plane, aircraft, jet",
    "barren": "bare",
    "building": "house, structure",
    "forest": "woodland, wooded",
    "harbor": "harbour, marina, port",
    "large vehicle": "truck, bus",
    "plane": "airplane, aeroplane, aircraft, jet",
    "road": "street, roadway, highway",
    "ship": "boat, vessel",
    "small vehicle": "car",
    "soccer ball field": "soccer field, football field",
    "baseball diamond": "baseball field",
    "ground track field": "running track, track field",
    "vehicle": "car, truck, bus",
    "water": "pond, lake, river, waterbody",
}


@lru_cache(maxsize=1024)
def tokens(sentence: str, names: tuple[str, ...], loosely: bool = False) -> list[Token]:
    """`loosely`, "courts" alone is also "tennis courts", though "squash courts" is not."""
    words = _split(sentence)
    stems, found, start = [stem(word) for word in words], list[Token](), 0
    strict, loose = _spellings(names, False), _spellings(names, loosely)
    while start < len(words):
        qualified = loosely and found and is_content(found[-1])
        spellings = strict if qualified and found[-1] not in _PLAIN_ADJECTIVES else loose
        token, length = (
            _name_at(stems, start, spellings) or span_at(words, start) or (words[start], 1)
        )
        found.append(token)
        start += length
    return found


def is_content(token: Token) -> bool:
    return isinstance(token, str) and token[0].isalpha() and token not in GLUE


def clauses(sentence: Sequence[Token]) -> Iterator[list[Token]]:
    clause: list[Token] = []
    for index, token in enumerate(sentence):
        new_subject = (
            token in ("there", "it", "i") and index and sentence[index - 1] in (",", "and")
        )
        if token in _CLAUSE_ENDS or new_subject:
            yield clause
            clause = []
        clause.append(token)
    yield clause


def _split(text: str) -> list[str]:
    """A hyphen between words is a space, so "two-story" is told by its second word."""
    words = _TOKEN.findall(_CONTRACTION.sub(" not", text.lower()))
    return [
        word
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
        if not (word == "-" and before.isalpha() and after.isalpha())
    ]


def _name_at(stems: list[str], start: int, spellings: _Spellings) -> tuple[Named, int] | None:
    for spelling, named in spellings.get(stems[start], ()):
        if tuple(stems[start : start + len(spelling)]) == spelling:
            return named, len(spelling)
    return None


@lru_cache(maxsize=4096)
def _spellings(names: tuple[str, ...], loosely: bool) -> _Spellings:
    """Under their first stems, and longest first."""
    own = [_stems(name.replace("_", " ")) for name in names]
    others = {_stems(name): known.split(", ") for name, known in _OTHER_NAMES.items()}
    meanings: dict[tuple[str, ...], set[int]] = {}
    for index, name in enumerate(own):
        shorter = [name[-1:]] if loosely else []
        if loosely and len(names) > 1:
            shorter.append(name[:1])  # "more small than large ones"
        for spelling in (*map(_stems, others.get(name, ())), *shorter):
            meanings.setdefault(spelling, set()).add(index)
    meanings |= {name: {index} for index, name in enumerate(own)}
    spellings: _Spellings = {}
    for spelling in sorted(meanings, key=len, reverse=True):
        if spelling and len(meanings[spelling]) == 1:
            spellings.setdefault(spelling[0], []).append((spelling, Named(*meanings[spelling])))
    return spellings


def _stems(name: str) -> tuple[str, ...]:
    return tuple(map(stem, _split(name)))
