"""Mapping the labels that a model chose to the truth's classes, and writing `mapping.yaml`."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_yaml, replacing
from skytally.core.labels import by_key, label_key, spoken
from skytally.evaluation.scope import Scope
from skytally.models.protocols import Embedder
from skytally.params import Params
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.vocabulary import known_objects, unrelated_to

logger = logging.getLogger(__name__)

GivenMapping = str | os.PathLike[str] | Mapping[str, str | None]

_MAPPING = TypeAdapter(dict[str, str | None], config=ConfigDict(coerce_numbers_to_str=True))
_HEADING = "# Each label's class, or null to leave it out. Edit a copy, and give it as --mapping."

TEMPLATE = "an image of a {}"
_PAPER_THRESHOLD = 0.95
# By a part of the model's or the checkpoint's name. RS5M is in GeoRSCLIP's file names.
# benchmarks/label_similarity.py measures a threshold.
_THRESHOLDS = {
    "georsclip": _PAPER_THRESHOLD,
    "rs5m": _PAPER_THRESHOLD,
    "siglip-base-patch16-224": 0.93,
    "siglip2-base-patch16-224": 0.95,
}


class Link(NamedTuple):
    """A label's class, if it has one, and how that was decided."""

    name: str | None
    reason: str


UNKNOWN = Link(None, "no class of this name")

Nearest = Callable[[str, Sequence[str]], Link]


def given_links(given: GivenMapping, place: str, scope: Scope) -> dict[str, Link]:
    """Validate the user's mapping, and key it by `label_key`. `place` names one that is no file."""
    content: object = given
    if not isinstance(given, Mapping):
        place, content = str(given), read_yaml(Path(given)) or {}
    try:
        pairs = _MAPPING.validate_python(content)
    except ValidationError as error:
        raise InputError(
            f"{place}: not a label mapping ({describe_invalid(error)}); "
            "write lines such as `car: vehicle` and `tree: null`"
        ) from error
    links: dict[str, Link] = {}
    for label, written in pairs.items():
        name = scope.class_of(written) if written else None
        if written and name is None:
            raise InputError(
                f"{place}: {label!r:.60} goes to {written!r:.60}, which is not a class; "
                f"write null, or one of {', '.join(scope.known):.400}"
            )
        if links.setdefault(label_key(label), Link(name, "given")).name != name:
            raise InputError(f"{place}: {label!r:.60} stands twice, with two classes; keep one")
    return links


def link_labels(
    labels: Iterable[str], scope: Scope, given: Mapping[str, Link], nearest: Nearest
) -> dict[str, Link]:
    """Give each label a class: by `given`, by name, by the vocabulary, or else by `nearest`."""
    # The vocabulary tells its own entries apart better than an embedder does.
    vocabulary = [*known_objects("overhead"), *known_objects("everyday")]
    familiar = set(map(label_key, vocabulary))
    unfamiliar = [name for name in scope.known if unrelated_to([name], vocabulary) == vocabulary]

    def link(label: str) -> Link:
        if label_key(label) in given:
            return given[label_key(label)]
        if name := scope.class_of(label):
            return Link(name, "same name")
        if scope.setting == "open-vocabulary":
            return UNKNOWN
        broader = [name for name in scope.known if not unrelated_to([name], [label])]
        if len(broader) == 1:
            return Link(broader[0], "a kind of it, or a look-alike")
        candidates = broader or (unfamiliar if label_key(label) in familiar else scope.known)
        return nearest(label, candidates) if candidates else Link(None, "another thing")

    listed = sorted(labels)
    links = {key: link(label) for key, label in by_key(listed).items()}
    return {label: links[label_key(label)] for label in listed}


def write_mapping(links: Mapping[str, Link], path: Path) -> None:
    lines = [
        f"{_quoted(label)}: {_quoted(link.name)}  # {link.reason}"
        for label, link in sorted(links.items())
    ]
    with replacing(path) as file:
        file.write_text("\n".join([_HEADING, *lines, ""]), encoding="utf-8")


def _quoted(text: str | None) -> str:
    """Quote as JSON, so that no label can turn into a YAML number, list or comment."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in written)


class TextSimilarity:
    """Finds the class with the nearest text embedding. The embedder is loaded on first use."""

    def __init__(self, params: Params, embedder: Callable[[], Embedder]) -> None:
        self._params, self._embedder = params, embedder

    def nearest(self, label: str, classes: Sequence[str]) -> Link:
        cosines = self.cosines(label, classes)
        best = max(range(len(classes)), key=cosines.__getitem__)
        if cosines[best] > self.threshold:
            return Link(classes[best], f"similarity {cosines[best]:.3f}")
        return Link(None, f"similarity only {cosines[best]:.3f}, to {spoken(classes[best])}")

    def cosines(self, label: str, others: Sequence[str]) -> list[float]:
        vectors = self._embeddings([label, *others])
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return [float(cosine) for cosine in units[1:] @ units[0]]

    @cached_property
    def threshold(self) -> float:
        if (given := self._params.evaluate.label_similarity) is not None:
            return given
        name = self._params.embed.checkpoint or self._params.embed.model
        for part, threshold in _THRESHOLDS.items():
            if part in name.lower():
                return threshold
        logger.warning(
            "%s has no known threshold for label similarity, so GeoRSCLIP's %s is used; "
            "check the mapping, and set evaluate.label_similarity",
            *(name, _PAPER_THRESHOLD),
        )
        return _PAPER_THRESHOLD

    @cached_property
    def _embeddings(self) -> LabelEmbeddings:
        return LabelEmbeddings([TEMPLATE], self._embedder(), ItemCache())
