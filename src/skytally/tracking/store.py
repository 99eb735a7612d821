"""Where MLflow keeps runs, and logging them there."""

import logging
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from skytally.errors import InputError, SkyTallyError
from skytally.storage import storage_errors
from skytally.tracking.outbox import Outbox, Run, read_run

if TYPE_CHECKING:
    from mlflow import MlflowClient

_ID_TAG = "skytally_id"
_SQLITE = "sqlite:///"
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own defaults wait four minutes for a server that is down. The outbox can wait longer.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}

logger = logging.getLogger(__name__)


def tracking_uri(runs: Path) -> str:
    """A relative SQLite file is in the project, not in the temporary copy of an experiment."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "").strip() or f"{_SQLITE}{runs / 'mlflow.db'}"
    return f"{_SQLITE}{runs.parent / uri.removeprefix(_SQLITE)}" if uri.startswith(_SQLITE) else uri


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "skytally"


def prepare_mlflow() -> None:
    if find_spec("mlflow") is None:
        raise InputError('MLflow is not installed; add it with `pip install ".[pipeline]"`')
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def send_all(runs: Path) -> int:
    """Log the runs that wait, and say how many. One leaves the outbox only when it is whole."""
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
    from mlflow.entities import Metric, Param
    from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH

    # A server's artifact proxy is looked up through the global URI, whatever the client's is.
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient(uri)
    experiment = _experiment(client, runs / "artifacts" if uri.startswith(_SQLITE) else None)
    # An earlier try may have broken off halfway.
    begun = client.search_runs([experiment], f"tags.{_ID_TAG} = '{run.id}'")
    tags = run.tags | {_ID_TAG: run.id}
    logged = begun[0] if begun else client.create_run(experiment, run.time_ms, tags, run.name)
    client.log_batch(
        logged.info.run_id,
        [Metric(key, value, run.time_ms, step=0) for key, value in run.metrics.items()],
        [Param(key, value[:MAX_PARAM_VAL_LENGTH]) for key, value in run.params.items()],
    )
    client.log_artifacts(logged.info.run_id, str(artifacts))
    client.set_terminated(logged.info.run_id, end_time=run.time_ms)


def _experiment(client: "MlflowClient", artifacts: Path | None) -> str:
    name = experiment_name()
    if existing := client.get_experiment_by_name(name):
        if existing.lifecycle_stage == "deleted":  # MLflow keeps its name, and takes no run in it
            client.restore_experiment(existing.experiment_id)
        return str(existing.experiment_id)
    # Without the tag, the UI opens on its view of language-model traces.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, artifacts.as_uri() if artifacts else None, kind)
