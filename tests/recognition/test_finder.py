"""What a run learns depends on nothing but its inputs, and `--finder` reuses it."""

import io
import pickle
import zipfile

import numpy as np
import pytest

import skytally
from skytally.cli.main import main
from skytally.recognition.finder import read_finder
from tests.fakes import scene
from tests.rasters import found, painted

FEW_SCOUTS = skytally.load_params(overrides={"learn.views": 2})


def outcome(result):
    objects = {image.name: image.objects for image in result.images}
    return result.finder, {k: (o.masks, o.labels, o.scores.tobytes()) for k, o in objects.items()}


def test_the_same_bytes_in_any_order_cold_or_warm(models, tmp_path, monkeypatch):
    """There are more images than are read to choose the scouts from."""
    pictures = [
        (
            f"{n}.png",
            painted((90, 60), [("red", 4 + n, 9, 20 + n, 24), ("blue", 55, n + 2, 24, 24)]),
        )
        for n in range(10)
    ]

    def run(order, cache, classes="red, blue"):
        monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / cache))
        return skytally.detect(dict(order), classes=classes, params=FEW_SCOUTS)

    first = run(pictures, "a")
    assert first.totals == {"red": 10, "blue": 10}
    assert outcome(run(pictures[::-1], "b")) == outcome(first)
    assert outcome(run(pictures[3:] + pictures[:3], "a")) == outcome(first)
    run(pictures[4:], "c", "blue")  # leaves features, masks and embeddings of another search
    assert outcome(run(pictures, "c")) == outcome(first)


@pytest.fixture
def saved(models, images, tmp_path):
    skytally.detect(images, classes="car, ship", out=tmp_path / "first")
    return tmp_path / "first/finder.npz"


def test_a_finder_gives_its_own_run_again(models, saved, images, tmp_path, monkeypatch):
    before = {name: saved.with_name(name).read_bytes() for name in ("objects.json", saved.name)}
    monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / "cold"))
    for out in (tmp_path / "second", saved.parent):
        skytally.detect(images, classes="car, ship", finder=saved, out=out)
        assert {name: (out / name).read_bytes() for name in before} == before


@pytest.mark.parametrize("by_folder", [False, True])
def test_with_a_finder_nothing_is_scouted(models, saved, by_folder):
    models.segmenter.calls, models.embedder.texts = 0, []
    pixels = painted((180, 70), [("red", 9, 9, 10, 10), ("green", 50, 9, 9, 9)])
    result = skytally.detect(
        pixels, classes="car, ship", finder=saved.parent if by_folder else saved
    )
    assert found(result.images[0]) == [("car", 9, 9, 10, 10)]
    assert result.finder == saved.read_bytes()
    assert (models.segmenter.calls, models.embedder.texts) == (1, [])


@pytest.mark.parametrize(
    ("classes", "totals"),
    [
        ("ship", {"ship": 1}),
        ("Ships, car", {"Ships": 1, "car": 2}),
        ("automobile", {"automobile": 2}),
    ],
)
def test_a_finder_serves_any_of_its_classes(saved, classes, totals):
    pixels = scene("blue", "red", "red")
    assert skytally.detect(pixels, classes=classes, finder=saved).totals == totals


def test_a_finder_serves_given_counts(saved):
    pixels, counts = {"a": scene("red", "blue", "red")}, {"a": {"ship": 1}}
    [image] = skytally.detect(pixels, classes="ship", counts=counts, finder=saved).images
    assert found(image) == [("ship", 55, 30, 10, 10)]


@pytest.fixture
def refusal(models, saved, images, tmp_path, capsys):
    def line(*options, classes="car"):
        models.segmenter.calls, out = 0, tmp_path / "refused"
        capsys.readouterr()
        command = ["detect", images, "--classes", classes, "--finder", saved, "--out", out]
        assert main([*map(str, command), *options]) == 2
        assert not models.segmenter.calls
        assert not out.exists()
        (said,) = capsys.readouterr().err.splitlines()
        return said

    return line


def test_a_class_that_it_lacks_is_refused(refusal):
    assert "knows car, ship, and not 'tree'; ask for those" in refusal(classes="car, tree")


def test_other_models_are_refused_before_a_counter_is_paid(models, refusal):
    assert "learned with other models" in refusal("--set", "embed.model=another")
    models.segmenter.feature_space = "another"
    assert "learned with other models" in refusal()
    assert "learned with other models" in refusal("--set", "count.counter=openai")
    assert not models.counter.requests


def test_another_precision_of_the_same_models_is_taken(models, saved, images):
    models.segmenter.fingerprint = models.embedder.fingerprint = "in bf16"
    assert skytally.detect(images, classes="car", finder=saved).totals == {"car": 2}


def test_what_a_finder_would_ignore_is_refused(refusal):
    assert "only the default method" in refusal("--method", "paper")
    assert "--object-size" in refusal("--object-size", "5", "--resolution", "1")


class Marker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def npz(arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def test_a_damaged_foreign_or_pickled_file_is_refused(saved, refusal, tmp_path):
    whole, marker = saved.read_bytes(), Marker(tmp_path / "unpickled")
    arrays = dict(np.load(io.BytesIO(whole)))
    np.save(one_array := io.BytesIO(), np.zeros(3))
    for content in [
        b"",
        whole[: len(whole) // 2],
        saved.with_name("objects.json").read_bytes(),
        one_array.getvalue(),
        npz({"x": np.zeros(3)}),
        npz(arrays | {"format_version": 99}),
        npz(arrays | {"head.weights": arrays["head.weights"] * np.nan}),
        pickle.dumps(marker),
        npz(arrays | {"labels": np.array([marker])}),
    ]:
        saved.write_bytes(content)
        assert f"{saved}: not a finder, or damaged" in refusal()
    assert not marker.path.exists()
    saved.unlink()
    assert f"{saved}: No such file" in refusal()


def test_each_array_must_be_there_and_of_its_kind_and_shape(saved):
    arrays = dict(np.load(io.BytesIO(saved.read_bytes())))
    for name, array in arrays.items():
        others = {key: value for key, value in arrays.items() if key != name}
        retyped = np.zeros(array.shape, float if array.dtype.kind == "U" else "U1")
        for change in ({}, {name: retyped}, {name: np.stack([array] * 2, axis=-1)}):
            saved.write_bytes(npz(others | change))
            with pytest.raises(skytally.InputError, match="not a finder"):
                read_finder(saved)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_changed_byte_is_refused_or_harmless(saved, compression):
    whole, packed = saved.read_bytes(), io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(whole)) as old,
        zipfile.ZipFile(packed, "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    data, refused = packed.getvalue(), 0
    # The first array with its headers, and the zip's directory entry for it.
    directory = data.index(b"PK\x01\x02")
    for place in [*range(0, 120, 2), *range(directory, directory + 46)]:
        saved.write_bytes(data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :])
        try:
            assert read_finder(saved).to_bytes() == whole
        except skytally.InputError:
            refused += 1
    assert refused > 40
