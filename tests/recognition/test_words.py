"""Any plain name of a thing finds it, and nothing else."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import skytally
from skytally.cache import ItemCache
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.examples import Examples
from skytally.recognition.vocabulary import colours, known_objects
from skytally.recognition.words import Words, cosines

NEAR = {"freighter": "ship", "trawler": "ship", "dwelling": "building", "shade": "shadow"}
"""Names that no list has, and the built-in word that each is like."""


def meaning(text):
    """Texts are unrelated, but for plurals, colours and `NEAR`."""
    first, _, rest = (text := text.lower()).partition(" ")
    vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(1024) / 32
    if first in colours() and rest:
        vector = meaning(rest) + 0.5 * meaning(first)
    elif like := NEAR.get(text) or {"ships": "ship", "cars": "car"}.get(text):
        vector = meaning(like) + 0.6 * vector
    return vector / np.linalg.norm(vector)


class Texts:
    fingerprint = "meanings"

    def embed_texts(self, texts):
        return 50 * np.array([meaning(text) for text in texts], np.float32)


def odds(labels, *things, **overrides):
    """As (things, labels). A thing looks just as its name means."""
    params, embed = (
        skytally.load_params(overrides=overrides),
        LabelEmbeddings(["{}"], Texts(), ItemCache()),
    )
    words = Words.of(labels, params, embed)
    return words.odds(np.array([meaning(thing) for thing in things], np.float32))


@pytest.mark.parametrize(
    ("name", "own", "others"),
    [
        ("ship", ["ship"], ["car", "water"]),
        ("Ships", ["ship"], ["car", "water"]),
        ("freighter", ["ship", "freighter"], ["car", "water"]),
        ("automobile", ["car"], ["truck", "road"]),
        ("vehicle", ["car", "truck"], ["ship", "road"]),
        ("dwelling", ["building", "roof"], ["tree", "road"]),
        ("shade", ["shadow"], ["water"]),
        ("llama", ["llama"], ["car", "grass", "shadow"]),
        ("red car", ["red car"], ["blue car", "white car", "red ship"]),
        ("Gray car", ["gray car"], ["blue car"]),
    ],
)
def test_a_name_speaks_for_its_things_and_against_others(name, own, others):
    for_it, against = np.split(odds([name], *own, *others)[:, 0], [len(own)])
    assert for_it.min() > 2
    assert against.max() < -2


def test_the_name_that_is_sought_is_said(caplog):
    with caplog.at_level("INFO", "skytally"):
        odds(["freighter", "ship", "llama"], "ship")
    assert caplog.messages == ["'freighter' is sought as 'ship' is"]


@pytest.mark.parametrize(
    "labels", [("freighter", "trawler"), ("red car", "blue car"), ("car", "ship")]
)
def test_between_two_labels_each_takes_its_own(labels):
    assert (odds(labels, *labels) > 0).tolist() == [[True, False], [False, True]]


def test_a_label_with_no_rival_is_certain_but_finite():
    labels = ["grass", *known_objects("overhead")]
    certain = odds(labels, "car", **{"match.background": ["grass"]})
    assert np.isfinite(certain).all()
    assert expit(certain).max() > 0.99


def test_rivals_take_their_share_of_the_probability():
    name, rivals = np.split(1000 + np.log([[6.0], [1], [1]]), [1])
    plain = Words.of(["llama"], skytally.Params(), LabelEmbeddings(["{}"], Texts(), ItemCache()))
    vectors = {"names": name, "rivals": rivals, "examples": Examples.none(1)}
    words = replace(plain, **vectors, claims=np.zeros((1, 2), bool), priors=np.zeros(2))
    assert expit(words.odds(np.ones((1, 1)))).item() == pytest.approx(0.75)


def test_cosines_ignore_the_logit_scale():
    assert cosines(np.array([[1.0, 0]]), np.array([[30.0, 40]])).item() == pytest.approx(0.6)
