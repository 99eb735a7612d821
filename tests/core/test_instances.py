from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from skytally.core.instances import Instances, encode_mask
from tests.fakes import boxes_as_masks


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)))
def test_a_mask_survives_encoding(mask):
    assert np.array_equal(Instances.from_masks([encode_mask(mask)], [1]).mask(0), mask)


def test_selecting_keeps_the_fields_aligned():
    both = replace(boxes_as_masks([(0, 0, 2, 3), (5, 6, 7, 8)]), labels=("a", "b"))
    second = both.select([1])
    assert (second.labels, second.boxes_xywh.tolist()) == (("b",), [[5, 6, 7, 8]])
    assert second.mask(0).sum() == 56
    assert both.select([]).boxes_xywh.shape == (0, 4)


def test_misaligned_fields_are_refused():
    with pytest.raises(ValueError, match="don't align"):
        replace(Instances.empty(), labels=("a",))


def test_any_number_of_masks_has_areas():
    masks = Instances.from_masks([encode_mask(np.ones((2, 3), bool))] * 300, [1] * 300)
    assert masks.areas.tolist() == [6] * 300
