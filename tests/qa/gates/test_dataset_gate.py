import html
import json

import pytest

from skytally.cli.main import main
from skytally.core.errors import InputError
from skytally.qa.gates.dataset import Evidence, check_dataset, check_file, read_tables
from skytally.qa.records import TIE, ListedImage, Relation
from skytally.qa.rows import read_rows, write_rows
from tests.qa.curate.folders import COUNTS, computed, curated, described, record, write_steps


def report(docs):
    return html.unescape((docs / "index.html").read_text())


def tables_of(tmp_path, records):
    write_rows(tmp_path / "qa.jsonl", records)
    return read_tables(tmp_path / "qa.jsonl", Evidence(None, None))


def released(name, *answers):
    pairs = [
        {"question_id": number, "question_type": "presence", "question": "Any?", "answer": answer}
        for number, answer in enumerate(answers, 1)
    ]
    return {"id": name, "image": f"LoveDA/{name}.png", "tags": [], "vqa_pairs": pairs}


def test_a_sound_set_is_written_and_a_later_change_to_it_is_found(tmp_path, caplog, capsys):
    pairs = computed("count", 3, "ship"), computed("presence", True, "ship")
    folder = curated(tmp_path, record("a", *pairs, split="train"), record("b", split="val"))
    check_dataset(folder)
    assert folder.dataset.read_bytes() == folder.curated.read_bytes()

    folder.dataset.write_text(folder.dataset.read_text().replace('"plane": 0', '"plane": 4', 1))
    (folder.images / "b.png").write_bytes((folder.images / "a.png").read_bytes())
    assert main(["qa", "check", str(tmp_path)]) == 2
    assert "image a (line 1) is in the splits train and val" in capsys.readouterr().err
    assert "has 4 for plane, where the labels have 0" in report(folder.dataset_docs)


def test_each_fault_is_named_and_no_older_set_stays(tmp_path):
    twice = described("What floats?", "Ships.")
    records = [
        record("a", twice, described("Why?", "<b>So</b>.", "<script>\ud83d"), split="train"),
        record("b", twice, described("Where?", "Error: 429 Too Many Requests"), split="Val"),
        record("c", computed("count", 4, "ship", image="c")),
        record("d"),
    ]
    folder = write_steps(tmp_path, records)
    listed = read_rows(folder.image_list, ListedImage)
    write_rows(folder.image_list, [row.model_copy(update={"sha256": "same"}) for row in listed])
    write_rows(folder.curated, [*records, record("d", counts=COUNTS | {"ship": 5})])
    with folder.curated.open("a") as file:
        file.write('{"id": "e", "image": "e.png", "vqa_pairs": [{"question_id": "1"}]}\n')
    (folder.images / "c.png").unlink()
    folder.dataset.write_text("older")

    with pytest.raises(InputError, match=r"line 6 does not fit the layout .* 9 checks failed"):
        check_dataset(folder)
    assert not folder.dataset.exists()
    for fault in (
        "vqa_pairs.0.question_type: Field required",
        "shares its id with another image",
        f"has no file {folder.images / 'c.png'}",
        "is in the splits train and val",
        "has 5 for ship, where the labels have 3",
        "shares its id with another pair",
        "has the unknown type '<script>",
        "has an answer that is an error message",
        "has the value 4, where the counts give 3",
    ):
        assert fault in report(folder.dataset_docs)
    assert "<script>" not in (folder.dataset_docs / "index.html").read_text()


def test_a_set_with_no_pairs_fails_with_the_cause(tmp_path):
    folder = curated(tmp_path, record("a", error="the model refused"))
    with pytest.raises(InputError, match=r"images have no pairs; .* the model refused"):
        check_dataset(folder)


@pytest.mark.parametrize(
    ("pair", "fault"),
    [
        (computed("count", 0, "plane"), None),
        (computed("total_count", 15, "ship", "small-vehicle"), None),
        (computed("presence", False, "plane"), None),
        (computed("comparison", "ship", "plane", "ship"), None),
        (computed("comparison", TIE, "plane", "water"), None),
        (computed("count", 9, "ship").model_copy(update={"source": "geometry"}), None),
        (computed("count", None, "ship").model_copy(update={"review": "edited"}), None),
        (computed("count", None, "ship"), "lacks its `value` or its `about`"),
        (computed("count", True, "building"), "has the value true, where the counts give 1"),
        (computed("presence", True, "plane"), "has the value true, where the counts give false"),
        (computed("Total Count", 3, "ship", "road"), "has the value 3, where the counts give 5"),
        (
            computed("comparison", TIE, "ship", "road"),
            'has the value "equal", where the counts give "ship"',
        ),
        (computed("count", 0, "tank"), "is about tank, of which its image has no count"),
    ],
)
def test_a_value_must_follow_from_the_counts(tmp_path, pair, fault):
    assert list(tables_of(tmp_path, [record("a", pair)]).pairs["wrong_value"]) == [fault]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("presence", [True] * 4 + [False]),
        ("spatial", ["left"] * 4 + ["right"]),
        ("proportion", ["less than a quarter", "between a quarter and a half"]),
    ],
)
def test_a_guessable_kind_stops_a_large_set_and_warns_of_a_small_one(
    tmp_path, caplog, kind, values
):
    def check(images):
        pairs = (
            computed(kind, values[n % len(values)], "ship", image=str(n)) for n in range(images)
        )
        rows = (p.model_copy(update={"source": "geometry"}) for p in pairs)
        write_rows(path, [record(str(n), pair) for n, pair in enumerate(rows)])
        check_file(path, None, tmp_path / "docs")

    path = tmp_path / "set.jsonl"
    check(45)
    assert "can be guessed" in caplog.text
    with pytest.raises(InputError, match=rf"{kind} .* can be guessed: .* of the 50 are beyond"):
        check(50)


def test_a_list_of_relations_is_no_relation(tmp_path):
    listed = Relation(object1="road", relation="above / below / left of", object2="tree")
    write_rows(tmp_path / "set.jsonl", [record("a", described("Why?", "So."), relations=[listed])])
    with pytest.raises(InputError, match="has the relation 'above / below / left of'"):
        check_file(tmp_path / "set.jsonl", None, tmp_path / "docs")


def test_the_releases_layout_is_checked_as_far_as_it_goes(tmp_path, capsys):
    path, docs = tmp_path / "RSVLM-QA.jsonl", tmp_path / "docs"
    command = ["qa", "check", str(path), "--docs", str(docs)]
    lines = [json.dumps(released(n, "Yes, there are.", "No.")) for n in range(60)]
    path.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    assert main([*command, "--no-images"]) == 0
    assert "120 pairs on 60 images pass" in capsys.readouterr().out

    path.write_text(json.dumps(released(1, *["Yes."] * 100)))
    (tmp_path / "data/LoveDA").mkdir(parents=True)
    (tmp_path / "data/LoveDA/1.png").touch()
    assert main([*command, "--images", str(tmp_path / "data")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "can be guessed: 99% of the 100 are beyond an even split; add questions" in line
    assert "1 check failed" in line


@pytest.mark.parametrize(("text", "cause"), [("\n", "is empty"), ("[\n{}]", "must be JSON Lines")])
def test_a_file_that_is_no_data_set_gets_one_line(tmp_path, capsys, text, cause):
    (tmp_path / "qa.jsonl").write_text(text)
    assert main(["qa", "check", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err
