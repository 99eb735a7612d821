"""The sparse arithmetic on masks equals the dense."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from skytally.core.instances import Instances, encode_mask
from skytally.recognition.footprints import Footprints
from tests.fakes import boxes_as_masks

STEP = 8


@st.composite
def views(draw):
    """Ragged masks on a lattice of eight blocks a cell, and the picture's pixels to a block."""
    shape, pixels = (draw(st.integers(1, 5)), draw(st.integers(1, 5))), draw(st.integers(1, 3))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    masks = np.zeros((draw(st.integers(1, 6)), STEP * shape[0], STEP * shape[1]), bool)
    for mask in masks:
        (top, bottom), (left, right) = (np.sort(random.integers(0, n, 2)) for n in mask.shape)
        part = mask[top : bottom + 1, left : right + 1]
        part[:] = random.random(part.shape) < 0.8
        part[0, 0] = True
    return masks, shape, pixels, random


def enlarged(blocks, pixels):
    return blocks.repeat(pixels, axis=-1).repeat(pixels, axis=-2)


@settings(max_examples=30)
@given(views())
def test_overlaps_and_means_are_those_of_the_dense_masks(view):
    masks, shape, pixels, random = view
    encoded = [encode_mask(mask) for mask in enlarged(masks, pixels)]
    size_wh = pixels * masks.shape[2], pixels * masks.shape[1]
    footprints = Footprints(Instances.from_masks(encoded, [1] * len(masks)), size_wh, shape)

    areas = masks.sum(axis=(1, 2))
    for index, mask in enumerate(masks):
        shared, united = (masks & mask).sum(axis=(1, 2)), (masks | mask).sum(axis=(1, 2))
        others, ious, shares = footprints.overlaps(index)
        assert sorted(others) == np.flatnonzero(shared).tolist()
        assert ious == pytest.approx((shared / united)[others])
        assert shares == pytest.approx((shared / np.minimum(areas, areas[index]))[others])

    cover = masks.reshape(len(masks), shape[0], STEP, shape[1], STEP).mean(axis=(2, 4))
    assert footprints.cover.toarray() == pytest.approx(cover.reshape(len(masks), -1))
    grey = random.random(masks.shape[1:])
    inside, _ = footprints.brightness(enlarged(grey, pixels))
    assert inside == pytest.approx([grey[mask].mean() for mask in masks])

    # However cells are weighted, a mean is over those under the mask, or else those beside it.
    cells = np.eye(shape[0] * shape[1])
    weights, rings = (x(cells).reshape(cover.shape) for x in (footprints.inside, footprints.around))
    assert np.array_equal(weights > 0, cover > 0)
    assert weights.sum(axis=(1, 2)) == pytest.approx(1)
    beside = ndimage.binary_dilation(cover > 0, np.ones((1, 3, 3)))
    assert not rings[~beside | (cover == 1)].any()
    assert rings[beside & (cover == 0)].all()


def test_a_mask_between_the_samples_still_has_its_place():
    masks = boxes_as_masks([(0, 0, 1, 1), (639, 319, 1, 1), (400, 60, 1, 1)], (640, 320))
    footprints = Footprints(masks, (640, 320), (2, 4))
    assert footprints.inside(np.arange(8.0)[:, None])[:, 0] == pytest.approx([0, 7, 2])
    assert footprints.edges.tolist() == [2, 2, 0]


def test_neighbours_touch_and_are_not_across_the_view():
    boxes = [(0, 8, 10, 10), (10, 8, 10, 10), (50, 8, 10, 10), (110, 8, 10, 10)]
    masks, others, _ = Footprints(boxes_as_masks(boxes), (120, 40), (5, 15)).neighbours
    assert {(a, b) for a, b in zip(masks, others, strict=True) if a != b} == {(0, 1), (1, 0)}


def test_a_view_may_have_no_masks():
    footprints = Footprints(Instances.empty(), (40, 20), (2, 4))
    assert footprints.inside(np.ones((8, 3))).shape == footprints.around(np.ones((8, 3))).shape
    assert len(footprints.neighbours[0]) == len(footprints.lengths) == 0
