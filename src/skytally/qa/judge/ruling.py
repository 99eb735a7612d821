"""What every judge gives, and the answers that none of them is asked about."""

from typing import NamedTuple

from skytally.qa.error_text import is_error_text
from skytally.qa.records import Decision


class Ruling(NamedTuple):
    verdict: Decision
    reason: str


def ruled(correct: bool, reason: str) -> Ruling:
    return Ruling("correct" if correct else "wrong", reason)


def unscored(reason: str) -> Ruling:
    return Ruling("unscored", reason)


def why_no_answer(model_answer: str | None) -> str | None:
    if model_answer is None or not model_answer.strip():
        return "the answer is empty"
    return "the answer is an error message" if is_error_text(model_answer) else None
