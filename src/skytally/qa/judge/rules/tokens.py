"""Splitting an answer into sentences and tokens. A quantity or a class name is one token."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from skytally.core.labels import label_key
from skytally.qa.text import NUMBER_WORDS, TENS, WORD

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_IDIOMS = {
    ("half", "a", "dozen"): 6,
    ("a", "half", "dozen"): 6,
    ("a", "pair", "of"): 2,
    ("a", "trio", "of"): 3,
    ("not", "a", "single"): 0,
    ("a", "single"): 1,
    ("one", "single"): 1,
    ("a", "lone"): 1,
}
_VAGUE = {
    **dict.fromkeys(("several", "multiple", "few", "couple", "handful", "various"), 2),
    **dict.fromkeys(("many", "numerous", "lots", "lot", "plenty", "countless"), 3),
    **{"dozens": 13, "hundreds": 101, "thousands": 1001},
}
_ABOVE = (("more", "than"), ("greater", "than"), ("in", "excess", "of"), ("over",), (">",))
_BELOW = (("fewer", "than"), ("less", "than"), ("under",), ("<",))
_UP_TO = (
    ("no", "more", "than"),
    ("at", "most"),
    ("up", "to"),
    ("a", "maximum", "of"),
    ("≤",),
    ("\\", "leq"),
)
_FROM = (
    ("no", "fewer", "than"),
    ("no", "less", "than"),
    ("at", "least"),
    ("upwards", "of"),
    ("a", "minimum", "of"),
    ("minimum",),
    ("≥",),
    ("\\", "geq"),
    (">", "="),
)
_BOUNDS: dict[tuple[str, ...], Callable[[int], "Span"]] = {
    **dict.fromkeys(_ABOVE, lambda number: Span(number + 1, math.inf)),
    **dict.fromkeys(_FROM, lambda number: Span(number, math.inf)),
    **dict.fromkeys(_BELOW, lambda number: Span(0, number - 1)),
    **dict.fromkeys(_UP_TO, lambda number: Span(0, number)),
}
_OPENERS = {
    *NUMBER_WORDS,
    *_VAGUE,
    *(phrase[0] for phrase in (*_IDIOMS, *_BOUNDS)),
    "between",
}
_MOST_WORDS = 24
_HUGE = 10**18

_MARKUP = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2013": "-", "\u2014": ", ", "_": " "}
    | dict.fromkeys('*`#"\u201c\u201d{}$')
)
_BULLET = re.compile(r"[\s*#]{0,12}(?:[-*•]|\d{1,2}[.)])\s+(?=\S)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!approx\.)(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.) ")
_SPEAKER = re.compile(r"(?:assistant|(?:short )?answer|a): ?", re.IGNORECASE)
_PREAMBLE = re.compile(
    r"(?:based on|looking at|from|in) (?:the|this) (?:\w+ )?(?:image|view|picture)(?: provided)?, "
    r"|yes, i can (?:see|view) (?:the|this|your) (?:image|picture)(?:[.,] ?|$)",
    re.IGNORECASE,
)
_CHATTER = re.compile(
    r"(?:(?:okay|ok|sure|alright|certainly)\b[,.!]? ?)?"
    r"(?:$|let's |let me |here(?:'s| is) (?:an? |what |how |my |why).*:$|if you |feel free)",
    re.IGNORECASE,
)
_ENDING = re.compile(r"(?<=\w{5})(?:al|ed|e)$")

_TOKEN = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?[^\W_]*|[^\W_]+(?:'\w+)?|\S")
_CONTRACTION = re.compile(r"n't\b|(?<=\bcan)not\b")
# What models call the classes of the common aerial data sets.
_SYNONYMS = {
    "agriculture": "farmland, cropland, field, farm",
    "airplane": "plane, aircraft, jet",
    "agricultural land": "agriculture, farmland, cropland, field, farm",
    "barren": "bare",
    "barren land": "barren, bare",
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
    "water": "pond, lake, river, stream, waterbody",
}


@dataclass(frozen=True)
class Span:
    """The range of counts that a phrase allows."""

    low: int
    high: float
    vague: bool = False
    """The phrase has no number, as in "several"."""

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"{self.low} or more"
        return str(self.low) if self.is_exact else f"{self.low} to {self.high}"


def exactly(count: int) -> Span:
    return Span(count, count)


def span_at(words: Sequence[str], start: int) -> tuple[Span, int] | None:
    """Parse the quantity at `start`, and return it with its length in words."""
    if words[start] not in _OPENERS and not words[start][0].isdecimal():
        return None
    ahead = tuple(words[start : start + _MOST_WORDS])
    if ahead[0] in _VAGUE:
        if ahead[1:2] and ahead[1] in _SCALES:
            return Span(2 * _SCALES[ahead[1]], math.inf, vague=True), 2
        return Span(_VAGUE[ahead[0]], math.inf, vague=True), 1
    return _parse_bound(ahead) or _parse_range(ahead)


def _parse_bound(words: tuple[str, ...]) -> tuple[Span, int] | None:
    for phrase, span_of in _BOUNDS.items():
        if words[: len(phrase)] == phrase and (number := _parse_number(words[len(phrase) :])):
            return span_of(number[0]), len(phrase) + number[1]
    return None


def _parse_range(words: tuple[str, ...]) -> tuple[Span, int] | None:
    between = words[0] == "between"
    if not (first := _parse_number(words[between:])):
        return None
    low, end = first[0], between + first[1]
    links = ("and", "to", "-") if between else ("to", "or", "-", "~")
    if words[end : end + 1] and words[end] in links and (second := _parse_number(words[end + 1 :])):
        return Span(min(low, second[0]), max(low, second[0])), end + 1 + second[1]
    if between:
        return None
    if words[end : end + 2] == ("or", "more"):
        return Span(low, math.inf), end + 2
    if words[end : end + 2] in (("or", "fewer"), ("or", "less")):
        return Span(0, low), end + 2
    if words[end : end + 1] == ("±",) and (second := _parse_number(words[end + 1 :])):
        return Span(max(0, low - second[0]), low + second[0]), end + 1 + second[1]
    if words[end : end + 1] == ("+",) and not _parse_number(words[end + 1 :]):
        return Span(low, math.inf), end + 1
    return exactly(low), end


def _parse_number(words: tuple[str, ...]) -> tuple[int, int] | None:
    for idiom, value in _IDIOMS.items():
        if words[: len(idiom)] == idiom:
            return value, len(idiom)
    if words and words[0][0].isdecimal():
        return _parse_digits(words)
    if words[:1] == ("a",) and words[1:2] and words[1] in _SCALES:
        words = ("one", *words[1:])
    return _parse_words(words) if words and words[0] in NUMBER_WORDS else None


def _parse_digits(words: tuple[str, ...]) -> tuple[int, int] | None:
    scale = _SCALES.get(words[1], 1) if words[1:] else 1
    digits = words[0].replace(",", "")
    if not digits.replace(".", "", 1).isdecimal():
        return None
    value = min(float(digits) * scale, _HUGE)
    return (int(value), 1 + (scale > 1)) if value == int(value) else None


def _parse_words(words: tuple[str, ...]) -> tuple[int, int]:
    total, group, end = 0, NUMBER_WORDS[words[0]], 1
    for index, word in enumerate(words[1:], 1):
        last = words[end - 1]
        if word in _SCALES and index == end:
            group *= _SCALES[word]
            if _SCALES[word] >= 1000:
                total, group = total + group, 0
        elif word in NUMBER_WORDS and (
            last in _SCALES or (last in TENS and NUMBER_WORDS[word] < 10)
        ):
            group += NUMBER_WORDS[word]
        elif index == end and (word == "-" or (word == "and" and last in _SCALES)):
            continue
        else:
            break
        end = index + 1
    return total + group, end


class Sentence(NamedTuple):
    text: str
    listed: bool
    """Whether it is a list item, and so about a part of the whole."""


def statements(text: str, question: str = "") -> list[Sentence]:
    """Return a text's sentences, without markup, chatter, questions or echoes of `question`."""
    found, asked = [], WORD.findall(question.lower())
    for line in text.splitlines():
        bullet = _BULLET.match(line)
        plain = " ".join(line[bullet.end() if bullet else 0 :].translate(_MARKUP).split())
        for sentence in _SENTENCE_END.split(plain):
            for opening in (_SPEAKER, _PREAMBLE):
                if match := opening.match(sentence):
                    sentence = sentence[match.end() :]
            said = WORD.findall(sentence.lower())
            if said and said != asked and sentence[-1] != "?" and not _CHATTER.match(sentence):
                found.append(Sentence(sentence, bullet is not None))
    return found


def stems(text: str) -> list[str]:
    return [stem(word) for word in WORD.findall(text.lower())]


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Return a rough stem, which is the same for "forests" and "forested"."""
    return _ENDING.sub("", label_key(word)) if word.isalpha() and len(word) < 40 else word


@dataclass(frozen=True)
class ClassRef:
    """One of the question's classes, by its place in the question."""

    index: int


Token = str | Span | ClassRef
_Spellings = dict[str, list[tuple[tuple[str, ...], ClassRef]]]


def token_set(text: str) -> frozenset[Token]:
    return frozenset(text.split())


NEGATIONS = token_set("no not none never neither nor without lacks lack lacking devoid")
_FUNCTION_WORDS = token_set(
    """a an the any some no not of in on at to for from by with within near next along around
    across between and or but than as is are was were be been being it they them there that which
    can could may might appear appears seem seems visible present seen shown here total overall
    altogether each if so based i more fewer less only these those this"""
)
_PLAIN_ADJECTIVES = token_set("distinct separate individual different such main clear")
_PLAIN_WORDS = frozenset(
    stems(
        """yes none see count make meant mean just exactly actually indeed clearly mostly mainly
        entirely about around approximately roughly image picture lie located situated positioned
        found sit part side half portion cover take up top upper north northern bottom lower south
        southern left west western right east eastern above below beneath under underneath higher
        over greater quarter fourth one percent most majority rather instead
        although though do there's it's"""
    )
)
_CLAUSE_ENDS = token_set("; but however although though while whereas only just so because")


@lru_cache(maxsize=1024)
def tokens(sentence: str, names: tuple[str, ...], loosely: bool = False) -> list[Token]:
    """Tokenize a sentence. If `loosely`, a bare "courts" also names the class "tennis courts"."""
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
    return isinstance(token, str) and token[0].isalpha() and token not in _FUNCTION_WORDS


def is_plain(sentences: Sequence[Sentence], names: tuple[str, ...], question: str) -> bool:
    """Return whether a text has no words but the question's, numbers, and those of any answer."""
    known = _PLAIN_WORDS.union(stems(question))
    said = (token for sentence in sentences for token in tokens(sentence.text, names, True))
    return all(stem(str(token)) in known for token in said if is_content(token))


def clauses(sentence: Sequence[Token]) -> Iterator[list[Token]]:
    clause: list[Token] = []
    for index, token in enumerate(sentence):
        new_subject = (
            token in ("there", "it", "i") and index and sentence[index - 1] in (",", "and")
        )
        ends_a_concession = token == "," and clause[:1] in (["although"], ["though"], ["while"])
        explains = token == ":" and "not" in clause
        if token in _CLAUSE_ENDS or explains or new_subject or ends_a_concession:
            yield clause
            clause = []
        clause.append(token)
    yield clause


def _split(text: str) -> list[str]:
    """Split into words and marks. A hyphen between words is dropped: "two-story" is two words."""
    words = _TOKEN.findall(_CONTRACTION.sub(" not", text.lower()))
    return [
        word
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
        if not (word == "-" and before.isalpha() and after.isalpha())
    ]


def _name_at(stems: list[str], start: int, spellings: _Spellings) -> tuple[ClassRef, int] | None:
    for spelling, named in spellings.get(stems[start], ()):
        if tuple(stems[start : start + len(spelling)]) == spelling:
            return named, len(spelling)
    return None


@lru_cache(maxsize=4096)
def _spellings(names: tuple[str, ...], loosely: bool) -> _Spellings:
    """Index each class's spellings by their first stem, longest first."""
    own = [_stems(name.replace("_", " ")) for name in names]
    others = {_stems(name): known.split(", ") for name, known in _SYNONYMS.items()}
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
            spellings.setdefault(spelling[0], []).append((spelling, ClassRef(*meanings[spelling])))
    return spellings


def _stems(name: str) -> tuple[str, ...]:
    return tuple(map(stem, _split(name)))
