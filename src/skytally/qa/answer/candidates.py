"""What all candidates have in common."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from skytally.core.picture import Picture


class Question(NamedTuple):
    """All that a candidate is told of a pair."""

    question_type: str
    text: str


class ImageQuestions(NamedTuple):
    """The questions about one image. `read` may raise `ImageError`."""

    image: str
    read: Callable[[], Picture]
    questions: tuple[Question, ...]


@dataclass(frozen=True, kw_only=True)
class Response:
    """The keys of an `Answer` that a candidate fills in."""

    model_answer: str | None = None
    error: str | None = None
    abstained: bool | None = None
    truncated: bool | None = None
    fingerprint: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


Candidate = Callable[[Iterable[ImageQuestions]], Iterator[Response]]
"""Gives one response for each question, in order."""
