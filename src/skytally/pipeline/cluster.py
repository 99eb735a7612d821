"""Filling the item cache from a Dask cluster, so that the run itself finds all its work done.

A job takes its pixels along, and brings back the cache entries that it made. So a worker needs
neither the images nor the cache. Dense features are too large to travel, and stay with the worker.
"""

import logging
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from distributed import Client, KilledWorker, as_completed

from skytally.cache import DryCache, ItemCache, Kind
from skytally.cache.upkeep import FEATURES, make_room_for_features
from skytally.core.errors import ImageError, ModelError, StorageError
from skytally.core.storage import storage_errors
from skytally.models import backends
from skytally.params import Params, Precision
from skytally.recognition.engine import Job

Entries = dict[str, bytes]
T = TypeVar("T")

UNREACHABLE = ("the Dask scheduler can't be reached", "check that it is up")
# One that runs and one that waits, so that no worker idles while its result travels.
_JOBS_A_THREAD = 2
_SECONDS_FOR_A_WORKER = 600
# A worker has a thread for each core, and one model call takes all of them, or the whole GPU.
_ONE_AT_A_TIME = threading.Lock()

logger = logging.getLogger(__name__)


class _Done(NamedTuple):
    entries: Entries
    sought: set[str]
    """The entries that the worker looked for."""
    calls: Counter[str]


class _JobCache(ItemCache):
    """One job's entries, in a folder. Features go to the worker's own item cache, if it has one."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.sought, self.calls = set[str](), Counter[str]()

    def look_up(self, kind: Kind[T], key: str) -> T | None:
        self.sought.add(kind.entry(key))
        if kind.folder != FEATURES:
            return super().look_up(kind, key)
        with suppress(StorageError):
            return ItemCache().look_up(kind, key)
        return None

    def store(self, kind: Kind[T], key: str, value: T) -> None:
        self.calls[kind.folder] += 1
        if kind.folder != FEATURES:
            super().store(kind, key, value)
            return
        with suppress(StorageError):
            make_room_for_features(own := ItemCache())
            own.store(kind, key, value)


def connected(address: str) -> Client:
    with storage_errors(address, *UNREACHABLE):
        return Client(address, set_as_default=False)


def with_workers_precision(client: Client, params: Params) -> Params:
    """Resolve `auto` on the workers, which do the work. If they differ, fp32 suits them all."""
    if params.precision != "auto":
        return params
    _wait_for_a_worker(client)
    choices = set(client.run(_precision_here, params).values())
    return params.model_copy(update={"precision": choices.pop() if len(choices) == 1 else "fp32"})


def spread(
    client: Client, jobs: Iterable[Job], params: Params, calls: Counter[str] | None = None
) -> None:
    """Run the jobs that the cache lacks, a few at a time. `calls` counts new entries, by kind."""
    cache, undone = ItemCache(), _undone(jobs, params)
    running: Any = as_completed(loop=client.loop)
    expected: dict[Any, tuple[str, set[str]]] = {}

    def top_up() -> None:
        room = _JOBS_A_THREAD * max(1, sum(client.nthreads().values())) - len(expected)
        for job, known, missed in islice(undone, max(0, room)):
            task = partial(_run_job, job, params.model_dump_json(), known)
            with warnings.catch_warnings():  # of its size, but the pixels must travel somehow
                warnings.filterwarnings("ignore", "Sending large graph")
                running.add(future := client.submit(task, pure=False))
            expected[future] = job.name, missed

    try:
        top_up()
        if expected:
            _wait_for_a_worker(client)
        for future in running:
            name, missed = expected.pop(future)
            done = _outcome(future, name, missed)
            # What was missed goes last, so that it is never found without the entries behind it.
            for entry in sorted(done.entries, key=missed.__contains__):
                cache.write(entry, done.entries[entry])
            if calls is not None:
                calls.update(done.calls)
            logger.info("%s: done on the cluster", name)
            top_up()
    finally:
        for future in expected:
            future.release()


def _undone(jobs: Iterable[Job], params: Params) -> Iterator[tuple[Job, Entries, set[str]]]:
    """Each job that needs a model, with the entries that it builds on and those that it lacks."""
    models = backends.Backends(params)
    for job in jobs:
        dry = DryCache()
        with suppress(ImageError):
            job.work(params, models, dry)
        if dry.missed:
            yield job, {entry: data for entry in dry.found if (data := dry.read(entry))}, dry.missed


def _wait_for_a_worker(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise ModelError("the Dask cluster has no worker; start one, and run again") from None


def _outcome(future: Any, name: str, missed: set[str]) -> _Done:
    try:
        done: _Done = future.result()
    except KilledWorker:
        raise StorageError(
            f"{name}: each Dask worker that took it died; give them more memory, and run again"
        ) from None
    if done.entries and not missed & done.sought:
        raise ModelError(
            f"{name}: a Dask worker has other weights or another SkyTally than this machine; "
            "install the same on both, and name each model's revision in the settings"
        )
    return done


def _precision_here(params: Params) -> Precision:
    return backends.Backends(params).precision


def _run_job(job: Job, params_json: str, known: Entries) -> _Done:
    """On a worker: return the new entries. Why a view fails is for the run itself to report."""
    with _ONE_AT_A_TIME, TemporaryDirectory() as folder:
        cache = _JobCache(folder)
        for entry, data in known.items():
            cache.write(entry, data)
        with suppress(ImageError):
            job.work(*_settings_and_models(params_json), cache)
        top = Path(cache.root)
        made = {path.relative_to(top).as_posix(): path for path in top.glob("*/*/*")}
        entries = {entry: made[entry].read_bytes() for entry in made.keys() - known.keys()}
        return _Done(entries, cache.sought, cache.calls)


@lru_cache(maxsize=1)
def _settings_and_models(params_json: str) -> tuple[Params, backends.Models]:
    params = Params.model_validate_json(params_json)
    return params, backends.Backends(params)
