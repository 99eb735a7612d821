import pytest

from skytally.core.errors import InputError
from skytally.datasets.coco import read_coco
from skytally.datasets.predictions import read_predictions
from tests.labelled import data_set, saved, shape, slot

SHIP = [("ship", slot(0))]
RESULT = {"image_id": 1, "category_id": 1, "score": 0.5} | shape(slot(0))


@pytest.fixture
def read(tmp_path):
    content = data_set({"001.jpg": SHIP, "002.jpg": SHIP}, ["dam", "ship"])
    truth = read_coco(saved(tmp_path / "truth.json", content))
    return lambda found: read_predictions(saved(tmp_path / "found.json", found), truth)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"image_id": "1"},
        {"image_id": "002"},
        {"image_id": "val/002.JPG"},
        {"label": "ship", "category_id": 0},
        {"label": 7},
        {"image_id": 2},
        {"image_id": 0, "file_name": "002.jpg", "label": "ship"},
        {"bbox": None},
    ],
)
def test_a_result_finds_its_image_and_class(read, changes):
    nothing, image = read([RESULT | changes]).images
    assert (len(nothing.objects), image.name, image.objects.labels) == (0, "002.jpg", ("ship",))
    assert (image.objects.boxes_xywh.tolist(), *image.objects.scores) == ([[0, 0, 10, 10]], 0.5)


def test_ids_are_stems_throughout_a_file_or_nowhere_in_it(tmp_path):
    content = data_set({"02.jpg": SHIP, "x.jpg": SHIP, "1.jpg": SHIP}, ["dam", "ship"])
    truth = read_coco(saved(tmp_path / "truth.json", content))
    path = saved(
        tmp_path / "found.json", [RESULT | {"image_id": image_id} for image_id in ("02", "1")]
    )
    assert [len(image.objects) for image in read_predictions(path, truth).images] == [1, 0, 1]


def test_a_data_set_is_joined_on_names_and_not_on_ids(read):
    [image] = read(data_set({"002.png": [("ship", slot(0), 0.25)]})).images
    assert (image.name, image.objects.labels, *image.objects.scores) == ("002.jpg", ("ship",), 0.25)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image_id": 3}, "unknown image 3"),
        ({"file_name": "other.jpg"}, "unknown image other.jpg"),
        ({"category_id": 2}, "unknown category_id 2"),
        ({"category_id": None}, "no category_id and no label"),
        ({"score": float("inf")}, "0.score"),
        ({"segmentation": {"size": [4, 4], "counts": "52203"}}, "002.jpg, a mask is 4x4"),
    ],
)
def test_a_bad_result_is_named(read, changes, cause):
    with pytest.raises(InputError, match=rf"found\.json.*{cause}"):
        read([RESULT | changes])


def test_a_run_on_resized_images_or_of_a_later_format_is_refused(read):
    run = data_set({"002.jpg": SHIP}, masks=False)
    with pytest.raises(InputError, match="format_version"):
        read(run | {"info": {"format_version": 2}})
    run["images"][0]["width"] = 60
    with pytest.raises(InputError, match="60x40 here and 120x40 in the truth"):
        read(run)
