import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask
from scipy import ndimage

from skytally.core.instances import encode_mask
from skytally.core.picture import Window
from skytally.imagery.silhouettes import Silhouette

MASKS = arrays(bool, (6, 7)).filter(np.any)


def shape_of(mask):
    return Silhouette.of_mask(encode_mask(mask))


@given(MASKS, MASKS)
def test_it_measures_what_the_dense_mask_does(mask, other):
    shape, (rows, columns) = shape_of(mask), mask.nonzero()
    assert shape.as_mask((7, 6)) == encode_mask(mask)
    assert list(shape.box) == coco_mask.toBbox(encode_mask(mask)).tolist()
    assert np.allclose(shape.centroid, [columns.mean() + 0.5, rows.mean() + 0.5])
    assert shape.shared_with(shape_of(other)) == (mask & other).sum()
    assert shape.touches(shape_of(other)) == (ndimage.binary_dilation(mask) & other).any()
    assert np.array_equal(shape.dense(Window(2, 1, 4, 3)), mask[1:4, 2:6])


@given(MASKS)
def test_its_polygon_is_valid_and_holds_exactly_its_pixels(mask):
    polygon = shape_of(mask).polygon()
    assert (polygon.is_valid, polygon.area) == (True, mask.sum())
    rows, columns = np.indices(mask.shape) + 0.5
    assert np.array_equal(shapely.contains_xy(polygon, columns, rows), mask)


@given(MASKS, st.integers(1, 4))
def test_it_moves_from_a_coarse_tile_to_the_scene(mask, scale):
    window = Window(3, 5, 7 * scale - scale // 2, 6 * scale - scale // 2)
    scene = np.zeros((40, 40), bool)
    scene[window.slices] = np.kron(mask, np.ones((scale, scale)))[: window.height, : window.width]
    assert shape_of(mask).placed(window, scale).as_mask((40, 40)) == encode_mask(scene)


def test_a_mask_in_the_largest_scene_is_not_garbled():
    far = shape_of(np.ones((3, 4), bool)).placed(Window(99_000, 98_000, 4, 3), 1)
    mask = far.as_mask((100_000, 100_000))
    assert (Silhouette.of_mask(mask).box, coco_mask.area(mask)) == ((99_000, 98_000, 4, 3), 12)
