"""Each candidate's answers."""

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.answer import answer_questions, file_stem
from skytally.stages.layout import produced
from skytally.stages.qa.failures import report_failures
from skytally.stages.qa.layout import ANSWERS, FOLDER


def run(params: Params) -> None:
    dataset, models, cache = produced(FOLDER.dataset), Backends(params), ItemCache()
    for candidate in params.answer.candidates:
        out = ANSWERS / f"{file_stem(candidate)}.jsonl"
        done = answer_questions(dataset, candidate, out, params, models, cache)
        if done.failed:
            items = f"{done.failed} questions to {candidate}"
            report_failures("qa-answer", items, done.first_error, bool(done.answered))
