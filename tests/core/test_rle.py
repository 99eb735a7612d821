from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

from skytally.core.instances import encode_mask
from skytally.core.rle import checked_masks

SQUARE = {"size": [4, 4], "counts": "52203"}


@given(st.lists(arrays(bool, (37, 45)), min_size=1, max_size=4))
def test_whatever_pycocotools_writes_is_kept(masks):
    encoded = tuple(map(encode_mask, masks))
    assert checked_masks(encoded, (45, 37)) == encoded


@given(
    arrays(bool, (9, 8)), st.integers(0, 80), st.text("0123MNOPQ`ao/pé", max_size=2), st.booleans()
)
def test_a_changed_string_is_refused_or_is_a_whole_mask(mask, place, text, replace):
    counts = encode_mask(mask)["counts"]
    place %= len(counts)
    changed = {"size": [9, 8], "counts": counts[:place] + text + counts[place + replace :]}
    with suppress(ValueError):
        [kept] = checked_masks([changed], (8, 9))
        assert coco_mask.area(kept) == coco_mask.decode(changed).sum()
        assert np.array_equal(coco_mask.decode(kept), coco_mask.decode(changed))


@pytest.mark.parametrize(
    "written",
    [
        SQUARE | {"counts": [5, 2, 2, 2, 5]},
        SQUARE | {"counts": [2, 0, 3, 2, 2, 2, 5, 0]},
        SQUARE | {"counts": "2032O03"},
        [[1, 1, 3, 1, 3, 3, 1, 3]],
        [1, 1, 3, 1, 3, 3, 1, 3],
        [[0, 0, 4, 4], [1, 1, 3, 1, 3, 3, 1, 3]],
    ],
)
def test_each_way_to_write_a_mask_gives_the_same_runs(written):
    assert checked_masks([SQUARE, written], (4, 4)) == (SQUARE, SQUARE)


@pytest.mark.parametrize(
    "counts", ["", "52", "52203P", "522034", "5 2203", "5é", "a0O", "o" * 9 + "0", [5, 2], []]
)
def test_damaged_runs_are_refused_also_between_good_ones(counts):
    with pytest.raises(ValueError, match="damaged"):
        checked_masks([SQUARE, SQUARE | {"counts": counts}, SQUARE], (4, 4))


@pytest.mark.parametrize(
    ("written", "size_wh", "cause"),
    [
        (SQUARE, (8, 2), "a mask is 4x4, and the image 8x2"),
        ([[0, 0, 1e9, 0, 3, 3]], (4, 4), "far outside"),
        ([[0, 0, 3, 0, 3, 3, 0]], (4, 4), "x without its y"),
        ([[0, 0, 3, 0, 3, 3]], (30_000, 30_000), "500 megapixels"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(written, size_wh, cause):
    with pytest.raises(ValueError, match=cause):
        checked_masks([written], size_wh)
