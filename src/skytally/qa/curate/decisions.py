"""People's decisions on pairs: a file that is kept in git, and outlives every regeneration."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from skytally.core.errors import InputError
from skytally.qa.curate.rules import why_no_text
from skytally.qa.records import AnswerText, QAPair, StoredRow
from skytally.qa.rows import as_row, read_objects

_AS_TYPED = {"accept": "accepted", "edit": "edited", "reject": "rejected"}


def _as_stored(review: object) -> object:
    word = review.strip().lower() if isinstance(review, str) else None
    return review if word is None else _AS_TYPED.get(word, word)


class ReviewDecision(StoredRow):
    """`question` and `answer` are those that were generated. `id` is the image's, for readers."""

    question_id: str
    id: str | None = None
    review: Annotated[Literal["accepted", "edited", "rejected"], BeforeValidator(_as_stored)]
    question: str
    answer: AnswerText
    new_question: str | None = None
    new_answer: AnswerText | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        question, answer = self.texts
        changed = (_plain(question), _plain(answer)) != key_of(self)[1:]
        if self.review == "edited" and not changed:
            raise ValueError("an edit needs a new_question or a new_answer that differs")
        if self.review == "accepted" and changed:
            raise ValueError('with a new_question or a new_answer, review must be "edited"')
        for part, text in (("question", question), ("answer", answer)):
            if self.review != "rejected" and (fault := why_no_text(text)):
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


class Key(NamedTuple):
    """A decision holds only for the words that it was made on."""

    question_id: str
    question: str
    answer: str


def key_of(one: QAPair | ReviewDecision) -> Key:
    return Key(one.question_id.strip().lower(), _plain(one.question), _plain(one.answer))


def read_decisions(path: Path) -> dict[Key, ReviewDecision]:
    """A file that is not there has none. A merge may leave a line twice, but not two opinions."""
    decisions, lines = dict[Key, ReviewDecision](), dict[Key, int]()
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


def decided(pair: QAPair, decision: ReviewDecision | None) -> QAPair:
    if decision is None:
        return pair
    if decision.review != "edited":
        return pair.model_copy(update={"review": decision.review})
    question, answer = decision.texts
    # The typed value and the flags were those of the old words.
    fields = pair.model_dump(exclude={"value", "about", "flags"}, exclude_none=True)
    if _plain(answer) != _plain(pair.answer):
        fields.pop("worded_by", None)
        fields["source"] = "reviewer"
    edits = {"question": question.strip(), "answer": answer.strip(), "review": "edited"}
    return QAPair.model_validate(fields | edits)


def _plain(text: str) -> str:
    return " ".join(text.split())
