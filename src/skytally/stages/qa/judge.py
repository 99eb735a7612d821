"""A verdict on each answer."""

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.judge import judge_answers
from skytally.stages.qa.failures import report_failures
from skytally.stages.qa.layout import CHECKED_ANSWERS, VERDICTS, candidate_files


def run(params: Params) -> None:
    models, cache = Backends(params), ItemCache()
    for file in candidate_files(CHECKED_ANSWERS):
        tally = judge_answers(file, VERDICTS / file.name, params.judge, models, cache)
        if lost := tally.failed + tally.unusable:
            first = tally.first_error or tally.first_unusable
            items = f"{lost} answers in {file.name}"
            report_failures("qa-judge", items, first, bool(tally.replies_read))
