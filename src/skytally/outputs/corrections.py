"""`corrections.json`: objects that a person rejected or relabelled, named by their boxes."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_json
from skytally.core.labels import by_key, is_label, label_key
from skytally.core.results import Correction, ImageResult, Result
from skytally.imagery.sources import Source
from skytally.outputs.objects import read_objects
from skytally.outputs.source_list import Fingerprint, PixelIndex, read_source_list

CORRECTIONS = "corrections.json"

_Key = tuple[str, tuple[float, ...], str]
"""An object's image, box and label."""

logger = logging.getLogger(__name__)


class _Row(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    image: str
    bbox: tuple[float, float, float, float]
    was: str
    label: str | None

    @field_validator("label")
    @classmethod
    def _is_a_label(cls, label: str | None) -> str | None:
        if label is not None and not is_label(label):
            raise ValueError("not a label; give words, or null to reject the object")
        return label and label.strip()


class _Saved(BaseModel):
    format_version: Literal[1]
    corrections: list[_Row]
    images: dict[str, Fingerprint] = {}


class Round(NamedTuple):
    """The corrections of one review, and the fingerprints of the images that it was made on."""

    path: Path
    corrections: Sequence[Correction]
    images: Mapping[str, Fingerprint]
    is_asked_for: bool = True
    """If not, it may be of another result, and only what fits is applied."""


def read_corrections(path: Path) -> Round:
    """Read a file of corrections. Without fingerprints, it takes those of the result beside it."""
    try:
        saved = _Saved.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}; correct the file") from error
    images = saved.images or read_source_list(path.parent).fingerprints or {}
    return Round(path, [Correction(**dict(row)) for row in saved.corrections], images)


def rounds_of(folder: Path, given: str | os.PathLike[str] | None, replaced: Path) -> list[Round]:
    """List the rounds, oldest first: from the `replaced` result, in `folder`, and `given`."""
    rounds = []
    with suppress(InputError):  # there is none, or it is no result of ours
        images = read_source_list(replaced.parent).fingerprints or {}
        applied = read_objects(replaced)[0].corrections
        rounds.append(Round(replaced, applied, images, is_asked_for=False))
    beside = folder / CORRECTIONS
    if beside.exists() and (given is None or beside.resolve() != Path(given).resolve()):
        rounds.append(read_corrections(beside)._replace(is_asked_for=given is None))
    if given is not None:
        rounds.append(read_corrections(Path(given)))
    return rounds


def corrected(result: Result, sources: Sequence[Source], rounds: Sequence[Round]) -> Result:
    """Apply rounds of corrections. Of two verdicts on one object, the later one stands."""
    ledger, by_name = _Ledger(result), {source.name: source for source in sources}
    index = PixelIndex(sources)
    earlier: dict[Path, dict[_Key, Correction]] = {}
    for path, corrections, images, is_asked_for in rounds:
        names = {correction.image for correction in corrections}
        now_called = {name: name_now(name, images.get(name), by_name, index) for name in names}
        foreign = [name for name in names & by_name.keys() if now_called[name] is None]
        if foreign and is_asked_for:
            raise InputError(
                f"{path}: was made on another image called {min(foreign)}; "
                "move it away, and correct this result with `skytally review`"
            )
        own = [replace(c, image=name) for c in corrections if (name := now_called[c.image])]
        applied, unfit = ledger.apply(own, path)
        unfit += [correction for correction in corrections if not now_called[correction.image]]
        if unfit and is_asked_for:
            raise InputError(
                f"{path}: {len(unfit)} corrections are of objects that this result lacks, as in "
                f"{unfit[0].image} at {unfit[0].bbox[0]}, {unfit[0].bbox[1]}; "
                "move it away, and correct this result with `skytally review`"
            )
        if unfit:
            logger.warning("%s: %d corrections are not of this result", path, len(unfit))
        for verdicts in earlier.values():
            for key in applied:
                verdicts.pop(key, None)
        if is_asked_for:
            logger.info("%s: %d corrections", path, len(applied))
        else:
            earlier[path] = applied
    for path, verdicts in earlier.items():
        if verdicts:
            logger.warning("%s: its %d earlier corrections are applied too", path, len(verdicts))
    after = tuple(map(ledger.corrected, result.images))
    return replace(result, images=after, corrections=tuple(ledger.verdicts.values()))


def refuse_to_mislead(folder: Path, sources: Sequence[Source]) -> None:
    """Raise if a new result in the folder would lend its namesakes to the corrections there.

    That can only happen to a file without fingerprints, which relies on the result beside it.
    """
    try:
        saved = _Saved.model_validate(read_json(folder / CORRECTIONS))
        listed = read_source_list(folder)
    except (InputError, ValidationError):
        return
    names = {row.image for row in saved.corrections} - saved.images.keys()
    for source in (source for source in sources if source.name in names):
        if fingerprint := (listed.fingerprints or {}).get(source.name):
            is_same = PixelIndex([source]).find(fingerprint) is not None
        else:
            old = listed.source(source.name, folder, source.params)
            is_same = old is None or os.path.realpath(old.place) == os.path.realpath(source.place)
        if not is_same:
            raise InputError(
                f"{folder / CORRECTIONS}: was made on another image called {source.name}, which "
                "only the result beside it shows; write to another place"
            )


def name_now(
    name: str, fingerprint: Fingerprint | None, sources: Mapping[str, Source], index: PixelIndex
) -> str | None:
    """Find the image with these pixels, or without a fingerprint the one of this name."""
    if fingerprint is None:
        return name if name in sources else None
    namesake = PixelIndex([sources[name]] if name in sources else [])
    source = namesake.find(fingerprint) or index.find(fingerprint)
    return source.name if source else None


class _Ledger:
    """The last verdict on each object, under the label that the object had at first."""

    def __init__(self, result: Result) -> None:
        self.verdicts = {_key(c.image, c.bbox, c.was): c for c in result.corrections}
        self._spellings = by_key(result.labels)
        self._rejected = {key for key, verdict in self.verdicts.items() if verdict.label is None}
        # A correction may call an object by any label that it has had.
        self._first_labels = {
            _key(image.name, box, label): label
            for image in result.images
            for box, label in _boxes_and_labels(image)
        }
        for verdict in result.corrections:
            for label in (verdict.was, verdict.label or verdict.was):
                self._first_labels[_key(verdict.image, verdict.bbox, label)] = verdict.was

    def apply(
        self, corrections: Sequence[Correction], path: Path
    ) -> tuple[dict[_Key, Correction], list[Correction]]:
        """Return the verdicts that fit an object, and the corrections that fit none."""
        applied, unfit = dict[_Key, Correction](), []
        for correction in corrections:
            image, box, label = correction.image, correction.bbox, correction.label
            first = self._first_labels.get(_key(image, box, correction.was))
            if first is None or (label and _key(image, box, first) in self._rejected):
                unfit.append(correction)
                continue
            label = label and self._spellings.setdefault(label_key(label), label)
            verdict = Correction(image, box, first, label)
            if applied.setdefault(_key(image, box, first), verdict) != verdict:
                raise InputError(f"{path}: corrects an object in {image} in two ways; remove one")
        for verdict in applied.values():
            if verdict.label:
                later = _key(verdict.image, verdict.bbox, verdict.label)
                self._first_labels.setdefault(later, verdict.was)
        self.verdicts |= applied
        return applied, unfit

    def corrected(self, image: ImageResult) -> ImageResult:
        if (objects := image.objects) is None:
            return image
        labels = []
        for box, label in _boxes_and_labels(image):
            first = self._first_labels[_key(image.name, box, label)]
            verdict = self.verdicts.get(_key(image.name, box, first))
            labels.append(verdict.label if verdict else label)
        kept = [index for index, label in enumerate(labels) if label]
        uncut = {new: image.uncut[old] for new, old in enumerate(kept) if old in image.uncut}
        objects = replace(objects.select(kept), labels=tuple(filter(None, labels)))
        marked = frozenset(new for new, old in enumerate(kept) if old in image.marked)
        return replace(image, objects=objects, uncut=uncut, marked=marked)


def _key(image: str, box: Sequence[float], label: str) -> _Key:
    return image, tuple(box), label_key(label)


def _boxes_and_labels(image: ImageResult) -> Iterator[tuple[list[float], str]]:
    if image.objects is not None:
        yield from zip(image.objects.boxes_xywh.tolist(), image.objects.labels, strict=True)
