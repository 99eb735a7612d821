"""One image's work on a Dask worker. It brings all that it needs, and takes back what it made."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from skytally.cache import ItemCache
from skytally.errors import ImageError
from skytally.imagery.picture import Picture
from skytally.imagery.sidecars import sidecars_of
from skytally.imagery.sources import Source, is_image_name
from skytally.models import backends
from skytally.params import Params
from skytally.params.scene import SceneParams
from skytally.scheduling.work import Job, Work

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
