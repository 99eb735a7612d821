"""People's decisions on pairs: a file that is kept in git, and outlives every regeneration."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from skytally.core.errors import InputError
from skytally.qa.records import AnswerText, QAPair, StoredRow
from skytally.qa.rows import as_row, read_objects
from skytally.qa.text import text_fault_of

_REVIEW_SPELLINGS = {"accept": "accepted", "edit": "edited", "reject": "rejected"}


def _normalize_review(review: object) -> object:
    word = review.strip().lower() if isinstance(review, str) else None
    return review if word is None else _REVIEW_SPELLINGS.get(word, word)


class ReviewDecision(StoredRow):
    """One line of a decisions file. `question` and `answer` are the generated texts."""

    question_id: str
    id: str | None = None
    review: Annotated[Literal["accepted", "edited", "rejected"], BeforeValidator(_normalize_review)]
    question: str
    answer: AnswerText
    new_question: str | None = None
    new_answer: AnswerText | None = None

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        question, answer = self.texts
        changed = (_squeeze_spaces(question), _squeeze_spaces(answer)) != key_of(self)[1:]
        if self.review == "edited" and not changed:
            raise ValueError("an edit needs a new_question or a new_answer that differs")
        if self.review == "accepted" and changed:
            raise ValueError('with a new_question or a new_answer, review must be "edited"')
        for part, text in (("question", question), ("answer", answer)):
            if self.review != "rejected" and (fault := text_fault_of(text)):
                raise ValueError(f"the {part} {fault}, so edit or reject the pair")
        return self

    @property
    def texts(self) -> tuple[str, str]:
        """The question and the answer, as decided."""
        return (
            self.question if self.new_question is None else self.new_question,
            self.answer if self.new_answer is None else self.new_answer,
        )

    @property
    def line(self) -> str:
        given = {key: value for key, value in self if value is not None}
        return json.dumps(given) + "\n"


class DecisionKey(NamedTuple):
    """What a decision applies to: a pair's id and the exact words that were reviewed."""

    question_id: str
    question: str
    answer: str


def key_of(pair: QAPair | ReviewDecision) -> DecisionKey:
    return DecisionKey(
        pair.question_id.strip().lower(),
        _squeeze_spaces(pair.question),
        _squeeze_spaces(pair.answer),
    )


def read_decisions(path: Path) -> dict[DecisionKey, ReviewDecision]:
    """Read decisions, if the file exists. A line may repeat, but two may not conflict."""
    decisions, lines = dict[DecisionKey, ReviewDecision](), dict[DecisionKey, int]()
    for number, content in read_objects(path) if os.path.lexists(path) else ():
        decision = as_row(content, ReviewDecision, f"{path}: line {number}")
        key = key_of(decision)
        first = decisions.setdefault(key, decision)
        lines.setdefault(key, number)
        if (first.review, first.texts) != (decision.review, decision.texts):
            raise InputError(
                f"{path}: lines {lines[key]} and {number} decide differently on the question "
                f"{key.question_id}; delete one of them"
            )
        if first is not decision:
            decisions[key] = first.model_copy(update=decision.model_extra)
    return decisions


def apply_decision(pair: QAPair, decision: ReviewDecision | None) -> QAPair:
    if decision is None:
        return pair
    if decision.review != "edited":
        return pair.model_copy(update={"review": decision.review})
    question, answer = decision.texts
    # The typed value and the flags were those of the old words.
    fields = pair.model_dump(exclude={"value", "about", "flags"}, exclude_none=True)
    if _squeeze_spaces(answer) != _squeeze_spaces(pair.answer):
        fields.pop("worded_by", None)
        fields["source"] = "reviewer"
    edits = {"question": question.strip(), "answer": answer.strip(), "review": "edited"}
    return QAPair.model_validate(fields | edits)


def _squeeze_spaces(text: str) -> str:
    return " ".join(text.split())
