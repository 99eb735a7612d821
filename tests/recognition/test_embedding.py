import numpy as np
import pytest

from skytally import load_params
from skytally.imagery.silhouettes import Silhouette
from skytally.recognition.embedding import crop_windows, region_window
from tests.fakes import boxes_as_masks


@pytest.mark.parametrize(
    ("method", "box_xywh", "window_xyxy"),
    [
        ("paper", (100, 100, 100, 10), [90, 99, 210, 111]),
        ("paper", (0, 250, 100, 50), [0, 245, 110, 300]),
        ("paper", (400, 300, 0, 0), [399, 299, 400, 300]),
        ("default", (100, 100, 100, 10), [90, 77, 210, 133]),
    ],
)
def test_a_crop_grows_about_its_centre_and_stays_in_the_image(method, box_xywh, window_xyxy):
    params = load_params(method=method).embed
    assert crop_windows(np.array([box_xywh], float), params, (400, 300)).tolist() == [window_xyxy]


@pytest.mark.parametrize(
    ("box_xywh", "window"),
    [
        ((100, 100, 40, 10), (60, 45, 120, 120)),
        ((0, 290, 40, 10), (0, 180, 120, 120)),
        ((0, 0, 400, 10), (0, 0, 400, 300)),
    ],
)
def test_a_region_is_square_as_far_as_the_image_allows(box_xywh, window):
    shape = Silhouette.of(boxes_as_masks([box_xywh], (400, 300)), 0)
    assert region_window(shape, 64, (400, 300)) == window
