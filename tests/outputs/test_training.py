import json

import pytest
from rasterio.transform import from_origin

import skytally
from skytally.core.files import read_yaml
from tests.rasters import UTM, painted, write_scene

# One car in each 40-pixel tile of the northern half.
CARS = [("red", x + 10, y + 10, 12, 12) for x in range(0, 320, 40) for y in range(0, 120, 40)]
NO_CONTEXT = skytally.load_params(overrides={"embed.min_crop": 0, "scene.sheets": "separate"})


@pytest.fixture
def split(models, tmp_path):
    def tiles_by_split(shifts=(0,), **options):
        scenes = []
        for number, shift in enumerate(shifts):
            place = UTM | {"transform": from_origin(500_000 + shift / 2, 5_000_000, 0.5, 0.5)}
            scenes.append(
                write_scene(tmp_path / f"{number}.tif", painted((320, 240), CARS), **place)
            )
        skytally.detect(scenes, classes="red", params=NO_CONTEXT, out=tmp_path / "result")
        options = {"tile_size": 40, "formats": "yolo coco"} | options
        skytally.export(tmp_path / "result", out=tmp_path / "out", **options)
        folders = read_yaml(tmp_path / "out/yolo/data.yaml")
        return {
            name: {path.stem for path in (tmp_path / "out/yolo" / folders[name]).iterdir()}
            for name in ("train", "val")
        }

    return tiles_by_split


def test_a_fifth_is_held_out_and_some_tiles_are_empty(split, tmp_path):
    tiles = split()
    assert not tiles["train"] & tiles["val"]
    labels = {path.stem: path.read_text() for path in tmp_path.glob("out/yolo/labels/*/*.txt")}
    assert labels.keys() == tiles["train"] | tiles["val"]
    assert sorted(len(text.splitlines()) for text in labels.values()) == [0] * 3 + [1] * 24
    assert sum(bool(labels[stem]) for stem in tiles["val"]) == 5
    for name, stems in tiles.items():
        listed = json.loads((tmp_path / f"out/coco/{name}.json").read_text())["images"]
        assert {image["file_name"].removesuffix(".jpg") for image in listed} == stems


def test_the_seed_decides(split):
    assert split() == split() != split(seed=1)


@pytest.mark.parametrize("shift", [0, 100])
def test_no_ground_is_in_both_where_rasters_overlap(split, shift):
    def corner(stem):
        image, left, top = stem.split("_")
        return int(left) + shift * image.endswith("-1"), int(top)

    train, val = ([*map(corner, stems)] for stems in split(shifts=(0, shift)).values())
    assert len(train) > len(val) >= 10
    assert not [(a, b) for a in train for b in val if a[1] == b[1] and abs(a[0] - b[0]) < 40]


def test_a_single_tile_is_not_also_the_validation_set(split, caplog):
    assert split(tile_size=320) == {"train": {"0001-0_0_0"}, "val": set()}
    assert "smaller --tile-size" in caplog.text
