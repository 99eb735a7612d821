import pytest

from skytally.core.errors import InputError
from skytally.datasets.label_formats import read_labels
from skytally.datasets.labelled import LabelOptions
from tests.datasets.layouts import write

BOX = "1 0.175 0.183333 0.25 0.166667\n"
SHIP = [("ship", 2, 3, 10, 5)]
NAMES = "car\nship\n"


def objects(labelled):
    return {
        image.name: [
            (label, *box)
            for label, box in zip(
                image.objects.labels, image.objects.boxes_xywh.tolist(), strict=True
            )
        ]
        for image in labelled.images
    }


@pytest.mark.parametrize(
    ("image", "labels", "names"),
    [
        ("images/val/a.png", "labels/val/a.txt", {"data.yaml": "names: {0: car, 1: ship}"}),
        ("images/a.png", "labels/a.txt", {"set.yml": "%YAML 1.1\n---\nnames:\n- car\n- ship"}),
        ("valid/images/a.b.png", "valid/labels/a.b.txt", {"data.yaml": "names: ['car', 'ship']"}),
        ("obj_train_data/a.png", "obj_train_data/a.txt", {"obj.names": NAMES, "train.txt": "a"}),
        ("a.png", "a.txt", {"classes.txt": "\ufeffcar \r\nship\r\n\r\n", "params.yaml": "a: 1"}),
        ("x/a.png", "x/a.txt", {"x/classes.txt": NAMES, "y/classes.txt": "dam\npier"}),
    ],
)
def test_each_tools_layout_is_read(tmp_path, image, labels, names):
    labelled = read_labels("yolo", write(tmp_path, {image: None, labels: BOX} | names))
    assert (labelled.classes, objects(labelled)) == ({"0": "car", "1": "ship"}, {image: SHIP})


@pytest.mark.parametrize(
    ("line", "extra", "area"),
    [
        ("\ufeff1.0\t1.75e-01, 0.183333  0.25 0.166667 \r\n\r\n", "", None),
        ("1 0.05 0.1 0.3 0.1 0.3 0.266667 0.05 0.266667", "", 50),
        ("1 0.05 0.1 0.3 0.1 0.05 0.266667", "", 25),
        (BOX.strip() + " 0.9 0.9 0.8 0.8", "kpt_shape: [2, 2]", None),
    ],
)
def test_boxes_outlines_and_poses(tmp_path, line, extra, area):
    files = {"a.png": None, "a.txt": line, "data.yaml": f"names: [car, ship]\n{extra}"}
    labelled = read_labels("yolo", write(tmp_path, files))
    assert objects(labelled) == {"a.png": SHIP}
    assert labelled.images[0].objects.areas.tolist() == ([area] if area else [])


def test_images_with_an_empty_label_file_or_none_are_background(tmp_path):
    names = ["train/a", "train/empty", "train/bare", "val/a", "test/withheld"]
    files = {f"images/{name}.png": None for name in names} | {"previews/b.png": None}
    labels = {"labels/train/a.txt": BOX, "labels/train/empty.txt": "", "classes.txt": NAMES}
    write(tmp_path, files | labels)
    expected = {f"images/{name}.png": [] for name in names[:4]} | {"images/train/a.png": SHIP}
    assert objects(read_labels("yolo", tmp_path)) == expected
    assert len(read_labels("yolo", tmp_path, tmp_path / "labels/train").images) == 3
    assert len(read_labels("yolo", tmp_path, options=LabelOptions(backgrounds=False)).images) == 2


def test_class_names_come_from_a_file_or_the_user(tmp_path):
    write(tmp_path, {"a.png": None, "a.txt": BOX})
    with pytest.raises(InputError, match="only number their classes"):
        read_labels("yolo", tmp_path)
    given = LabelOptions(classes=("car", "ship"))
    assert objects(read_labels("yolo", tmp_path, options=given)) == {"a.png": SHIP}
    write(tmp_path, {"classes.txt": NAMES, "obj.names": "ship\ncar"})
    with pytest.raises(InputError, match="name its classes differently"):
        read_labels("yolo", tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.5 0.5 0.1 0.1", "the class 2 is not among the 2 names"),
        ("0 0.5 0.5 0.1 0.1 0.93", "it has 6 numbers"),
        ("0 20 15 4 4", "not fractions"),
        ("0 0,5 0,5 0,1 0,1", "'0,5' is not a number"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    write(tmp_path, {"a.png": None, "a.txt": BOX + line, "classes.txt": NAMES})
    with pytest.raises(InputError, match=rf"a\.txt, line 2: .*{cause}"):
        read_labels("yolo", tmp_path)
