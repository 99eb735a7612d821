from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from skytally.core.errors import ImageError, InputError
from skytally.datasets.coco import parse_coco
from skytally.datasets.mask_sets import BACKGROUND, MASK_FORMATS, NO_DATA, ClassMap
from skytally.params.qa import SourceParams
from skytally.qa.source import Origin, list_images
from skytally.qa.source.measuring import (
    MaskLabels,
    ObjectLabels,
    count_boxes,
    count_parts,
    tiles_of,
)
from tests.labelled import data_set

sides = st.integers(1, 90)


def facts_of(labels, tile_size=None, **settings):
    tiles = {str(n): tile for n, tile in enumerate(tiles_of(labels.size_wh, tile_size))}
    return list(labels.facts(tiles, SourceParams(**settings)))


def objects(*found, **options):
    labelled = parse_coco(data_set({"a.png": found}, ["plane", "ship"], **options), Path("a.json"))
    return ObjectLabels(["plane", "ship"], labelled.images[0])


def listing(names, seed=0, **options):
    root = Path("set")
    return list_images(Origin(root, "none", **options), [root / name for name in names], seed)


@given(sides, sides, st.integers(8, 64))
def test_tiles_cover_each_pixel_once_with_no_sliver(width, height, size):
    covered, tiles = np.zeros((height, width)), tiles_of((width, height), size)
    for tile in tiles:
        tile.crop(covered)[:] += 1
    sizes = np.array([tile.size_wh for tile in tiles])
    assert (covered == 1).all()
    assert sizes.max() <= size
    assert np.ptp(sizes, axis=0).max() <= 1


@given(sides, sides, st.integers(8, 64), st.sampled_from([4, 8]), st.integers(1, 5), st.integers(0))
def test_the_counts_of_tiles_add_up(width, height, size, connectivity, min_area, seed):
    dice, tiles = np.random.default_rng(seed), tiles_of((width, height), size)
    mask = dice.random((height, width)) < dice.choice([0, 0.2, 0.5])
    parts, _ = ndimage.label(mask, np.ones((3, 3)) if connectivity == 8 else None)
    params = SourceParams(connectivity=connectivity, min_area=min_area)
    counts = count_parts(mask, tiles, params)
    assert sum(counts) == (np.bincount(parts.ravel())[1:] >= min_area).sum()
    assert all(tile.crop(mask).any() for tile, count in zip(tiles, counts, strict=True) if count)
    assert sum(count_boxes(dice.uniform(-5, 95, (30, 4)), tiles)) == 30


def test_a_cut_building_is_counted_once_and_land_cover_wherever_it_is():
    classes = np.full((32, 96), BACKGROUND, np.int8)
    classes[:5, 30:40], classes[20:, :64], classes[:, 64:] = 0, 4, NO_DATA
    left, right = facts_of(MaskLabels(MASK_FORMATS["loveda"], ClassMap(classes)), 32)
    assert [tile.counts["building"] for tile in (left, right)] == [0, 1]
    assert [tile.counts["forest"] for tile in (left, right)] == [1, 1]
    assert (left.unsure, right.unsure) == (("building",), ())
    assert [footprint.pixels for footprint in left.footprints] == [10, 12 * 32]


def test_touching_instances_are_two_and_a_divided_one_is_one():
    instances = np.array([[7, 9, 0, 9]], np.uint32)
    found = ClassMap(np.where(instances, 0, BACKGROUND).astype(np.int8), instances)
    [facts] = facts_of(MaskLabels(MASK_FORMATS["isaid"], found), min_area=50)
    assert facts.counts["ship"] == 2 == sum(facts.counts.values())


@pytest.mark.parametrize(("masks", "pixels"), [(True, 80), (False, None)])
def test_a_box_goes_with_its_centre_and_a_crowd_is_no_count(masks, pixels):
    crowds = [("a.png", "plane", (100, 0, 10, 10))]
    tiles = facts_of(objects(("ship", (38, 0, 10, 10)), masks=masks, crowds=crowds), 40)
    assert [tile.counts["ship"] for tile in tiles] == [0, 1, 0]
    assert [tile.unsure for tile in tiles] == [("ship",), (), ("plane",)]
    [footprint] = tiles[1].footprints
    assert footprint.pixels == pixels
    assert footprint.cells == ("#" * 4 + "." * 16,) * 5 + ("." * 20,) * 15


def test_a_box_outside_the_image_is_named():
    with pytest.raises(ImageError, match=r"\[500.0, 0.0, 5.0, 5.0\] of 'ship' is outside"):
        facts_of(objects(("ship", (500, 0, 5, 5)), masks=False))


def test_ids_are_stems_where_those_are_unique():
    names = ["P4.png", "b.jpg", "b.png", "train/A.tif", "val/a.tif"]
    assert [image.id for image in listing(names)] == ["P4", "b.jpg", "b.png", "train_A", "val_a"]
    assert [image.split for image in listing(names, split="VAL")] == ["val"]


def test_a_sample_is_seeded_and_a_new_image_displaces_at_most_one():
    names = [f"{number}.png" for number in range(40)]
    samples = [{image.id for image in listing(names[:n], max_images=5)} for n in range(5, 41)]
    assert all(len(sample) == 5 for sample in samples)
    assert samples[0] != samples[-1]
    assert all(samples[n + 1] - samples[n] <= {str(n + 5)} for n in range(35))
    assert samples[-1] != {image.id for image in listing(names, seed=1, max_images=5)}


def test_a_split_with_no_images_is_refused():
    with pytest.raises(InputError, match="no images in the split 'tset'"):
        listing(["test/a.png"], split="tset")
