"""From answers to scores, under each judge."""

import pytest

import skytally
from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.qa.judge import judge_answers
from tests.chat_server import completion
from tests.qa.judge.answers import row, save

DODGES = ["Too many to count.", "I can't tell from this image.", "Several.", "<think>One, two"]


@pytest.mark.parametrize("kind", ["rules", "local", "llm"])
def test_a_dodger_ranks_below_a_candidate_that_tries(kind, tmp_path, models, server):
    def mark(body):
        is_right = '"candidate": "3"' in body["messages"][0]["content"][0]["text"]
        return completion(f"<judge>{'Correct' if is_right else 'Wrong'}</judge>")

    server.answer = mark
    models.chat = Backends(skytally.Params()).chat
    rows = [
        row(answer, model=model, id=str(image), question_id="q")
        for model, answers in {"dodges": DODGES, "tries": "3456"}.items()
        for image, answer in enumerate(answers)
    ]
    judge, verdicts = skytally.load_params(overrides={"judge.kind": kind}).judge, tmp_path / "v"
    judge_answers(save(tmp_path / "a", rows), verdicts, judge, models, ItemCache())
    scored = skytally.qa_score([verdicts], out=tmp_path / "scores", mlflow=False).models
    assert {name: model.scores["average"].value for name, model in scored.items()} == {
        "dodges": 0,
        "tries": 25,
    }
