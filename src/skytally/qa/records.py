"""The rows of the question-answer files. Each layout is RSVLM-QA's, with more keys."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from skytally.cache import digest
from skytally.core.labels import Counts

TIE = "equal"

Value = bool | int | str
"""A number for `count` and `total_count`, a truth value for `presence`, and for `comparison` the
label that there is more of, or `TIE`."""
Origin = Literal["labels", "geometry", "description", "reviewer"]
Review = Literal["unreviewed", "accepted", "edited", "rejected"]
Decision = Literal["correct", "wrong", "unscored"]


def _spelled_out(value: object) -> object:
    """Other tools save the answer "Yes" or "3" as JSON's `true` or `3`."""
    return ("yes" if value else "no") if isinstance(value, bool) else value


AnswerText = Annotated[str, BeforeValidator(_spelled_out)]


class Row(BaseModel):
    """Keys that other tools added are kept."""

    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)


class StoredRow(Row):
    """A whole line of a file. The published release has no version, and reads as the first."""

    format_version: Literal[1] = 1


class Flag(Row):
    """A doubt about a pair. `kind` is one of a few words, by which removals are counted."""

    kind: str
    reason: str


class QAPair(Row):
    question_id: str
    question_type: str
    question: str
    answer: AnswerText
    source: Origin | None = None
    """Where the answer came from."""
    worded_by: str | None = None
    """The model that wrote the answer's words, if any did."""
    value: Value | None = None
    about: tuple[str, ...] | None = None
    """The labels that `value` was computed from, in the question's order."""
    review: Review = "unreviewed"
    flags: tuple[Flag, ...] | None = None


class Relation(Row):
    object1: str
    relation: str
    object2: str


class ImageRecord(StoredRow):
    """One image, or tile, with its pairs. `image` is a path from the data set's folder."""

    id: str
    image: str
    split: str | None = None
    tags: tuple[str, ...] = ()
    relations: tuple[Relation, ...] = ()
    counts: Counts | None = None
    """Of every class that was labelled, zeros included. `None` if the image has no labels."""
    vqa_pairs: tuple[QAPair, ...] = ()
    error: str | None = None
    """Why the description is missing, wholly or in part."""


class ListedImage(StoredRow):
    """An image that passed the gate, apart from its labels, so that a label fix reruns no model."""

    id: str
    image: str
    split: str | None = None
    sha256: str


class Answer(StoredRow):
    """One candidate's answer to one pair. `id` is the image's.

    With no `model_answer`, either `error` says what failed, or the candidate `abstained` from a
    kind of question that it does not answer.
    """

    id: str | None = None
    image: str | None = None
    question_id: str | None = None
    question_type: str
    question: str
    answer: AnswerText
    model: str | None = None
    model_answer: AnswerText | None = None
    error: str | None = None
    abstained: bool | None = None
    truncated: bool | None = None
    fingerprint: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class Verdict(Answer):
    """A caption is `unscored` always, and has a `caption_score` if a language model gave one."""

    verdict: Decision
    judge: str
    reason: str | None = None
    caption_score: float | None = Field(default=None, ge=0, le=100)
    judge_reply: str | None = None


def question_id(image_id: str, question: str) -> str:
    """The same for the same question about the same image, whatever else is generated."""
    return digest(image_id, question)[:16]
