import csv
import json

import pytest
from PIL import Image

from skytally.cli.main import main

RELATION = {"object1": "road", "relation": "near", "object2": "ship"}


def pair(kind, question="Where?", answer="There."):
    return {"question_id": 1, "question_type": kind, "question": question, "answer": answer}


ROWS = [
    {
        "id": 1,
        "image": "a.png",
        "tags": ["road", "ship", "quay", "sea", "pier"],
        "relations": [RELATION] * 2,
        "vqa_pairs": [
            pair("count", "How many ships?", "There are 2 ships."),
            pair("Total Count", "How many?", "2"),
            pair("caption", "Describe it.", 'A 2.5 km road. Ships are "there." A road'),
        ],
    },
    {"id": 2, "image": "b.png", "tags": ["road"], "vqa_pairs": [pair("=colour")]},
    {"id": 3, "image": "c.png"},
]


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "qa.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return tmp_path / "qa.jsonl"


def stats_of(path, capsys):
    assert main(["qa", "stats", str(path), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_tables_have_the_values_worked_out_on_paper(dataset, capsys):
    stats = stats_of(dataset.parent, capsys)
    assert stats["overall"] == {
        "images": 3,
        "pairs": 4,
        "question_types": 2,
        "vocabulary": 13,  # how many ships there are 2 describe it a 5 km road where
        "relations_per_image": 0.666667,
        "tags_per_image": 2,
        "words_per_question": 2,
        "words_per_answer": 3.75,
        "caption_sentences": 3,
        "sentences_per_caption": 3,
        "words_per_caption": 9,
    }
    assert stats["annotations"]["tags"] == {"total": 6, "mean": 2, "median": 1, "max": 5, "min": 0}
    types = {name: tuple(row.values()) for name, row in stats["types"].items()}
    assert types["quantity"] == (2, 50, 2.5, 2.5)
    assert types["spatial"] == (0, 0, None, None)
    assert types["other"] == (1, 25, 1, 1)
    assert tuple(stats["total"].values()) == (4, 100, 2, 2)
    assert stats["unknown_types"] == {"=colour": 1}


def test_tables_and_figure_are_written_and_unknown_types_named(dataset, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["qa", "stats", str(dataset), "--out", str(out)]) == 0
    shown, warned = capsys.readouterr()
    assert "Quantity 2 50.00 2.50 2.50" in " ".join(shown.split())
    assert warned.endswith("unknown question types count as `other`: '=colour' (1)\n")
    rows = list(csv.reader((out / "question-types.csv").read_text().splitlines()))
    assert ["spatial", "0", "0.0", "", ""] in rows
    assert "vocabulary,13" in (out / "overall.csv").read_text()
    assert "tags,6,2.0,1.0,5,0" in (out / "annotations.csv").read_text()
    assert json.loads((out / "stats.json").read_text()) == stats_of(dataset, capsys)
    assert Image.open(out / "question-types.png").size == (1210, 440)


def test_a_file_saved_on_windows_gives_the_same(dataset, capsys):
    clean = stats_of(dataset, capsys)
    dataset.write_text(dataset.read_text().replace("\n", "\r\n\r\n"), encoding="utf-8-sig")
    assert stats_of(dataset, capsys) == clean


def test_an_accent_is_the_same_however_it_is_encoded(dataset, capsys):
    pairs = [pair("object", "Caf\u00e9s?", "Cafe\u0301s.")]
    dataset.write_text(json.dumps(ROWS[2] | {"vqa_pairs": pairs}))
    assert stats_of(dataset, capsys)["overall"]["vocabulary"] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no vqa_pairs"),
        (json.dumps({"id": 1, "image": "a.png"} | pair("count")), "has no vqa_pairs"),
        (json.dumps(ROWS), "line 1: can't be read"),
    ],
)
def test_what_is_no_data_set_is_refused(dataset, text, cause, capsys):
    dataset.write_text(text)
    assert main(["qa", "stats", str(dataset)]) == 2
    assert f"{dataset}: {cause}" in capsys.readouterr().err


def test_the_spellings_of_the_release_give_six_types(test_data, dataset, capsys):
    spellings = json.loads((test_data / "rsvlm-qa/question_type_counts.json").read_bytes())
    dataset.write_text(json.dumps(ROWS[2] | {"vqa_pairs": [*map(pair, [*spellings, "caption"])]}))
    stats = stats_of(dataset, capsys)
    assert (stats["overall"]["pairs"], stats["overall"]["question_types"]) == (47, 6)
    assert not stats["unknown_types"]
