"""Each candidate's scores, and their comparison."""

from skytally.params import Params
from skytally.qa.score import score_verdicts
from skytally.stages.qa.layout import SCORES, VERDICTS, candidate_files


def run(params: Params) -> None:
    score_verdicts(candidate_files(VERDICTS), SCORES, params.score)
