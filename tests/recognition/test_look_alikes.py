import numpy as np
import pytest

from skytally.imagery.hulls import Hulls
from skytally.recognition.evidence import smoothed
from tests.fakes import boxes_as_masks

SURE, BESIDE = (0, 0, 10, 10), (20, 0, 10, 10)


@pytest.mark.parametrize(
    ("box", "look", "weight", "logit"),
    [
        (BESIDE, (1, 0), 3, 6),
        (BESIDE, (1, 0), 0, 0),
        (BESIDE, (0, 1), 3, 0),
        ((20, 0, 40, 40), (1, 0), 3, 0),
        ((2, 2, 10, 10), (1, 0), 3, 0),
    ],
    ids=["a twin", "turned off", "another look", "another size", "the same object"],
)
def test_only_a_look_alike_is_pulled_up(box, look, weight, logit):
    crops, masks = np.array([(1, 0), look], np.float32), boxes_as_masks([SURE, box])
    result = smoothed(np.array([[8.0], [0]]), crops, Hulls(masks), weight)
    assert result[1, 0] == pytest.approx(logit, abs=0.01)
