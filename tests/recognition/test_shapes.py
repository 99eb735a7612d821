from dataclasses import replace

import numpy as np
import pytest

import skytally
from skytally.core.instances import Instances, encode_mask
from skytally.imagery.hulls import Hulls
from skytally.recognition.assignment import Assignment
from skytally.recognition.evidence import are_repeats, log_solidity, objectness, size_gaps
from tests.fakes import boxes_as_masks, scene


def test_a_rim_is_less_solid_than_what_it_surrounds():
    whole = np.ones((10, 10), bool)
    rim = whole.copy()
    rim[1:-1, 1:-1] = False
    masks = Instances.from_masks([encode_mask(m) for m in (whole, rim, ~whole)], [1, 1, 1])
    assert np.exp(log_solidity(Hulls(masks)))[:, 0] == pytest.approx([1, 0.36, 1])


def test_doubt_edges_and_smallness_each_count_against_a_mask():
    boxes = [(10, 10, 40, 40), (10, 10, 40, 40), (0, 10, 40, 40), (60, 0, 40, 80), (10, 10, 16, 8)]
    masks = replace(boxes_as_masks(boxes, (100, 80)), scores=np.array([0.9, 0.7, 0.9, 0.9, 0.9]))
    assert objectness(Hulls(masks))[:, 0] == pytest.approx([0, -1.6, -1, -3, -3 * np.log(2)])
    assert objectness(Hulls(replace(masks, scores=np.zeros(5))))[:2, 0].tolist() == [0, 0]
    assert objectness(Hulls(replace(masks, scores=np.full(5, 0.55))))[0, 0] == pytest.approx(-2.4)


def test_a_part_repeats_a_likelier_whole_and_a_whole_a_likelier_part():
    masks = boxes_as_masks([(0, 0, 30, 30), (1, 1, 9, 9), (15, 15, 9, 9), (50, 0, 9, 9)])
    repeats = are_repeats(Hulls(masks), np.array([[3, 2, 1, 0], [2, 3, 1, 0]], float).T)
    assert repeats.T.tolist() == [[False, True, True, False], [True, False, False, False]]


def test_sizes_are_compared_only_within_a_class_of_three_or_more():
    masks = boxes_as_masks([(0, 0, 4, 4), (10, 0, 4, 4), (20, 0, 8, 8), (30, 0, 2, 2)])
    gaps = size_gaps(Hulls(masks).areas, Assignment(np.arange(4), np.array([0, 0, 0, 1])), labels=2)
    assert pytest.approx(np.array([[1, 1, 4, 4], [1, 1, 1, 1]])) == np.exp(gaps).T


@pytest.mark.parametrize(("weight", "takes_the_large_one"), [(0, True), (1, False)])
def test_with_counts_the_odd_size_gives_way(models, weight, takes_the_large_one):
    pixels = scene("red", "red", "red", "red")
    pixels[30:40, 95:105] = (255, 60, 0)  # the right size, in a slightly wrong colour
    pixels[20:50, 120:150] = (255, 0, 0)
    params = skytally.load_params(overrides={"match.like_sizes": weight, "match.objectness": 0})
    (image,) = skytally.detect(
        {"a": pixels}, classes="red", counts={"a": {"red": 4}}, params=params
    ).images
    assert (30 in image.objects.boxes_xywh[:, 2]) == takes_the_large_one
