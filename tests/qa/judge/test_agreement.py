"""The judges on real answers, with GPT-4.1's verdicts."""

import pytest

from benchmarks.judges import agreement, judged
from skytally.params import Params
from skytally.qa.judge.llm import read_score
from skytally.qa.questions import LABEL_TYPES
from skytally.qa.records import Verdict
from tests.qa.judge.answers import load, row


def test_the_rules_score_most_of_the_label_track_and_agree(test_data):
    rows = judged(test_data / "rsvlm-qa/judged_answers.jsonl", "rules", Params())
    found = agreement([row for row in rows if row.question_type in LABEL_TYPES])
    assert found.coverage >= 0.8
    assert found.of_scored >= 0.92


def test_real_caption_scores_are_read(test_data):
    rows = load(test_data / "rsvlm-qa/judged_answers.jsonl")
    scores = [read_score(row["judgment"]) for row in rows if row["question_type"] == "caption"]
    assert (len(scores), scores[:4]) == (24, [30, 75, 65, 85])


def test_kappa_of_a_worked_example():
    cells = {
        ("correct", "Correct"): 20,
        ("correct", "Wrong"): 5,
        ("wrong", "Correct"): 10,
        ("wrong", "Wrong"): 15,
        ("unscored", "Wrong"): 50,
    }
    rows = [
        Verdict(**row(verdict=ours, judge="x", judgment=f"<judge>{theirs}"))
        for (ours, theirs), count in cells.items()
        for _ in range(count)
    ]
    assert agreement(rows) == pytest.approx((0.5, 0.7, 0.5, 0.6, 0.4))
