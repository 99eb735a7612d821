"""The description track: a language model describes each image, and asks about what it wrote."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.files import describe_invalid
from skytally.core.labels import by_key, label_key
from skytally.core.picture import Picture
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.models.protocols import Reply
from skytally.params.qa import DescribeParams
from skytally.qa.compose import CAPTION_QUESTION
from skytally.qa.folder import QAFolder, read_image
from skytally.qa.prompting import Asker, Schema, object_schema
from skytally.qa.records import ImageRecord, ListedImage, QAPair, Relation, question_id
from skytally.qa.rows import read_rows, with_progress, write_rows
from skytally.qa.text import is_one_relation
from skytally.recognition.replies import Pairs, only_answer

logger = logging.getLogger(__name__)

# The prompts have no examples, since small models copy them.
_JSON = "Reply with one JSON object and no other text."

QUESTION_TYPES = ("spatial", "object", "feature")
RELATIONS = (
    *("above", "below", "left of", "right of", "next to", "near", "inside", "on", "along"),
    *("surrounds", "crosses"),
)

# Every text and list is bounded, since a small model that is held to a schema may never end one.
_SENTENCE = {"type": "string", "pattern": r'^[^.?"\\\n]{3,300}\.$'}
_QUESTION = {"type": "string", "pattern": r'^[^.?"\\\n]{10,200}\?$'}
_NAME = {"type": "string", "pattern": r"^[a-z]{2,20}([ -][a-z]{2,20}){0,2}$"}

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Structure(NamedTuple):
    tags: tuple[str, ...]
    relations: tuple[Relation, ...]


class WrittenPair(NamedTuple):
    question_type: str
    question: str
    answer: str


def describe_image(
    record: ImageRecord, picture: Picture, asker: Asker, params: DescribeParams
) -> ImageRecord:
    """Add a caption, then tags and relations, then questions. Stop at the first step that fails."""
    caption = asker.ask(caption_prompt(params), read_caption, picture, caption_schema(params))
    if caption.value is None:
        return record.model_copy(update={"error": f"no caption: {caption.error}"})
    asked = [WrittenPair("caption", CAPTION_QUESTION, caption.value)]
    record = _with_pairs(record, asked, params.model)

    prompt = structure_prompt(caption.value, params)
    structure = asker.ask(prompt, read_structure, schema=structure_schema(params))
    if structure.value is None:
        return record.model_copy(update={"error": f"no tags or questions: {structure.error}"})
    record = record.model_copy(update=structure.value._asdict())

    prompt = questions_prompt(caption.value, structure.value, params)
    questions = asker.ask(prompt, read_questions, schema=questions_schema(params))
    if questions.value is None:
        return record.model_copy(update={"error": f"no questions: {questions.error}"})
    return _with_pairs(record, [*asked, *questions.value], params.model)


def _with_pairs(
    record: ImageRecord, questions: Iterable[WrittenPair], model: str | None
) -> ImageRecord:
    """Set the record's pairs. A repeated question is dropped, since it would have the same id."""
    pairs: dict[str, QAPair] = {}
    for written in questions:
        key = question_id(record.id, written.question)
        pair = QAPair(question_id=key, **written._asdict(), source="description", worded_by=model)
        pairs.setdefault(key, pair)
    return record.model_copy(update={"vqa_pairs": tuple(pairs.values()), "described_by": model})


def caption_prompt(params: DescribeParams) -> str:
    # Short, and a question: a small model answers longer orders by repeating them.
    return (
        "What does this aerial image show? Mention only what is visible, with amounts in words and "
        'no numbers. Reply in JSON: "overview" is one sentence on the whole scene, and "parts" has '
        f"up to {params.max_parts} sentences, each on what one part looks like and where it lies."
    )


def structure_prompt(caption: str, params: DescribeParams) -> str:
    return (
        f"Here is a description of an aerial image.\n\n{caption}\n\n"
        "List the things that it mentions, and how they lie to each other. Add nothing to it.\n"
        f'{_JSON} Its "tags" is a list of up to {params.max_tags} objects and kinds of land, each '
        'a noun of one to three words in lower case. Its "relations" is a list of up to '
        f'{params.max_relations} objects with the keys "object1", "relation" and "object2", and '
        "is empty if the description gives none. Both objects are tags, and the relation is one "
        f"of: {', '.join(RELATIONS)}."
    )


def questions_prompt(caption: str, structure: Structure, params: DescribeParams) -> str:
    layout = "; ".join(f"{r.object1} {r.relation} {r.object2}" for r in structure.relations)
    return (
        f"Here is a description of an aerial image.\n\n{caption}\n\n"
        f"Things in it: {', '.join(structure.tags)}.\n"
        f"How they lie: {layout or 'not stated'}.\n\n"
        "Write questions for someone who sees the image but not this text, each with its answer "
        "in one sentence. The text must settle every answer, and no question may give its answer "
        "away. Don't ask for numbers.\n"
        f'{_JSON} Its "spatial" asks where things are, its "object" asks what things are there, '
        'and its "feature" asks what the scene or a part of it is like. Each is a list of up to '
        f'{params.questions_per_type} objects with the keys "question" and "answer".'
    )


def caption_schema(params: DescribeParams) -> Schema:
    return object_schema(overview=_SENTENCE, parts=_array_schema(_SENTENCE, 1, params.max_parts))


def structure_schema(params: DescribeParams) -> Schema:
    relation = object_schema(
        object1=_NAME, relation={"type": "string", "enum": list(RELATIONS)}, object2=_NAME
    )
    return object_schema(
        tags=_array_schema(_NAME, 1, params.max_tags),
        relations=_array_schema(relation, 0, params.max_relations),
    )


def questions_schema(params: DescribeParams) -> Schema:
    pairs = _array_schema(
        object_schema(question=_QUESTION, answer=_SENTENCE), 1, params.questions_per_type
    )
    return object_schema(**dict.fromkeys(QUESTION_TYPES, pairs))


def _array_schema(item: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def _require_words(text: str) -> str:
    if not any(character.isalnum() for character in text):
        raise ValueError("it has no words")
    return " ".join(text.split())


_Words = Annotated[str, Field(min_length=1), AfterValidator(_require_words)]


class _Caption(BaseModel):
    overview: _Words
    parts: list[_Words]


class _Relation(BaseModel):
    object1: _Words
    relation: _Words
    object2: _Words


class _Structure(BaseModel):
    tags: list[_Words] = Field(min_length=1)
    relations: list[_Relation]


class _Pair(BaseModel):
    question: _Words
    answer: _Words


class _Questions(BaseModel):
    spatial: list[_Pair]
    object: list[_Pair]
    feature: list[_Pair]


def read_caption(text: str) -> str:
    """Join the overview and the parts into one caption, without repeated sentences."""
    caption = _parse_reply(text, _Caption)
    sentences = _distinct([caption.overview, *caption.parts], str.casefold)
    return " ".join(sentence if sentence[-1] in ".!?" else f"{sentence}." for sentence in sentences)


def read_structure(text: str) -> Structure:
    structure = _parse_reply(text, _Structure)
    sound = (r for r in structure.relations if is_one_relation(r.relation))
    apart = [r for r in sound if label_key(r.object1) != label_key(r.object2)]
    relations = _distinct(apart, lambda r: f"{r.object1}|{r.relation}|{r.object2}".casefold())
    return Structure(
        tuple(by_key(structure.tags).values()),
        tuple(Relation(**relation.model_dump()) for relation in relations),
    )


def read_questions(text: str) -> list[WrittenPair]:
    lists = _parse_reply(text, _Questions)
    questions = [
        WrittenPair(kind, pair.question, pair.answer)
        for kind in QUESTION_TYPES
        for pair in getattr(lists, kind)
    ]
    if not questions:
        raise ValueError("it has no questions")
    return questions


def _parse_reply(text: str, model: type[M]) -> M:
    """Check a reply's keys and types, since a server may ignore the schema. Raise `ValueError`."""
    try:
        return model.model_validate(only_answer(Reply(text), _to_dicts))
    except ValidationError as error:
        raise ValueError(describe_invalid(error)) from None


def _to_dicts(value: object) -> object:
    """Turn parsed key-value pairs into dictionaries with lower-case keys."""
    if not isinstance(value, Pairs):
        return [_to_dicts(item) for item in value] if isinstance(value, list) else value
    fields = {key.strip().lower(): _to_dicts(item) for key, item in value}
    if len(fields) < len(value):
        raise ValueError("it has one key twice")
    return fields


def _distinct(items: Iterable[T], key: Callable[[T], str]) -> list[T]:
    """Keep the first item for each key."""
    firsts: dict[str, T] = {}
    for item in items:
        firsts.setdefault(key(item), item)
    return list(firsts.values())


def describe_images(
    folder: QAFolder, params: DescribeParams, models: Models, cache: ItemCache
) -> dict[str, str]:
    """Write a record for each listed image. Return the error of each that failed, even in part."""
    assert params.model is not None
    if "smolvlm" in params.model.lower():
        logger.warning("describe.model: SmolVLM makes things up; with none, the labels describe")
    images, failed = list(read_rows(folder.image_list, ListedImage)), dict[str, str]()
    asker = Asker(models.chat(params.model), params, "describe", cache)

    def describe(image: ListedImage) -> ImageRecord:
        listed = image.model_dump(include={"id", "image", "split"}, exclude_none=True)
        record = ImageRecord(**listed)
        try:
            picture = read_image(image.image, folder.root)
        except ImageError as error:
            return record.model_copy(update={"error": str(error).removeprefix(f"{image.image}: ")})
        return describe_image(record, picture, asker, params)

    def records() -> Iterator[ImageRecord]:
        results = ask_each(asker.model, describe, images)
        for record in with_progress(results, len(images), "Describing"):
            if record.error is not None:
                failed[record.id] = record.error
            yield record

    write_rows(folder.descriptions, records())
    return failed
