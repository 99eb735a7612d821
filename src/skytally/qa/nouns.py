"""A class's name as an English noun.

The libraries don't fit: `inflection` gives "stadia" and "airbasis", and `inflect` takes seconds to
import and gives "bu" as the singular of "bus".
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
    **{word: f"{word}s" for word in ("human", "caiman", "taxi", "ski", "jetski", "emu", "tipi")},
    **{word: f"{word}s" for word in ("tie", "pie", "prairie", "cookie", "avalanche", "niche")},
    **{
        word: f"{word}es"
        for word in ("bus", "minibus", "airbus", "campus", "walrus", "gas", "lens")
    },
    **{word: f"{word}es" for word in ("canvas", "volcano", "potato", "tomato", "mango", "torpedo")},
    **{word: f"{word[:-1]}ves" for word in ("leaf", "wharf", "shelf", "calf", "wolf", "half")},
    "knife": "knives",
}
_SINGULARS = {plural_form: word for word, plural_form in _IRREGULAR.items()}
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
def plain_name(label: str) -> str:
    """Return a label in lower case with spaces between words: `golffield` gives `golf field`."""
    apart = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label)
    words = spoken(_HYPHEN_AS_SPACE.sub(lambda found: found[1] or " ", apart)).split()
    return " ".join(_RUN_TOGETHER.get(word, word) for word in words)


@lru_cache(maxsize=4096)
def singular(label: str) -> str:
    return _inflect_head(plain_name(label), _singular_word)


@lru_cache(maxsize=4096)
def plural(label: str) -> str:
    return _inflect_head(singular(label), _plural_word)


def is_uncountable(label: str, uncountable: Iterable[str]) -> bool:
    """Decide by a name's last words: "dirt road" is uncountable if "road" is, "road sign" not."""
    name = f" {singular(label)}"
    return any(name.endswith(f" {singular(noun)}") for noun in uncountable)


def mass_noun(label: str) -> str:
    """Return an uncountable class as it reads after "any": `barren` gives `barren land`."""
    name = singular(label)
    return f"{_KINDS_OF_LAND[name]} land" if name in _KINDS_OF_LAND else name


def counted(number: int, label: str) -> str:
    """Return a number with its noun: "1 ship", "3 ships"."""
    return f"{number} {singular(label) if number == 1 else plural(label)}"


def join_with_and(phrases: Sequence[str]) -> str:
    *first, last = phrases
    return f"{', '.join(first)} and {last}" if first else last


def _inflect_head(name: str, change: Callable[[str], str]) -> str:
    """Apply `change` to a name's head: its last word, or that before "of", "with" or a bracket."""
    head, *rest = re.split(r"( of | with | without | under | ?\()", name, maxsplit=1)
    first, space, last = head.rpartition(" ")
    changes = last[-1:].isalnum() and not _UNCHANGING.fullmatch(last)
    return "".join([first, space, change(last) if changes else last, *rest])


def _singular_word(word: str) -> str:
    if word in _IRREGULAR or word in _SINGULARS:
        return _SINGULARS.get(word, word)
    if word.endswith("men"):
        return word if word in ("specimen", "bitumen") else f"{word[:-3]}man"
    if len(word) < 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies"):
        return f"{word[:-3]}y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]


def _plural_word(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if word.endswith("man"):
        return f"{word[:-3]}men"
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"
