import json
import sys

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from skytally.cli.main import main
from skytally.imagery.files import read_picture
from tests.fakes import scene

COUNT = {"question_id": "1", "question_type": "count", "question": "How many?", "answer": "2"}
COUNT |= {"source": "labels", "value": 2, "about": ["car"], "review": "accepted"}
CAPTION = {"question_id": "2", "question_type": "caption", "question": "Say.", "answer": "Cars."}
CAPTION |= {"source": "description", "worded_by": "m`\n# <b>", "review": "unreviewed"}


@pytest.fixture
def export(images, tmp_path):
    """Each argument changes a row about `a.png`."""

    def run(*changes, out=tmp_path / "out"):
        rows = [
            {"id": index, "image": "images/a.png", "vqa_pairs": [COUNT, CAPTION]} | change
            for index, change in enumerate(changes)
        ]
        (tmp_path / "qa.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return main(["qa", "export", str(tmp_path), "--out", str(out)])

    return run


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda: datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "hf"))


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_datasets_loads_the_splits_with_images_and_pairs(export, load, images):
    Image.fromarray(scene("red")[:, :, 0] * np.uint16(9)).save(images / "deep.tif")
    relation = {"object1": "car", "relation": "near", "object2": "ship"}
    first = {"split": "Train", "counts": {"car": 2}, "tags": ["car"], "relations": [relation]}
    deep = {"split": "no", "image": "images/deep.tif", "vqa_pairs": []}
    assert export(first, deep, {"split": "train"}, {"split": "../all"}, {}) == 0
    splits = load()
    assert splits.num_rows == {"train": 2, "no": 1, "all_images": 1, "unsplit": 1}
    assert splits["train"].features["image"] == datasets.Image()
    row, other = splits["train"][0], splits["no"][0]
    assert np.array_equal(row["image"], scene("red", "blue", "red"))
    assert np.array_equal(other["image"], read_picture(images / "deep.tif").pixels)
    assert (row["counts"], other["counts"]) == ([{"label": "car", "count": 2}], None)
    assert (row["id"], row["tags"], row["relations"]) == ("0", ["car"], [relation])
    assert row["vqa_pairs"][0] == COUNT | {"value": "2", "category": "quantity", "worded_by": None}
    assert row["vqa_pairs"][1].items() >= CAPTION.items()


def test_an_image_is_stored_once_as_it_is(export, images, tmp_path):
    assert export({"vqa_pairs": [COUNT] * 50}) == 0
    stored = pq.read_table(tmp_path / "out/data/train-00000.parquet")["image"].to_pylist()
    assert stored == [{"bytes": (images / "a.png").read_bytes(), "path": "a.png"}]


def test_large_sets_are_cut_into_shards_and_stale_ones_go(export, load, tmp_path, monkeypatch):
    monkeypatch.setattr("skytally.qa.export.GROUP_BYTES", 1)
    monkeypatch.setattr("skytally.qa.export.SHARD_BYTES", 1)
    assert export({}, {}, {}, {"split": " "}) == 0
    assert export({}, {}, {}) == 0
    shards = sorted(path.name for path in (tmp_path / "out/data").iterdir())
    assert shards == [f"train-0000{number}.parquet" for number in range(3)]
    assert list(load()["train"]["id"]) == ["0", "1", "2"]


def test_the_card_says_who_labelled_and_what_was_checked(export, tmp_path):
    report = {"kept": 2, "removed": 6, "removed_by_kind": {"duplicate": 6}}
    (tmp_path / "curation.json").write_text(json.dumps(report))
    assert export({}) == 0
    card = (tmp_path / "out/README.md").read_text()
    assert "Model-labelled: a model described the image" in card
    assert "Marked as unreviewed: 1 of 2 pairs (50.0%)" in card
    assert "Removed in curation: 6 of 8 pairs (75.0%). By reason: `duplicate` 6." in card
    assert "licence applies to them here, and so does its credit" in card
    assert "by model: `m'\\n# <b>` 1." in card


def test_the_card_claims_nothing_that_the_set_does_not_say(export, tmp_path):
    (tmp_path / "curation.json").write_text('{"kept": 9, "removed": 0, "removed_by_kind": {}}')
    bare = {key: COUNT[key] for key in ("question_id", "question_type", "question", "answer")}
    assert export({"vqa_pairs": [bare]}) == 0
    card = (tmp_path / "out/README.md").read_text()
    assert "The share removed in curation is not known" in card
    assert "| not stated | 1 | 100.0% |" in card
    assert "Marked as unreviewed" not in card


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([{}, {"image": "images/gone.png"}], "images/gone.png: no such file"),
        ([{}, {"image": "qa.jsonl"}], "qa.jsonl: not an image"),
        ([{"image": "../a.png"}], "is outside the folder of images"),
        ([{"tags": ["\ud800"]}], "half of a character"),
        ([{"counts": {"car": 10**30}}], "a count is too large"),
        ([{"vqa_pairs": []}], "has no vqa_pairs"),
        ([{"split": number} for number in range(21)], "limit of 20 splits"),
    ],
)
def test_a_failure_leaves_the_earlier_export(export, changes, cause, tmp_path, capsys):
    assert export({}) == 0
    earlier = files_of(tmp_path / "out")
    assert export(*changes) == 2
    assert cause in capsys.readouterr().err
    assert files_of(tmp_path / "out") == earlier


def test_a_folder_with_other_files_is_left_alone(export, tmp_path, capsys):
    (tmp_path / "README.md").write_text("mine")
    assert export({}, out=tmp_path) == 2
    assert "would be lost" in capsys.readouterr().err
    assert (tmp_path / "README.md").read_text() == "mine"


def test_an_edited_card_is_not_replaced(export, tmp_path):
    assert export({}) == 0
    card = tmp_path / "out/README.md"
    card.write_text(edited := card.read_text().replace("license: other", "license: cc0-1.0"))
    assert (export({}), card.read_text()) == (2, edited)


def test_a_missing_pyarrow_is_one_line(export, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "skytally.qa.export", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert export({}) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "needs pyarrow" in line
    assert "[qa]" in line
