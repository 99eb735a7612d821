"""`0.1/` holds what that release wrote with the stand-in models, less its pages and pictures."""

import json
import shutil
from pathlib import Path

import pytest

import skytally
from skytally.cli.main import main
from tests.pipeline.team import files_in
from tests.rasters import found

SHIP, RED = ("ship", 150, 70, 8, 20), ("red", 90, 45, 20, 10)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("0.1"), tmp_path / "stored"))


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("folder", ["result", "its export"])
def test_a_result_is_exported_whole(folder):
    skytally.export("result", out="its export")
    skytally.export(folder, out="again")
    for name in ("counts.csv", "zones.csv"):
        assert Path("again", name).read_text() == Path("result", name).read_text()
    before, after = (json.loads(Path(f, "objects.json").read_text()) for f in ("result", "again"))
    for key in ("images", "failures", "categories", "annotations"):
        assert after[key] == before[key]
    assert after["info"]["params"]["propose"] == before["info"]["params"]["propose"]


def test_corrections_apply_once_the_zones_are_named_again():
    with pytest.raises(skytally.InputError, match="add --zones"):
        skytally.export("result", corrections="corrections.json", out="again")
    result = skytally.export(
        "result", corrections="corrections.json", zones="wards.geojson", out="again"
    )
    assert found(result.images[0]) == [RED, SHIP]
    assert "West,red,1,partial" in Path("again/zones.csv").read_text()  # broken.png may lie there


def test_corrections_serve_as_examples(models):
    shutil.move("corrections.json", "result")
    result = skytally.detect("a.tif", classes="red, ship", examples="result/corrections.json")
    assert found(result.images[0]) == [SHIP]


def test_a_result_needs_overwrite_once_and_then_goes_whole(models):
    before = files_in(Path("result"))
    with pytest.raises(skytally.InputError, match="--overwrite"):
        skytally.detect("a.tif", classes="red", out="result")
    assert files_in(Path("result")) == before
    for overwrite in (True, False):
        skytally.detect("a.tif", classes="red", out="result", overwrite=overwrite)
    assert not {"yolo", "zones.csv"} & {path.name for path in Path("result").iterdir()}


def test_proposals_and_an_evaluation_open(models):
    result = skytally.detect("a.tif", classes="blue", proposals="proposals.json")
    assert result.totals == {"blue": 1}
    assert models.proposer.calls == models.segmenter.prompts == 0
    assert skytally.compare("evaluation", "evaluation").differences["all"]["box_f1"].a == 100


def test_imported_data_and_decisions_give_the_same_set():
    assert main(["data", "check", "data"]) == 0
    options = ["--labels", "data/labels.json", "--decisions", "set/decisions.jsonl", "--out", "new"]
    assert main(["qa", "generate", "data/images", "--format", "coco", *options]) == 0
    stored = rows("set/qa.jsonl")
    # A comparison with zero is no longer asked.
    stored[1]["vqa_pairs"] = [p for p in stored[1]["vqa_pairs"] if "more cars" not in p["question"]]
    assert rows("new/qa.jsonl") == stored
    assert main(["qa", "check", "set", "--docs", "docs"]) == 0


def test_answers_are_judged_and_verdicts_scored():
    assert main(["qa", "judge", "answers.jsonl", "--judge", "rules", "--out", "new.jsonl"]) == 0
    new, stored = ([r | {"reason": ""} for r in rows(f)] for f in ("new.jsonl", "verdicts.jsonl"))
    assert new == stored
    assert main(["qa", "score", "verdicts.jsonl", "--no-mlflow", "--out", "scores"]) == 0
    # One of 15, with the eight abstentions among them.
    assert "skytally,accuracy_pooled,6.66" in Path("scores/scores.csv").read_text()
