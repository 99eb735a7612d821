import json
import resource
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from pycocotools.coco import COCO
from rasterio.transform import from_origin

import skytally
from skytally.cli.main import main
from skytally.core.files import read_yaml
from skytally.core.instances import Instances, encode_mask
from skytally.imagery.sources import find_sources
from skytally.outputs.formats import write_exports
from tests.pipeline.team import files_in
from tests.rasters import UTM, features, found, painted, write_polygons, write_scene

BOXES = [("blue", 150, 70, 8, 20), ("red", 20, 30, 20, 10), ("red", 90, 45, 20, 10)]
TILED = skytally.load_params(overrides={"scene.tile_size": 128, "embed.min_crop": 0})


@pytest.fixture
def result(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", painted((200, 100), BOXES), **UTM)
    (tmp_path / "broken.png").touch()
    inputs = [tmp_path / "broken.png", scene]
    skytally.detect(inputs, classes="red, blue", params=TILED, out=tmp_path / "result")
    return tmp_path / "result"


def correct(folder, *changes):
    rows = [{"image": "a.tif", "bbox": box[1:], "was": box[0], "label": to} for box, to in changes]
    (folder / "corrections.json").write_text(json.dumps({"format_version": 1, "corrections": rows}))


def test_with_no_corrections_a_result_is_written_again_as_it_was(result, tmp_path):
    skytally.export(result, out=tmp_path / "again")
    again, first = files_in(tmp_path / "again"), files_in(result)
    assert {name for name in first | again if first[name] != again[name]} == {
        ".skytally/objects.json.json"
    }


def test_every_export_honours_the_corrections(result, tmp_path):
    correct(result, (BOXES[0], None), (BOXES[1], " no "), (BOXES[2], "Blues"))
    out = tmp_path / "out"
    assert main(["export", str(result), "--out", str(out), "--format", "YOLO, classes"]) == 0
    assert sorted(row["label"] for row in features(out / "objects.gpkg")) == ["blue", "no"]
    assert (out / "counts.csv").read_text().split()[-3:] == [
        "a.tif,red,0,ok",
        "a.tif,blue,1,ok",
        "a.tif,no,1,ok",
    ]
    assert read_yaml(out / "yolo/data.yaml")["names"] == {0: "red", 1: "blue", 2: "no"}
    with rasterio.open(out / "classes/0002-a.tif") as classes:
        assert (classes.transform, classes.crs) == (UTM["transform"], UTM["crs"])
        values = classes.read(1)
    assert np.bincount(values.ravel()).tolist() == [19_600, 0, 200, 200]
    assert (values[30:40, 20:40] == 3).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([(("red", 1, 2, 3, 4), None)], "objects that this result lacks, as in a.tif at 1.0, 2.0"),
        ([(BOXES[0], None), (BOXES[0], "red")], "in two ways"),
        ([(BOXES[0], " ")], "not a label"),
    ],
)
def test_corrections_that_do_not_fit_are_refused(result, tmp_path, changes, cause):
    correct(result, *changes)
    with pytest.raises(skytally.InputError, match=cause):
        skytally.export(result, out=tmp_path / "out")


def test_training_tiles_have_their_objects_cut_to_them(result, tmp_path):
    formats = ["coco", "yolo", "yolo-obb", "yolo-seg"]
    skytally.export(result, out=(out := tmp_path / "out"), formats=formats, tile_size=100)
    coco = COCO(out / "coco/annotations.json")
    boxes = sorted(
        (annotation["image_id"], annotation["category_id"], *annotation["bbox"])
        for annotation in coco.anns.values()
    )
    assert boxes == [
        (1, 1, 20, 30, 20, 10),
        (1, 1, 90, 45, 10, 10),
        (2, 1, 0, 45, 10, 10),
        (2, 2, 50, 70, 8, 20),
    ]
    for annotation in coco.anns.values():
        pixels = np.array(
            Image.open(out / "coco/images" / coco.imgs[annotation["image_id"]]["file_name"])
        )
        assert pixels[coco.annToMask(annotation) > 0].max(axis=1).min() > 200

    def blue(form):
        [labels] = (out / form).glob("labels/*/0002-a_100_0.txt")
        assert (out / form / "images" / labels.parent.name / "0002-a_100_0.jpg").is_file()
        rows = labels.read_text().splitlines()
        return np.array(max(rows).split()[1:], float).reshape(-1, 2)

    assert blue("yolo").tolist() == [[0.54, 0.8], [0.08, 0.2]]
    for form in formats[2:]:
        assert len(blue(form)) == 4
        assert shapely.Polygon(blue(form)).equals(shapely.box(0.5, 0.7, 0.58, 0.9))


def test_what_was_not_searched_is_neither_background_nor_a_class(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", painted((200, 100), BOXES), **UTM)
    west = shapely.box(*UTM["transform"] @ (0, 0), *UTM["transform"] @ (60, 100))
    aoi = write_polygons(tmp_path / "aoi.gpkg", [west], UTM["crs"])
    skytally.detect(scene, classes="red", aoi=aoi, formats="classes yolo", out=tmp_path)
    with rasterio.open(tmp_path / "classes/0001-a.tif") as classes:
        assert classes.read_masks(1).all(axis=0).tolist() == [True] * 60 + [False] * 140
    assert np.array(Image.open(tmp_path / "yolo/images/train/0001-a_0_0.jpg"))[:, 70:].max() == 0


def test_images_that_have_moved_are_asked_for(result, tmp_path):
    moved = (tmp_path / "a.tif").rename(result / "a.tif")
    with pytest.raises(skytally.InputError, match=r"no such file.*--images"):
        skytally.export(result, out=tmp_path / "out")
    assert found(skytally.export(result, out=tmp_path / "out", images=moved).images[1]) == BOXES


def test_no_work_of_the_users_is_replaced(result, tmp_path):
    with pytest.raises(skytally.InputError, match="holds the result itself"):
        skytally.export(result, out=result)
    for _ in range(2):
        skytally.export(result, out=tmp_path / "out", formats="yolo")
    edited = tmp_path / "out/yolo/labels/train/0002-a_0_0.txt"
    edited.write_text(same_size := edited.read_text().replace("0 ", "1 ", 1))
    for formats in ("yolo", ()):
        with pytest.raises(skytally.InputError, match=r"0002-a_0_0\.txt: has been changed"):
            skytally.export(result, out=tmp_path / "out", formats=formats)
    assert edited.read_text() == same_size


def test_an_export_does_not_replace_another_result(result, tmp_path):
    skytally.detect(tmp_path / "a.tif", classes="red", out=(other := tmp_path / "other"))
    before = files_in(other)
    with pytest.raises(skytally.InputError, match="written by `detect`, not by `export`"):
        skytally.export(result, out=other)
    assert files_in(other) == before


def test_formats_that_are_no_longer_asked_for_go_but_a_trainers_files_stay(result, tmp_path):
    skytally.export(result, out=(out := tmp_path / "out"), formats="yolo classes")
    (out / "yolo/best.pt").write_text("weights")
    skytally.export(result, out=out)
    assert not (out / "classes").exists()
    assert [path.name for path in (out / "yolo").rglob("*")] == ["best.pt"]


def test_zones_are_counted_again_without_their_file(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", painted((200, 100), BOXES), **UTM)
    west = shapely.box(*UTM["transform"] @ (0, 0), *UTM["transform"] @ (120, 100))
    wards = write_polygons(tmp_path / "wards.gpkg", [west], UTM["crs"], name=["West"])
    skytally.detect(scene, classes="red", params=TILED, zones=wards, out=tmp_path / "result")
    wards.unlink()
    correct(tmp_path / "result", (BOXES[1], None))
    skytally.export(tmp_path / "result", out=tmp_path / "out")
    assert "West,red,2,ok" in (tmp_path / "result/zones.csv").read_text()
    assert "West,red,1,ok" in (tmp_path / "out/zones.csv").read_text()


@pytest.mark.parametrize(
    ("boxes", "east", "cause"),
    [(BOXES[:2], 500_000, "other pixels"), (BOXES, 700_000, "another place on the ground")],
)
def test_a_namesake_is_not_taken_for_the_image(result, tmp_path, boxes, east, cause):
    place = UTM | {"transform": from_origin(east, 5_000_000, 0.5, 0.5)}
    namesake = write_scene(tmp_path / "a.tif", painted((200, 100), boxes), **place)
    for images in (None, namesake):
        with pytest.raises(skytally.InputError, match=cause):
            skytally.export(result, out=tmp_path / "out", images=images)


def test_an_image_is_known_after_it_is_renamed_and_compressed(result, tmp_path):
    (tmp_path / "a.tif").unlink()
    copy = write_scene(tmp_path / "b.tif", painted((200, 100), BOXES), compress="lzw", **UTM)
    assert found(skytally.export(result, out=tmp_path / "out", images=copy).images[1]) == BOXES


@pytest.mark.parametrize("first_stays_beside", [False, True])
def test_rounds_of_corrections_add_up(result, tmp_path, first_stays_beside):
    def round_of(*changes):
        correct(tmp_path, *changes)
        exported = skytally.export(result, corrections=tmp_path / "corrections.json", out=out)
        return found(exported.images[1])

    out, first = tmp_path / "out", [(BOXES[0], None), (BOXES[1], "van")]
    correct(result, *first) if first_stays_beside else round_of(*first)
    assert round_of((BOXES[2], None)) == [("van", *BOXES[1][1:])]
    (result / "corrections.json").unlink(missing_ok=True)
    # By the label that it has now, and taking a rejection back.
    renamed = ("van", *BOXES[1][1:]), "bus"
    assert round_of(renamed, (BOXES[0], "blue")) == [BOXES[0], ("bus", *BOXES[1][1:])]


def test_corrections_of_another_flight_are_refused(result, tmp_path):
    correct(result, (BOXES[0], None))
    write_scene(tmp_path / "a.tif", painted((200, 100), BOXES[:2]), **UTM)
    skytally.detect(tmp_path / "a.tif", classes="red, blue", out=tmp_path / "next")
    with pytest.raises(skytally.InputError, match=r"made on another image called a\.tif"):
        skytally.export(
            tmp_path / "next", corrections=result / "corrections.json", out=tmp_path / "out"
        )


@pytest.mark.parametrize("form", ["classes", "yolo", "coco"])
def test_a_full_disk_leaves_no_broken_file(models, tmp_path, form):
    """The limit on a file's size gives short writes, as a full disk does."""
    noise = np.random.default_rng(0).integers(0, 2, (600, 600, 1), np.uint8) * np.uint8(255)
    mask = encode_mask(noise[:, :, 0] > 0)
    objects = replace(Instances.from_masks([mask], [1.0]), labels=("red",))
    image = skytally.ImageResult(name="a", size_wh=(600, 600), objects=objects)
    arguments = skytally.Result(images=(image,), params=TILED), find_sources(noise[:, :, 0]), [form]
    write_exports(*arguments, tmp_path / "roomy")
    largest = max(map(len, files_in(tmp_path / "roomy").values()))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (largest // 2, largest - 10):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(skytally.InputError, match="make room"):
                write_exports(*arguments, tmp_path / f"full-{room}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_corrections_follow_the_pixels_when_an_image_is_renamed(result, tmp_path):
    correct(result, (BOXES[0], None))
    skytally.export(result, out=(out := tmp_path / "out"))
    renamed = (tmp_path / "a.tif").rename(tmp_path / "b.tif")
    skytally.detect(renamed, classes="red, blue", params=TILED, out=tmp_path / "again")
    assert found(skytally.export(tmp_path / "again", out=out).images[0]) == BOXES[1:]


def test_the_next_flight_does_not_take_over_corrections_in_its_folder(result, tmp_path):
    correct(result, (BOXES[0], None))
    skytally.detect(tmp_path / "a.tif", classes="blue", out=result)
    write_scene(tmp_path / "a.tif", painted((200, 100), BOXES[:2]), **UTM)
    with pytest.raises(skytally.InputError, match=r"corrections\.json: was made on another image"):
        skytally.detect(tmp_path / "a.tif", classes="blue", out=result, overwrite=True)


def test_a_blank_scene_has_a_fingerprint_too(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", painted((200, 100), []), **UTM)
    skytally.detect(scene, classes="red", params=TILED, out=tmp_path / "result")
    write_scene(scene, painted((200, 100), BOXES), **UTM)
    with pytest.raises(skytally.InputError, match="other pixels"):
        skytally.export(tmp_path / "result", out=tmp_path / "out")


def test_old_overviews_do_not_outlive_a_class_raster(result, tmp_path):
    skytally.export(result, out=(out := tmp_path / "out"), formats="classes")
    (overviews := out / "classes/0002-a.tif.ovr").write_text("built in a GIS")
    with pytest.raises(skytally.InputError, match=r"\.ovr"):
        skytally.export(result, out=out, formats="classes")
    skytally.export(result, out=out, formats="classes", overwrite=True)
    assert not overviews.exists()
