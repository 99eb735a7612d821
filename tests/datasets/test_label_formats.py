from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skytally.core.errors import InputError
from skytally.datasets.annotations import Annotation, to_instances
from skytally.datasets.benchmark import load_benchmark
from skytally.datasets.coco import read_coco
from skytally.datasets.label_formats import read_labels
from tests.datasets.layouts import SIZE_WH, coco, oriented, plain, voc, write, xbd

SQUARE = "POLYGON ((2 2, 12 2, 12 12, 2 12, 2 2))"
DIAMOND = (10, 2, 18, 10, 10, 18, 2, 10)
SUFFIXES = {"nwpu": "txt", "dota": "txt", "voc": "xml", "xbd": "json"}


def counts(labelled):
    return {image.name: Counter(image.objects.labels) for image in labelled.images}


def objects_in(tmp_path, format, content):
    write(tmp_path, {"a.png": None, f"a.{SUFFIXES[format]}": content})
    (image,) = read_labels(format, tmp_path).images
    assert image.size_wh == SIZE_WH
    return image.objects


def test_nwpu_labels_belong_to_the_positive_images(tmp_path):
    files = {
        "positive image set/001.jpg": None,
        "negative image set/001.jpg": None,
        "ground truth/001.txt": "(  2,  3),( 12,  8),2 \r\n\r\n(5,5),(9,9),10\n",
        "readme.txt": "Each line is (x1,y1),(x2,y2),a",
    }
    labelled = read_labels("nwpu", write(tmp_path, files))
    assert counts(labelled) == {"positive image set/001.jpg": {"ship": 1, "vehicle": 1}}
    assert labelled.images[0].objects.boxes_xywh.tolist() == [[2, 3, 10, 5], [5, 5, 4, 4]]
    assert labelled.images[0].objects.masks == ()
    assert len(labelled.classes) == 10

    (tmp_path / "positive image set/001.jpg").unlink()
    with pytest.raises(InputError, match=r"its image 001 is missing \(1 of 1 are\)"):
        read_labels("nwpu", tmp_path)


@pytest.fixture
def dior(tmp_path):
    files = {"ImageSets/Main/val.txt": "00002\r\n", "ImageSets/Layout/val.txt": "00001\n"}
    for stem, part in {"00001": "trainval", "00002": "trainval", "11726": "test"}.items():
        files |= {
            f"JPEGImages-{part}/{stem}.jpg": None,
            f"SegmentationClass/{stem}.png": None,
            f"Annotations/Horizontal Bounding Boxes/{stem}.xml": voc(plain("dam", 2, 2, 18, 18)),
            f"Annotations/Oriented Bounding Boxes/{stem}.xml": voc(oriented("dam", *DIAMOND)),
        }
    return write(tmp_path, files)


def test_dior_gives_its_plain_boxes_unless_the_oriented_are_named(dior):
    boxes = read_labels("voc", dior).images
    turned = read_labels("voc", dior, dior / "Annotations/Oriented Bounding Boxes").images
    assert [image.name for image in boxes] == [
        "JPEGImages-test/11726.jpg",
        "JPEGImages-trainval/00001.jpg",
        "JPEGImages-trainval/00002.jpg",
    ]
    assert boxes[0].objects.masks == ()
    assert turned[0].objects.mask(0).sum() == pytest.approx(16 * 16 / 2, abs=8)
    for images in (boxes, turned):
        assert images[0].objects.boxes_xywh.tolist() == [[2, 2, 16, 16]]


def test_a_split_needs_only_its_own_images(dior):
    (dior / "JPEGImages-test/11726.jpg").unlink()
    (dior / "SegmentationClass/11726.png").unlink()
    assert list(counts(read_labels("voc", dior, split="val"))) == ["JPEGImages-trainval/00002.jpg"]
    with pytest.raises(InputError, match=r"11726 is missing.*--split"):
        read_labels("voc", dior)
    with pytest.raises(InputError, match="no image is labelled in the split 'dev'"):
        read_labels("voc", dior, split="dev")


def test_a_split_that_lists_unlabelled_images_says_so(dior, caplog):
    write(dior, {"mine.lst": "00001.jpg\n77777.jpg\n"})
    assert len(read_labels("voc", dior, split=str(dior / "mine.lst")).images) == 1
    assert "lists 1 images with no labels, from 77777" in caplog.text


def test_namesakes_go_with_the_nearest_labels(tmp_path):
    files = {
        "train/images/P1.png": None,
        "val/images/P1.png": None,
        "train/labelTxt/P1.txt": "imagesource:GoogleEarth\r\ngsd:null\r\n",
        "val/labelTxt/P1.txt": "2 2 9 2 9 9 2 9 small-vehicle 1",
    }
    val = {"val/images/P1.png": {"small-vehicle": 1}}
    assert counts(read_labels("dota", write(tmp_path, files))) == {"train/images/P1.png": {}} | val
    assert counts(read_labels("dota", tmp_path, split="Val")) == val


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.png", "v1/a.txt", "v2/a.txt"], "has labels in both"),
        (["x/a.png", "y/a.png", "a.txt"], "could mean"),
        (["a.png"], "no dota labels here"),
    ],
)
def test_nothing_is_guessed(tmp_path, names, cause):
    write(tmp_path, {name: "" if name.endswith("txt") else None for name in names})
    with pytest.raises(InputError, match=cause):
        read_labels("dota", tmp_path)


def test_xbd_gives_the_buildings_before_the_disaster(tmp_path):
    files = {"test/targets/flood_01_pre_disaster_target.png": None}
    for time in ("pre", "post"):
        files[f"test/images/flood_01_{time}_disaster.png"] = None
        files[f"test/labels/flood_01_{time}_disaster.json"] = xbd(SQUARE, SQUARE)
    labelled = read_labels("xbd", write(tmp_path, files))
    assert counts(labelled) == {"test/images/flood_01_pre_disaster.png": {"building": 2}}
    assert labelled.images[0].objects.mask(0).sum() == 100


@pytest.mark.parametrize(
    ("wkt", "area"),
    [
        (SQUARE[:-1] + ", (5 6, 9 6, 9 9, 5 9, 5 6))", 88),
        ("MULTIPOLYGON (((2 2, 6 2, 6 6, 2 6, 2 2)), ((20 11, 23 11, 23 14, 20 14, 20 11)))", 25),
        ("POLYGON ((-1.2e-05 -3, 5 -3, 5 4, -1.2e-05 4, -1.2e-05 -3))", 20),
    ],
)
def test_a_footprint_may_have_holes_and_parts_and_cross_the_edge(tmp_path, wkt, area):
    assert objects_in(tmp_path, "xbd", xbd(wkt)).mask(0).sum() == area


def test_roboflows_splits_are_joined_and_its_parent_category_is_dropped(tmp_path):
    for part in ("train", "valid"):
        content = coco([f"{part}.jpg"])
        content["categories"] = [
            {"id": 0, "name": "movable-objects", "supercategory": "none"},
            {"id": 1, "name": "boat", "supercategory": "movable-objects"},
            {"id": 2, "name": "car", "supercategory": "movable-objects"},
        ]
        content["annotations"][0]["category_id"] = 1
        write(tmp_path / part, {f"{part}.jpg": None, "_annotations.coco.json": content})
    labelled = read_labels("coco", tmp_path)
    assert labelled.classes == {"1": "boat", "2": "car"}
    assert counts(labelled) == {"train/train.jpg": {"boat": 1}, "valid/valid.jpg": {"boat": 1}}
    assert [image.id for image in labelled.images] == ["1", "2"]
    assert [image.id for image in read_labels("coco", tmp_path, split="valid").images] == ["0"]


def test_coco_files_that_number_their_classes_differently_are_joined_by_name(tmp_path):
    files = {"a.png": None, "b.png": None, "a.json": coco(["a.png"], ["ship", "car"])}
    write(tmp_path, files | {"b.json": coco(["C:\\pictures\\B.PNG"], ["Cars", "ship"])})
    assert counts(read_labels("coco", tmp_path)) == {"a.png": {"ship": 1}, "b.png": {"car": 1}}


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("nwpu", "\ufeff(2, 3), (12, 8), 2\r\n,,\r\n"),
        ("nwpu", "(2;3);(12;8);02"),
        ("dota", "\ufeff2.0 3.0 12.0 3.0 12.0 8.0 2.0 8.0 ship"),
        ("dota", "GSD: 0.5\n\n2,3,12,3,12,8,2,8,ship,0\n"),
        ("dota", "2\t3\t12\t3\t12\t8\t2\t8\tship\t2\n"),
        ("voc", "\ufeff" + voc(plain(" ship\n", "2.0", " 3 ", 12, 8), size="")),
        ("voc", voc(plain("ship", 2, 3, 12, 8), size="<size><width>0</width></size>")),
        ("voc", voc(plain("ship", 2, 3, 12, 8)).replace("object", "Object").encode("utf-16")),
    ],
)
def test_other_ways_to_save_a_file_read_the_same(tmp_path, format, content):
    objects = objects_in(tmp_path, format, content)
    assert (objects.labels, objects.boxes_xywh.tolist()) == (("ship",), [[2, 3, 10, 5]])


@pytest.mark.parametrize(
    ("format", "content", "cause"),
    [
        ("nwpu", "Boxes\n(2,3),(12,8),2", "line 1: 'Boxes' is not two corners"),
        ("nwpu", "\n(2,3),(12,8),11", "line 2: the class 11 is not a number from 1 to 10"),
        ("nwpu", "0 0.5 0.5 0.2 1", "is not two corners"),
        ("nwpu", "(2,3),(12,8),2".encode("utf-16"), "not UTF-8"),
        ("dota", "2 3 12 3 12 8 2 ship 0", "is not four corners"),
        ("dota", "2,5 3 12 3 12 8 2 8 ship 0", "is not four corners"),
        ("dota", "2 3 12 3 12 8 2 nan ship 0", "'nan' is not a number"),
        ("dota", "2 3 9000 3 9000 8 2 8 ship 0", "far outside the image"),
        ("voc", "<annotation>", "no element found"),
        ("voc", "<svg/>", "not <annotation>"),
        ("voc", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "EntitiesForbidden"),
        ("voc", voc("<object><name>ship</name></object>"), "object 1: it has no <bndbox>"),
        ("voc", voc(plain("", 2, 3, 12, 8)), "<object> has no <name>"),
        ("voc", voc(plain("ship", "2,5", 3, 12, 8)), "'2,5' is not a number"),
        ("xbd", {"features": {"lng_lat": []}}, "features.xy: Field required"),
        ("xbd", xbd("LINESTRING (1 1, 2 2, 3 3)"), "is not a polygon"),
        ("xbd", xbd("POLYGON ((1 1, 2, 3 3))"), "is not a polygon"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, format, content, cause):
    with pytest.raises(InputError, match=rf"a\.{SUFFIXES[format]}.*{cause}"):
        objects_in(tmp_path, format, content)


def test_rolabelimgs_boxes_turn_clockwise_about_their_centre(tmp_path):
    box = "<robndbox><cx>20</cx><cy>15</cy><w>24</w><h>4</h><angle>{}</angle></robndbox>"
    ships = (f"<object><name>ship</name>{box.format(a)}</object>" for a in (1.570796, 0.785398))
    objects = objects_in(tmp_path, "voc", voc(*ships))
    assert objects.boxes_xywh[0].tolist() == [18, 3, 4, 24]
    assert (objects.mask(1)[21, 26], objects.mask(1)[21, 13]) == (True, False)


def test_a_whole_set_may_lie_beside_its_splits(tmp_path):
    files = {"a.png": None, "b.png": None, "whole.json": coco(["b.png", "a.png"])}
    write(tmp_path, files | {"train.json": coco(["a.png"]), "val.json": coco(["b.png"])})
    assert [image.id for image in read_labels("coco", tmp_path).images] == ["1", "0"]
    assert list(counts(read_labels("coco", tmp_path, split="val"))) == ["b.png"]
    write(tmp_path, {"val.json": coco(["b.png"], ["car"])})
    with pytest.raises(InputError, match="has labels in both"):
        read_labels("coco", tmp_path)


def test_a_plain_box_among_oriented_ones_gets_a_mask_too(tmp_path):
    objects = objects_in(tmp_path, "voc", voc(oriented("a", *DIAMOND), plain("b", 2, 3, 12, 8)))
    assert objects.mask(1)[3:8, 2:12].sum() == objects.mask(1).sum() == 50


@given(st.lists(st.integers(-20, 60), min_size=8, max_size=8))
def test_an_outlines_box_encloses_its_mask_inside_the_image(xy):
    objects = to_instances([Annotation("a", tuple(xy))], SIZE_WH, {"a": "a"})
    x, y, width, height = objects.boxes_xywh[0].astype(int)
    if (mask := objects.mask(0)).any():
        assert mask[y : y + height, x : x + width].sum() == mask.sum()
        assert 0 <= x < x + width <= SIZE_WH[0]
        assert 0 <= y < y + height <= SIZE_WH[1]


def test_the_real_dota_sample(test_data):
    assert counts(read_labels("dota", test_data / "labels/dota")) == {
        "images/P0706.png": {"ship": 531, "harbor": 5},
        "images/P1888.png": {"large-vehicle": 50, "small-vehicle": 14},
    }


@pytest.mark.parametrize(("folder", "masks"), [("", 1), ("DIOR-RSVG", 0)])
def test_the_real_dior_sample(test_data, folder, masks):
    root = test_data / "labels/dior"
    (image,) = read_labels("voc", root, root / folder).images
    assert image.objects.labels == ("golffield",)
    assert image.objects.boxes_xywh.tolist() == [[133, 237, 551, 435]]
    assert len(image.objects.masks) == masks


def test_nwpus_own_boxes_name_the_classes_that_its_masks_do(test_data):
    name = load_benchmark("nwpu").class_of
    boxes = read_labels("nwpu", test_data / "nwpu").images
    masks = read_coco(test_data / "nwpu/nwpu30.json").images
    assert sum(len(image.objects) for image in boxes) == 274
    for boxed, masked in zip(boxes, sorted(masks, key=lambda image: image.name), strict=True):
        assert boxed.size_wh == masked.size_wh
        # The masks were drawn by other people, who left out one image's ships.
        assert set(map(name, boxed.objects.labels)) >= set(map(name, masked.objects.labels))
