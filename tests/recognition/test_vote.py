from scipy.special import logit

from skytally.recognition.footprints import Footprints
from skytally.recognition.vote import vote
from tests.fakes import boxes_as_masks

WHOLE, PART, APART = (0, 0, 30, 30), (5, 5, 10, 10), (50, 0, 10, 10)


def elected(boxes, probabilities):
    footprints = Footprints(boxes_as_masks(boxes), (120, 40), (4, 12))
    masks, labels = vote(logit(probabilities), footprints, logit(0.3))
    return dict(zip(masks.tolist(), labels.tolist(), strict=True))


def test_each_mask_takes_its_likeliest_label_if_likely_enough():
    assert elected([PART, APART], [[0.35, 0.6], [0.29, 0.2]]) == {0: 1}
    assert elected([PART], [[0.1]]) == {}


def test_an_object_and_its_part_count_once():
    assert elected([PART, WHOLE, APART], [[0.6], [0.9], [0.5]]) == {1: 0, 2: 0}
    assert elected([PART, WHOLE], [[0.9], [0.6]]) == {0: 0}


def test_an_object_may_lie_inside_one_of_another_class():
    assert elected([PART, WHOLE], [[0.9, 0], [0, 0.9]]) == {0: 0, 1: 1}


def test_one_object_gets_one_label():
    assert elected([WHOLE, (1, 1, 28, 28)], [[0.8, 0], [0, 0.9]]) == {1: 1}
