import json

import pytest

from skytally.core.errors import ImageError, InputError
from skytally.datasets.counts import GivenCounts

COCO = {
    "images": [{"id": 0, "file_name": "train\\A.JPG"}, {"id": 1, "file_name": "b.jpg"}],
    "categories": [{"id": 0, "name": "ship"}, {"id": 1, "name": "pier"}],
    "annotations": [{"image_id": 0, "category_id": 0}, {"image_id": "0", "category_id": 0}],
}


def coco_file(tmp_path, **changes):
    (tmp_path / "coco.json").write_text(json.dumps(COCO | changes))
    return tmp_path / "coco.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "Tile.v2.JSON").write_text('{" café ": "3",\r\n"ship": 2.0}', encoding)
    (tmp_path / "other.json").write_text("broken, and not asked for")
    assert GivenCounts(tmp_path, ["tile.v2.png"]).of("tile.v2.png") == {"café": 3, "ship": 2}


@pytest.mark.parametrize("text", ["", "[1]", '{"a": -1}', '{"a": 1, "a": 2}', "[" * 100_000])
def test_a_bad_file_fails_its_image_and_is_named(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ImageError, match=r"a\.json"):
        GivenCounts(tmp_path, ["a.png"]).of("a.png")


def test_coco_annotations_are_counted_and_an_absent_image_is_not_zero(tmp_path):
    given = GivenCounts(coco_file(tmp_path), ["a.jpg", "b.png", "c.jpg"])
    assert given.of("a.jpg") == {"ship": 2, "pier": 0}
    assert given.of("b.png") == {"ship": 0, "pier": 0}
    with pytest.raises(ImageError, match="no entry"):
        given.of("c.jpg")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"annotations": [{"image_id": 7, "category_id": 0}]}, "unknown image_id"),
        ({"annotations": [{"image_id": 0}]}, "annotations.0.category_id"),
        ({"images": COCO["images"] * 2}, "share an id"),
    ],
)
def test_a_broken_coco_file_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        GivenCounts(coco_file(tmp_path, **changes), ["a.jpg"])


def test_one_entry_is_never_used_for_two_images(tmp_path):
    images = ["2020/x.png", "2021/x.png"]
    (tmp_path / "x.json").write_text('{"ship": 1}')
    (tmp_path / "2021").mkdir()
    (tmp_path / "2021/x.json").write_text('{"ship": 2}')
    given = GivenCounts(tmp_path, images)
    assert given.of("2021/x.png") == {"ship": 2}
    with pytest.raises(ImageError, match="can't tell"):
        given.of("2020/x.png")


def test_a_single_file_of_counts_serves_a_single_image(tmp_path):
    (tmp_path / "n.json").write_text('{"ship": 1}')
    assert GivenCounts(tmp_path / "n.json", ["a.png"]).of("a.png") == {"ship": 1}
    with pytest.raises(InputError, match="not a COCO data set"):
        GivenCounts(tmp_path / "n.json", ["a.png", "b.png"])


def test_nwpu_30_has_its_276_objects(test_data):
    path = test_data / "nwpu/nwpu30.json"
    names = [image["file_name"] for image in json.loads(path.read_bytes())["images"]]
    given = GivenCounts(path, names)
    assert sum(sum(given.of(name).values()) for name in names) == 276
