"""What comes back from a Dask worker. The faults' and the flows' tests run whole stages there."""

from collections import Counter
from functools import partial

import pytest
from distributed import Client

from skytally.cache import json_kind
from skytally.core.errors import ImageError, ModelError
from skytally.params import Params
from skytally.pipeline.cluster import spread
from skytally.recognition.engine import Job

WHOLE, PART, FEATURES = (json_kind(folder, int) for folder in ("sweeps", "crops", "features"))


@pytest.fixture(scope="module")
def client():
    """Its worker is a thread, so the worker's own item cache is the test's."""
    with Client(processes=False, n_workers=1, dashboard_address=None, set_as_default=False) as one:
        yield one


def sweeping(key, fails, params, models, cache):
    def sweep():
        cache.fetch(FEATURES, "f" * 64, lambda: 1)
        cache.fetch(PART, key, lambda: 2)
        if fails:
            raise ImageError("not finite")
        return 3

    cache.fetch(WHOLE, key, sweep)


def test_a_worker_keeps_its_features_for_the_next_finder(client):
    jobs = [Job(key, partial(sweeping, key, False)) for key in ("first", "second")]
    spread(client, jobs, Params(), calls := Counter())
    assert calls == {"features": 1, "crops": 2, "sweeps": 2}


def test_a_view_that_fails_halfway_is_not_blamed_on_the_workers_weights(client):
    spread(client, [Job("a.png", partial(sweeping, "key", True))], Params(), calls := Counter())
    assert calls == {"features": 1, "crops": 1}


def test_a_worker_whose_keys_differ_is_refused(client):
    def work(params, models, cache):
        sweeping("theirs" if cache.computes else "ours", False, params, models, cache)

    with pytest.raises(ModelError, match="a Dask worker has other weights"):
        spread(client, [Job("a.png", work)], Params())
