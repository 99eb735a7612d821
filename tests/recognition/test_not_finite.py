"""A model's NaN is a failure, never "nothing found", and never stays in the cache."""

import shutil

import numpy as np
import pytest

import skytally
from skytally.cache.arrays import from_npz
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


def spoil(model, method, value, is_affected):
    """Until the returned function is called, affected calls have `value` in their output."""
    call = getattr(model, method)

    def spoiled(inputs, *args):
        inputs = inputs if isinstance(inputs, np.ndarray) else list(inputs)
        output = call(inputs, *args)
        if is_affected(inputs if isinstance(inputs, np.ndarray) else inputs[0].pixels):
            (output["colours"] if method == "encode" else getattr(output, "scores", output))[-1] = (
                value
            )
        return output

    setattr(model, method, spoiled)
    return lambda: setattr(model, method, call)


def has_red(pixels):
    return pixels[:, :, 0].any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("role", "method", "baseline", "named"),
    [
        ("segmenter", "encode", None, "mask proposer"),
        ("proposer", "propose", "threshold", "mask proposer"),
        ("embedder", "embed_regions", None, "image embedder"),
        ("embedder", "embed_regions", "threshold", "image embedder"),
        ("detector", "detect", "detector", "detector"),
    ],
)
def test_it_fails_its_image_alone_and_is_not_stored(
    models, images, tmp_path, role, method, baseline, named, value
):
    mend = spoil(getattr(models, role), method, value, has_red)
    params = skytally.load_params(overrides={"baseline.method": baseline})
    first, second = skytally.detect(images, classes="ship", params=params).images
    assert first.counts is None
    assert f"the {named} gave a value that is not finite" in first.error
    assert second.counts == {"ship": 1}
    stored = [np.load(file) for file in tmp_path.rglob("*.npy")]
    stored += [x for file in tmp_path.rglob("*.npz") for x in from_npz(file.read_bytes()).values()]
    assert all(np.isfinite(array).all() for array in stored if array.dtype.kind == "f")
    mend()
    assert skytally.detect(images, classes="ship", params=params).totals == {"ship": 2}


def test_if_no_view_can_be_scouted_every_image_fails(models, images):
    spoil(models.segmenter, "encode", np.nan, lambda pixels: True)
    result = skytally.detect(images, classes="ship")
    assert ["not finite" in image.error for image in result.images] == [True, True]
    assert result.finder is None


def test_a_fault_while_scouting_leaves_no_trace_in_the_next_run(
    models, images, tmp_path, monkeypatch
):
    mend = spoil(models.segmenter, "encode", np.nan, has_red)
    skytally.detect(images, classes="car")
    mend()
    again = skytally.detect(images, classes="car")
    monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / "cold"))
    is_the_same = again.finder == skytally.detect(images, classes="car").finder
    assert is_the_same


def test_it_fails_its_tile_alone(models):
    spoil(models.segmenter, "encode", np.nan, lambda pixels: pixels[30:40, 35, 0].any())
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
    shutil.rmtree(files[0].parents[2] / "finders")  # or no text would be needed
    assert skytally.detect(images, classes="ship").totals == {"ship": 2}
