"""One image's classes, as questions may speak of them."""

from dataclasses import dataclass
from functools import cached_property
from random import Random

from skytally.cache import digest
from skytally.params.qa import AskParams
from skytally.qa import nouns
from skytally.qa.records import Origin, QAPair, Value, question_id
from skytally.qa.source.facts import Footprint, ImageFacts

# Labelling tools add these, and nobody could point at one.
_NO_CLASS = {"background", "ignore", "ignored region", "other", "unknown", "unlabeled", "void"}
_FEWEST_PIXELS = 64


@dataclass(frozen=True)
class Scene:
    facts: ImageFacts
    params: AskParams

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of the classes that may be asked about."""
        return {
            label: count
            for label, count in sorted(self.facts.counts.items())
            if label not in self.facts.unsure and nouns.singular(label) not in _NO_CLASS
        }

    @cached_property
    def footprints(self) -> dict[str, Footprint]:
        """Of the classes that are more than a speck."""
        return {
            one.label: one
            for one in self.facts.footprints
            if one.label in self.counts and (one.pixels is None or one.pixels >= _FEWEST_PIXELS)
        }

    @cached_property
    def countable(self) -> set[str]:
        uncountable = self.params.uncountable
        return {label for label in self.counts if not nouns.is_uncountable(label, uncountable)}

    def classes(self, dice: Random, *, present: bool, countable: bool = False) -> list[str]:
        """In a random order."""
        labels = [
            label
            for label, count in self.counts.items()
            if bool(count) == present and (not countable or label in self.countable)
        ]
        return dice.sample(labels, len(labels))

    def dice(self, purpose: str) -> Random:
        """Each image and kind of question has its own, so that none disturbs another."""
        return Random(digest(self.params.seed, self.facts.id, purpose))

    def noun(self, label: str) -> str:
        """As after "any": "ships", "water"."""
        return nouns.plural(label) if label in self.countable else nouns.mass(label)

    def be(self, label: str) -> str:
        """The verb for `noun`."""
        return "are" if label in self.countable else "is"

    def the(self, label: str) -> tuple[str, str]:
        """All of the class that is here, and its verb: "the ship", "is"."""
        if label in self.countable and self.counts[label] == 1:
            return f"the {nouns.singular(label)}", "is"
        return f"the {self.noun(label)}", self.be(label)

    def pair(
        self,
        question_type: str,
        question: str,
        answer: str,
        value: Value,
        *about: str,
        source: Origin = "labels",
    ) -> QAPair:
        question, answer = (text[0].upper() + text[1:] for text in (question, answer))
        return QAPair(
            question_id=question_id(self.facts.id, question),
            question_type=question_type,
            question=question,
            answer=answer,
            source=source,
            value=value,
            about=about,
        )
