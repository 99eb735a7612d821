"""The `rules` judge on whole rows."""

from skytally.qa.judge.judged import is_caption, nothing_to_judge
from skytally.qa.judge.rules import decide
from skytally.qa.judge.ruling import Ruling, unscored
from skytally.qa.records import Answer


def by_rules(row: Answer) -> Ruling:
    if ruling := nothing_to_judge(row):
        return ruling
    if is_caption(row):
        return unscored("a caption gets no verdict, and a score only from the llm judge")
    return decide(row.question_type, row.question, row.answer, row.model_answer)
