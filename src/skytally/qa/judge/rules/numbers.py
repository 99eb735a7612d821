"""Numbers in digits or words, with their ranges and bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SMALL = {word: value for value, word in enumerate(_UNITS)} | {
    word: 10 * value for value, word in enumerate(_TENS, 2)
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_IDIOMS = {
    ("half", "a", "dozen"): 6,
    ("a", "half", "dozen"): 6,
    ("a", "pair", "of"): 2,
    ("not", "a", "single"): 0,
    ("a", "single"): 1,
    ("one", "single"): 1,
    ("a", "lone"): 1,
}
_VAGUE = {
    **dict.fromkeys(("several", "multiple", "few", "couple", "handful", "various"), 2),
    **dict.fromkeys(("many", "numerous", "lots", "countless"), 3),
    **{"dozens": 13, "hundreds": 101, "thousands": 1001},
}
_ABOVE = (("more", "than"), ("greater", "than"), ("over",), (">",))
_BELOW = (("fewer", "than"), ("less", "than"), ("under",), ("<",))
_UP_TO = (("no", "more", "than"), ("at", "most"), ("up", "to"))
_OPENERS = {
    *_SMALL,
    *_VAGUE,
    *(phrase[0] for phrase in (*_IDIOMS, *_ABOVE, *_BELOW, *_UP_TO)),
    "between",
}
_MOST_WORDS = 24
_HUGE = 10**18


@dataclass(frozen=True)
class Span:
    """The counts that a phrase allows."""

    low: int
    high: float
    vague: bool = False
    """The phrase has no number, as in "several"."""

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"{self.low} or more"
        return str(self.low) if self.low == self.high else f"{self.low} to {self.high}"


def exactly(count: int) -> Span:
    return Span(count, count)


def span_at(words: Sequence[str], start: int) -> tuple[Span, int] | None:
    """The quantity that starts there, and its length. "About" and "at least" change nothing."""
    if words[start] not in _OPENERS and not words[start][0].isdecimal():
        return None
    ahead = tuple(words[start : start + _MOST_WORDS])
    if ahead[0] in _VAGUE:
        if ahead[1:2] and ahead[1] in _SCALES:
            return Span(2 * _SCALES[ahead[1]], math.inf, vague=True), 2
        return Span(_VAGUE[ahead[0]], math.inf, vague=True), 1
    return _bound(ahead) or _range(ahead)


def _bound(words: tuple[str, ...]) -> tuple[Span, int] | None:
    for phrase in (*_ABOVE, *_BELOW, *_UP_TO):
        if words[: len(phrase)] == phrase and (number := _number(words[len(phrase) :])):
            value, length = number
            below = Span(0, value - (phrase in _BELOW))
            return Span(value + 1, math.inf) if phrase in _ABOVE else below, len(phrase) + length
    return None


def _range(words: tuple[str, ...]) -> tuple[Span, int] | None:
    between = words[0] == "between"
    if not (first := _number(words[between:])):
        return None
    low, end = first[0], between + first[1]
    links = ("and", "to", "-") if between else ("to", "or", "-")
    if words[end : end + 1] and words[end] in links and (second := _number(words[end + 1 :])):
        return Span(min(low, second[0]), max(low, second[0])), end + 1 + second[1]
    if between:
        return None
    if words[end : end + 2] == ("or", "more"):
        return Span(low, math.inf), end + 2
    return exactly(low), end


def _number(words: tuple[str, ...]) -> tuple[int, int] | None:
    for idiom, value in _IDIOMS.items():
        if words[: len(idiom)] == idiom:
            return value, len(idiom)
    if words and words[0][0].isdecimal():
        return _in_digits(words)
    if words[:1] == ("a",) and words[1:2] and words[1] in _SCALES:
        words = ("one", *words[1:])
    return _in_words(words) if words and words[0] in _SMALL else None


def _in_digits(words: tuple[str, ...]) -> tuple[int, int] | None:
    scale = _SCALES.get(words[1], 1) if words[1:] else 1
    digits = words[0].replace(",", "")
    if not digits.replace(".", "", 1).isdecimal():
        return None
    value = min(float(digits) * scale, _HUGE)
    return (int(value), 1 + (scale > 1)) if value == int(value) else None


def _in_words(words: tuple[str, ...]) -> tuple[int, int]:
    total, group, end = 0, _SMALL[words[0]], 1
    for index, word in enumerate(words[1:], 1):
        last = words[end - 1]
        if word in _SCALES and index == end:
            group *= _SCALES[word]
            if _SCALES[word] >= 1000:
                total, group = total + group, 0
        elif word in _SMALL and (last in _SCALES or (last in _TENS and _SMALL[word] < 10)):
            group += _SMALL[word]
        elif index == end and (word == "-" or (word == "and" and last in _SCALES)):
            continue
        else:
            break
        end = index + 1
    return total + group, end
