"""The label track: template questions on counts, places and areas, answered from the labels."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, islice, product
from math import inf, prod
from random import Random

import numpy as np
from numpy.typing import NDArray

from skytally.cache import ItemCache, digest
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.params.qa import AskParams
from skytally.qa import nouns
from skytally.qa.folder import QAFolder
from skytally.qa.judge.rules import decide
from skytally.qa.nouns import counted, join_with_and, plural
from skytally.qa.prompting import Asker
from skytally.qa.records import (
    GRID,
    MARKED,
    TIE,
    AnswerSource,
    Footprint,
    ImageFacts,
    ImageRecord,
    ListedImage,
    QAPair,
    Value,
    question_id,
)
from skytally.qa.rows import read_rows, with_progress, write_rows
from skytally.qa.text import in_digits

logger = logging.getLogger(__name__)

# Labelling tools add these, and nobody could point at one.
_NO_CLASS = {"background", "ignore", "ignored region", "other", "unknown", "unlabeled", "void"}
_FEWEST_PIXELS = 64

# Most classes are absent from most images. Asked as often as the rest, 0 would be a good guess.
_CHANCE_OF_A_ZERO = 0.25
_MOST_IN_A_TOTAL = 4
_COUNT = (
    "How many {} are there in the image?",
    "How many {} can you see in this image?",
    "What is the number of {} in the image?",
)
_PRESENCE = (
    "{verb} there any {noun} in the image?",
    "Does the image contain any {noun}?",
    "Can you see any {noun} in this image?",
)
_COMPARISON = ("Are there more {} or {} in the image?", "Which are more numerous, {} or {}?")
_TOTAL = ("How many {} are there in total?", "What is the total number of {} in the image?")

# A place is asked about only if a whole cell of the map lies between its answer and any other.
_MIDDLE, _MARGIN_CELLS = GRID // 2, 1
# By axis, from its start to its end.
_SIDES = (("top", "bottom"), ("left", "right"))
_RELATIONS = (("above", "below"), ("to the left of", "to the right of"))
# One cell could be a corner of something that lies elsewhere.
_FEWEST_CELLS = 2

_CLEAR_RATIO = 1.5
_MARGIN_SHARE = 0.05
# Or "less than a quarter" would nearly always be right.
_LEAST_SHARE = 0.1
_BANDS = {"less than a quarter": 0.25, "between a quarter and a half": 0.5, "more than half": inf}

_REPHRASE_PROMPT = """\
Someone asks this about an aerial image: {question}
The true answer is: {answer}
Give that answer in your own words, as one natural sentence. Keep its numbers, and add no fact. \
Reply with the sentence alone."""


@dataclass(frozen=True)
class ImageClasses:
    """One image's classes, with the wording and the random choices that the templates need."""

    facts: ImageFacts
    params: AskParams

    @cached_property
    def counts(self) -> dict[str, int]:
        """The counts of the classes that may be asked about."""
        return {
            label: count
            for label, count in sorted(self.facts.counts.items())
            if label not in self.facts.unsure and nouns.singular(label) not in _NO_CLASS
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

    def pair(
        self,
        question_type: str,
        question: str,
        answer: str,
        value: Value,
        *about: str,
        source: AnswerSource = "labels",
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


def count_questions(image: ImageClasses) -> Iterator[QAPair]:
    rng = image.rng("count")
    labels = image.shuffled(rng, present=True, countable=True)
    if not labels or rng.random() < _CHANCE_OF_A_ZERO:
        labels += image.shuffled(rng, present=False, countable=True)[:1]
    for label in labels[: image.params.per_type]:
        count = image.counts[label]
        answer = f"There {'is' if count == 1 else 'are'} {counted(count, label)} in the image."
        yield image.pair("count", rng.choice(_COUNT).format(plural(label)), answer, count, label)


def presence_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask a yes question for each no. An image with all classes, or none, gets neither."""
    rng = image.rng("presence")
    present, absent = image.shuffled(rng, present=True), image.shuffled(rng, present=False)
    for two in islice(zip(present, absent, strict=False), (image.params.per_type + 1) // 2):
        for label in rng.sample(two, 2):
            noun, verb, count = image.noun(label), image.verb(label), image.counts[label]
            if not count:
                answer = f"No, there {verb} no {noun} in the image."
            elif count == 1 and label in image.countable:
                answer = f"Yes, there is {counted(1, label)} in the image."
            else:
                answer = f"Yes, there {verb} {noun} in the image."
            question = rng.choice(_PRESENCE).format(verb=verb, noun=noun)
            yield image.pair("presence", question, answer, count > 0, label)


def comparison_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Compare present classes. A class that is alone is compared with an absent one."""
    rng = image.rng("comparison")
    labels = image.shuffled(rng, present=True, countable=True)
    if len(labels) == 1:
        labels += image.shuffled(rng, present=False, countable=True)[:1]
    for two in islice(combinations(labels, 2), image.params.per_type):
        first, second = rng.sample(two, 2)
        question = rng.choice(_COMPARISON).format(plural(first), plural(second))
        more, fewer = sorted((first, second), key=lambda label: -image.counts[label])
        tie = image.counts[more] == image.counts[fewer]
        if tie:
            claim = f"There are as many {plural(more)} as {plural(fewer)}"
        else:
            claim = f"There are more {plural(more)} than {plural(fewer)}"
        answer = f"{claim}: {_itemised(image, [more, fewer])}."
        yield image.pair("comparison", question, answer, TIE if tie else more, first, second)


def total_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask for a total of named classes, since "objects" would include unlabelled ones."""
    rng = image.rng("total_count")
    labels = image.shuffled(rng, present=True, countable=True)[:_MOST_IN_A_TOTAL]
    if len(labels) > 1:
        total = sum(image.counts[label] for label in labels)
        question = rng.choice(_TOTAL).format(join_with_and([plural(label) for label in labels]))
        answer = f"There are {total} in total: {_itemised(image, labels)}."
        yield image.pair("total_count", question, answer, total, *labels)


def _itemised(image: ImageClasses, labels: list[str]) -> str:
    return join_with_and([counted(image.counts[label], label) for label in labels])


def half_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask which half of the image holds all of a class."""
    options = [
        (label, sides, sides[int(along.min() > _MIDDLE)])
        for label, footprint in image.footprints.items()
        for sides, along in zip(_SIDES, _cells(footprint).T, strict=True)
        if along.max() < _MIDDLE - _MARGIN_CELLS or along.min() >= _MIDDLE + _MARGIN_CELLS
    ]
    if options:
        label, sides, side = image.rng("half").choice(options)
        thing, verb = image.definite(label)
        question = f"{verb} {thing} in the {sides[0]} half or the {sides[1]} half of the image?"
        answer = f"{thing} {verb} in the {side} half of the image."
        yield image.pair("spatial", question, answer, side, label, source="geometry")


def relation_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask on which side of one class another lies, if all of it is on one side."""
    rng, options = image.rng("relation"), []
    cells = {label: _cells(footprint) for label, footprint in image.footprints.items()}
    for two, (axis, relations) in product(combinations(cells, 2), enumerate(_RELATIONS)):
        first, second = rng.sample(two, 2)
        along_a, along_b = cells[first][:, axis], cells[second][:, axis]
        if max(along_a.min() - along_b.max(), along_b.min() - along_a.max()) > _MARGIN_CELLS:
            options.append(
                (first, second, relations, relations[int(along_a.min() > along_b.max())])
            )
    if options:
        first, second, relations, relation = rng.choice(options)
        (thing, verb), (anchor, _) = image.definite(first), image.definite(second)
        question = f"In the image, {verb} {thing} {relations[0]} or {relations[1]} {anchor}?"
        answer = f"{thing} {verb} {relation} {anchor}."
        yield image.pair("spatial", question, answer, relation, first, second, source="geometry")


def quarter_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask a yes and a no about one class: a one-class set gets no presence questions."""
    rng, options = image.rng("quarter"), []
    for label, footprint in image.footprints.items():
        # A box can reach into a quarter where its object does not.
        if footprint.pixels is not None:
            options += [(label, two) for two in product(*_full_and_empty_quarters(footprint))]
    if options:
        label, (full, empty) = rng.choice(options)
        noun, verb = image.noun(label), image.verb(label)
        for quarter in rng.sample((full, empty), 2):
            place = f"in the {quarter} quarter of the image"
            answer = "Yes." if quarter == full else f"No, there {verb} no {noun} {place}."
            question = f"{verb} there any {noun} {place}?"
            yield image.pair("spatial", question, answer, quarter == full, label, source="geometry")


def _full_and_empty_quarters(footprint: Footprint) -> tuple[list[str], list[str]]:
    cells, full, empty = _cells(footprint), [], []
    for far_sides in product((0, 1), repeat=2):
        name = " ".join(sides[far] for sides, far in zip(_SIDES, far_sides, strict=True))
        from_corner = np.where(far_sides, GRID - 1 - cells, cells).max(axis=1)
        if (from_corner < _MIDDLE - _MARGIN_CELLS).sum() >= _FEWEST_CELLS:
            full.append(name)
        elif from_corner.min() >= _MIDDLE + _MARGIN_CELLS:
            empty.append(name)
    return full, empty


def _cells(footprint: Footprint) -> NDArray[np.intp]:
    """Return the row and column of each marked cell."""
    return np.argwhere(np.array([list(row) for row in footprint.cells]) == MARKED)


def area_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask how much ground classes cover, if the answer can be seen without measuring."""
    whole = prod(image.facts.size_wh)
    shares = {label: area.pixels / whole for label, area in image.footprints.items() if area.pixels}
    yield from _larger_area_question(image, shares)
    # With a wide border of no data, "the image" could mean two things.
    if image.facts.no_data_pixels <= _MARGIN_SHARE * whole:
        yield from _share_question(image, shares)


def _larger_area_question(image: ImageClasses, shares: dict[str, float]) -> Iterator[QAPair]:
    rng, by_share = image.rng("larger"), sorted(shares, key=lambda label: -shares[label])
    options = [
        (a, b) for a, b in combinations(by_share, 2) if shares[a] >= _CLEAR_RATIO * shares[b]
    ]
    if options:
        larger, smaller = rng.choice(options)
        about = rng.sample((larger, smaller), 2)
        first, second = (image.definite(label)[0] for label in about)
        question = f"Which covers more of the image, {first} or {second}?"
        answer = f"{_covers(image, larger)} more of the image than {image.definite(smaller)[0]}."
        yield image.pair("proportion", question, answer, larger, *about, source="geometry")


def _share_question(image: ImageClasses, shares: dict[str, float]) -> Iterator[QAPair]:
    options = [
        label
        for label, share in shares.items()
        if share >= _LEAST_SHARE
        and all(abs(share - end) >= _MARGIN_SHARE for end in _BANDS.values())
    ]
    if options:
        label = image.rng("share").choice(options)
        band = next(name for name, end in _BANDS.items() if shares[label] < end)
        choices = "{}, {}, or {}".format(*_BANDS)
        question = f"How much of the image is covered by {image.noun(label)}: {choices}?"
        answer = f"{_covers(image, label)} {band} of the image."
        yield image.pair("proportion", question, answer, band, label, source="geometry")


def _covers(image: ImageClasses, label: str) -> str:
    thing, verb = image.definite(label)
    return f"{thing} {'covers' if verb == 'is' else 'cover'}"


_FROM_COUNTS = (count_questions, presence_questions, comparison_questions, total_questions)
_FROM_GEOMETRY = (half_questions, relation_questions, quarter_questions, area_questions)


def pairs_about(facts: ImageFacts, params: AskParams) -> tuple[QAPair, ...]:
    """Return one image's pairs. The same facts and settings always give the same pairs."""
    classes = ImageClasses(facts, params)
    templates = _FROM_COUNTS + _FROM_GEOMETRY if params.geometry else _FROM_COUNTS
    return tuple(pair for template in templates for pair in template(classes))


def ask_from_labels(folder: QAFolder, params: AskParams, models: Models, cache: ItemCache) -> None:
    """Write a record with label questions for each image that has labels."""
    paths = {image.id: image.image for image in read_rows(folder.image_list, ListedImage)}
    records: Iterator[ImageRecord] = (
        ImageRecord(id=facts.id, image=paths[facts.id], vqa_pairs=pairs_about(facts, params))
        for facts in read_rows(folder.labels, ImageFacts)
    )
    if params.model:
        asker = Asker(models.chat(params.model), params, "ask", cache)
        records = _rephrase_all(list(records), asker, params.model)
    write_rows(folder.label_pairs, records)


def _rephrase_all(records: list[ImageRecord], asker: Asker, name: str) -> Iterator[ImageRecord]:
    causes, results = [], ask_each(asker.model, partial(_rephrase, asker, name), records)
    for record, failures in with_progress(results, len(records), "Phrasing answers"):
        causes += failures
        yield record
    if causes:
        logger.warning("%d answers keep the template's words; first, %s", len(causes), causes[0])


def _rephrase(asker: Asker, model: str, record: ImageRecord) -> tuple[ImageRecord, list[str]]:
    """Reword a record's label answers. Also return the cause for each that stays unchanged."""
    pairs, causes = [], []
    for pair in record.vqa_pairs:
        changes = {}
        if pair.source == "labels":
            prompt = _REPHRASE_PROMPT.format(question=pair.question, answer=pair.answer)
            outcome = asker.ask(prompt, partial(_parse_rephrasing, pair))
            if outcome.value is None:
                causes.append(f"for {record.id}, {outcome.error}")
            else:
                changes = {"answer": outcome.value, "worded_by": model}
        pairs.append(pair.model_copy(update=changes))
    return record.model_copy(update={"vqa_pairs": tuple(pairs)}), causes


def _parse_rephrasing(pair: QAPair, reply: str) -> str:
    """Return the reworded answer. Raise `ValueError` unless it says what the labels say."""
    text = " ".join(reply.split()).strip('"')
    # It becomes the truth that others are judged by, so it must also be readable as such.
    for truth, answer in ((pair.answer, text), (text, pair.answer)):
        ruling = decide(pair.question_type, pair.question, truth, answer)
        if ruling.verdict != "correct":
            raise ValueError(ruling.reason)
    if invented := _numbers(text) - _numbers(pair.answer):
        raise ValueError(f"the labels don't give the number {min(invented)}")
    return text


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", in_digits(text)))
