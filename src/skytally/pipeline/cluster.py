"""Filling the item cache from a Dask cluster, so that the stage itself finds all its work done."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from distributed import Client, KilledWorker, as_completed

from skytally.cache import DryCache, ItemCache
from skytally.core.errors import ImageError, ModelError, StorageError
from skytally.core.picture import Picture
from skytally.core.storage import storage_errors
from skytally.imagery.sidecars import sidecars_of
from skytally.imagery.sources import Source, is_image_name
from skytally.models import backends
from skytally.params import Params
from skytally.params.recognition import SceneParams
from skytally.pipeline.jobs import Job, Work

logger = logging.getLogger(__name__)

# One that runs and one that waits, so that no worker idles while its result travels.
_SHARDS_A_THREAD = 2
_SECONDS_FOR_A_WORKER = 600
UNREACHABLE = ("the Dask scheduler can't be reached", "check that it is up")


Entries = dict[str, bytes]

# A worker has a thread for each core, and one model call takes all of them, or the whole GPU.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Shard:
    name: str
    content: dict[str, bytes] | Picture
    """The image's file and then its sidecars, by name; or its pixels."""
    scene: SceneParams
    work: Work
    params_json: str
    known: Entries
    """Those entries of the cache that the work builds on."""

    @classmethod
    def of(cls, job: Job, params: Params, known: Entries) -> Self:
        source, file = job.source, job.source.content
        # A file is smaller than its pixels, but a VRT only points to others.
        content: dict[str, bytes] | Picture = (
            {path.name: path.read_bytes() for path in (file, *sidecars_of(file))}
            if isinstance(file, Path) and is_image_name(file.name) and source.page is None
            else source.read()
        )
        return cls(source.name, content, source.params, job.work, params.model_dump_json(), known)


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


def run_shard(shard: Shard) -> Entries:
    """The new entries. Why an image fails is for the stage to report."""
    with _ONE_AT_A_TIME, TemporaryDirectory() as folder:
        cache = ItemCache(f"{folder}/cache")
        for entry, data in shard.known.items():
            cache.write(entry, data)
        with suppress(ImageError):
            shard.work(_source(shard, Path(folder)), *_loaded(shard.params_json), cache)
        top = Path(cache.root)
        made = {path.relative_to(top).as_posix(): path for path in top.glob("*/*/*")}
        return {entry: made[entry].read_bytes() for entry in made.keys() - shard.known.keys()}


def _source(shard: Shard, folder: Path) -> Source:
    if not isinstance(shard.content, dict):
        return Source(shard.name, shard.content)
    for name, data in shard.content.items():
        (folder / name).write_bytes(data)
    return Source(shard.name, folder / next(iter(shard.content)), shard.scene)


@lru_cache(maxsize=1)
def _loaded(params_json: str) -> tuple[Params, backends.Models]:
    params = Params.model_validate_json(params_json)
    return params, backends.Backends(params)
