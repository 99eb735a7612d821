"""A class's name as an English noun.

`inflection` knows the names of database tables, and would give "stadia", "humen" and "airbasis".
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from skytally.core.labels import spoken

_RUN_TOGETHER = {
    name.replace(" ", ""): name
    for name in (
        *("baseball diamond", "baseball field", "basketball court", "golf course", "golf field"),
        *("ground track field", "large vehicle", "parking lot", "small vehicle", "soccer field"),
        *("storage tank", "swimming pool", "tennis court", "track field", "train station"),
    )
}
# The group is a hyphen that stays: that of "1-2 storey", "level -1" or "grade A-".
_HYPHEN_AS_SPACE = re.compile(r"((?<![^\d\s_])-(?=\d)|(?<=\w)-$)|-")
_IRREGULAR = {
    **{"person": "people", "child": "children", "foot": "feet", "goose": "geese", "ox": "oxen"},
    **{"mouse": "mice", "cactus": "cacti", "oasis": "oases", "axis": "axes"},
    **{one: f"{one}s" for one in ("human", "caiman", "taxi", "ski", "jetski", "emu", "tipi")},
    **{one: f"{one}s" for one in ("tie", "pie", "prairie", "cookie", "avalanche", "niche")},
    **{one: f"{one}es" for one in ("bus", "minibus", "airbus", "campus", "walrus", "gas", "lens")},
    **{one: f"{one}es" for one in ("canvas", "volcano", "potato", "tomato", "mango", "torpedo")},
    **{one: f"{one[:-1]}ves" for one in ("leaf", "wharf", "shelf", "calf", "wolf", "half")},
    "knife": "knives",
}
_SINGULARS = {many: one for one, many in _IRREGULAR.items()}
_UNCHANGING = re.compile(
    r".*(craft|fish|sheep|deer|works)|bison|buffalo|cattle|elk|moose|species|series|barracks"
    r"|crossroads|headquarters|chassis"
)
# Land-cover classes that are named by an adjective, or by an activity.
_KINDS_OF_LAND = {
    **{word: word for word in ("barren", "bare", "agricultural", "urban", "residential")},
    **{word: word for word in ("industrial", "commercial", "built up", "developed")},
    "agriculture": "agricultural",
}


@lru_cache(maxsize=4096)
def plain(label: str) -> str:
    """In lower case, with spaces between its words: `golffield` gives `golf field`."""
    apart = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label)
    words = spoken(_HYPHEN_AS_SPACE.sub(lambda found: found[1] or " ", apart)).split()
    return " ".join(_RUN_TOGETHER.get(word, word) for word in words)


@lru_cache(maxsize=4096)
def singular(label: str) -> str:
    return _inflected(plain(label), _one)


@lru_cache(maxsize=4096)
def plural(label: str) -> str:
    return _inflected(singular(label), _many)


def is_uncountable(label: str, uncountable: Iterable[str]) -> bool:
    """A name is as its last words are: "dirt road" is like "road", and "road sign" is not."""
    name = f" {singular(label)}"
    return any(name.endswith(f" {singular(one)}") for one in uncountable)


def mass(label: str) -> str:
    """An uncountable class, as it stands after "any" or "more"."""
    name = singular(label)
    return f"{_KINDS_OF_LAND[name]} land" if name in _KINDS_OF_LAND else name


def counted(number: int, label: str) -> str:
    return f"{number} {singular(label) if number == 1 else plural(label)}"


def listed(phrases: Sequence[str]) -> str:
    *first, last = phrases
    return f"{', '.join(first)} and {last}" if first else last


def _inflected(name: str, change: Callable[[str], str]) -> str:
    """The head of a name is its last word, or the one before "of", "with" or a bracket."""
    head, *rest = re.split(r"( of | with | without | under | ?\()", name, maxsplit=1)
    first, space, last = head.rpartition(" ")
    changes = last[-1:].isalnum() and not _UNCHANGING.fullmatch(last)
    return "".join([first, space, change(last) if changes else last, *rest])


def _one(word: str) -> str:
    if word in _IRREGULAR or word in _SINGULARS:
        return _SINGULARS.get(word, word)
    if word.endswith("men"):
        return word if word in ("specimen", "bitumen") else f"{word[:-3]}man"
    if len(word) < 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies"):
        return f"{word[:-3]}y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]


def _many(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if word.endswith("man"):
        return f"{word[:-3]}men"
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"
