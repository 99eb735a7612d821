import pytest

from skytally.core.errors import InputError
from skytally.datasets.coco import read_coco
from tests.labelled import data_set, saved, shape, slot


def read(tmp_path, **changes):
    content = data_set({"a.png": [("ship", slot(1), 0.3)], "b.png": []})
    content["annotations"][0] |= changes
    return read_coco(saved(tmp_path / "labels.json", content))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"image_id": "0", "category_id": 0.0, "iscrowd": None},
        {"bbox": ["20", "0", "10", "10"]},
        {"bbox": [], "segmentation": [[20, 0, 30, 0, 30, 10, 20, 10]]},
    ],
)
def test_an_object_is_the_same_however_it_is_written(tmp_path, changes):
    labelled = read(tmp_path, **changes)
    first, empty = labelled.images
    assert (labelled.classes, first.id, first.size_wh) == ({"0": "ship"}, "0", (120, 40))
    assert first.objects.boxes_xywh.tolist() == [[20, 0, 10, 10]]
    assert first.objects.masks == (shape(slot(1))["segmentation"],)
    assert (first.objects.scores.tolist(), len(empty.objects)) == ([1], 0)


@pytest.mark.parametrize("nothing", [None, [], [[]]])
def test_a_box_needs_no_mask(tmp_path, nothing):
    objects = read(tmp_path, segmentation=nothing).images[0].objects
    assert (len(objects), objects.masks) == (1, ())


@pytest.mark.parametrize(
    ("crowd", "info"),
    [
        (shape((40, 0, 60, 30)), {}),
        (shape(slot(2), masks=False), {}),
        (shape(slot(2)), {"format_version": 1, "description": "as `data import` writes it"}),
    ],
)
def test_a_real_crowd_is_kept_apart_and_mentioned(tmp_path, caplog, crowd, info):
    content = data_set({"a.png": [("ship", slot(1))]}) | {"info": info}
    content["annotations"].append({"image_id": 0, "category_id": 0, "iscrowd": 1} | crowd)
    (image,) = read_coco(saved(tmp_path / "labels.json", content)).images
    assert (len(image.objects), image.crowds.labels) == (1, ("ship",))
    assert "1 of 2 annotations are crowds (iscrowd)" in caplog.text


def test_a_rotated_box_turns_clockwise_and_is_cut_at_the_edge(tmp_path):
    turned = {"bbox": [0, 8, 40, 4], "segmentation": [], "attributes": {"rotation": "45"}}
    objects = read(tmp_path, **turned).images[0].objects
    assert objects.boxes_xywh[0] == pytest.approx([4.44, 0, 31.12, 25.56])
    assert (objects.mask(0)[20, 30], objects.mask(0)[20, 10]) == (True, False)


@pytest.mark.parametrize("attributes", [None, [3], {"rotation": "north"}, {"rotation": 0}])
def test_other_attributes_change_nothing(tmp_path, attributes):
    objects = read(tmp_path, segmentation=[], attributes=attributes).images[0].objects
    assert (objects.boxes_xywh.tolist(), objects.masks) == ([[20, 0, 10, 10]], ())


def test_categories_merge_only_as_spellings_and_never_silently(tmp_path, caplog):
    names = ["1-2 storey house", "12 storey house", "storage tank", "Storage_Tanks"]
    content = data_set({"a.png": [(name, slot(i)) for i, name in enumerate(names)]}, names)
    (image,) = read_coco(saved(tmp_path / "labels.json", content)).images
    assert image.objects.labels == (*names[:3], "storage tank")
    assert "reads 'Storage_Tanks' as 'storage tank';" in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"category_id": 1}, "annotations.0 has the unknown category_id 1"),
        ({"bbox": [1, 2, 3]}, "annotations.0.bbox"),
        ({"bbox": [1, 2, 3, float("nan")]}, "annotations.0.bbox"),
        ({"bbox": None, "segmentation": None}, "no bbox and no segmentation"),
        ({"segmentation": {"size": [120, 40], "counts": "0"}}, "in a.png, a mask is 40x120"),
    ],
)
def test_a_bad_annotation_is_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=rf"labels\.json.*{cause}"):
        read(tmp_path, **changes)
