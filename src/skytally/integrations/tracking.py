"""MLflow: queueing runs so that none is lost, logging them, reading them, and serving its UI."""

import json
import logging
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from filelock import FileLock
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from skytally.core.errors import InputError, SkyTallyError, StorageError
from skytally.core.extras import require
from skytally.core.files import read_json
from skytally.core.redaction import without_passwords
from skytally.core.storage import storage_errors

if TYPE_CHECKING:
    from mlflow import MlflowClient

logger = logging.getLogger(__name__)

_Public = Annotated[str, AfterValidator(without_passwords)]


EXPERIMENT_TAG = "dvc.experiment"


class Dataset(BaseModel):
    name: _Public
    digest: str


class Run(BaseModel):
    """`time_ms` is when it ended, and `seconds` what its results cost."""

    format_version: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern="^[0-9a-f]+$")
    time_ms: int = Field(default_factory=lambda: time.time_ns() // 10**6)
    seconds: float = 0
    name: _Public
    dataset: Dataset | None = None
    params: dict[str, _Public]
    metrics: dict[str, float] = {}
    tags: dict[str, _Public] = {}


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


_ID_TAG = "skytally_id"
_LONGEST = 250  # of a name, in MLflow's database
_SQLITE = "sqlite:///"
_ENVIRONMENT_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own defaults wait four minutes for a server that is down. The outbox can wait longer.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}

_LOCAL_UI = "http://127.0.0.1:5000"
_UNREACHABLE = ("MLflow can't be read", "run again when it is back")


@dataclass(frozen=True)
class LoggedRun:
    name: str
    url: str
    model: str | None
    """The candidate, where the run is of a question-answer benchmark."""
    metrics: dict[str, float]
    averaged: str | None = None
    """The types of question that its average is of."""


def tracking_uri(runs: Path) -> str:
    """Return MLflow's URI. A relative SQLite path is in the project, not DVC's temporary copy."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "").strip() or f"{_SQLITE}{runs / 'mlflow.db'}"
    return f"{_SQLITE}{runs.parent / uri.removeprefix(_SQLITE)}" if uri.startswith(_SQLITE) else uri


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "skytally"


def prepare_mlflow() -> None:
    """Check that MLflow is installed, and set its environment before it is imported."""
    require("mlflow")
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def send_all(runs: Path) -> int:
    """Log the queued runs and return their number. Each stays queued until it is logged whole."""
    outbox, uri = Outbox(runs), tracking_uri(runs)
    if not outbox.waiting():
        return 0
    prepare_mlflow()
    remedy = f"it is kept in {outbox.folder}, so run `skytally log` when MLflow is back"
    # Queued experiments can finish together.
    with FileLock(outbox.folder / ".lock"):
        waiting = outbox.waiting()
        for folder in waiting:
            run = read_run(folder)
            with storage_errors(uri, "MLflow did not take the run", remedy):
                _send(run, folder / "artifacts", uri, runs)
            shutil.rmtree(folder)
            logger.info("Logged %r to %s", run.name, uri)
    return len(waiting)


def send_or_warn(runs: Path) -> None:
    try:
        send_all(runs)
    except SkyTallyError as error:
        logger.warning("%s", error)


def _send(run: Run, artifacts: Path, uri: str, runs: Path) -> None:
    import mlflow
    from mlflow.entities import Dataset as Input
    from mlflow.entities import DatasetInput, Metric, Param
    from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH

    # A server's artifact proxy is looked up through the global URI, whatever the client's is.
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient(uri)
    experiment = _experiment_id(client, runs / "artifacts" if uri.startswith(_SQLITE) else None)
    # An earlier try may have broken off halfway.
    begun = client.search_runs([experiment], f"tags.{_ID_TAG} = '{run.id}'")
    tags = run.tags | {_ID_TAG: run.id}
    start = run.time_ms - round(1000 * run.seconds)
    logged = begun[0] if begun else client.create_run(experiment, start, tags, run.name[:_LONGEST])
    if data := run.dataset:
        source = Input(
            data.name[:_LONGEST], data.digest[:32], "local", json.dumps({"uri": data.name})
        )
        client.log_inputs(logged.info.run_id, [DatasetInput(source)])
    client.log_batch(
        logged.info.run_id,
        [Metric(key, value, run.time_ms, step=0) for key, value in run.metrics.items()],
        [Param(key, value[:MAX_PARAM_VAL_LENGTH]) for key, value in run.params.items()],
    )
    client.log_artifacts(logged.info.run_id, str(artifacts))
    client.set_terminated(logged.info.run_id, end_time=run.time_ms)


def _experiment_id(client: "MlflowClient", artifacts: Path | None) -> str:
    name = experiment_name()
    if existing := client.get_experiment_by_name(name):
        if existing.lifecycle_stage == "deleted":  # MLflow keeps its name, and takes no run in it
            client.restore_experiment(existing.experiment_id)
        return str(existing.experiment_id)
    # Without the tag, the UI opens on its view of language-model traces.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, artifacts.as_uri() if artifacts else None, kind)


def runs_tagged(runs: Path, tag: str, value: str) -> list[LoggedRun]:
    """Return the finished runs that have this tag, sorted by name."""
    with storage_errors(uri := tracking_uri(runs), *_UNREACHABLE):
        client = _client(uri)
        if (experiment := client.get_experiment_by_name(experiment_name())) is None:
            return []
        query = f"tags.`{tag}` = '{value}' and attributes.status = 'FINISHED'"
        found = client.search_runs([experiment.experiment_id], query)
    return sorted((_logged_run(run, uri) for run in found), key=lambda run: run.name)


def amend_runs(
    runs: Path, tag: tuple[str, str], metrics: dict[str, float], tags: dict[str, str]
) -> int:
    """Add to each run that has this tag and value, and return how many there are."""
    if not _has_runs(runs):
        return 0
    remedy = "run `skytally audit` again when it is back"
    with storage_errors(uri := tracking_uri(runs), "MLflow did not take the audit", remedy):
        client = _client(uri)
        from mlflow.entities import Metric, RunTag

        experiment, now = client.get_experiment_by_name(experiment_name()), time.time_ns() // 10**6
        query = "tags.`{}` = '{}'".format(*tag)
        found = client.search_runs([experiment.experiment_id], query) if experiment else []
        for run in found:
            client.log_batch(
                run.info.run_id,
                [Metric(key, value, now, step=0) for key, value in metrics.items()],
                tags=[RunTag(key, value) for key, value in tags.items()],
            )
    return len(found)


def run_with_id(runs: Path, run_id: str) -> LoggedRun:
    with storage_errors(uri := tracking_uri(runs), *_UNREACHABLE):
        client = _client(uri)
        from mlflow.exceptions import MlflowException

        try:
            return _logged_run(client.get_run(run_id.strip().lower()), uri)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
        raise InputError(
            f"{uri}: has no run {run_id!r:.60}; copy the Run ID from its page in MLflow"
        )


def fetch_artifact(runs: Path, name: str, artifact: str, to: Path) -> Path | None:
    """Download a file of the latest run with this name, id or DVC experiment, if there is one."""
    if not _has_runs(runs):
        return None
    with storage_errors(uri := tracking_uri(runs), *_UNREACHABLE):
        client = _client(uri)
        import mlflow

        mlflow.set_tracking_uri(uri)
        # Not by a filter, whose language has no way to quote every name.
        logged: Any = mlflow.search_runs(experiment_names=[experiment_name()], output_format="list")
        for run in logged:
            if name in (run.info.run_name, run.info.run_id, run.data.tags.get(EXPERIMENT_TAG)):
                if artifact not in (file.path for file in client.list_artifacts(run.info.run_id)):
                    raise InputError(f"{name}: has no {artifact}; name a run that was scored")
                return Path(client.download_artifacts(run.info.run_id, artifact, str(to)))
    return None


def _has_runs(runs: Path) -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or (runs / "mlflow.db").exists()


def _client(uri: str) -> "MlflowClient":
    prepare_mlflow()
    from mlflow import MlflowClient

    return MlflowClient(uri)


def _logged_run(run: Any, uri: str) -> LoggedRun:
    ui = without_passwords(uri).rstrip("/") if uri.startswith("http") else _LOCAL_UI
    url = f"{ui}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    model, averaged = map(run.data.params.get, ("model", "averaged"))
    return LoggedRun(run.info.run_name, url, model, run.data.metrics, averaged)


def serve_ui(runs: Path, port: int) -> None:
    """Replace this process with MLflow's server, or log the URL if the runs are on a server."""
    uri = tracking_uri(runs)
    if uri.startswith(("http://", "https://")):
        logger.info("Open %s", uri)
        return
    if not _has_runs(runs):
        raise InputError(f"{runs}: no runs have been logged here; run `dvc repro` first")
    command, environment = server_command(runs, port)
    logger.info("Open http://127.0.0.1:%d, and press Ctrl-C here to stop", port)
    os.execve(command[0], command, environment)


def server_command(runs: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """Return the server's command and environment. The URI is in the latter, hidden from `ps`."""
    prepare_mlflow()
    store = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(runs),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Where `dvc repro` puts them with no server, so that both can log to one experiment.
    options += ["--no-serve-artifacts", "--default-artifact-root", (runs / "artifacts").as_uri()]
    return [sys.executable, "-m", "mlflow", "server", *options], os.environ | store
