import numpy as np
import pytest

import skytally
from skytally.recognition.assignment import Assignment
from skytally.recognition.evidence import objectness
from skytally.recognition.footprints import Footprints
from skytally.recognition.matching import LearnedMatcher, _size_gaps
from skytally.recognition.merging import Matched
from skytally.recognition.vote import are_repeats
from tests.fakes import boxes_as_masks, scene


def footprints_of(boxes):
    return Footprints(boxes_as_masks(boxes, (100, 80)), (100, 80), (8, 10))


def test_doubt_edges_and_smallness_each_count_against_a_mask():
    boxes = [(10, 10, 40, 40), (10, 10, 40, 40), (0, 10, 40, 40), (60, 0, 40, 80), (10, 10, 8, 4)]
    masks, quality = footprints_of(boxes), np.array([0.9, 0.7, 0.9, 0.9, 0.9])
    whole, doubted, at_an_edge, at_three, small = objectness(masks, quality, np.log(masks.lengths))
    assert whole > max(doubted, at_an_edge, small)
    assert at_an_edge > at_three


def test_a_part_repeats_a_likelier_whole_and_a_whole_a_likelier_part():
    masks = footprints_of([(0, 0, 30, 30), (1, 1, 9, 9), (15, 15, 9, 9), (50, 0, 9, 9)])
    repeats = are_repeats(np.array([[3, 2, 1, 0], [2, 3, 1, 0]], float).T, masks)
    assert repeats.T.tolist() == [[False, True, True, False], [True, False, False, False]]


def test_sizes_are_compared_only_within_a_class_of_three_or_more():
    log_lengths = np.log([[4.0] * 2, [4] * 2, [8] * 2, [2] * 2])
    many, few = _size_gaps(log_lengths, Assignment(np.arange(4), np.array([0, 0, 0, 1]))).T
    assert many / many.max() == pytest.approx([0, 0, 1, 1])
    assert not few.any()


@pytest.mark.parametrize(("method", "takes_the_large_one"), [("paper", True), ("default", False)])
def test_with_counts_the_odd_size_gives_way(models, method, takes_the_large_one):
    pixels = scene("red", "red", "red", "red")
    pixels[30:40, 95:105] = (255, 60, 0)  # the right size, in a slightly wrong colour
    pixels[20:50, 120:150] = (255, 0, 0)
    params = skytally.load_params(method=method)
    (image,) = skytally.detect(
        {"a": pixels}, classes="red", counts={"a": {"red": 4}}, params=params
    ).images
    assert (30 in image.objects.boxes_xywh[:, 2]) == takes_the_large_one


@pytest.mark.parametrize(("weight", "takes_the_large_one"), [(0, True), (1, False)])
def test_like_sizes_outweigh_a_slightly_better_fit(weight, takes_the_large_one):
    sides, fits = [10, 10, 10, 10, 30], [3, 3, 3, 2.8, 3]
    masks = boxes_as_masks([(15 * n, 0, side, side) for n, side in enumerate(sides)])
    rated = Matched(masks, np.column_stack([fits, fits, np.log(sides)])[:, :, None])
    matcher = LearnedMatcher([], skytally.load_params(overrides={"match.like_sizes": weight}), None)
    assert (30 in matcher.hold_to(rated, {"red": 4}).boxes_xywh[:, 2]) == takes_the_large_one
