"""Scoring's steps, in order."""

import logging
from collections.abc import Collection, Sequence
from itertools import combinations
from pathlib import Path

from tqdm import tqdm

from skytally.params.qa import ScoreParams
from skytally.qa.extra import require
from skytally.qa.score.cautions import cautions
from skytally.qa.score.estimates import compare, model_scores
from skytally.qa.score.ledger import Ledger
from skytally.qa.score.reading import read_ledgers
from skytally.qa.score.result import OVERLAPS, Scores

logger = logging.getLogger(__name__)


def score_verdicts(files: Sequence[Path], out: Path, params: ScoreParams) -> Scores:
    # Not at the top: the reports import this package for its results.
    from skytally.qa.score.report import write_scores

    ledgers = read_ledgers(files)
    for caution in cautions(ledgers):
        logger.warning("%s", caution)
    _measure_captions(ledgers.values())
    scores = Scores(
        models={model: model_scores(ledger, params) for model, ledger in ledgers.items()},
        comparisons=tuple(compare(a, b, ledgers, params) for a, b in combinations(ledgers, 2)),
    )
    write_scores(scores, out)
    return scores


def _measure_captions(ledgers: Collection[Ledger]) -> None:
    if not (waiting := [(ledger, one) for ledger in ledgers for one in ledger.captions]):
        return
    require("scoring captions", "nltk", "rouge_score")
    from skytally.qa.score.captions import CaptionScorer

    scorer = CaptionScorer()
    for ledger, caption in tqdm(waiting, "Captions", leave=False, disable=None):
        overlaps = scorer.overlaps(caption.reference, caption.candidate) or {}
        for name in OVERLAPS:
            ledger.samples[name].add(caption.question, overlaps.get(name))
