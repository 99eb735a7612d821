"""The built-in vocabulary: names of things, their synonyms, and their parent classes."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from skytally.cache import digest
from skytally.core.files import read_packaged_yaml
from skytally.core.labels import Counts, by_key, label_key


def known_objects(vocabulary: str) -> list[str]:
    return list(_file()[vocabulary])


def known_parents(vocabulary: str) -> list[str]:
    return [parent for parent in _file()["parents"] if kinds_of(parent, vocabulary)]


def kinds_of(parent: str, vocabulary: str) -> list[str]:
    """The known objects that fall under a parent class, or that it names itself."""
    covered = _covered_by(parent)
    return [name for name in known_objects(vocabulary) if _meaning(name) in covered]


def unrelated_to(labels: Sequence[str], words: Iterable[str]) -> list[str]:
    """Those of `words` that are not another way to name one of the labels, or a kind of it."""
    covered = {meaning for label in labels for meaning in _covered_by(label)}
    for group in (set(map(_meaning, group)) for group in _file()["related"]):
        if any(_meaning(label) in group for label in labels):
            covered |= group
    return [word for word in words if _meaning(word) not in covered]


def look_alikes_of(word: str) -> list[str]:
    """The built-in words that describe the same pixels as this one, itself included."""
    return next((group for group in _file()["look_alike"] if word in group), [word])


def vocabulary_digest() -> str:
    return digest(_file())


def uncommon_objects() -> list[str]:
    return list(_file()["uncommon"])


def colours() -> list[str]:
    return list(_file()["colours"])


def counts_of_classes(counts: Counts, classes: Sequence[str]) -> tuple[Counts, Counts]:
    """Split counts into those of the classes, respelled, and the other non-zero ones."""
    spellings = by_key(classes)
    named = {
        spellings[key]: n for label, n in counts.items() if (key := label_key(label)) in spellings
    }
    unnamed = {_meaning(label): label for label in classes if label not in named}
    others: Counts = {}
    for label, count in counts.items():
        if label_key(label) in spellings:
            continue
        if synonym := unnamed.pop(_meaning(label), None):
            named[synonym] = count
        elif count:
            others[label] = count
    return named, others


def class_named(label: str, classes: Sequence[str]) -> str | None:
    """The class that has this name, or else that it is a synonym of."""
    return next(iter(counts_of_classes({label: 1}, classes)[0]), None)


def _meaning(label: str) -> str:
    key = label_key(label)
    return _synonyms().get(key, key)


def _covered_by(label: str) -> set[str]:
    members = _parents().get(_meaning(label), ())
    return {_meaning(label)}.union(*map(_covered_by, members))


@cache
def _file() -> Any:
    return read_packaged_yaml("recognition/vocabulary.yaml")


@cache
def _synonyms() -> dict[str, str]:
    listed = _file()["synonyms"].items()
    return {label_key(other): label_key(name) for name, others in listed for other in others}


@cache
def _parents() -> dict[str, list[str]]:
    return {label_key(parent): members for parent, members in _file()["parents"].items()}
