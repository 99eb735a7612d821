"""What a model stage notes beside its result: its models, its time and its failures."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.models.backends import Backends
from skytally.params import Params, Precision
from skytally.pipeline.layout import RESULTS, content_digest, read_record, runs_folder, write_record
from skytally.recognition.pipeline import Pipeline

MODEL_STAGES = ("count", "propose", "embed", "match")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelsUsed:
    precision: Precision | None
    fingerprints: dict[str, str]


@dataclass
class Times:
    seconds: float = 0
    solver_seconds: float = 0
    images: dict[str, float] = field(default_factory=dict)


@contextmanager
def model_stage(stage: str, params: Params) -> Iterator[tuple[Pipeline, Times]]:
    start, times = time.perf_counter(), Times()
    run = Pipeline(params, Backends(params), ItemCache(), progress=True)
    yield run, times

    fingerprints = dict(sorted(run.models.fingerprints.items()))
    used = ModelsUsed(run.models.precision if fingerprints else None, fingerprints)
    write_record(RESULTS / stage / "models.json", used)
    times.seconds, times.images = time.perf_counter() - start, dict(run.seconds)
    # Of two runs with one result, the slower computed it and the other found it in the cache.
    path = _times_file(stage)
    if not path.exists() or read_record(path, Times).seconds < times.seconds:
        write_record(path, times)


def report_failures(stage: str, causes: Mapping[str, str], images: int) -> None:
    """Some failed images are part of a result, which DVC will keep. All of them are none."""
    if len(causes) == images:
        name, cause = next(iter(causes.items()))
        raise InputError(f"{stage} failed on every image. The first, {name}: {cause}")
    if causes:
        logger.warning(
            "%s failed on %d of %d images, whose objects will count as missed; to retry failed "
            "requests, run `dvc repro --force --single-item %s` and then `dvc repro`, and to ask "
            "anew after unreadable replies, change count.seed",
            *(stage, len(causes), images, stage),
        )


def models_of(stage: str) -> ModelsUsed:
    return read_record(RESULTS / stage / "models.json", ModelsUsed)


def times_of(stage: str) -> Times | None:
    """What the stage's present result cost, unless it was computed somewhere else."""
    path = _times_file(stage)
    return read_record(path, Times) if path.exists() else None


def _times_file(stage: str) -> Path:
    return runs_folder() / "times" / f"{stage}-{content_digest(RESULTS / stage)[:32]}.json"
