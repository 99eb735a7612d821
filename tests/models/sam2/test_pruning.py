import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity

from skytally import load_params
from skytally.core.instances import Instances, encode_mask
from skytally.imagery.silhouettes import Silhouette
from skytally.models.sam2.candidates import ResizedMask, extent, passes_thresholds, resized
from skytally.models.sam2.generator import remove_specks
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.prompts import Crop, distinct_points, point_grid, prompt_points


def test_the_one_point_that_looks_different_gets_a_prompt():
    grid, level = point_grid(8), torch.zeros(8, 8, 2)
    level[2, 3] = 1
    chosen = distinct_points(grid, Pyramid(level, level, level), 3 / 64)
    assert len(chosen) == 3
    assert [3.5 / 8, 2.5 / 8] in chosen.tolist()


def test_on_even_ground_the_points_spread_out():
    level = torch.zeros(8, 8, 2)
    chosen = distinct_points(point_grid(8), Pyramid(level, level, level), 4 / 64)
    assert torch.pdist(chosen).min() > 0.8


@pytest.mark.parametrize(
    ("overrides", "is_whole", "side", "count"),
    [
        ({}, True, 48, 656),
        ({}, False, 24, 375),
        ({"propose.finer_whole": False}, True, 24, 375),
        ({"propose.crop_n_layers": 0}, True, 24, 375),
        ({"propose.points_per_side": 60}, True, 64, 64 * 64 - 1),
    ],
)
def test_only_a_whole_image_with_crops_has_the_finer_grid(overrides, is_whole, side, count):
    level = torch.zeros(64, 64, 2)
    points = prompt_points(
        Pyramid(level, level, level), load_params(overrides=overrides).propose, is_whole
    )
    assert len(points) == count
    assert (points * side).frac().numpy() == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("length", "iou", "stability", "passed"),
    [
        (48, 0.61, 0.75, True),
        (48, 0.59, 0.9, False),
        (48, 0.9, 0.74, False),
        (49, 0.51, 0.66, True),
        (49, 0.49, 0.9, False),
        (49, 0.9, 0.64, False),
    ],
)
def test_only_a_large_mask_has_slack(length, iou, stability, passed):
    assert passes_thresholds(length, iou, stability, load_params().propose) == passed


@given(st.integers(4, 90), st.integers(4, 90), st.integers(0, 1000), st.integers(-5, 1))
def test_measuring_near_a_mask_is_measuring_everywhere(height, width, seed, level):
    logits = torch.randn(16, 16, generator=torch.Generator().manual_seed(seed)) + level
    near, whole = ResizedMask.of(logits, height, width), resized(logits, height, width)
    crop = Crop(5, 7, 305, 207)
    assert near.stability == pytest.approx((whole > 1).sum() / (whole > -1).sum().clamp(min=1))
    ours, expected = near.extent(crop), extent(whole, crop)
    assert ours is expected is None or ours.tolist() == expected.tolist()
    if ours is not None:
        hull = Silhouette.of_mask(encode_mask((whole > 0).numpy())).hull()
        placed = affinity.affine_transform(hull, [300 / width, 0, 0, 200 / height, 5, 7])
        assert (near.hull(crop) ^ placed).area == pytest.approx(0, abs=1e-6)


def test_a_speck_goes_a_large_part_stays_and_what_then_repeats_goes():
    clean = np.zeros((60, 60), bool)
    clean[5:15, 5:15] = True
    specked, in_two = clean.copy(), clean.copy()
    specked[50, 50] = in_two[5:15, 40:45] = True
    masks = Instances.from_masks([*map(encode_mask, (specked, clean, in_two))], [0.9, 0.8, 0.7])
    kept = remove_specks(masks, 0.2, 0.7)
    assert kept.boxes_xywh.tolist() == [[5, 5, 10, 10], [5, 5, 40, 10]]
    assert kept.scores.tolist() == [0.9, 0.7]
    assert not remove_specks(Instances.empty(), 0.2, 0.7)
