import numpy as np
import pytest
import rasterio
from PIL import Image

from skytally.core.errors import ImageError, InputError
from skytally.datasets.folders import files_under, split_of
from skytally.datasets.mask_sets import BACKGROUND, MASK_FORMATS, NO_DATA, pair_masks
from tests.masked import PLANE, SHIP, SIDE, photo, save, squares, whu

BY_CLASS, BY_INSTANCE = MASK_FORMATS["isaid"].endings
TWO = squares(255, 255)


def paired(format, root, labels=None):
    found = pair_masks(MASK_FORMATS[format], root, files_under(root), labels)
    return {
        pair.image and pair.image.relative_to(root).as_posix(): sorted(pair.masks.values())
        for pair in found
    }


def white_is_zero(path):
    layout = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint8", "nbits": 1}
    with rasterio.open(path, "w", driver="GTiff", photometric="MINISWHITE", **layout) as raster:
        raster.write((TWO == 0).astype(np.uint8), 1)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    "write",
    [
        white_is_zero,
        lambda path: save(path, TWO),
        lambda path: save(path, TWO > 0),
        lambda path: save(path, TWO // 255),
        lambda path: save(path, TWO.astype(np.uint16), compression="tiff_lzw"),
        lambda path: save(path, np.dstack([TWO] * 3)),
        lambda path: Image.fromarray(np.dstack([TWO] * 3)).quantize(2).save(path),
    ],
)
def test_white_is_building_however_it_is_saved(tmp_path, write):
    write(path := tmp_path / "a.TIF")
    assert ((MASK_FORMATS["whu"].read({"": path}).classes == 0) == (TWO > 0)).all()


def test_loveda_ids_are_read_from_a_palette_too(tmp_path):
    mask = Image.fromarray(squares(0, 2, 7, ground=1))
    mask.putpalette(range(24))
    mask.save(path := tmp_path / "a.png")
    classes = MASK_FORMATS["loveda"].read({"": path}).classes
    assert classes[5, [0, 10, 20, 30]].tolist() == [NO_DATA, 0, 5, BACKGROUND]


@pytest.mark.parametrize(
    ("format", "masks", "said"),
    [
        ("loveda", {"": squares(2, 8)}, "unknown class id 8 at x=10, y=2"),
        ("loveda", {"": squares((255, 0, 0))}, r"unknown colour \(255, 0, 0\)"),
        ("inria", {"": squares(255, 128)}, "unknown class id 128"),
        ("whu", {"": squares(255, 1)}, "unknown class id 1 "),
        ("isaid", {BY_CLASS: squares(SHIP, (1, 2, 3))}, r"unknown colour \(1, 2, 3\)"),
        ("isaid", {BY_CLASS: squares(63)}, "is grey"),
        ("isaid", {BY_INSTANCE: squares(SHIP)}, "no _instance_color_RGB mask"),
        ("isaid", {BY_CLASS: squares(SHIP), BY_INSTANCE: squares(SHIP)[1:]}, "differ in size"),
        ("isaid", {BY_CLASS: squares(SHIP, PLANE), BY_INSTANCE: squares(SHIP)}, "x=10, y=2"),
    ],
)
def test_what_the_format_does_not_know_is_named(tmp_path, format, masks, said):
    files = {end: save(tmp_path / f"a{end}.png", mask) for end, mask in masks.items()}
    with pytest.raises(ImageError, match=said):
        MASK_FORMATS[format].read(files)


@pytest.mark.parametrize(
    "folders", [("images", "images"), ("Semantic_masks/images", "Instance_masks/images")]
)
def test_isaid_masks_lie_beside_their_image_or_in_folders(tmp_path, folders):
    photo(tmp_path / "train/images/P1.png")
    photo(tmp_path / "test/images/P2.png")
    masks = [
        save(tmp_path / "train" / folder / f"P1{ending}.png", squares(SHIP))
        for folder, ending in zip(folders, (BY_CLASS, BY_INSTANCE), strict=True)
    ]
    expected = {"train/images/P1.png": sorted(masks), "test/images/P2.png": []}
    assert paired("isaid", tmp_path) == expected


def test_folders_may_nest_either_way_and_in_any_case(tmp_path):
    root = tmp_path / "labels"
    for split in ("train", "val"):
        photo(root / f"Image/{split}/0.TIF")
        save(root / f"Label/{split}/0.png", TWO)
    assert paired("whu", root) == {
        f"Image/{split}/0.TIF": [root / f"Label/{split}/0.png"] for split in ("train", "val")
    }


def test_a_mask_never_goes_to_a_namesake_in_another_split(tmp_path):
    mask = save(tmp_path / "train/gt/a.tif", TWO)
    photo(tmp_path / "test/images/a.tif")
    assert paired("inria", tmp_path) == {"test/images/a.tif": [], None: [mask]}


def test_named_masks_replace_the_usual_ones(tmp_path):
    whu(tmp_path, {"train/0": 1})
    fixed = save(tmp_path / "fixed/0.png", TWO)
    assert paired("whu", tmp_path, fixed.parent) == {"train/image/0.tif": [fixed]}


def test_no_masks_or_two_are_refused(tmp_path):
    photo(tmp_path / "train/image/0.tif")
    with pytest.raises(InputError, match="no masks here, such as in label/"):
        paired("whu", tmp_path)
    save(whu(tmp_path, {"train/0": 1}) / "train/label/0.png", TWO)
    with pytest.raises(InputError, match="has masks in both"):
        paired("whu", tmp_path)


@pytest.mark.parametrize(
    ("folder", "split"),
    [("Val/Rural", "val"), ("train2017", "train"), ("JPEGImages-test", "test"), ("latest", None)],
)
def test_splits_come_from_folders_under_the_root(tmp_path, folder, split):
    root = tmp_path / "train"
    assert split_of(root / folder / "test.png", root) == split
