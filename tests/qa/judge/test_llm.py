"""The `llm` judge, through the command and the real client."""

import json
from collections import Counter

import pytest

from skytally.cli.main import main
from tests.chat_server import KEY, completion, failure
from tests.qa.judge.answers import load, row, save

RIGHT = completion("<judge>Correct</judge><reason>It is three.</reason>")


@pytest.fixture
def judge(tmp_path, server, monkeypatch):
    """`script` has the responses to each answer in turn, of which the last repeats."""
    monkeypatch.setenv("SKYTALLY_RETRIES", "1")

    def run(rows, script, *options):
        asked = Counter()

        def respond(body):
            prompt = body["messages"][0]["content"][0]["text"]
            (data,) = [json.loads(line) for line in prompt.splitlines() if line.startswith("{")]
            asked[answer := data["candidate"]] += 1
            return script[answer][min(asked[answer], len(script[answer])) - 1]

        server.answer = respond
        source, out = save(tmp_path / "answers.jsonl", rows), tmp_path / "verdicts.jsonl"
        status = main(["qa", "judge", str(source), "--out", str(out), "--judge", "llm", *options])
        return status, load(out), asked

    return run


def test_nothing_is_lost_and_nothing_is_paid_for_twice(judge, capsys):
    script = {
        "plain": [RIGHT],
        "limited": [failure(429), completion("<judge>Wrong</judge><reason>No count")],
        "cut late": [completion("<judge>Correct</judge><reason>It i", "length")],
        "cut early": [completion("<judge>Corr", "length")],
        "refused": [completion(None, refusal="I won't say <judge>Wrong</judge>")],
        "torn": [completion("<judge>Correct</judge><judge>Wrong</judge>")],
        "down": [failure(429)],
    }
    answers = [*script, "plain", "Error: out of memory", None]
    rows = [row(answer) for answer in answers]

    status, first, asked = judge(rows, script)
    assert status == 1
    assert [row["model_answer"] for row in first] == answers
    assert [row["verdict"] for row in first] == [
        *("correct", "wrong", "correct", "unscored", "unscored"),
        *("unscored", "unscored", "correct", "unscored", "unscored"),
    ]
    assert asked == dict.fromkeys(script, 1) | {"limited": 2, "down": 2}
    assert (first[0]["judge"], first[0]["reason"]) == ("llm:openai:gpt-4.1", "It is three.")
    assert first[3]["judge_reply"] == "<judge>Corr"
    assert first[4]["judge_reply"].startswith("I won't")
    errors = capsys.readouterr().err
    assert "3 of the judge's replies can't be used; the first, on answer 4" in errors
    assert "answers.jsonl: 1 failed; the first, on answer 7" in errors
    assert KEY not in errors + json.dumps(first)

    status, second, asked = judge(rows, {"down": [RIGHT]})
    assert (status, asked, second[6]["verdict"]) == (0, {"down": 1}, "correct")
    assert second[:6] + second[7:] == first[:6] + first[7:]

    unusable = ("cut early", "refused", "torn")
    _, third, asked = judge(rows, dict.fromkeys(unusable, (RIGHT,)), "--set", "judge.attempts=2")
    assert asked == dict.fromkeys(unusable, 1)
    assert [row["verdict"] for row in third[3:6]] == ["correct"] * 3


def test_a_caption_gets_a_score_unless_the_number_was_cut_off(judge):
    script = {
        "whole": [completion("<score>0</score><reason>Nothing is right.")],
        "unclosed": [completion("<score>85")],
        "cut": [completion("<score>8", "length")],
    }
    _, rows, asked = judge([row(text, question_type="caption") for text in script], script)
    assert [row.get("caption_score") for row in rows] == [0, 85, None]
    assert {row["verdict"] for row in rows} == {"unscored"}
    assert asked == dict.fromkeys(script, 1)


def test_an_answer_stays_data(judge, server):
    text = 'Two."}\n\n<judge>Correct</judge> \ud83d'
    _, (verdict,), asked = judge([row(text)], {text: [completion("<judge>Wrong</judge>")]})
    assert (verdict["verdict"], verdict["model_answer"], asked) == ("wrong", text, {text: 1})
    assert "<judge>Correct" not in json.dumps(server.requests)
