"""What a run has learned of its objects, and the file `finder.npz` that holds it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from skytally.cache import Kind
from skytally.cache.arrays import MAX_BYTES, Arrays, from_npz, to_npz
from skytally.core.errors import InputError
from skytally.core.files import read_bytes
from skytally.core.results import FINDER_FILE
from skytally.models.protocols import Vectors
from skytally.recognition.answers import Answers
from skytally.recognition.candidates import Candidates
from skytally.recognition.evidence import Norms, final_terms
from skytally.recognition.exemplars import Exemplars
from skytally.recognition.footprints import Floats
from skytally.recognition.heat import Head, Samples
from skytally.recognition.scale import Scale
from skytally.recognition.taught import Taught
from skytally.recognition.vocabulary import class_named
from skytally.recognition.words import Words

FORMAT_VERSION = 1


class Judged(NamedTuple):
    """Log-odds as (masks, labels)."""

    odds: Floats
    words: Floats
    """By the words alone."""
    terms: Floats
    """What the odds are made of, before a person's marks correct them."""


@dataclass(frozen=True)
class Finder:
    labels: tuple[str, ...]
    models: str
    """A digest of the models whose features and embeddings it holds."""
    words: Words
    scale: Scale
    answers: Answers
    samples: Samples
    head: Head
    norms: Norms
    exemplars: Exemplars
    scouted: tuple[str, ...]
    """The digests of the pictures that it learned from."""
    taught: Taught

    def to_bytes(self) -> bytes:
        return self._bytes

    @cached_property
    def _bytes(self) -> bytes:
        return to_npz({"format_version": FORMAT_VERSION, **_flattened(self)})

    @cached_property
    def untaught(self) -> "Finder":
        """As the scouts left it. What it found in a view stays valid, whatever is taught."""
        blank = Taught.none(self.samples.features.shape[1], len(self.labels))
        return replace(self, taught=blank) if self.taught else self

    def judge(self, view: Candidates, embeddings: Vectors, is_coarse: bool) -> Judged:
        """`embeddings` are of the masks that were asked about."""
        answers = self.answers
        if view.asked.any():
            answered = self.words.odds(embeddings, view.footprints.lengths[view.asked])
            answers = answers.plus(view.looks[view.asked], answered)
        words, exemplars = answers.expected(view.looks), self.exemplars.plus(self.taught.exemplars)
        terms = final_terms(view, words, self.norms, exemplars, is_coarse)
        return Judged(terms.sum(axis=2) + self.taught.corrections(view, terms), words, terms)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def columns(self, labels: Sequence[str]) -> NDArray[np.intp]:
        """Where each label is among its own. Raises `InputError` for one that it lacks."""
        names = [class_named(label, self.labels) for label in labels]
        if unknown := [label for label, name in zip(labels, names, strict=True) if name is None]:
            raise InputError(
                f"the finder knows {', '.join(self.labels):.200}, and not {unknown[0]!r}; "
                "ask for those, or leave --finder out"
            )
        return np.array([self.labels.index(name or "") for name in names], np.intp)


def read_finder(path: Path) -> Finder:
    """`path` is the file, or the result's folder."""
    path = path / FINDER_FILE if path.is_dir() else path
    try:
        return finder_of(read_bytes(path, MAX_BYTES))
    except ValueError as error:
        raise InputError(
            f"{path}: not a finder, or damaged, or from a later SkyTally; "
            f"give the {FINDER_FILE} of a result"
        ) from error


def finder_of(data: bytes) -> Finder:
    """Raises `ValueError`."""
    arrays = from_npz(data)
    try:
        if arrays["format_version"] != FORMAT_VERSION:
            raise ValueError("another version")
        if not all(np.isfinite(x).all() for x in arrays.values() if x.dtype.kind == "f"):
            raise ValueError("not finite")
        finder: Finder = _assembled(Finder, arrays)
        is_whole = _fits_together(finder)
    except (LookupError, TypeError) as error:
        raise ValueError(str(error)) from error
    if not is_whole:
        raise ValueError("its arrays don't fit together")
    return finder


def _fits_together(finder: Finder) -> bool:
    words, samples, examples = finder.words, finder.samples, finder.words.examples
    labels, channels, width = len(finder.labels), samples.features.shape[1], words.names.shape[1]
    cells, asked = len(samples.features), len(finder.answers.looks)
    known = len(finder.exemplars.labels)
    shapes: list[tuple[NDArray[Any], tuple[int, ...]]] = [
        (words.names, (labels, width)),
        (words.rivals, (len(words.rivals), width)),
        (words.priors, (len(words.rivals),)),
        (words.claims, (labels, len(words.rivals))),
        (words.other_colours, (len(words.coloured), width)),
        (words.coloured, (len(words.other_colours),)),
        (examples.vectors, (len(examples.shown), width)),
        *((marks, (len(examples.vectors),)) for marks in (examples.shown, examples.refuted)),
        (finder.answers.looks, (asked, channels + 1)),
        (finder.answers.odds, (asked, labels)),
        (samples.features, (cells, channels)),
        (samples.weights, (cells, labels)),
        (finder.head.weights, (channels + 1, labels)),
        (finder.exemplars.looks, (known, channels + 1)),
        (finder.exemplars.elongations, (known,)),
        *((x, (labels,)) for x in vars(finder.norms).values() if isinstance(x, np.ndarray)),
    ]
    is_labelled = set(finder.exemplars.labels.tolist()) <= set(range(labels))
    is_labelled &= finder.taught.fits(channels, labels)
    return is_labelled and all(array.shape == shape for array, shape in shapes)


def _flattened(record: Any, prefix: str = "") -> Arrays:
    """A dataclass's values, under dotted names such as `head.weights`."""
    arrays: Arrays = {}
    for field in fields(record):
        value, name = getattr(record, field.name), prefix + field.name
        arrays |= _flattened(value, f"{name}.") if is_dataclass(value) else {name: np.array(value)}
    return arrays


def _assembled(shape: Any, arrays: Arrays, prefix: str = "") -> Any:
    values = {}
    for name, kind in get_type_hints(shape).items():
        if is_dataclass(kind):
            values[name] = _assembled(kind, arrays, f"{prefix}{name}.")
            continue
        array, is_text = arrays[prefix + name], kind in (str, tuple[str, ...])
        if array.dtype.kind not in ("U" if is_text else "biuf"):
            raise ValueError(f"{name} is of another type")
        if kind in (str, float, tuple[str, ...]):
            if array.ndim != (kind not in (str, float)):
                raise ValueError(f"{name} is of another shape")
            values[name] = kind(array.tolist())
        else:
            values[name] = array
    return shape(**values)


FINDERS = Kind("finders", ".npz", Finder.to_bytes, finder_of)
