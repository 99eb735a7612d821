"""Labels and their counts, as a person or a model writes them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import inflection

Counts = dict[str, int]

MAX_LABEL_LENGTH = 200
MAX_LABELS = 1000
_SHORTEST_NOUN = 3
_DASHES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-") | {"\u2044": "/"}
)
# The separators that carry meaning: those of "1-2" and "1/2", and the signs of "level -1" and "A-".
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[ /-]+(?=\d)")
_SIGN = re.compile(r"(?<!\S)-(?=\d)|(?<=\w)-$")
_WHOLE_NUMBER = re.compile(r"\s*\d{1,18}(\.0)?\s*")


def spoken(label: str) -> str:
    """Return a label as a model should read it: `Storage_Tank` gives `storage tank`."""
    return " ".join(unicodedata.normalize("NFKC", label).replace("_", " ").lower().split())


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Return a key shared by spellings that differ only in case, number or word separators."""
    text = spoken(label).translate(_DASHES).rstrip(".")
    text = _BETWEEN_DIGITS.sub(lambda gap: "\u2044" if "/" in gap[0] else "\u2013", text)
    *first, last = re.findall(r"[^\s\-/]+", _SIGN.sub("\u2212", text)) or [""]
    if len(last) >= _SHORTEST_NOUN:
        # Going through the plural keeps words such as "bus" and "buses" together.
        last = inflection.singularize(inflection.pluralize(last))
    return "".join([*first, last])


def is_label(text: str) -> bool:
    """Return whether a text can name a class: short, printable and not blank."""
    return len(text) <= MAX_LABEL_LENGTH and spoken(text).isprintable() and bool(label_key(text))


def by_key(labels: Iterable[str]) -> dict[str, str]:
    """Map each `label_key` to the first spelling that has it."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(label_key(label), label)
    return spellings


def tally(pairs: Iterable[tuple[str, object]]) -> Counts:
    """Build counts from (label, count) pairs. Raise `ValueError` for bad or conflicting ones."""
    spellings: dict[str, str] = {}
    counts: Counts = {}
    for written, value in pairs:
        if not isinstance(written, str) or not is_label(written):
            raise ValueError(f"{written!r:.40} is not a label")
        label = spellings.setdefault(label_key(written), written.strip())
        count = _whole_number(label, value)
        if counts.setdefault(label, count) != count:
            raise ValueError(f"{label!r} is counted as both {counts[label]} and {count}")
        if len(counts) > MAX_LABELS:
            raise ValueError(f"there are more than {MAX_LABELS} labels")
    return _without_total(counts)


def _whole_number(label: str, value: object) -> int:
    if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value):
        return int(value.partition(".")[0])
    if isinstance(value, float) and math.isfinite(value) and value.is_integer():
        value = int(value)
    if hasattr(value, "__index__") and not isinstance(value, bool) and value.__index__() >= 0:
        return int(value.__index__())
    raise ValueError(f"the count of {label!r} is {value!r:.40}, not a whole number from 0 up")


def _without_total(counts: Counts) -> Counts:
    """Drop a "total" entry, after checking that it is the sum of the others."""
    parts = {label: count for label, count in counts.items() if label_key(label) != "total"}
    if len(parts) < len(counts) and 2 * sum(parts.values()) != sum(counts.values()):
        raise ValueError("the total is not the sum of the counts")
    return parts
