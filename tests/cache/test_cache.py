import numpy as np
import pytest

from skytally.cache import ItemCache, digest, json_kind
from skytally.cache.finite import finite_kind
from skytally.cli.main import main
from skytally.core.errors import InputError
from tests.pipeline.bucket import object_store

NUMBERS, ARRAYS = json_kind("numbers", list[int]), finite_kind("arrays", "embedder")


@pytest.mark.parametrize("url", ["{}", "memory://{}"])
def test_a_value_is_computed_once(tmp_path, url):
    location = url.format(tmp_path)
    assert ItemCache(location).fetch(NUMBERS, digest("a"), lambda: [1]) == [1]
    assert ItemCache(location).fetch(NUMBERS, digest("a"), lambda: [2]) == [1]
    assert ItemCache(location).fetch(NUMBERS, digest("b"), lambda: [3]) == [3]


@pytest.mark.parametrize("kept", [0, 0.05, 0.5, 0.99])
@pytest.mark.parametrize(
    ("kind", "value"), [(NUMBERS, [1] * 99), (ARRAYS, np.ones(99, np.float32))]
)
def test_a_truncated_entry_is_computed_again(tmp_path, kind, value, kept):
    cache = ItemCache(str(tmp_path))
    cache.fetch(kind, digest("a"), lambda: value)
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    whole = entry.read_bytes()
    entry.write_bytes(whole[: int(len(whole) * kept)])
    assert list(cache.fetch(kind, digest("a"), lambda: value)) == list(value)
    assert entry.read_bytes() == whole


def test_a_pickle_is_never_loaded(tmp_path):
    cache = ItemCache(str(tmp_path))
    cache.fetch(ARRAYS, digest("a"), lambda: np.ones(1, np.float32))
    np.save(next(tmp_path.rglob("*.npy")), np.array([{}], object), allow_pickle=True)
    assert cache.fetch(ARRAYS, digest("a"), lambda: np.full(1, 2, np.float32)).tolist() == [2]


def test_an_unusable_place_is_refused_before_the_model_is_called(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="SKYTALLY_CACHE"):
        ItemCache(str(tmp_path / "file")).fetch(NUMBERS, digest("a"), pytest.fail)
    with pytest.raises(InputError, match="SKYTALLY_CACHE"):
        ItemCache("no-such-scheme://x")
    with pytest.raises(InputError, match="s3://bucket/folder"):
        ItemCache("s3:/team/cache")


def test_a_mistyped_bucket_is_not_created(monkeypatch, capsys):
    with object_store(monkeypatch) as store:
        for location in ("s3://taem", "s3://taem/cache", "simplecache::s3://taem/cache"):
            with pytest.raises(InputError, match="bucket does not exist; correct SKYTALLY_CACHE"):
                ItemCache(location).fetch(NUMBERS, digest("a"), pytest.fail)
        monkeypatch.setenv("SKYTALLY_CACHE", "s3://taem/cache")
        assert main(["cache"]) == 2
        assert "bucket does not exist" in capsys.readouterr().err
        assert store.files.ls("") == ["team"]

        monkeypatch.setenv("SKYTALLY_CACHE", "s3://team/cache")
        assert main(["cache"]) == 0
        assert ItemCache().fetch(NUMBERS, digest("a"), lambda: [1]) == [1]
        assert ItemCache().fetch(NUMBERS, digest("a"), pytest.fail) == [1]
