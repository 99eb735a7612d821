"""The gate on the answers, which writes the copy that is judged."""

from skytally.params import Params
from skytally.stages.qa.layout import ANSWER_DOCS, ANSWERS, CHECKED_ANSWERS, candidate_files
from skytally.validation.answer_gate import check_answers


def run(_: Params) -> None:
    for file in candidate_files(ANSWERS):
        check_answers(file, CHECKED_ANSWERS / file.name, ANSWER_DOCS / file.stem)
