import pytest

from skytally.cli.main import main
from tests.qa.judge.answers import load, row, save


def judge(source, out):
    return main(["qa", "judge", str(source), "--out", str(out), "--judge", "rules"])


def test_a_typed_file_gets_a_verdict_on_every_row_in_order(tmp_path, capsys):
    earlier = {"verdict": "Yes!", "judge": 1, "caption_score": 900, "judge_reply": "x"}
    rows = [
        row(),
        row(4),
        row(),
        row(question="Why?", question_type="odd"),
        row("Error: 3"),
        row(3, **earlier),
    ]
    source, out = save(tmp_path / "typed.jsonl", rows), tmp_path / "verdicts.jsonl"
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n\r\n"))

    assert judge(source, out) == 0
    verdicts = load(out)
    expected = ["correct", "wrong", "correct", "unscored", "unscored", "correct"]
    assert [row["verdict"] for row in verdicts] == expected
    assert verdicts[-1] == row("3") | {
        "format_version": 1,
        "verdict": "correct",
        "judge": "rules",
        "reason": "the answer gives 3, and the truth is 3",
    }
    assert "3 correct, 1 wrong, 2 unscored" in capsys.readouterr().out
    written = {path.name for path in tmp_path.iterdir()} - {source.name}
    assert written == {"verdicts.jsonl", "verdicts-data-docs", ".skytally"}


def test_the_published_layout_gives_a_row_for_each_pair_and_model(tmp_path):
    pair = {"question_id": 1, "question_type": "Presence", "question": "Any ships?", "answer": "No"}
    lines = [
        {
            "id": number,
            "image": f"{number}.png",
            "vqa_pairs": [pair],
            "vqa_pairs_with_qwen_vl": [pair | {"qwen_vl_answer": answer}],
            "vqa_pairs_with_InternVL3": [pair | {"InternVL3_answer": "Yes."}],
        }
        for number, answer in enumerate(["No.", "Error: Image file not found"])
    ]
    out = tmp_path / "verdicts.jsonl"
    assert judge(save(tmp_path / "published.jsonl", lines), out) == 0
    assert [(row["id"], row["model"], row["verdict"]) for row in load(out)] == [
        ("0", "qwen_vl", "correct"),
        ("0", "internvl3", "wrong"),
        ("1", "qwen_vl", "unscored"),
        ("1", "internvl3", "wrong"),
    ]


@pytest.mark.parametrize(("out", "cause"), [("a.jsonl", "is an input"), ("", "is a folder")])
def test_the_answers_are_never_overwritten(tmp_path, capsys, out, cause):
    source = save(tmp_path / "a.jsonl", [row()])
    assert judge(source, tmp_path / out) == 2
    assert cause in capsys.readouterr().err
    assert load(source) == [row()]
