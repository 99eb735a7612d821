"""What every judge returns, and the rows that no judge is asked about."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from skytally.qa.questions import category_of
from skytally.qa.records import Answer, Decision, Verdict
from skytally.qa.text import is_error_text

_JUDGE_FIELDS = Verdict.model_fields.keys() - Answer.model_fields.keys()


class Ruling(NamedTuple):
    verdict: Decision
    reason: str
    claims: tuple[str, ...] = ()
    """For an answer with several readings, a sentence for each. The first is the true one."""
    is_final: bool = True
    """Whether an entailment model could add nothing."""


def ruled(correct: bool, reason: str) -> Ruling:
    return Ruling("correct" if correct else "wrong", reason)


def unscored(reason: str, *claims: str) -> Ruling:
    return Ruling("unscored", reason, claims, is_final=not claims)


@dataclass(frozen=True)
class Judgment:
    """A row with its ruling. `fault` is set if the judge's own request or reply failed."""

    row: Answer
    ruling: Ruling
    caption_score: float | None = None
    reply: str | None = None
    fault: Literal["request", "reply"] | None = None
    by_entailer: bool = False

    def as_verdict(self, judge: str) -> Verdict:
        """Return the row to store: all its keys, with this judgment in place of any earlier one."""
        given = self.row.model_fields_set - _JUDGE_FIELDS
        added = {"caption_score": self.caption_score, "judge_reply": self.reply}
        return Verdict.model_validate(
            {key: value for key, value in self.row if key in given}
            | {"verdict": self.ruling.verdict, "judge": judge, "reason": self.ruling.reason}
            | {key: value for key, value in added.items() if value is not None}
        )


def is_caption(row: Answer) -> bool:
    return category_of(row.question_type) == "captions"


def nothing_to_judge(row: Answer) -> Ruling | None:
    """Return an unscored ruling if the row lacks an answer or a truth, and else `None`."""
    if row.gap == "abstained":
        return unscored("the candidate gave no answer, which scores as not correct")
    if row.gap == "failed":
        return unscored("asking the candidate failed")
    if not row.answer.strip() or is_error_text(row.answer):
        return unscored("the true answer is empty, or an error message")
    return None
