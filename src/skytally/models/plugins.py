"""A researcher's own counter, proposer, embedder or candidate, named as `module:Class`.

The first four classes are what such a class must offer. The others fit it to the protocols through
which SkyTally calls its own models.
"""

import importlib.util
import inspect
import json
import os
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from skytally.cache import digest
from skytally.core.errors import ImageError, ModelError
from skytally.core.instances import Instances, encode_mask
from skytally.core.picture import Pixels
from skytally.core.progress import OnProgress
from skytally.core.writing import sha256_of
from skytally.models.fingerprints import fingerprint
from skytally.models.protocols import ChatRequest, Reply, Vectors

FOLDER = Path("plugins")
"""Where DVC looks for changes to them."""

_CLIP_LOGIT_SCALE = 100.0


class Counter(Protocol):
    def count(self, pixels: Pixels, classes: Sequence[str]) -> Mapping[str, int]:
        """Return how many of each class an RGB image shows. With no classes, name them too."""


class Proposer(Protocol):
    def propose(self, pixels: Pixels) -> Iterable[tuple[ArrayLike, float]]:
        """Yield masks of the image's height and width, each with a score from 0 to 1."""


class Embedder(Protocol):
    """An attribute `logit_scale` turns cosines into logits. Without one, that is CLIP's 100."""

    def embed_images(self, crops: Sequence[Pixels]) -> ArrayLike:
        """Return a vector for each RGB crop."""

    def embed_texts(self, texts: Sequence[str]) -> ArrayLike:
        """Return a vector for each text, in the same space."""


class Candidate(Protocol):
    def answer(self, pixels: Pixels | None, question: str) -> str | None:
        """Return the answer, or `None` to abstain. A blind candidate gets no pixels."""


class _Plugin:
    """The class is built, with no arguments, only when a result is not in the cache."""

    needs: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self._name, self._class = name, _find_class(name)
        if lacking := [method for method in self.needs if not hasattr(self._class, method)]:
            raise ModelError(f"{name}: has no method `{lacking[0]}`; see docs/api.md for its form")
        version = getattr(self._class, "version", None)
        self.fingerprint = fingerprint(__name__, name, _code_of(self._class), repr(version))

    @cached_property
    def _own(self) -> Any:
        return self._class()


class OwnCounter(_Plugin):
    needs, concurrency = ("count",), 1

    def generate(self, request: ChatRequest) -> Reply:
        """The classes are the keys of the schema, unless that asks for a list of any objects."""
        assert request.picture is not None
        keys = (request.schema or {}).get("properties", {})
        classes = [name for name, schema in keys.items() if schema["type"] == "integer"]
        counts = self._own.count(request.picture.pixels, classes)
        if not isinstance(counts, Mapping):
            raise ModelError(f"{self._name}: `count` gave {counts!r:.40}; return {{class: number}}")
        return Reply(json.dumps({label: np.asarray(n).tolist() for label, n in counts.items()}))


class OwnCandidate(_Plugin):
    needs, concurrency = ("answer",), 1

    def generate(self, request: ChatRequest) -> Reply:
        answer = self._own.answer(request.picture and request.picture.pixels, request.prompt)
        return Reply("", refused=True) if answer is None else Reply(str(answer))


class OwnProposer(_Plugin):
    needs = ("propose",)

    def propose(self, pixels: Pixels, on_progress: OnProgress) -> Instances:
        masks, scores = [], []
        for mask, score in self._own.propose(pixels):
            if np.shape(mask) != pixels.shape[:2]:
                raise ImageError(
                    f"{self._name} gave a mask of shape {np.shape(mask)}; "
                    f"give it the image's height and width, {pixels.shape[:2]}"
                )
            masks.append(encode_mask(np.asarray(mask) > 0.5))
            scores.append(float(score))
        return Instances.from_masks(masks, scores).select(
            np.argsort(np.negative(scores), stable=True)
        )


class OwnEmbedder(_Plugin):
    needs = ("embed_images", "embed_texts")

    def embed_images(self, crops: Iterable[Pixels]) -> Vectors:
        listed = list(crops)
        return self._unit_vectors(self._own.embed_images(listed), len(listed))

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        scale = float(getattr(self._own, "logit_scale", _CLIP_LOGIT_SCALE))
        return self._unit_vectors(self._own.embed_texts(texts), len(texts)) * np.float32(scale)

    def _unit_vectors(self, given: ArrayLike, count: int) -> Vectors:
        vectors = np.asarray(given, np.float32)
        if vectors.ndim != 2 or len(vectors) != count:
            raise ModelError(
                f"{self._name}: gave an array of shape {vectors.shape} for {count} inputs; "
                "return one vector for each"
            )
        with np.errstate(invalid="ignore"):  # the cache refuses what is not finite
            return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def can_import(name: str) -> bool:
    """Return whether the top package of `module:Class` is installed, or in the current folder."""
    _search_here()
    return importlib.util.find_spec(name.partition(":")[0].partition(".")[0]) is not None


def _search_here() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here hides no library


def _find_class(name: str) -> Any:
    module, _, attribute = name.partition(":")
    _search_here()
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise ModelError(
            f"{name}: can't be imported ({error}); name a class of a module that is installed, "
            "or that lies in the current folder"
        ) from error


@cache
def _code_of(own: Any) -> str:
    """Hash the files of a class and its bases. Code with no file is new in each process."""
    bases = (base for base in inspect.getmro(own) if base.__module__ not in sys.stdlib_module_names)
    files = [getattr(inspect.getmodule(base), "__file__", None) for base in bases]
    if not all(files):
        return uuid.uuid4().hex
    # Any of them may import the others.
    return digest([sha256_of(Path(str(file))) for file in (*files, *sorted(FOLDER.rglob("*.py")))])
