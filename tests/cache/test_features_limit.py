"""Dense features are large, so the cache keeps only the latest."""

import pytest

import skytally
from skytally.cache import ItemCache, upkeep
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


def test_a_large_cache_is_listed_only_now_and_then_and_stays_within_its_limit(monkeypatch):
    monkeypatch.setenv("SKYTALLY_FEATURES_LIMIT", "2000B")
    cache, listings, find = ItemCache(), [], upkeep.entries
    for number in range(260):
        if number == 200:
            monkeypatch.setattr(upkeep, "entries", lambda *of: listings.append(of) or find(*of))
        upkeep.make_room_for_features(cache)
        cache.write(f"{FEATURES}/00/{number:064x}.npz", bytes(10))
    assert len(listings) < 20
    assert 1900 < sum(sizes(FEATURES)) <= 2000


@pytest.mark.parametrize("limit", ["plenty", "-1"])
def test_a_limit_that_is_no_size_is_refused(models, monkeypatch, limit):
    monkeypatch.setenv("SKYTALLY_FEATURES_LIMIT", limit)
    with pytest.raises(skytally.InputError, match=r"SKYTALLY_FEATURES_LIMIT is .* as in 5GB"):
        skytally.detect(PICTURES, classes="red")
    assert not models.segmenter.calls
