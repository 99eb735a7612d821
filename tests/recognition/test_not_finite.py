"""A model's NaN is a failure, never "nothing found", and never stays in the cache."""

import numpy as np
import pytest

import skytally
from skytally.core.errors import InputError, ModelError
from tests.fakes import scene
from tests.recognition.test_examples import FIRST, write_examples


def spoil_once(model, method, value):
    """The next call has `value` in its last score or vector."""
    call = getattr(model, method)

    def spoiled(*args):
        setattr(model, method, call)
        output = call(*args)
        getattr(output, "scores", output)[-1] = value
        return output

    setattr(model, method, spoiled)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("role", "method", "baseline", "named"),
    [
        ("proposer", "propose", None, "mask proposer"),
        ("embedder", "embed_regions", None, "image embedder"),
        ("embedder", "embed_regions", "threshold", "image embedder"),
        ("detector", "detect", "detector", "detector"),
    ],
)
def test_it_fails_its_image_alone_and_is_not_stored(
    models, images, tmp_path, role, method, baseline, named, value
):
    spoil_once(getattr(models, role), method, value)
    params = skytally.load_params(overrides={"baseline.method": baseline})
    first, second = skytally.detect(images, classes="ship", params=params).images
    assert first.counts is None
    assert f"the {named} gave a value that is not finite" in first.error
    assert second.counts == {"ship": 1}
    assert all(np.isfinite(np.load(file)).all() for file in tmp_path.rglob("*.npy"))
    assert skytally.detect(images, classes="ship", params=params).totals == {"ship": 2}


def test_it_fails_its_tile_alone(models):
    spoil_once(models.embedder, "embed_regions", np.nan)
    pixels = np.hstack([scene("red"), scene(), scene("blue", "red")])
    params = skytally.load_params(overrides={"scene.tile_size": 256})
    (image,) = skytally.detect(pixels, classes="car", params=params).images
    assert ["not finite" in tile.error for tile in image.tiles if tile.error] == [True]
    assert image.counts == {"car": 1}


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_in_a_text_vector_it_stops_the_run(models, images, value):
    spoil_once(models.embedder, "embed_texts", value)
    with pytest.raises(ModelError, match="the text embedder gave a value that is not finite"):
        skytally.detect(images, classes="ship")
    assert skytally.detect(images, classes="ship").totals == {"ship": 2}


def test_in_an_example_it_stops_the_run(models, images):
    spoil_once(models.embedder, "embed_regions", np.nan)
    examples = write_examples(images / "examples.json", [("a.png", "car", FIRST)])
    with pytest.raises(InputError, match=r"example at 35, 30 in .*a\.png: .* not finite"):
        skytally.detect(images, classes="car", examples=examples)


@pytest.mark.parametrize("folder", ["crops", "texts"])
def test_one_that_is_in_the_cache_is_computed_again(models, images, tmp_path, folder):
    skytally.detect(images, classes="ship")
    files = list(tmp_path.glob(f"cache/*/{folder}/*/*.npy"))
    assert files
    for file in files:
        np.save(file, np.load(file) * np.nan)
    assert skytally.detect(images, classes="ship").totals == {"ship": 2}
