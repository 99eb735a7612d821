import tracemalloc

import numpy as np
from hypothesis import example, given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from skytally.core.instances import encode_mask
from skytally.recognition.baselines.segmentation import connected_parts


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
@example(np.ones((3, 4), bool))
@example(np.array([[0, 1], [0, 0], [1, 0]], bool))  # neighbours only in the order of the runs
def test_the_parts_are_those_of_dense_labelling(mask):
    numbered, count = ndimage.label(mask, np.ones((3, 3)))
    dense = [encode_mask(numbered == part) for part in range(1, count + 1)]
    assert sorted(connected_parts(mask, 100), key=str) == sorted(dense, key=str)


def test_memory_does_not_grow_with_image_size_times_parts():
    mask = np.zeros((1000, 1000), bool)
    mask[::50, ::50] = True
    tracemalloc.start()
    parts = connected_parts(mask, 400)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(parts) == 400
    assert peak < 20 * mask.size
