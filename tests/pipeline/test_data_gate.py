import hashlib
import html
import json

import pytest

from skytally.core.errors import InputError
from skytally.datasets.benchmark import load_benchmark
from skytally.datasets.coco import read_coco
from skytally.datasets.counts import GivenCounts
from skytally.pipeline.data_gate import check_data
from tests.datasets.layouts import coco, contents, write

TRIANGLE = [[2, 3, 12, 3, 12, 8]]
DEFINITION = "name: mine\nclasses: [car, ship]\nspellings: {ship: [boat]}\n"


def check(tmp_path, labels, files=()):
    default = {"images/a.png": None, "images/b.jpg": None, "benchmark.yaml": DEFINITION}
    given = default | ({"labels.json": labels} if labels else {}) | dict(files)
    write(
        tmp_path / "data",
        {name: content for name, content in given.items() if content is not False},
    )
    check_data(tmp_path / "data", tmp_path / "out", tmp_path / "docs")
    return tmp_path / "out"


def test_what_passes_is_written_under_canonical_names(tmp_path):
    labels = coco(["images/B.JPG"], ["Boats", "never used"])
    labels["annotations"][0] |= {"bbox": [-1, 3, 42, 5], "segmentation": TRIANGLE}
    crowd = {"id": "7", "image_id": "0", "category_id": 0.0, "segmentation": TRIANGLE, "iscrowd": 1}
    labels["annotations"].append(crowd)
    out = check(tmp_path, labels, {"images/Thumbs.db": "?", "images/more/c.png": None})

    listing = json.loads((out / "images.json").read_text())
    digest = hashlib.sha256((tmp_path / "data/images/a.png").read_bytes()).hexdigest()
    assert listing["format_version"] == 1
    assert listing["images"][0] == {"name": "a.png", "sha256": digest, "width": 40, "height": 30}
    assert [image["name"] for image in listing["images"]] == ["a.png", "b.jpg"]
    labelled = read_coco(out / "labels.json")
    assert labelled.classes == {"2": "car", "0": "ship"}
    (image,) = labelled.images
    assert (image.name, image.objects.labels, image.crowds.labels) == (
        "b.jpg",
        ("ship",),
        ("ship",),
    )
    assert image.objects.mask(0).any()
    assert GivenCounts(out / "labels.json", ["b.jpg"]).of("b.jpg")["car"] == 0
    assert load_benchmark(out / "benchmark.yaml").class_of("boat") == "ship"


def test_labels_change_nothing_in_the_list_of_images(tmp_path):
    bare = contents(check(tmp_path / "bare", None, {"benchmark.yaml": False}))
    full = contents(check(tmp_path / "full", coco(), {"benchmark.yaml": False}))
    assert bare["images.json"] == full["images.json"]
    assert read_coco(tmp_path / "bare/out/labels.json").images == ()
    assert load_benchmark(tmp_path / "bare/out/benchmark.yaml").classes == ()
    assert load_benchmark(tmp_path / "full/out/benchmark.yaml").classes == ("ship",)
    assert not any(str(tmp_path).encode() in content for content in full.values())


FAULTS = {
    "images": [
        ({"file_name": "x.png"}, "image 1 (x.png) has no file"),
        ({"file_name": "0.png"}, "image 2 (0.png) shares its file"),
        ({"width": 41}, "image 3 (3.png) is 40x30, but labelled as 41x30"),
        ({"height": None}, "image 4 (4.png) is 40x30, but labelled as (none)"),
        ({"id": "0"}, "image 0 (5.png) shares its id"),
    ],
    "categories": [
        ({"id": 0}, "category 0 (c1) shares its id"),
        ({"name": None}, "category 2 ((none)) has no name"),
    ],
    "annotations": [
        ({"id": None}, "annotation (none) in 1.png has no id"),
        ({"id": 0}, "annotation 0 in 2.png shares its id"),
        ({"image_id": 99}, "annotation 3 has the unknown image_id 99"),
        ({"category_id": None}, "4 in 4.png has the unknown category_id (none)"),
        ({"category_id": 1}, "5 in 5.png has the unknown class 'c1'"),
        ({"bbox": [30, 3, 12, 5]}, "6.png has a box 2 pixels outside the image, [30, 3, 12, 5]"),
        ({"bbox": [2, -1.5, 5, 5]}, "7.png has a box 1.5 pixels outside"),
        ({"bbox": [2, 3, 0, 5]}, "8.png has a box with no area"),
        ({"bbox": [2, 3, float("nan"), 5]}, "9.png can't be used (bbox.2"),
        ({"segmentation": {"size": [4, 4], "counts": "52203"}}, "(a mask is 4x4"),
        ({"bbox": [0.1, 0.2, 0.3, 0.4]}, "11.png has a box in fractions"),
    ],
}


@pytest.mark.parametrize("section", FAULTS)
def test_each_bad_record_is_named_and_nothing_is_written(tmp_path, section):
    names = [f"{number}.png" for number in range(12)]
    labels = coco(names, ["ship", "c1", "c2"])
    for record, (change, _) in zip(labels[section][1:], FAULTS[section], strict=False):
        record |= change
    with pytest.raises(InputError, match=r"labels.json: .* checks failed: see .*docs/index.html"):
        check(tmp_path, labels, dict.fromkeys(f"images/{name}" for name in names))
    page = html.unescape((tmp_path / "docs/index.html").read_text().replace("</b>", ""))
    assert [fault for _, fault in FAULTS[section] if fault not in page] == []
    assert "Warning in" not in page
    assert not (tmp_path / "out").exists()


def test_an_image_is_decoded_to_its_end(tmp_path):
    whole = (write(tmp_path, {"whole.png": None}) / "whole.png").read_bytes()
    with pytest.raises(InputError, match=r"images: a\.png fails to open.*1 check failed"):
        check(tmp_path, coco(), {"images/a.png": whole[:-25]})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"labels.json": '{"images": ['}, "labels.json: not valid JSON"),
        ({"labels.json": "[]"}, "`images` is not a list of objects"),
        ({"labels.json": coco() | {"annotations": [3]}}, "`annotations` is not a list of objects"),
        ({"benchmark.yaml": "novel: [ship]"}, "benchmark.yaml: not a valid benchmark"),
        ({"images/a.png": False, "images/b.jpg": False}, "no such folder.*skytally data import"),
    ],
)
def test_what_is_no_table_at_all_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        check(tmp_path, None, files)


def test_missing_and_empty_masks_only_warn(tmp_path, caplog):
    labels = coco(["a.png", "b.jpg"])
    labels["annotations"][0]["segmentation"] = [[2, 3, 12, 3]]
    assert len(read_coco(check(tmp_path, labels) / "labels.json").images) == 2
    assert "annotation 0 in a.png has an empty mask" in caplog.text
    assert "annotation 1 in b.jpg has no mask" in caplog.text
