"""A result's folder, read for a person to work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from skytally.core.errors import InputError
from skytally.core.files import MAX_DATA_FILE_BYTES, read_bytes
from skytally.core.results import FINDER_FILE, Result
from skytally.imagery.sources import Inputs, Source
from skytally.outputs.corrections import corrected, rounds_of
from skytally.outputs.folder import OBJECTS
from skytally.outputs.objects import read_objects
from skytally.outputs.source_list import PixelIndex, read_source_list
from skytally.recognition.instruction import Instruction
from skytally.recognition.marks import without_marks
from skytally.recognition.planning import Plan, plans_of

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas


@dataclass(frozen=True)
class Stored:
    folder: Path
    result: Result
    """As it was last written."""
    instruction: Instruction
    sources: Sequence[Source]
    zones: "Areas | None"
    images: Inputs | None
    """Where they have moved to."""

    @classmethod
    def read(cls, folder: Path, images: Inputs | None = None) -> Self:
        if not (folder / OBJECTS).is_file():
            raise InputError(f"{folder}: has no {OBJECTS}; name a folder that `detect` wrote")
        result, asked = read_objects(folder / OBJECTS)
        if (folder / FINDER_FILE).exists():
            result = replace(result, finder=read_bytes(folder / FINDER_FILE, MAX_DATA_FILE_BYTES))
        listed = read_source_list(folder)
        sources = listed.sources_of(result, folder, images)
        return cls(
            folder, result, Instruction.of_record(asked), sources, listed.areas(folder), images
        )

    def read_again(self) -> Self | None:
        """`None` if the folder now has a result of other images, zones or classes."""
        try:
            now = self.read(self.folder, self.images)
        except InputError:
            return None
        old, new = (
            (
                x.instruction,
                x.zones and x.zones.as_record(),
                [(i.name, i.area_wkt) for i in x.result.images],
            )
            for x in (self, now)
        )
        pixels = (read_source_list(self.folder).fingerprints or {}).values()
        is_same = old == new and all(map(PixelIndex(self.sources).find, pixels))
        return now if is_same else None

    @cached_property
    def unmarked(self) -> Result:
        """The model's objects, with any `corrections.json` applied."""
        rounds = rounds_of(self.folder, None, self.folder / OBJECTS)[1:]
        return corrected(without_marks(self.result), self.sources, rounds)

    @cached_property
    def plans(self) -> list[Plan]:
        return plans_of(self.result, self.sources)
