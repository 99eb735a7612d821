import numpy as np
import pytest

from skytally.recognition.evidence import cosines, log_odds, probabilities, rival_vectors

VECTORS = {
    "shadow": [1, 0, 0],
    "dusk": [1, 0, 0.1],
    "shade": [1, 0.1, 0],
    "cloud": [1, 0.6, 0.6],
    "ship": [0, 1, 0],
    "trawler": [0, 1, 0.6],
    "red ship": [0, 1, 0.6],
    "car": [0, 0, 1],
}


def embed(labels):
    return np.array([VECTORS[label] for label in labels], np.float32)


def test_cosines_ignore_the_logit_scale():
    assert cosines(np.array([[1.0, 0]]), np.array([[30.0, 40]])).item() == pytest.approx(0.6)


def test_rivals_take_their_share_of_the_probability():
    odds = log_odds(1000 + np.log([[6.0, 1, 1]]), labels=2)
    assert probabilities(odds) == pytest.approx(np.array([[0.75, 0.125]]))


def test_a_label_with_no_rival_is_certain_but_finite():
    odds = log_odds(np.zeros((1, 1)), labels=1)
    assert np.isfinite(odds).all()
    assert probabilities(odds).item() == 1


@pytest.mark.parametrize(
    ("label", "gone"),
    [
        ("shade", {"shadow", "dusk"}),
        ("dusk", {"dusk"}),
        ("trawler", {"ship"}),
        ("red ship", set()),
        ("cloud", set()),
    ],
)
def test_which_rivals_give_way(label, gone):
    background, objects = ["shadow", "dusk"], ["ship", "car"]
    rivals = rival_vectors([label], background, objects, embed, 0.93)
    assert rivals.tolist() == embed([w for w in background + objects if w not in gone]).tolist()
