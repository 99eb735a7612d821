"""The rows of the question-answer files. Each layout is RSVLM-QA's, with more keys."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from skytally.cache import digest
from skytally.core.final_answer import final_answer
from skytally.core.labels import Counts
from skytally.qa.text import is_error_text

TIE = "equal"

Value = bool | int | str
"""A number for how many, a truth value for yes or no, and else the right option: a place, a share,
the label that there is more of, or `TIE`."""
AnswerSource = Literal["labels", "geometry", "description", "reviewer"]
Review = Literal["unreviewed", "accepted", "edited", "rejected"]
Decision = Literal["correct", "wrong", "unscored"]

Gap = Literal["failed", "abstained"]

# How a failed request's error words a reply that came, but had no answer in it.
_CAME_WITHOUT_AN_ANSWER = re.compile(
    r"can't be used: (?:the model refused|it is empty|it was cut off)"
    r"|used up its tokens on reasoning"
)

GRID = 20
MARKED, EMPTY = "#", "."


def _bool_as_yes_no(value: object) -> object:
    """Other tools save the answer "Yes" or "3" as JSON's `true` or `3`."""
    return ("yes" if value else "no") if isinstance(value, bool) else value


AnswerText = Annotated[str, BeforeValidator(_bool_as_yes_no)]


class Row(BaseModel):
    """Base of all records. Unknown keys, which other tools may have added, are kept."""

    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)


class StoredRow(Row):
    """A whole line of a file. The published release has no version, and reads as the first."""

    format_version: Literal[1] = 1


class Flag(Row):
    """A problem that curation found in a pair. Removals are counted by `kind`."""

    kind: str
    reason: str


class QAPair(Row):
    question_id: str
    question_type: str
    question: str
    answer: AnswerText
    source: AnswerSource | None = None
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
    described_by: str | None = None
    """The model that wrote the caption, tags and relations, or `labels` if they were composed."""
    counts: Counts | None = None
    """The count of every labelled class, zeros included. `None` if the image has no labels."""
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

    @property
    def final_answer(self) -> str:
        return final_answer(self.model_answer or "")

    @property
    def gap(self) -> Gap | None:
        """Why there is nothing to judge: a tool `failed`, or the candidate gave no answer."""
        if self.abstained or _CAME_WITHOUT_AN_ANSWER.search(self.error or ""):
            return "abstained"
        if self.model_answer is None or is_error_text(self.final_answer):
            return "failed"
        return None if self.final_answer else "failed" if self.error else "abstained"


class Verdict(Answer):
    """An answer with its judgment. Captions are `unscored`, but may have a `caption_score`."""

    verdict: Decision
    judge: str
    reason: str | None = None
    caption_score: float | None = Field(default=None, ge=0, le=100)
    judge_reply: str | None = None


def question_id(image_id: str, question: str) -> str:
    """Return an id that depends only on the image and the question's text."""
    return digest(image_id, question)[:16]


class Footprint(Row):
    """Where in an image a class lies."""

    label: str
    cells: tuple[str, ...]
    """The rows of a `GRID` by `GRID` map, `MARKED` where the class reaches into a cell."""
    pixels: int | None
    """`None` if its objects have only boxes."""


class ImageFacts(StoredRow):
    """What the labels say about one image or tile: all that label questions are made from."""

    id: str
    counts: Counts
    """The count of every class of the data set."""
    size_wh: tuple[int, int]
    no_data_pixels: int = 0
    footprints: tuple[Footprint, ...]
    """One for each class that is visible."""
    unsure: tuple[str, ...] = ()
    """Classes with a crowd region, or that can be seen though their count is 0."""


class ImageCounts(StoredRow):
    """What curation and the gate need of an image's labels."""

    id: str
    counts: Counts
