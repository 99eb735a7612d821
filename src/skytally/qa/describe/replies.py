"""Reading each step's reply. Each function raises `ValueError` if its text can't be used.

A server may ignore the schema, so keys and types are checked here. Its bounds are not: they are
there to make a reply end.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from skytally.core.files import describe_invalid
from skytally.core.labels import by_key, label_key
from skytally.models.protocols import Reply
from skytally.qa.describe.schemas import QUESTION_TYPES
from skytally.qa.records import Relation
from skytally.recognition.replies import Pairs, only_answer

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


def _words(text: str) -> str:
    if not any(character.isalnum() for character in text):
        raise ValueError("it has no words")
    return " ".join(text.split())


_Words = Annotated[str, Field(min_length=1), AfterValidator(_words)]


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


class Structure(NamedTuple):
    tags: tuple[str, ...]
    relations: tuple[Relation, ...]


class Question(NamedTuple):
    question_type: str
    question: str
    answer: str


def read_caption(text: str) -> str:
    caption = _checked(text, _Caption)
    sentences = _distinct([caption.overview, *caption.parts], str.casefold)
    return " ".join(one if one[-1] in ".!?" else f"{one}." for one in sentences)


def read_structure(text: str) -> Structure:
    structure = _checked(text, _Structure)
    apart = [r for r in structure.relations if label_key(r.object1) != label_key(r.object2)]
    relations = _distinct(apart, lambda r: f"{r.object1}|{r.relation}|{r.object2}".casefold())
    return Structure(
        tuple(by_key(structure.tags).values()),
        tuple(Relation(**relation.model_dump()) for relation in relations),
    )


def read_questions(text: str) -> list[Question]:
    lists = _checked(text, _Questions)
    questions = [
        Question(kind, pair.question, pair.answer)
        for kind in QUESTION_TYPES
        for pair in getattr(lists, kind)
    ]
    if not questions:
        raise ValueError("it has no questions")
    return questions


def _checked(text: str, shape: type[M]) -> M:
    try:
        return shape.model_validate(only_answer(Reply(text), _plain))
    except ValidationError as error:
        raise ValueError(describe_invalid(error)) from None


def _plain(value: object) -> object:
    if not isinstance(value, Pairs):
        return [_plain(one) for one in value] if isinstance(value, list) else value
    fields = {key.strip().lower(): _plain(one) for key, one in value}
    if len(fields) < len(value):
        raise ValueError("it has one key twice")
    return fields


def _distinct(items: Iterable[T], key: Callable[[T], str]) -> list[T]:
    firsts: dict[str, T] = {}
    for item in items:
        firsts.setdefault(key(item), item)
    return list(firsts.values())
