"""`review/marks.jsonl`: what a person did to a result, one action a line, and never rewritten."""

import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.files import MAX_DATA_FILE_BYTES, describe_invalid, read_bytes
from skytally.core.labels import label_key
from skytally.core.picture import Window
from skytally.core.results import Mark, Result
from skytally.core.storage import storage_errors
from skytally.core.writing import sha256_of
from skytally.imagery.sources import Source
from skytally.outputs.corrections import name_now
from skytally.outputs.folder import OBJECTS
from skytally.outputs.objects import CheckedMark
from skytally.outputs.source_list import Fingerprint, PixelIndex, read_source_list
from skytally.recognition.marks import as_mark

REVIEW = "review"
"""The subfolder of a result that holds what no command can make again."""
JOURNAL = f"{REVIEW}/marks.jsonl"

logger = logging.getLogger(__name__)


class Action(BaseModel):
    format_version: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """An action that is sent twice is recorded once."""
    marks: tuple[CheckedMark, ...] = ()
    checks: str | None = None
    """The audit's plot that it declares right."""
    undoes: str | None = None
    layer: str | None = None
    """For an edit in a GIS, a digest of the result whose layer was edited."""
    classes: tuple[str, ...] = ()
    """Those that the result was of. A result of other classes takes none of its marks."""
    images: dict[str, Fingerprint] = {}
    """Of the images that marks name from here on, so that none is applied to other pixels."""


class Journal:
    """Several programs may hold one journal open. Each sees the others' actions on `refresh`."""

    def __init__(self, folder: Path, result: Result, sources: Sequence[Source]) -> None:
        self.path, self._classes = folder / JOURNAL, result.images[0].classes
        self.actions: dict[str, Action] = {}
        self._sources, self._index = {s.name: s for s in sources}, PixelIndex(sources)
        self._own = read_source_list(folder).fingerprints or {}
        self._listed: dict[str, Fingerprint] = {}
        self._names: dict[tuple[str, Fingerprint | None], str | None] = {}
        self._read_bytes = self._read_lines = 0
        self.refresh()

    @property
    def standing(self) -> list[Action]:
        undone = {action.undoes for action in self.actions.values()}
        return [a for a in self.actions.values() if a.id not in undone and not a.undoes]

    @property
    def marks(self) -> list[Mark]:
        return [mark for action in self.standing for mark in action.marks]

    def refresh(self) -> bool:
        """Read what has been added, and say whether there was any."""
        if not self.path.exists() or self.path.stat().st_size == self._read_bytes:
            return False
        # A line without its end was cut off, and so was never shown as done.
        *lines, _ = read_bytes(self.path, MAX_DATA_FILE_BYTES)[self._read_bytes :].split(b"\n")
        for line in lines:
            if line.strip():
                action = self._parsed(line)
                self.actions.setdefault(action.id, self._renamed(action))
            self._read_bytes, self._read_lines = (
                self._read_bytes + len(line) + 1,
                self._read_lines + 1,
            )
        return bool(lines)

    def append(self, *actions: Action) -> None:
        """The actions are on disk when this returns."""
        if not actions:
            return
        with self._locked():
            self.refresh()
            names = {mark.image for action in actions for mark in action.marks} & self._own.keys()
            new = {n: self._own[n] for n in sorted(names) if self._listed.get(n) != self._own[n]}
            with self.path.open("ab") as file:
                file.truncate(self._read_bytes)
                for action in (action for action in actions if action.id not in self.actions):
                    whole = action.model_copy(update={"images": new, "classes": self._classes})
                    file.write(whole.model_dump_json().encode() + b"\n")
                    new = {}
                file.flush()
                os.fsync(file.fileno())
            self.refresh()

    def unrecorded(self, result: Result) -> list[Action]:
        """The saved result's own marks, if they are new here, and any edits to its GIS layer."""
        known = {mark for action in self.actions.values() for mark in action.marks}
        inherited = tuple(mark for mark in result.marks if mark not in known)
        found = [Action(marks=inherited)] if inherited else []
        sources, folder = list(self._sources.values()), self.path.parents[1]
        if not any(source.is_georeferenced for source in sources):
            return found
        from skytally.outputs.layer_edits import edits_in  # GDAL and PROJ are slow to import

        # The layer may be edited several times before it can be written again.
        edits, layer = dict.fromkeys(edits_in(folder, result, sources)), sha256_of(folder / OBJECTS)
        earlier = [action for action in self.actions.values() if action.layer == layer]
        withdrawn = {action.undoes for action in earlier}
        held = {a.marks[0]: a.id for a in earlier if a.marks and a.id not in withdrawn}
        found += [Action(undoes=id, layer=layer) for mark, id in held.items() if mark not in edits]
        return found + [Action(marks=(mark,), layer=layer) for mark in edits if mark not in held]

    def _parsed(self, line: bytes) -> Action:
        try:
            return Action.model_validate_json(line)
        except ValidationError as error:
            raise InputError(
                f"{self.path}: line {self._read_lines + 1} is damaged, or from a later SkyTally "
                f"({describe_invalid(error)}); upgrade, or remove that line"
            ) from error

    def _renamed(self, action: Action) -> Action:
        """With only the marks on this result's pixels, under the names that those have now."""
        self._listed |= action.images
        marks, (own, theirs) = [], ({*map(label_key, x)} for x in (self._classes, action.classes))
        for mark in () if own and theirs and own.isdisjoint(theirs) else action.marks:
            if (key := (mark.image, self._listed.get(mark.image))) not in self._names:
                is_own = key[1] is not None and key[1] == self._own.get(mark.image)
                name = mark.image if is_own else name_now(*key, self._sources, self._index)
                self._names[key] = name
                if name is None:
                    logger.warning("%s: its marks on %s are of other pixels", self.path, mark.image)
            if name := self._names[key]:
                marks.append(replace(mark, image=name))
        return action.model_copy(update={"marks": tuple(marks)})

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with storage_errors(self.path, "can't be written", "make room, and do that again"):
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_name(".lock")):
                yield


def of_corrections(result: Result) -> list[Action]:
    """As marks, the verdicts of a `corrections.json` still stand after a new search."""
    verdicts, marks = dict[tuple[object, ...], str](), []
    for verdict in result.corrections:
        if verdict.label:
            verdicts[verdict.image, *verdict.bbox] = verdict.was
        else:
            left, top, width, height = (round(side) for side in verdict.bbox)
            box = Window(left, top, max(1, width), max(1, height))
            marks.append(Mark(verdict.image, box, None, None, verdict.was))
    for image in (image for image in result.images if image.objects):
        assert image.objects is not None
        for index, box in enumerate(image.objects.boxes_xywh.tolist()):
            if was := verdicts.get((image.name, *box)):
                marks.append(replace(as_mark(image, index), was=was, score=1))
    id = digest([repr(verdict) for verdict in result.corrections])
    return [Action(id=id, marks=tuple(marks))] if marks else []


def marks_in(folder: Path, result: Result, sources: Sequence[Source]) -> list[Mark]:
    """All that a person has said of the result in this folder, saved into it or not."""
    journal = Journal(folder, result, sources)
    journal.actions |= {action.id: action for action in journal.unrecorded(result)}
    return journal.marks
