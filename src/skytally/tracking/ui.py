"""MLflow's UI, on the store that the pipeline logs to."""

import logging
import os
import sys
from pathlib import Path

from skytally.errors import InputError
from skytally.tracking.store import prepare_mlflow, tracking_uri

logger = logging.getLogger(__name__)


def serve_ui(runs: Path, port: int) -> None:
    """Become the server, unless the runs are on one already."""
    uri = tracking_uri(runs)
    if uri.startswith(("http://", "https://")):
        logger.info("Open %s", uri)
        return
    if not os.environ.get("MLFLOW_TRACKING_URI") and not (runs / "mlflow.db").exists():
        raise InputError(f"{runs}: no runs have been logged here; run `dvc repro` first")
    command, environment = server_command(runs, port)
    logger.info("Open http://127.0.0.1:%d, and press Ctrl-C here to stop", port)
    os.execve(command[0], command, environment)


def server_command(runs: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """With its environment, where a database's password does not show in a list of processes."""
    prepare_mlflow()
    store = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(runs),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Where `dvc repro` puts them with no server, so that both can log to one experiment.
    options += ["--no-serve-artifacts", "--default-artifact-root", (runs / "artifacts").as_uri()]
    return [sys.executable, "-m", "mlflow", "server", *options], os.environ | store
