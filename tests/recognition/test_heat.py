import numpy as np
import pytest

from skytally.recognition.footprints import Footprints
from skytally.recognition.heat import Head, Samples
from tests.fakes import boxes_as_masks


def cells(kinds, seed):
    """Each kind of cell has a direction of its own, and some noise."""
    noise = np.random.default_rng(seed).normal(0, 0.05, (len(kinds), 8))
    return (np.eye(8)[kinds] + noise).astype(np.float32)


@pytest.mark.parametrize("rare", [3, 100])
def test_each_label_is_hot_on_cells_like_its_examples_however_few(rare):
    kinds = np.repeat([0, 1, 2], [rare, 100, 500])
    marks = np.where(kinds[:, None] == [0, 1, 7], 1, -1).astype(np.float16)
    heat = Head.fit(Samples(cells(kinds, 0).astype(np.float16), marks)).heat(cells([0, 1, 2], 1))
    assert heat == pytest.approx(np.diag([1, 1, 0]), abs=0.1)
    assert heat[:, 2].max() < 1e-3  # it had no example


def test_with_nothing_to_learn_from_nothing_is_hot():
    nothing = Samples(np.empty((0, 8), np.float16), np.empty((0, 2), np.float16))
    for head in (Head.fit(nothing), Head.blind(8, 2)):
        assert head.heat(cells([0, 1], 0)).max() < 1e-3


def test_objects_are_examples_and_what_may_be_one_is_no_counterexample():
    """A row of five cells: an object, a thin one, a doubtful mask, another mask, and ground."""
    masks = boxes_as_masks(
        [(0, 0, 16, 16), (16, 6, 16, 2), (32, 0, 16, 16), (48, 0, 16, 16)], (80, 16)
    )
    objects, possible = np.array([[1, 1, 0, 0], [0, 0, 1, 0]], bool)[:, :, None]
    features, cover = np.eye(5, dtype=np.float32), Footprints(masks, (80, 16), (1, 5)).cover
    samples = Samples.of_view(features, cover, objects, possible, np.arange(5))
    assert np.sign(samples.features.T @ samples.weights)[:, 0].tolist() == [1, 1, 0, -1, -1]
