"""Filling the item cache from a Dask cluster, so that the stage itself finds all its work done."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from distributed import Client, KilledWorker, as_completed

from skytally.cache import DryCache, ItemCache
from skytally.errors import ImageError, ModelError, StorageError
from skytally.models import backends
from skytally.params import Params
from skytally.scheduling.shards import Shard, run_shard
from skytally.scheduling.work import Job
from skytally.storage import storage_errors

# One that runs and one that waits, so that no worker idles while its result travels.
_SHARDS_A_THREAD = 2
_SECONDS_FOR_A_WORKER = 600
UNREACHABLE = ("the Dask scheduler can't be reached", "check that it is up")

logger = logging.getLogger(__name__)


def spread_to(address: str, jobs: Iterable[Job], params: Params) -> None:
    with storage_errors(address, *UNREACHABLE):
        client = Client(address, set_as_default=False)
    with client:
        spread(client, jobs, params, Counter())


def spread(client: Client, jobs: Iterable[Job], params: Params, calls: Counter[str]) -> None:
    """Only a few images are in memory at once. `calls` counts the new entries, by kind."""
    cache, undone = ItemCache(), _undone(jobs, params)
    running: Any = as_completed(loop=client.loop)
    expected: dict[Any, tuple[str, set[str]]] = {}

    def top_up() -> None:
        room = _SHARDS_A_THREAD * max(1, sum(client.nthreads().values())) - len(expected)
        for shard, missed in islice(undone, max(0, room)):
            running.add(future := client.submit(run_shard, shard, pure=False))
            expected[future] = shard.name, missed

    try:
        top_up()
        if expected:
            _wait_for_a_worker(client)
        for future in running:
            name, missed = expected.pop(future)
            for entry, data in _entries(future, name, missed).items():
                cache.write(entry, data)
                calls[entry.partition("/")[0]] += 1
            logger.info("%s: done on the cluster", name)
            top_up()
    finally:
        for future in expected:
            future.release()


def _undone(jobs: Iterable[Job], params: Params) -> Iterator[tuple[Shard, set[str]]]:
    models = backends.Backends(params)
    for job in (job for job in jobs if not job.is_paid):
        dry = DryCache()
        with suppress(ImageError):
            job.work(job.source, params, models, dry)
        if dry.missed:
            known = {entry: data for entry in dry.found if (data := dry.read(entry))}
            yield Shard.of(job, params, known), dry.missed


def _wait_for_a_worker(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise ModelError("the Dask cluster has no worker; start one, and run again") from None


def _entries(future: Any, name: str, missed: set[str]) -> dict[str, bytes]:
    try:
        entries: dict[str, bytes] = future.result()
    except KilledWorker:
        raise StorageError(
            f"{name}: each Dask worker that took it died; give them more memory, and run again"
        ) from None
    if entries and not missed & entries.keys():
        raise ModelError(
            f"{name}: a Dask worker has other weights or another SkyTally than this machine; "
            "install the same on both, and name each model's revision in the settings"
        )
    return entries
