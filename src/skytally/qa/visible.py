"""What can be seen of an image's classes, by its labels: how many, where, and how much ground."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from random import Random

import numpy as np
from numpy.typing import NDArray

from skytally.cache import digest
from skytally.params.qa import AskParams
from skytally.qa import nouns
from skytally.qa.questions import RELATIONS, SHARES, SIDES
from skytally.qa.records import GRID, MARKED, Footprint, ImageFacts

# A place is plain only if a whole cell of the map lies between it and any other.
MIDDLE, MARGIN_CELLS = GRID // 2, 1

# Labelling tools add these, and nobody could point at one.
_NO_CLASS = {"background", "ignore", "ignored region", "other", "unknown", "unlabeled", "void"}
_FEWEST_PIXELS = 64
_LEAST_COVER = 0.01
"""Land cover on less of the image is neither plainly there nor absent."""

_MARGIN_SHARE = 0.05
# Or "less than a quarter" would nearly always be right.
_LEAST_SHARE = 0.1
_SHARE_ENDS = dict(zip(SHARES, (0.25, 0.5, inf), strict=True))


@dataclass(frozen=True)
class ImageClasses:
    """One image's classes, with the wording and the random choices that the templates need."""

    facts: ImageFacts
    params: AskParams

    @cached_property
    def counts(self) -> dict[str, int]:
        """The counts of the classes that may be asked about."""
        traces = [
            area.label
            for area in self.facts.footprints
            if nouns.is_uncountable(area.label, self.params.uncountable)
            and 0 < (area.pixels or 0) < _LEAST_COVER * prod(self.facts.size_wh)
        ]
        return {
            label: count
            for label, count in sorted(self.facts.counts.items())
            if label not in (*self.facts.unsure, *traces) and nouns.singular(label) not in _NO_CLASS
        }

    @cached_property
    def footprints(self) -> dict[str, Footprint]:
        """The footprints of the classes that are large enough to point at."""
        return {
            footprint.label: footprint
            for footprint in self.facts.footprints
            if footprint.label in self.counts
            and (footprint.pixels is None or footprint.pixels >= _FEWEST_PIXELS)
        }

    @cached_property
    def shares(self) -> dict[str, float]:
        """How much of the image each class covers, unless it has only boxes."""
        whole = prod(self.facts.size_wh)
        return {label: a.pixels / whole for label, a in self.footprints.items() if a.pixels}

    @cached_property
    def countable(self) -> set[str]:
        uncountable = self.params.uncountable
        return {label for label in self.counts if not nouns.is_uncountable(label, uncountable)}

    def shuffled(self, rng: Random, *, present: bool, countable: bool = False) -> list[str]:
        """Return the present or the absent classes, in random order."""
        labels = [
            label
            for label, count in self.counts.items()
            if bool(count) == present and (not countable or label in self.countable)
        ]
        return rng.sample(labels, len(labels))

    def rng(self, purpose: str) -> Random:
        """Return a generator seeded by image and purpose, so that no template affects another."""
        return Random(digest(self.params.seed, self.facts.id, purpose))

    def noun(self, label: str) -> str:
        """Return the class as it reads after "any": "ships", "water"."""
        return nouns.plural(label) if label in self.countable else nouns.mass_noun(label)

    def verb(self, label: str) -> str:
        """Return the form of "to be" that agrees with `noun`."""
        return "are" if label in self.countable else "is"

    def definite(self, label: str) -> tuple[str, str]:
        """Return the class with its article, and the verb that agrees: ("the ship", "is")."""
        if label in self.countable and self.counts[label] == 1:
            return f"the {nouns.singular(label)}", "is"
        return f"the {self.noun(label)}", self.verb(label)

    def covers(self, label: str) -> str:
        thing, verb = self.definite(label)
        return f"{thing} {'covers' if verb == 'is' else 'cover'}"

    def cells(self, label: str) -> NDArray[np.intp]:
        """Return the row and column of each cell that the class reaches into."""
        return np.argwhere(np.array([list(row) for row in self.footprints[label].cells]) == MARKED)

    def halves(self, label: str) -> Iterator[tuple[tuple[str, str], str]]:
        """For each axis on which one half holds all of the class, yield both sides and that one."""
        for sides, along in zip(SIDES, self.cells(label).T, strict=True):
            if along.max() < MIDDLE - MARGIN_CELLS or along.min() >= MIDDLE + MARGIN_CELLS:
                yield sides, sides[int(along.min() > MIDDLE)]

    def relation(self, first: str, second: str, axis: int) -> str | None:
        """Return on which side of the second class the first lies, if all of it is on one side."""
        along_a, along_b = self.cells(first)[:, axis], self.cells(second)[:, axis]
        if max(along_a.min() - along_b.max(), along_b.min() - along_a.max()) <= MARGIN_CELLS:
            return None
        return RELATIONS[axis][int(along_a.min() > along_b.max())]

    def share_band(self, label: str) -> str | None:
        """Return the one of `SHARES` that the class covers, if that shows without measuring."""
        share = self.shares.get(label, 0)
        # With a wide border of no data, "the image" could mean two things.
        has_a_border = self.facts.no_data_pixels > _MARGIN_SHARE * prod(self.facts.size_wh)
        is_close = any(abs(share - end) < _MARGIN_SHARE for end in _SHARE_ENDS.values())
        if share < _LEAST_SHARE or has_a_border or is_close:
            return None
        return next(name for name, end in _SHARE_ENDS.items() if share < end)
