"""The label track: template questions on counts, places and areas, answered from the labels."""

import logging
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import combinations, islice, product

import numpy as np

from skytally.cache import ItemCache
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.params.qa import AskParams
from skytally.qa.compose import composed
from skytally.qa.folder import QAFolder
from skytally.qa.judge.rules import judge_by_rules
from skytally.qa.nouns import counted, join_with_and, plural
from skytally.qa.prompting import Asker
from skytally.qa.questions import RELATIONS, SHARES, SIDES
from skytally.qa.records import (
    GRID,
    TIE,
    Answer,
    AnswerSource,
    ImageFacts,
    ImageRecord,
    ListedImage,
    QAPair,
    Value,
    question_id,
)
from skytally.qa.rows import read_rows, with_progress, write_rows
from skytally.qa.text import in_digits
from skytally.qa.visible import MARGIN_CELLS, MIDDLE, ImageClasses

logger = logging.getLogger(__name__)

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

# One cell could be a corner of something that lies elsewhere.
_FEWEST_CELLS = 2

_CLEAR_RATIO = 1.5

_REPHRASE_PROMPT = """\
Someone asks this about an aerial image: {question}
The true answer is: {answer}
Give that answer in your own words, as one natural sentence. Keep its numbers, and add no fact. \
Reply with the sentence alone."""


def _pair(
    image: ImageClasses,
    question_type: str,
    question: str,
    answer: str,
    value: Value,
    *about: str,
    source: AnswerSource = "labels",
) -> QAPair:
    question, answer = (text[0].upper() + text[1:] for text in (question, answer))
    return QAPair(
        question_id=question_id(image.facts.id, question),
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
        yield _pair(image, "count", rng.choice(_COUNT).format(plural(label)), answer, count, label)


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
            yield _pair(image, "presence", question, answer, count > 0, label)


def comparison_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Compare present classes: against an absent one, it is only a question of presence."""
    rng = image.rng("comparison")
    labels = image.shuffled(rng, present=True, countable=True)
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
        yield _pair(image, "comparison", question, answer, TIE if tie else more, first, second)


def total_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask for a total of named classes, since "objects" would include unlabelled ones."""
    rng = image.rng("total_count")
    labels = image.shuffled(rng, present=True, countable=True)[:_MOST_IN_A_TOTAL]
    if len(labels) > 1:
        total = sum(image.counts[label] for label in labels)
        question = rng.choice(_TOTAL).format(join_with_and([plural(label) for label in labels]))
        answer = f"There are {total} in total: {_itemised(image, labels)}."
        yield _pair(image, "total_count", question, answer, total, *labels)


def _itemised(image: ImageClasses, labels: list[str]) -> str:
    return join_with_and([counted(image.counts[label], label) for label in labels])


def half_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask which half of the image holds all of a class."""
    options = [(label, *half) for label in image.footprints for half in image.halves(label)]
    if options:
        label, sides, side = image.rng("half").choice(options)
        thing, verb = image.definite(label)
        question = f"{verb} {thing} in the {sides[0]} half or the {sides[1]} half of the image?"
        answer = f"{thing} {verb} in the {side} half of the image."
        yield _pair(image, "spatial", question, answer, side, label, source="geometry")


def relation_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask on which side of one class another lies, if all of it is on one side."""
    rng, options = image.rng("relation"), []
    for two, axis in product(combinations(image.footprints, 2), (0, 1)):
        first, second = rng.sample(two, 2)
        if relation := image.relation(first, second, axis):
            options.append((first, second, RELATIONS[axis], relation))
    if options:
        first, second, relations, relation = rng.choice(options)
        (thing, verb), (anchor, _) = image.definite(first), image.definite(second)
        question = f"In the image, {verb} {thing} {relations[0]} or {relations[1]} {anchor}?"
        answer = f"{thing} {verb} {relation} {anchor}."
        yield _pair(image, "spatial", question, answer, relation, first, second, source="geometry")


def quarter_questions(image: ImageClasses) -> Iterator[QAPair]:
    """Ask a yes and a no about one class: a one-class set gets no presence questions."""
    rng, options = image.rng("quarter"), []
    for label, footprint in image.footprints.items():
        # A box can reach into a quarter where its object does not.
        if footprint.pixels is not None:
            options += [(label, two) for two in product(*_full_and_empty_quarters(image, label))]
    if options:
        label, (full, empty) = rng.choice(options)
        noun, verb = image.noun(label), image.verb(label)
        for quarter in rng.sample((full, empty), 2):
            place = f"in the {quarter} quarter of the image"
            answer = "Yes." if quarter == full else f"No, there {verb} no {noun} {place}."
            question = f"{verb} there any {noun} {place}?"
            yield _pair(
                image, "spatial", question, answer, quarter == full, label, source="geometry"
            )


def _full_and_empty_quarters(image: ImageClasses, label: str) -> tuple[list[str], list[str]]:
    cells, full, empty = image.cells(label), [], []
    for far_sides in product((0, 1), repeat=2):
        name = " ".join(sides[far] for sides, far in zip(SIDES, far_sides, strict=True))
        from_corner = np.where(far_sides, GRID - 1 - cells, cells).max(axis=1)
        if (from_corner < MIDDLE - MARGIN_CELLS).sum() >= _FEWEST_CELLS:
            full.append(name)
        elif from_corner.min() >= MIDDLE + MARGIN_CELLS:
            empty.append(name)
    return full, empty


def larger_area_questions(image: ImageClasses) -> Iterator[QAPair]:
    shares = image.shares
    rng, by_share = image.rng("larger"), sorted(shares, key=lambda label: -shares[label])
    options = [
        (a, b) for a, b in combinations(by_share, 2) if shares[a] >= _CLEAR_RATIO * shares[b]
    ]
    if options:
        larger, smaller = rng.choice(options)
        about = rng.sample((larger, smaller), 2)
        first, second = (image.definite(label)[0] for label in about)
        question = f"Which covers more of the image, {first} or {second}?"
        answer = f"{image.covers(larger)} more of the image than {image.definite(smaller)[0]}."
        yield _pair(image, "proportion", question, answer, larger, *about, source="geometry")


def share_questions(image: ImageClasses) -> Iterator[QAPair]:
    options = [(label, band) for label in image.shares if (band := image.share_band(label))]
    if options:
        label, band = image.rng("share").choice(options)
        choices = "{}, {}, or {}".format(*SHARES)
        question = f"How much of the image is covered by {image.noun(label)}: {choices}?"
        answer = f"{image.covers(label)} {band} of the image."
        yield _pair(image, "proportion", question, answer, band, label, source="geometry")


_FROM_COUNTS = (count_questions, presence_questions, comparison_questions, total_questions)
_FROM_GEOMETRY = (
    *(half_questions, relation_questions, quarter_questions),
    *(larger_area_questions, share_questions),
)


def pairs_about(facts: ImageFacts, params: AskParams) -> tuple[QAPair, ...]:
    """Return one image's pairs. The same facts and settings always give the same pairs."""
    classes = ImageClasses(facts, params)
    templates = _FROM_COUNTS + _FROM_GEOMETRY if params.geometry else _FROM_COUNTS
    return tuple(pair for template in templates for pair in template(classes))


def ask_from_labels(
    folder: QAFolder,
    params: AskParams,
    models: Models,
    cache: ItemCache,
    tracks: Collection[str] = ("labels",),
) -> None:
    """Write a record for each image that has labels, with what they give of these tracks."""
    paths = {image.id: image.image for image in read_rows(folder.image_list, ListedImage)}

    def record_of(facts: ImageFacts) -> ImageRecord:
        pairs = pairs_about(facts, params) if "labels" in tracks else ()
        record = ImageRecord(id=facts.id, image=paths[facts.id], vqa_pairs=pairs)
        return composed(record, ImageClasses(facts, params)) if "descriptions" in tracks else record

    records: Iterator[ImageRecord] = map(record_of, read_rows(folder.labels, ImageFacts))
    if params.model and "labels" in tracks:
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
        if pair.source == "labels" and pair.value is not None:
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
        asked = pair.model_dump(include={"question_type", "question"})
        ruling = judge_by_rules(Answer(**asked, answer=truth, model_answer=answer))
        if ruling.verdict != "correct":
            raise ValueError(ruling.reason)
    if invented := _numbers(text) - _numbers(pair.answer):
        raise ValueError(f"the labels don't give the number {min(invented)}")
    return text


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", in_digits(text)))
