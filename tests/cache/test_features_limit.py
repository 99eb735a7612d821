"""Dense features are large, so the cache keeps only the latest."""

import pytest

import skytally
from skytally.cache import ItemCache
from skytally.cache.upkeep import FEATURES, entries
from tests.rasters import painted

PICTURES = {str(n): painted((80, 60), [("red", 9 + n, 9, 32, 32)]) for n in range(6)}


def sizes(kind):
    return [entry.size for entry in entries(ItemCache(), kind)]


def test_the_limit_bounds_the_features_alone_and_changes_no_result(models, tmp_path, monkeypatch):
    unbounded = skytally.detect(PICTURES, classes="red")
    assert len(sizes(FEATURES)) >= len(PICTURES)
    limit, others = int(2.5 * max(sizes(FEATURES))), len(sizes("")) - len(sizes(FEATURES))

    monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / "bounded"))
    monkeypatch.setenv("SKYTALLY_FEATURES_LIMIT", f"{limit}B")
    bounded = skytally.detect(PICTURES, classes="red")
    assert limit / 2 < sum(sizes(FEATURES)) <= limit
    assert len(sizes("")) - len(sizes(FEATURES)) == others
    assert (bounded.totals, bounded.finder) == ({"red": 6}, unbounded.finder)

    models.segmenter.calls = 0
    skytally.detect(PICTURES, classes="red")
    assert not models.segmenter.calls


@pytest.mark.parametrize("limit", ["plenty", "-1"])
def test_a_limit_that_is_no_size_is_refused(models, monkeypatch, limit):
    monkeypatch.setenv("SKYTALLY_FEATURES_LIMIT", limit)
    with pytest.raises(skytally.InputError, match=r"SKYTALLY_FEATURES_LIMIT is .* as in 5GB"):
        skytally.detect(PICTURES, classes="red")
    assert not models.segmenter.calls
