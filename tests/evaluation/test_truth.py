"""Labels and results as other tools write them, scored through `evaluate`."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from rasterio.transform import from_origin

import skytally
from skytally.cli.main import main
from skytally.core.errors import InputError
from tests.datasets.layouts import write
from tests.labelled import data_set, saved, shape, slot
from tests.rasters import UTM, painted, write_polygons, write_scene

SHIP = [("ship", slot(0))]
BOXES = [("red", 30, 20, 20, 10), ("red", 90, 70, 20, 10), ("blue", 150, 40, 12, 30)]
DETECT = ["detect", "in", "--classes", "car,ship"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_cvats_rotation_is_scored(score):
    truth = data_set({"a.png": [("ship", (40, 15, 30, 10))]}, masks=False)
    truth["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90.0}
    assert score(truth, [[("ship", (50, 5, 10, 30))]]).metrics["box_f1"] == 100
    assert score(data_set({"a.png": [("ship", (50, 5, 10, 30))]}), truth).metrics["mask_f1"] == 100


def test_masks_marked_iscrowd_are_counted_or_asked_about(score, caplog):
    masks = [("a.png", "ship", slot(1)), ("a.png", "ship", slot(2))]
    truth = data_set({"a.png": SHIP}, crowds=masks) | {"info": {}}
    with pytest.raises(InputError, match=r"2 of 3 annotations .* iscrowd .* --iscrowd objects"):
        score(truth, [SHIP])
    assert score(truth, [SHIP], iscrowd="objects").metrics["box_recall"] == pytest.approx(100 / 3)
    assert not caplog.text
    assert score(truth, [SHIP], iscrowd="crowds").metrics["box_recall"] == 100
    assert "2 of 3 annotations are crowds (iscrowd)" in caplog.text
    for annotation in truth["annotations"]:
        annotation["attributes"] = {"occluded": False}
    assert score(truth, [SHIP]).metrics["box_recall"] == pytest.approx(100 / 3)


def ultralytics(name, category, box=(0, 0, 10, 10)):
    return {"image_id": int(name[:4]), "file_name": name, "category_id": category} | shape(box)


def test_results_join_on_file_name_before_a_numeric_id(score):
    truth = data_set({"x.png": [], "0002.png": SHIP, "0001.png": [("ship", slot(3))]}, ["", "ship"])
    truth["categories"][0]["name"] = "vessels"  # Roboflow's parent
    found = [ultralytics("0002.png", 1), ultralytics("0001.png", 1, slot(3))]
    assert score(truth, found).metrics["box_f1"] == 100


def test_ultralytics_counts_classes_from_1_where_the_truth_does_from_0(score):
    truth = data_set({"0007.png": [("car", slot(0)), ("ship", slot(1))]})
    found = [ultralytics("0007.png", 1), ultralytics("0007.png", 2, slot(1))]
    assert score(truth, found).metrics["box_f1"] == 100
    with pytest.raises(
        InputError, match=r"'ship' if counted from 0, and 'car' .* --first-category"
    ):
        score(truth, found[:1])
    assert score(truth, found[:1], first_category=1).per_class["car"]["box_f1"] == 100


def test_a_yolo_set_is_scored_on_the_split_that_was_predicted(tmp_path):
    files = {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [car, ship]"}
    for part, stem in (("train", "0001"), ("valid", "0002"), ("unlisted", "0003")):
        files[f"{part}/images/{stem}.png"] = None
        files[f"{part}/labels/{stem}.txt"] = "0 0.25 0.5 0.5 1"
    truth = write(tmp_path / "set", files) / "data.yaml"
    old = {"image_id": 2, "category_id": 0, "poly": [0, 0, 20, 0, 20, 30, 0, 30]}
    new = {"image_id": 2, "file_name": "0002.png", "category_id": 1, "bbox": [0, 0, 20, 30]}
    for result in (old, new):
        found = saved(tmp_path / "found.json", [result])
        recalls = [
            skytally.evaluate(truth, predictions=found, split=split).metrics["box_recall"]
            for split in (None, "val", "all")
        ]
        assert recalls == [100, 100, 50]
    valid = truth.with_name("valid")
    apart = skytally.evaluate(valid / "labels", predictions=found, images=valid / "images")
    assert apart.metrics["box_recall"] == 100


@pytest.fixture
def run(tmp_path, models):
    """Two overlapping rasters, searched apart, which share the second car and the ship."""
    (tmp_path / "in").mkdir()
    pixels = painted((260, 120), BOXES)
    write_scene(tmp_path / "in/a.tif", pixels[:, :200], **UTM)
    east = UTM | {"transform": from_origin(500_030, 5_000_000, 0.5, 0.5)}
    write_scene(tmp_path / "in/b.tif", pixels[:, 60:], **east)
    assert main([*DETECT, "--sheets", "separate", "--out", "run"]) == 0
    return tmp_path / "run/objects.json"


def layer(path, crs="EPSG:4326", boxes=BOXES, change=lambda shape: shape, **fields):
    onward = Transformer.from_crs(UTM["crs"], crs, always_xy=True).transform

    def on_ground(points):
        return np.column_stack(onward(*(points * (0.5, -0.5) + (500_000, 5_000_000)).T))

    shapes = [change(shapely.box(x, y, x + w, y + h)) for _, x, y, w, h in boxes]
    return write_polygons(path, list(shapely.transform(shapes, on_ground)), crs, **fields)


def test_a_layer_in_any_crs_is_placed_on_the_runs_images(run, tmp_path, caplog):
    boxes, labels = [*BOXES, ("red", 9000, 0, 20, 10)], ["car", "Cars", "ship", "car"]
    truths = [
        layer(tmp_path / "truth.geojson", boxes=boxes, Class=labels, note=["x"] * 4),
        layer(tmp_path / "truth.shp", "EPSG:3857", boxes, species=labels),
        run.with_name("objects.gpkg"),
    ]
    for truth in truths:
        scores = skytally.evaluate(truth, predictions=run)
        assert (scores.metrics["box_f1"], scores.metrics["mask_f1"]) == (100, 100)
        assert (scores.per_class["car"]["truth"], scores.per_class["ship"]["truth"]) == (3, 2)
    assert "on none of the images: feature 4" in caplog.text

    (tmp_path / "in").rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"a\.tif is gone; .* --images"):
        skytally.evaluate(truths[0], predictions=run)
    assert skytally.evaluate(truths[0], predictions=run, images="moved").metrics["box_f1"] == 100


def test_a_layer_is_divided_among_merged_sheets_as_the_run_is(run, tmp_path, caplog):
    # The third car crosses the edge of a.tif, and b.tif holds all of it.
    boxes = [*BOXES, ("red", 192, 95, 20, 10)]
    pixels, east = painted((260, 120), boxes), from_origin(500_030, 5_000_000, 0.5, 0.5)
    write_scene(tmp_path / "in/a.tif", pixels[:, :200], **UTM)
    write_scene(tmp_path / "in/b.tif", pixels[:, 60:], **UTM | {"transform": east})
    assert main([*DETECT, "--out", "merged"]) == 0
    merged, labels = tmp_path / "merged/objects.json", ["car", "car", "ship", "car"]
    polygons = layer(tmp_path / "truth.gpkg", boxes=boxes, label=labels)
    for truth in (polygons, merged.with_name("objects.gpkg")):
        scores = skytally.evaluate(truth, predictions=merged)
        assert (scores.metrics["box_f1"], scores.metrics["mask_f1"]) == (100, 100)
        assert (scores.per_class["car"]["truth"], scores.per_class["ship"]["truth"]) == (3, 1)
    points = layer(tmp_path / "dots.gpkg", boxes=boxes, change=shapely.centroid, label=labels)
    assert skytally.evaluate(points, predictions=merged).metrics["count_f1"] == 100
    assert "--sheets separate" not in caplog.text

    skytally.evaluate(run, predictions=merged)
    assert "a.tif, b.tif were searched as sheets of a scene" in caplog.text


def test_a_layers_class_is_never_guessed_among_fields(run, tmp_path, capfd):
    truth = layer(tmp_path / "truth.gpkg", a=["x", "y", None], b=["car", "car", "ship"])
    command = ["evaluate", "--truth", str(truth), "--predictions", str(run), "--json"]
    assert (main(command), main([*command, "--class-field", "a"])) == (2, 2)
    errors = capfd.readouterr().err
    assert "name one with --class-field" in errors
    assert "gives no class for feature 3" in errors
    assert main([*command, "--class-field", "B", "--layer", "truth"]) == 0
    assert json.loads(capfd.readouterr().out)["box_f1"] == 100
    bare = layer(tmp_path / "cars.gpkg", boxes=BOXES[:2])
    assert skytally.evaluate(bare, predictions=run, classes="car").metrics["box_f1"] == 100


def test_points_score_only_counts(run, tmp_path):
    truth = layer(tmp_path / "dots.gpkg", change=shapely.centroid, label=["car", "car", "car"])
    scores = skytally.evaluate(truth, predictions=run, classes="car")
    assert (scores.metrics["count_recall"], "box_f1" in scores.metrics) == (60, False)
    params = skytally.load_params(overrides={"evaluate.sweep": True})
    with pytest.raises(InputError, match="can score only counts"):
        skytally.evaluate(truth, predictions=run, classes="car", params=params)


@pytest.mark.parametrize("form", ["yolo", "yolo-obb", "yolo-seg", "coco"])
def test_an_exported_training_set_is_its_own_truth(run, form):
    assert main(["export", "run", "--format", form, "--out", "sets"]) == 0
    tiles = sorted(Path("sets", form, "images").rglob("*.jpg"))
    found = [
        {"file_name": tile.name, "label": "car" if colour == "red" else "ship", "bbox": box}
        for tile in tiles
        for colour, x, *rest in BOXES
        if (box := [x - 60 * ("b_" in tile.name), *rest])[0] >= 0
    ]
    predictions = saved(run.with_name("found.json"), found)
    scores = skytally.evaluate(Path("sets", form), predictions=predictions)
    assert (scores.metrics["box_f1"], scores.per_class["car"]["truth"]) == (100, 3)


def test_a_feature_copied_to_another_image_counts_there(run, tmp_path):
    boxes = [*BOXES[:1], ("red", 230, 20, 20, 10)]
    truth = layer(tmp_path / "edited.gpkg", boxes=boxes, label=["car"] * 2, image=["a.tif"] * 2)
    assert skytally.evaluate(truth, predictions=run, classes="car").per_class["car"]["truth"] == 2
