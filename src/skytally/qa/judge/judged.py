"""What a judge made of a row of answers, and the rows that no judge is asked about."""

from dataclasses import dataclass
from typing import Literal

from skytally.qa.error_text import is_error_text
from skytally.qa.judge.ruling import Ruling, unscored, why_no_answer
from skytally.qa.questions import category_of
from skytally.qa.records import Answer, Verdict

_OF_A_JUDGE = Verdict.model_fields.keys() - Answer.model_fields.keys()


@dataclass(frozen=True)
class Judged:
    """`fault` is the judge's own: its request failed, or its reply can't be used."""

    row: Answer
    ruling: Ruling
    caption_score: float | None = None
    reply: str | None = None
    fault: Literal["request", "reply"] | None = None

    def as_verdict(self, judge: str) -> Verdict:
        """With every key that the row came with, less those of an earlier judging."""
        given = self.row.model_fields_set - _OF_A_JUDGE
        added = {"caption_score": self.caption_score, "judge_reply": self.reply}
        return Verdict.model_validate(
            {key: value for key, value in self.row if key in given}
            | {"verdict": self.ruling.verdict, "judge": judge, "reason": self.ruling.reason}
            | {key: value for key, value in added.items() if value is not None}
        )


def is_caption(row: Answer) -> bool:
    return category_of(row.question_type) == "captions"


def nothing_to_judge(row: Answer) -> Ruling | None:
    if row.abstained:
        return unscored("the candidate abstained")
    if reason := why_no_answer(row.model_answer):
        return unscored(reason)
    if not row.answer.strip() or is_error_text(row.answer):
        return unscored("the true answer is empty, or an error message")
    return None
