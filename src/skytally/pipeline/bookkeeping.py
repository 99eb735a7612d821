"""What a model stage stores: a value for each view, and its models, its time and its failures."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from skytally.cache import ItemCache, Kind
from skytally.core.errors import ImageError, InputError
from skytally.core.files import MAX_DATA_FILE_BYTES, read_bytes, replacing, runs_folder
from skytally.imagery.views import View
from skytally.models import backends
from skytally.params import Params
from skytally.pipeline import layout
from skytally.recognition.engine import Engine
from skytally.recognition.values import ViewValues

MODEL_STAGES = ("count", "learn", "propose", "embed", "match")

T = TypeVar("T")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewFiles(Generic[T]):
    """One step's values in a folder: a file for each view, with its value or why it has none."""

    folder: Path
    kind: Kind[T]

    def write(
        self, views: Iterable[ViewValues], step: Callable[[ViewValues], T]
    ) -> dict[str, str | None]:
        """Store the step's value for each view. Return, by id, why it failed or else `None`."""
        causes: dict[str, str | None] = {}
        for values in views:
            try:
                data, suffix, cause = self.kind.encode(step(values)), self.kind.suffix, None
            except ImageError as error:
                data, suffix, cause = str(error).encode(errors="replace"), ".error", str(error)
            with replacing(self.folder / f"{values.view.id}{suffix}") as partial:
                partial.write_bytes(data)
            causes[values.view.id] = cause
        return causes

    def read(self, view: View) -> T:
        if (failure := self.folder / f"{view.id}.error").exists():
            raise ImageError(failure.read_text(encoding="utf-8"))
        path = layout.produced(self.folder / f"{view.id}{self.kind.suffix}")
        try:
            return self.kind.decode(read_bytes(path, MAX_DATA_FILE_BYTES))
        except (ValueError, EOFError) as error:
            raise InputError(f"{path}: damaged; run `dvc checkout` or `dvc repro`") from error


@dataclass(frozen=True)
class ModelsUsed:
    fingerprints: dict[str, str]


@dataclass
class Times:
    seconds: float = 0
    solver_seconds: float = 0
    images: dict[str, float] = field(default_factory=dict)


@contextmanager
def model_stage(stage: str, params: Params) -> Iterator[Engine]:
    start = time.perf_counter()
    engine = Engine(params, backends.Backends(params), ItemCache(), show_progress=True)
    yield engine

    used = ModelsUsed(dict(sorted(engine.models.fingerprints.items())))
    layout.write_record(layout.RESULTS / stage / "models.json", used)
    times = Times(time.perf_counter() - start, engine.solver_seconds, dict(engine.seconds))
    _note(times, layout.RESULTS / stage)


@contextmanager
def timed(result: Path) -> Iterator[None]:
    """Note how long it takes to write this file."""
    start = time.perf_counter()
    yield
    _note(Times(time.perf_counter() - start), result)


def _note(times: Times, result: Path) -> None:
    # Of two runs with one result, the slower computed it and the other found it in the cache.
    path = _times_file(result)
    if not path.exists() or layout.read_record(path, Times).seconds < times.seconds:
        layout.write_record(path, times)


def report_failures(
    stage: str, causes: Mapping[str, str | None], has_a_result: bool = False
) -> None:
    """Warn of failed images or tiles, which DVC keeps as part of the result. Stop if all failed."""
    failed = {name: cause for name, cause in causes.items() if cause is not None}
    if not failed:
        return
    name, cause = next(iter(failed.items()))
    if len(failed) == len(causes) and not has_a_result:
        raise InputError(f"{stage} failed on every image. The first, {name}: {cause}")
    logger.warning(
        "%s failed on %d of %d images or tiles, whose objects will count as missed; to try them "
        "again, run `dvc repro --force --single-item %s` and then `dvc repro`. The first, %s: %s",
        *(stage, len(failed), len(causes), stage, name, cause),
    )


def fingerprints_of(stage: str) -> dict[str, str]:
    return layout.read_record(layout.RESULTS / stage / "models.json", ModelsUsed).fingerprints


def times_of(result: Path) -> Times | None:
    """What a stage's file or folder cost, unless it was computed somewhere else."""
    path = _times_file(result)
    return layout.read_record(path, Times) if path.exists() else None


def _times_file(result: Path) -> Path:
    return runs_folder() / "times" / f"{result.stem}-{layout.content_digest(result)[:32]}.json"
