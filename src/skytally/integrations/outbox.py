"""Runs that wait to be logged. Each is stored here first, so none is lost while MLflow is down."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from skytally.core.errors import InputError, StorageError
from skytally.core.files import read_json
from skytally.core.redaction import without_passwords

_Public = Annotated[str, AfterValidator(without_passwords)]


class Run(BaseModel):
    format_version: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern="^[0-9a-f]+$")
    time_ms: int = Field(default_factory=lambda: time.time_ns() // 10**6)
    name: _Public
    params: dict[str, _Public]
    metrics: dict[str, float]
    tags: dict[str, _Public]


class Outbox:
    def __init__(self, runs: Path) -> None:
        self.folder = runs / "unsent"

    @contextmanager
    def adding(self, run: Run) -> Iterator[Path]:
        """Yield a folder for the run's artifacts, and queue the run once it is filled."""
        partial = self.folder / f".{run.id}.partial"
        try:
            (partial / "artifacts").mkdir(parents=True)
            yield partial / "artifacts"
            # The copy of the settings is as the user typed it.
            for file in partial.glob("artifacts/*.yaml"):
                typed = file.read_bytes().decode(errors="surrogateescape")
                file.write_bytes(without_passwords(typed).encode(errors="surrogateescape"))
            (partial / "run.json").write_text(run.model_dump_json(), encoding="utf-8")
            partial.rename(self.folder / f"{run.time_ms}-{run.id}")
        except OSError as error:
            raise StorageError(
                f"{self.folder}: the run can't be kept ({error}); make room, and run again"
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def waiting(self) -> list[Path]:
        """Return the folders of the queued runs, oldest first."""
        return sorted(path.parent for path in self.folder.glob("[0-9]*/run.json"))


def read_run(folder: Path) -> Run:
    try:
        return Run.model_validate(read_json(folder / "run.json"))
    except ValidationError as error:
        raise InputError(
            f"{folder}: damaged, or from a later SkyTally; upgrade, or move that folder away"
        ) from error
