import numpy as np
import pytest

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.params.qa import JudgeParams
from skytally.qa.judge import judge_answers
from skytally.qa.judge.local import Choice, OpenAnswer, Probabilities
from skytally.qa.records import Answer
from tests.fakes import FakeModels
from tests.qa.judge.answers import load, row, save
from tests.recognition.test_not_finite import spoil_once

WHERE = {"question_type": "spatial", "question": "Where is the pond?", "answer": "At the top left."}
CHOICE = {"question_type": "quantity", "question": "Is it mostly green?", "answer": "No, grey."}
YES, MAYBE, NO = Probabilities(1, 0, 0), Probabilities(0, 1, 0), Probabilities(0, 0, 1)


def verdicts(folder, rows, models):
    source, out = save(folder / "in.jsonl", rows), folder / "out.jsonl"
    judge_answers(source, out, JudgeParams(), models, ItemCache())
    return [row["verdict"] for row in load(out)]


def test_what_needs_no_model_asks_none(tmp_path):
    rows = [
        row("3"),
        row("Yes.", **CHOICE),
        row("Error: timed out", **WHERE),
        row("Top left", **WHERE | {"answer": ""}),
        row("A pond.", question_type="caption"),
    ]
    expected = ["correct", "wrong", "unscored", "unscored", "unscored"]
    assert verdicts(tmp_path, rows, FakeModels(entailer=None)) == expected


def test_the_rest_is_entailed_in_order_and_each_pair_once(tmp_path):
    rows = [row("Top left", **WHERE), row("3"), row("Top right", **WHERE), row("Several.")] * 40
    models = FakeModels()
    for _ in range(2):
        assert verdicts(tmp_path, rows, models) == ["correct", "correct", "wrong", "wrong"] * 40
        assert len(models.entailer.pairs) == 4

    models.entailer.fingerprint = "another"
    verdicts(tmp_path, rows, models)
    assert len(models.entailer.pairs) == 8


@pytest.mark.parametrize(
    ("answer", "to_truth", "from_truth", "verdict"),
    [
        ("North-west.", YES, MAYBE, "correct"),
        ("Left, top.", MAYBE, MAYBE, "correct"),
        ("Up high.", MAYBE, YES, "unscored"),
        ("By a road.", MAYBE, MAYBE, "wrong"),
        ("Not at the top.", NO, NO, "wrong"),
    ],
)
def test_support(answer, to_truth, from_truth, verdict):
    case = OpenAnswer(Answer(**row(answer, **WHERE)), [answer])
    assert case.weigh(to_truth, from_truth).verdict == verdict


def test_an_answer_gains_nothing_by_going_on(tmp_path):
    wrong = "It lies by a dirt track that winds past some sheds, fences, gates and hedges. " * 3
    rows = [row(f"{wrong}{more}", **WHERE) for more in ("", "Or at the top left.")]
    rows.append(row("The pond is in the image.", **WHERE))
    assert verdicts(tmp_path, rows, FakeModels()) == ["wrong"] * 3


@pytest.mark.parametrize(
    ("chances", "verdict"),
    [
        ((YES, NO), "correct"),
        ((MAYBE, YES), "wrong"),
        ((YES, YES), "unscored"),
        ((MAYBE, MAYBE), "unscored"),
        ((NO, NO), "wrong"),
    ],
)
def test_one_reading_must_lead_clearly(chances, verdict):
    assert Choice("text", ("true", "rival")).weigh(*chances).verdict == verdict


@pytest.mark.weights
def test_the_hard_answers_get_their_verdicts(test_data, tmp_path):
    rows = load(test_data / "faults/hard-answers.jsonl")
    assert verdicts(tmp_path, rows, Backends(Params())) == [row["expected"] for row in rows]


def test_a_chance_that_is_not_finite_leaves_the_answer_unscored_and_is_not_cached(tmp_path):
    broken, rows = FakeModels(), [row("Top left", **WHERE), row("3")]
    broken.entailer.entail = lambda pairs: np.full((len(pairs), 3), np.nan, np.float32)
    assert verdicts(tmp_path, rows, broken) == ["unscored", "correct"]
    assert verdicts(tmp_path, rows, FakeModels()) == ["correct", "correct"]


def test_one_value_that_is_not_finite_is_not_a_failure_of_all(tmp_path):
    models, rows = FakeModels(), [row("Top left", **WHERE), row("Top right", **WHERE)]
    spoil_once(models.entailer, "entail", np.nan)
    source, out = save(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    summary = judge_answers(source, out, JudgeParams(), models, ItemCache())
    assert (summary.failed, summary.replies_read) == (1, 1)
