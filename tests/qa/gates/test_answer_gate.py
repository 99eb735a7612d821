import pytest

from skytally.core.errors import InputError
from skytally.qa.gates.answers import check_answers
from tests.qa.judge.answers import load, row, save


def check(folder, rows):
    check_answers(save(folder / "in.jsonl", rows), folder / "out.jsonl", folder / "docs")
    return load(folder / "out.jsonl")


def test_sound_answers_pass_in_silence_and_keep_their_keys(tmp_path, caplog):
    rows = [
        row(id="a", question_id="1", model="x", notes={"seen": [1, None]}),
        row(id="a", question_id="1", model="y"),
        row(id="b", question_id="1", model="x"),
        row(None, abstained=True),
        row(),
        row(),
    ]
    assert check(tmp_path, rows) == [row | {"format_version": 1} for row in rows]
    assert not caplog.messages


def test_doubtful_rows_warn_and_are_kept(tmp_path, caplog):
    rows = [
        row(id="a"),
        row(id="a"),
        row(question_type="<b>colour</b>"),
        row(answer=" "),
        row("Error: CUDA out of memory"),
        row(None, error="timed out"),
    ]
    assert len(check(tmp_path, rows)) == len(rows)
    faults = (
        "line 1 shares its question",
        "line 3 has the unknown `question_type` '<b>colour</b>'",
        "line 4 has nothing, or an error message, as its true",
        "line 5 has an error message as its answer, 'Error: CUDA",
        "line 6 has no answer",
    )
    for fault, message in zip(faults, caplog.messages, strict=True):
        assert fault in message
    assert "<b>colour" not in (tmp_path / "docs/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "the file has no answers"),
        ([row(id="a", question_id=7)] * 2, r"line 1 has the same `question_id`.*likewise line 2"),
        ([{"question_type": "count", "question": "?", "answer": "3", "reply": "3"}], "in any row"),
        ([row(), {"question": "?"}], "line 2: question_type: Field required"),
        ([row(["3"])], "line 1: model_answer"),
        ([{"id": "a", "vqa_pairs": []}], "line 1: has questions but no"),
        ([{"vqa_pairs_with_x": "none"}], "`vqa_pairs_with_x` is not a list of pairs"),
        ([{"vqa_pairs_with_x": [row(), {}]}], "line 1, pair 2 of x: question_type"),
    ],
)
def test_a_misread_file_stops_and_leaves_the_last_copy(tmp_path, rows, message):
    (tmp_path / "out.jsonl").write_text("before")
    with pytest.raises(InputError, match=f"in.jsonl: .*{message}"):
        check(tmp_path, rows)
    assert (tmp_path / "out.jsonl").read_text() == "before"
    assert not list(tmp_path.glob(".*"))


def test_half_an_emoji_is_text_like_any_other(tmp_path, caplog):
    rows = [row(question_type="count \ud83d"), row("Error: failed \ud83d")]
    assert len(check(tmp_path, rows)) == 2
    assert any("\\ud83d" in message for message in caplog.messages)
