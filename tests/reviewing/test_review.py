import json
import shutil

import pytest
import shapely
from pyproj import CRS

import skytally
from skytally.cli.main import main
from skytally.imagery.georeference import between
from skytally.outputs.layers import write_layer
from skytally.recognition.finder import read_finder
from tests.rasters import (
    UTM,
    features,
    found,
    on_the_ground,
    painted,
    write_polygons,
    write_scene,
    write_sheets,
)
from tests.reviewing.street import BOXES, CARS, GREEN, table


def boxes(result):
    return sorted(box[1:] for box in found(result.images[0]))


def at(review, x):
    return next(one for one in review.objects if one.box_xywh[:2] == (x, 40))


def test_marks_reach_the_counts_the_layer_and_the_zones(out):
    with skytally.review(out) as review:
        assert review.add("a.tif", (30, 150), "Cars").box_xywh == GREEN[0][1:]
        assert review.add("a.tif", (218, 139, 33, 22), "van").box_xywh == GREEN[2][1:]
        review.add("a.tif", (35, 145), "car")
        review.reject(at(review, 20))
        review.relabel(at(review, 300), "VAN")
    assert table(out / "counts.csv") == [
        ["a.tif", "car", "2", "ok", "1"],
        ["a.tif", "van", "2", "ok", "2"],
    ]
    assert [row[:3] for row in table(out / "zones.csv")] == [
        *(["west", "car", "2"], ["west", "van", "0"]),
        *(["east", "car", "0"], ["east", "van", "2"]),
    ]
    marked = sorted((row["label"], row["marked"]) for row in features(out / "objects.gpkg"))
    assert marked == [("car", 0), ("car", 1), ("van", 1), ("van", 1)]


def test_an_action_outlasts_a_crash_and_can_be_undone_after_a_save(out, tmp_path):
    first = skytally.review(out)
    first.reject(at(first, 20))
    with (out / "review/marks.jsonl").open("a") as journal:
        journal.write('{"id": "cut off in the mid')
    assert skytally.export(out, out=tmp_path / "sent").totals == {"car": 2}
    with skytally.review(out) as second:
        second.add("a.tif", (30, 150), "car")
    with skytally.review(out) as third:
        third.undo()
        third.undo()
        third.undo()
    assert boxes(skytally.review(out).result) == [car[1:] for car in CARS]
    assert table(out / "counts.csv") == [["a.tif", "car", "3", "ok"]]


def test_learning_finds_the_like_of_what_was_added_and_keeps_what_was_marked(out, models, tmp_path):
    review = skytally.review(out)
    review.reject(at(review, 120))
    for _, x, y, *_ in GREEN[:2]:
        review.add("a.tif", (x + 5, y + 5), "car")
    encoded, asked = models.segmenter.calls, models.embedder.image_calls
    result = review.learn()
    assert boxes(result) == sorted(box[1:] for box in [CARS[0], CARS[2], *GREEN])
    assert (models.segmenter.calls, models.embedder.image_calls) == (encoded, asked)
    assert table(out / "counts.csv") == [["a.tif", "car", "6", "ok", "2"]]

    tomorrow = painted((300, 100), [("green", 50, 30, 30, 20), ("blue", 150, 30, 30, 20)])
    assert skytally.detect(tomorrow, classes="car").totals == {"car": 0}
    assert boxes(skytally.detect(tomorrow, classes="car", finder=out)) == [(50, 30, 30, 20)]

    taught = (out / "finder.npz").read_bytes()
    skytally.review(out).learn()
    assert (out / "finder.npz").read_bytes() == taught
    for _ in range(3):
        review.undo()
    assert boxes(review.learn()) == [car[1:] for car in CARS]
    assert not read_finder(out).taught


def test_a_taught_finder_keeps_its_lessons_when_another_scene_teaches_it(out, tmp_path):
    review = skytally.review(out)
    for _, x, y, *_ in GREEN[:2]:
        review.add("a.tif", (x + 5, y + 5), "car")
    review.learn()
    other = write_scene(tmp_path / "b.tif", painted((400, 200), [CARS[0], GREEN[3]]), **UTM)
    skytally.detect(other, classes="car", finder=out, out=tmp_path / "next")
    later = skytally.review(tmp_path / "next")
    later.accept(at(later, 20))
    assert later.learn().totals == {"car": 2}


def test_the_doubtful_are_undecided_and_need_no_finder(out):
    (out / "finder.npz").unlink()
    review = skytally.review(out)
    first, *others = review.doubtful(5)
    assert (first.image, first.label, len(others)) == ("a.tif", "car", 2)
    review.accept(first)
    assert review.doubtful(5) == others
    with pytest.raises(skytally.InputError, match=r"has no finder\.npz"):
        review.learn()


@pytest.mark.parametrize(
    ("image", "where", "label", "cause"),
    [
        ("b.tif", (30, 150), "car", "has no result here"),
        ("a.tif", (500, 20), "car", "lies outside"),
        ("a.tif", (1, 2, 3), "car", "is no place"),
        ("a.tif", (float("nan"), 2), "car", "is no place"),
        ("a.tif", (30, 150, 0, 9), "car", "under a pixel"),
        ("a.tif", (200, 100), "car", "draw a box around it"),
        ("a.tif", (30, 150), " ", "can't be a class"),
    ],
)
def test_a_bad_addition_is_refused(out, image, where, label, cause):
    with pytest.raises(skytally.InputError, match=cause):
        skytally.review(out).add(image, where, label)
    assert not (out / "review/marks.jsonl").exists()


def edit_layer(out, change):
    rows = [(row["shape"], row) for row in change(features(out / "objects.gpkg"))]
    (out / "objects.gpkg").unlink()
    crs = CRS(UTM["crs"])
    write_layer(out / "objects.gpkg", "objects", crs, {"label": str, "image": str}, rows)


def test_edits_in_a_gis_are_corrections_and_the_edited_file_is_kept(out, tmp_path):
    drawn = {"shape": shapely.MultiPolygon([on_the_ground(60, 90, 80, 100)]), "image": None}

    def change(rows):
        _, second, third = sorted(rows, key=lambda row: row["centroid_x"])
        return [second | {"label": "van"}, third | {"label": " Car"}, drawn | {"label": None}]

    edit_layer(out, change)
    edited = (out / "objects.gpkg").read_bytes()
    wanted = [("car", 60, 90, 20, 10), ("car", *CARS[2][1:]), ("van", *CARS[1][1:])]
    assert found(skytally.export(out, out=tmp_path / "sent").images[0]) == wanted
    skytally.review(out).save()
    assert found(skytally.review(out).result.images[0]) == wanted
    assert [path.read_bytes() for path in out.glob("review/replaced/*")] == [edited]

    far = drawn | {"shape": shapely.MultiPolygon([on_the_ground(900, 0, 910, 9)]), "label": "car"}
    edit_layer(out, lambda rows: [*rows, far])
    with pytest.raises(skytally.InputError, match="no searched image shows feature 4"):
        skytally.review(out)


def test_a_second_edit_of_the_layer_replaces_the_first(out):
    def draw_at(x):
        shape = shapely.MultiPolygon([on_the_ground(x, 90, x + 20, 100)])
        edit_layer(out, lambda rows: [*rows[:3], {"shape": shape, "image": None, "label": "van"}])
        return [box for box in found(skytally.review(out).result.images[0]) if box[0] == "van"]

    assert [draw_at(x) for x in (60, 160, 60)] == [[("van", x, 90, 20, 10)] for x in (60, 160, 60)]
    review = skytally.review(out)
    review.reject(review.objects[-1])
    assert draw_at(60) == []


def test_an_open_review_follows_another_and_replaces_no_new_result(out, tmp_path):
    first, second = skytally.review(out), skytally.review(out)
    for _, x, y, *_ in GREEN[:2]:
        first.add("a.tif", (x + 5, y + 5), "car")
    taught = first.learn().finder
    assert second.save().totals == {"car": 7}
    assert (out / "finder.npz").read_bytes() == taught
    skytally.detect(tmp_path / "a.tif", classes="tree", out=out, overwrite=True)
    with pytest.raises(skytally.InputError, match="has another result"):
        second.save()
    assert skytally.review(out).result.totals == {"tree": 4}


def test_a_save_keeps_the_tile_size_of_a_training_set(out, tmp_path):
    skytally.export(out, out=(sent := tmp_path / "sent"), formats="yolo", tile_size=64)
    before = sorted(sent.glob("yolo/labels/*/*"))
    for x in (20, 120):
        with skytally.review(sent) as review:
            review.accept(at(review, x))
    assert sorted(sent.glob("yolo/labels/*/*")) == before


def test_a_mark_is_on_one_of_two_boxes_and_a_rejection_ends_a_double_addition(out):
    content = json.loads((out / "objects.json").read_text())
    content["annotations"][1]["bbox"] = [22.4, 40, 30, 20]
    for row in content["annotations"]:
        del row["segmentation"]
    (out / "objects.json").write_text(json.dumps(content))
    (out / "objects.gpkg").unlink()
    review = skytally.review(out)
    for one in review.objects:
        review.accept(one)
    review.reject(at(review, 20))
    review.add("a.tif", (60, 90, 20, 20), "car")
    review.reject(review.add("a.tif", (61, 91, 20, 20), "car"))
    assert [one.box_xywh[0] for one in review.objects] == [22, 300]


def test_old_corrections_still_stand_after_learning(out):
    verdicts = [(CARS[0], None), (CARS[1], "van")]
    rows = [{"image": "a.tif", "bbox": c[1:], "was": "car", "label": k} for c, k in verdicts]
    (out / "corrections.json").write_text(json.dumps({"format_version": 1, "corrections": rows}))
    assert skytally.review(out).learn().totals == {"car": 1, "van": 1}
    assert skytally.review(out).result.totals == {"car": 1, "van": 1}


def test_a_new_run_neither_drops_marks_unasked_nor_lends_them_to_other_pixels(out, tmp_path):
    with skytally.review(out) as review:
        review.reject(at(review, 20))
    with pytest.raises(skytally.InputError, match="was written by `review`"):
        skytally.detect(tmp_path / "a.tif", classes="car", out=out)
    skytally.detect(tmp_path / "a.tif", classes="car", out=out, overwrite=True)
    assert skytally.review(out).result.totals == {"car": 2}
    write_scene(tmp_path / "a.tif", painted((400, 200), CARS), **UTM)
    skytally.detect(tmp_path / "a.tif", classes="car", out=out, overwrite=True)
    assert skytally.review(out).result.totals == {"car": 3}


def test_an_object_across_two_sheets_is_added_once(models, tmp_path):
    pixels = painted((400, 200), [*CARS, ("green", 185, 100, 40, 20)])
    sheets = write_sheets(tmp_path, pixels, [(0, 0, 200, 200), (200, 0, 200, 200)])
    skytally.detect(sheets, classes="car", out=tmp_path / "out")
    review = skytally.review(tmp_path / "out")
    review.add("0.tif", (190, 110), "car")
    assert review.add("1.tif", (10, 110), "car").box_xywh == (-15, 100, 40, 20)
    assert review.learn().totals == {"car": 4}
    assert len(features(tmp_path / "out/objects.gpkg")) == 4


def test_a_trial_is_partial_until_the_rest_is_searched(models, tmp_path):
    cars = [("red", x, 100, 20, 14) for x in range(60, 1400, 150)]
    scene = write_scene(tmp_path / "a.tif", painted((1400, 200), cars), **UTM)
    options = ["--trial", "--tile-size", "256", "--set", "learn.views=2"]
    out = tmp_path / "out"
    assert main(["detect", str(scene), "--classes", "car", "--out", str(out), *options]) == 0
    ((*_, count, status),) = table(out / "counts.csv")
    assert (0 < int(count) < len(cars), status) == (True, "partial")
    assert "not searched yet" in (out / "report.html").read_text()
    review = skytally.review(out)
    assert review.learn().totals == {"car": int(count)}
    review.draw()
    review.check_plot(0)
    assert review.result.estimates[0].is_partial
    assert review.search_the_rest().is_complete
    assert table(out / "counts.csv")[0][:4] == ["a.tif", "car", str(len(cars)), "ok"]


@pytest.mark.parametrize("kind", ["points", "polygons", "coco points"])
def test_examples_from_a_gis_are_in_the_result_and_find_their_like(models, tmp_path, kind):
    big = ("green", 200, 10, 80, 90)
    scene = write_scene(tmp_path / "a.tif", painted((400, 200), [*BOXES, big]), **UTM)
    shapes = [on_the_ground(x, y, x + w, y + h) for _, x, y, w, h in [*GREEN[:2], big]]
    if kind == "coco points":
        rows = [
            {"image_id": 1, "category_id": 1, "point": [b[1] + 9, b[2] + 9]}
            for b in [*GREEN[:2], big]
        ]
        image = {"id": 1, "file_name": "a.tif", "width": 400, "height": 200}
        content = {"images": [image], "categories": [{"id": 1, "name": "car"}], "annotations": rows}
        (file := tmp_path / "shown.json").write_text(json.dumps(content))
    else:
        to_degrees = between(UTM["crs"], "EPSG:4326")
        drawn = [shape.centroid for shape in shapes] if kind == "points" else shapes
        drawn = [shapely.transform(shape, to_degrees) for shape in drawn]
        file = write_polygons(tmp_path / "shown.geojson", drawn, "EPSG:4326")
    result = skytally.detect(scene, classes="car", examples=file, out=tmp_path / "out")
    assert boxes(result) == sorted(box[1:] for box in [*BOXES, big])
    assert table(tmp_path / "out/counts.csv") == [["a.tif", "car", "8", "ok", "3"]]
    assert skytally.review(tmp_path / "out").learn().totals == {"car": 8}


def test_a_result_of_release_0_1_can_be_reviewed(models, tmp_path, request):
    shutil.copytree(request.config.rootpath / "tests/releases/0.1", old := tmp_path / "old")
    with pytest.raises(skytally.InputError, match="--zones FILE --out DIR"):
        skytally.review(old / "result")
    (old / "result/zones.csv").unlink()
    before = (old / "result/objects.json").read_bytes()
    with skytally.review(old / "result") as review:
        count = len(review.objects)
        review.reject(review.objects[0])
    assert len(skytally.review(old / "result").objects) == count - 1
    assert before in [path.read_bytes() for path in old.glob("result/review/replaced/*.json")]
