import pytest

from skytally.qa.judge.llm import read_reason, read_score, read_verdict


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("<judge>Correct</judge><reason>Not wrong.</reason>", True),
        ("<judge>Wrong</judge><reason>The correct count is 3", False),
        ("<JUDGE>\n **correct**.\n</JUDGE>", True),
        ("<judge>Incorrect</judge>", False),
        ("<judge>Wrong<reason>No.", False),
        ("<judge>Correct", True),
        ("<judge>Correct. It says three.", True),
        ("So: <judge>Wrong</judge>, again <judge>wrong</judge>", False),
    ],
)
def test_verdicts(reply, correct):
    assert read_verdict(reply) is correct


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Correct",
        "<judge>",
        "<judge>Corr",
        "<judge>Not correct</judge>",
        "<judge>Partly correct</judge>",
        "<judge>Correct/Wrong</judge>",
        "<judge>Correct</judge> or rather <judge>Wrong</judge>",
        "<score>80</score>",
    ],
)
def test_a_verdict_is_never_guessed(reply):
    with pytest.raises(ValueError, match="judge"):
        read_verdict(reply)


@pytest.mark.parametrize(
    ("text", "score"),
    [("0</score>", 0), ("100", 100), (" 72.5 <reason>", 72.5), ("85/100</score>", 85)],
)
def test_scores(text, score):
    assert read_score(f"<score>{text}") == score


@pytest.mark.parametrize("text", ["", "101", "-5", "8/10", "70-80", "nan", "5</score><score>6"])
def test_a_score_is_never_guessed(text):
    with pytest.raises(ValueError, match="score"):
        read_score(f"<score>{text}</score>")


def test_a_reason_needs_no_closing_tag():
    assert read_reason("<judge>Wrong</judge><reason>\nToo\nfew") == "Too\nfew"
