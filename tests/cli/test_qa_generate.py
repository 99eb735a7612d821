import json
from collections import Counter

import pytest
import rasterio
from rasterio import features
from shapely.geometry import shape

import skytally
from benchmarks.guessing import guessing
from skytally.cli.main import main
from tests.masked import whu

RIGHT_VALUES = {
    # Without three specks of under 10 pixels.
    ("whu", "whu"): {
        id: {"building": count} if count else {}
        for id, count in {"0": 0, "1": 5, "val_0": 0, "val_1": 3, "2_102": 35, "2_1133": 76}.items()
    },
    ("isaid", "isaid"): {
        "P0004": {"large vehicle": 92, "small vehicle": 24},
        "P0005": {"large vehicle": 99, "small vehicle": 32},
    },
    ("dota", "dota"): {
        "P0706": {"ship": 531, "harbor": 5},
        "P1888": {"large-vehicle": 50, "small-vehicle": 14},
    },
    ("dior", "voc"): {"00001": {"golffield": 1}},
}


def generated(source, format, out, *options):
    assert (
        main(["qa", "generate", str(source), "--format", format, "--out", str(out), *options]) == 0
    )
    records = [json.loads(line) for line in (out / "qa.jsonl").read_text().splitlines()]
    assert all((out / row["image"]).is_file() for row in records)
    assert all(row["vqa_pairs"] for row in records if any(row["counts"].values()))
    return {row["id"]: +Counter(row["counts"]) for row in records}


@pytest.mark.parametrize(("folder", "format"), RIGHT_VALUES)
def test_published_samples_give_their_counts(test_data, tmp_path, folder, format):
    counts = generated(test_data / "labels" / folder, format, tmp_path / "out")
    assert counts == RIGHT_VALUES[folder, format]


def test_loveda_has_the_classes_of_its_masks(test_data, tmp_path):
    counts = generated(test_data / "labels/loveda", "loveda", tmp_path / "out")
    assert {id: set(row) for id, row in counts.items()} == {
        "0": {"building", "road", "water", "agriculture"},
        "1": {"building", "road", "water", "forest", "agriculture"},
        "2": {"water", "forest", "agriculture"},
    }


def test_inria_has_as_many_buildings_in_tiles_as_whole(test_data, tmp_path):
    with rasterio.open(test_data / "labels/inria/train/gt/aerial_sample.tif") as raster:
        mask = raster.read(1)
    outlines = (shape(outline) for outline, _ in features.shapes(mask, mask > 0, connectivity=8))
    right = Counter(building=sum(outline.area >= 10 for outline in outlines))
    source = test_data / "labels/inria", "inria", tmp_path / "out"
    assert generated(*source) == {"aerial_sample": right}
    tiles = generated(*source, "--set", "source.tile_size=512")
    assert len(tiles) == 4
    assert sum(tiles.values(), Counter()) == right


def test_a_rerun_writes_the_same_bytes_and_options_narrow_the_set(tmp_path):
    root = whu(tmp_path / "whu", {"train/a": 2, "val/b": 1, "val/c": 1})
    files = []
    for _ in range(2):
        counts = generated(root, "WHU", root / "out", "--split", "val", "--max-images", "1")
        files.append((root / "out/qa.jsonl").read_bytes())
    assert counts in ({"b": {"building": 1}}, {"c": {"building": 1}})
    assert files[0] == files[1]


def test_a_run_that_stops_leaves_the_earlier_set_whole(tmp_path):
    root, out = whu(tmp_path / "whu", {"train/a": 2, "val/b": 1}), tmp_path / "out"
    generated(root, "whu", out)
    before = (out / "qa.jsonl").read_bytes()
    (out / "decisions.jsonl").write_text("not JSON")
    assert main(["qa", "generate", str(root), "--format=whu", f"--out={out}", "--split=val"]) == 2
    assert (out / "qa.jsonl").read_bytes() == before
    assert sorted(path.name for path in (out / "images").iterdir()) == ["a.tif", "b.tif"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--format", "none"], "add --tracks descriptions"),
        (["--format", "isaid"], "no masks here"),
        (["--format", "loveda"], "unknown class id 255"),
        (["--format", "whu", "--labels", "nowhere"], "nowhere: no such file"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, capsys, options, said):
    root = whu(tmp_path / "whu", {"train/a": 2})
    assert main(["qa", "generate", str(root), "--out", str(tmp_path / "out"), *options]) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert said in line


def test_with_no_model_the_labels_describe(tmp_path):
    root = whu(tmp_path / "whu", {"train/a": 2})
    generated(root, "whu", tmp_path / "out", "--tracks", "labels,descriptions")
    row = json.loads((tmp_path / "out/qa.jsonl").read_text())
    assert (row["tags"], row["described_by"]) == (["building"], "labels")
    assert row["vqa_pairs"][-1]["answer"].startswith("The image shows 2 buildings.")


def test_no_answer_about_nwpu_is_a_good_guess(test_data, tmp_path):
    out = tmp_path / "out"
    assert skytally.qa_generate(test_data / "nwpu", format="coco", out=out) == {}
    found = guessing(out / "qa.jsonl")
    assert {kind.split()[0] for kind in found} >= {"presence", "comparison", "spatial"}
    assert all(score <= chance + 10 for _, score, chance in found.values()), found
