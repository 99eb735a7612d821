import shutil

import numpy as np
import pytest
from PIL import Image

from skytally.core.errors import InputError
from skytally.core.writing import Output
from skytally.params.qa import SourceParams
from skytally.qa.folder import SOURCE_FILES, QAFolder
from skytally.qa.gates.labels import check_labels
from skytally.qa.records import ListedImage
from skytally.qa.rows import read_counts, read_rows
from skytally.qa.source import Origin
from tests.labelled import SIZE, data_set, saved, slot
from tests.masked import photo, save, squares, whu


@pytest.fixture
def root(tmp_path):
    return whu(tmp_path / "whu", {"train/a": 2, "val/b": 0})


@pytest.fixture
def out(tmp_path):
    return QAFolder(tmp_path / "out")


def checked(root, out, format="whu", **settings):
    with Output(out.dataset, "test", SOURCE_FILES, overwrite=True).staged() as staging:
        check_labels(Origin(root, format), SourceParams(**settings), QAFolder(staging, out.root))
    return {row.id: row for row in read_rows(out.image_list, ListedImage)}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_loveda_in_full_has_splits_and_its_test_images_no_counts(tmp_path, out, caplog):
    root = tmp_path / "loveda"
    for stem, place in enumerate(("Train/Rural", "Val/Urban", "Test/Urban", "Val/Urban")):
        photo(root / place / f"images_png/{stem}.png")
        if stem < 2:
            save(root / place / f"masks_png/{stem}.png", squares(2, 2, 4 + stem, ground=1))
    listed = checked(root, out, "loveda")
    splits = {"0": "train", "1": "val", "2": "test", "3": "val"}
    assert {id: row.split for id, row in listed.items()} == splits
    none = dict.fromkeys(("road", "water", "barren", "forest", "agriculture"), 0)
    assert read_counts(out.labels) == {
        "0": none | {"building": 2, "water": 1},
        "1": none | {"building": 2, "barren": 1},
    }
    assert "3.png has no mask" in caplog.text
    assert "2.png" not in caplog.text
    assert (out.label_docs / "index.html").exists()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda root: (root / "val/image/b.tif").unlink(), "val/label/b.tif is the mask of no"),
        (lambda root: (root / "val/image/b.tif").write_text("x"), "b.tif fails to open"),
        (lambda root: (root / "val/label/b.tif").write_text("x"), "b.tif can't be read"),
        (lambda root: save(root / "val/label/b.tif", squares(9)), "unknown class id 9"),
        (lambda root: save(root / "val/label/b.tif", squares()[4:]), "64x64, but .* 64x60"),
        (
            lambda root: Image.open(root / "train/image/a.tif").save(root / "val/image/c.png"),
            "train/image/a.tif has the same pixels as val/image/c.png",
        ),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(root, out, spoil, said):
    spoil(root)
    with pytest.raises(InputError, match=said):
        checked(root, out)
    assert [path.name for path in out.root.iterdir()] == ["data-docs"]
    assert (out.label_docs / "index.html").is_file()


def test_a_tile_may_not_take_the_id_of_an_image(tmp_path, out):
    photo(tmp_path / "set/a.png")
    photo(tmp_path / "set/A_x0_y0.png", (8, 8))
    with pytest.raises(InputError, match="shares the id a_x0_y0"):
        checked(tmp_path / "set", out, "none", tile_size=32)


def test_tiles_have_the_pixels_of_their_place_and_blank_ones_are_left_out(root, out):
    pixels = np.array(Image.open(root / "train/image/a.tif"))
    pixels[32:] = 0
    save(root / "train/image/a.tif", pixels)
    listed = checked(root, out, tile_size=32)
    assert [id for id in listed if id[0] == "a"] == ["a_x0_y0", "a_x32_y0"]
    assert (np.asarray(Image.open(out.root / listed["a_x32_y0"].image)) == pixels[:32, 32:]).all()
    assert [row["building"] for row in read_counts(out.labels).values()] == [2, 0, 0, 0, 0, 0]


def test_output_inside_the_source_is_never_read_back(tmp_path):
    root = tmp_path / "set"
    photo(root / "a.png", SIZE[::-1])
    saved(root / "a.json", data_set({"a.png": [("ship", slot(0))]}, ["plane", "ship"]))
    assert list(checked(root, QAFolder(root / "first"), "none")) == ["a"]
    for format in ("none", "coco"):
        assert list(checked(root, out := QAFolder(root / "second"), format)) == ["a"]
    assert read_counts(out.labels) == {"a": {"plane": 0, "ship": 1}}


@pytest.mark.parametrize("place", [".", "train", "link"])
def test_output_that_would_mix_with_the_source_is_refused(root, place):
    shutil.move(root / "train/image", root / "train/images")
    (root / "link").symlink_to(root / "train")
    before = contents(root)
    with pytest.raises(InputError, match="would mix with the source"):
        checked(root, QAFolder(root / place))
    assert contents(root) == before
