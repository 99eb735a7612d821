import numpy as np
import torch

from skytally.instances import Instances, encode_mask
from skytally.models.sam2.geometry import point_grid
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.points import distinct_points
from skytally.models.sam2.specks import without_specks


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


def test_a_speck_goes_a_large_part_stays_and_what_then_repeats_goes():
    clean = np.zeros((60, 60), bool)
    clean[5:15, 5:15] = True
    specked, in_two = clean.copy(), clean.copy()
    specked[50, 50] = in_two[5:15, 40:45] = True
    masks = Instances.from_masks([*map(encode_mask, (specked, clean, in_two))], [0.9, 0.8, 0.7])
    kept = without_specks(masks, 0.2, 0.7)
    assert kept.boxes_xywh.tolist() == [[5, 5, 10, 10], [5, 5, 40, 10]]
    assert kept.scores.tolist() == [0.9, 0.7]
    assert not without_specks(Instances.empty(), 0.2, 0.7)
