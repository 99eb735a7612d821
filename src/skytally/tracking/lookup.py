"""Finished runs, read back from MLflow."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skytally.errors import InputError
from skytally.storage import storage_errors, without_passwords
from skytally.tracking.store import experiment_name, prepare_mlflow, tracking_uri

if TYPE_CHECKING:
    from mlflow import MlflowClient

_OWN_UI = "http://127.0.0.1:5000"
_AWAY = ("MLflow can't be read", "run again when it is back")


@dataclass(frozen=True)
class LoggedRun:
    name: str
    url: str
    model: str | None
    """The candidate, where the run is of a question-answer benchmark."""
    metrics: dict[str, float]


def runs_tagged(runs: Path, tag: str, value: str) -> list[LoggedRun]:
    with storage_errors(uri := tracking_uri(runs), *_AWAY):
        client = _client(uri)
        if (experiment := client.get_experiment_by_name(experiment_name())) is None:
            return []
        query = f"tags.`{tag}` = '{value}' and attributes.status = 'FINISHED'"
        found = client.search_runs([experiment.experiment_id], query)
    return sorted((_logged(one, uri) for one in found), key=lambda one: one.name)


def run_with_id(runs: Path, run_id: str) -> LoggedRun:
    with storage_errors(uri := tracking_uri(runs), *_AWAY):
        client = _client(uri)
        from mlflow.exceptions import MlflowException

        try:
            return _logged(client.get_run(run_id.strip().lower()), uri)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
        raise InputError(
            f"{uri}: has no run {run_id!r:.60}; copy the Run ID from its page in MLflow"
        )


def _client(uri: str) -> "MlflowClient":
    prepare_mlflow()
    from mlflow import MlflowClient

    return MlflowClient(uri)


def _logged(run: Any, uri: str) -> LoggedRun:
    ui = without_passwords(uri).rstrip("/") if uri.startswith("http") else _OWN_UI
    url = f"{ui}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    return LoggedRun(run.info.run_name, url, run.data.params.get("model"), run.data.metrics)
