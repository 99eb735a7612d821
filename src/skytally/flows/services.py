"""`skytally up` and `down`: Prefect's server, its workers and MLflow's server, on 127.0.0.1."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from skytally.core.errors import InputError
from skytally.core.files import prepare_folder
from skytally.core.storage import without_passwords
from skytally.flows.processes import Processes
from skytally.integrations.tracking import server_command, tracking_uri
from skytally.pipeline.project import find_project

GPU_POOL, CPU_POOL = "skytally-gpu", "skytally-cpu"
_HOST = "127.0.0.1"
_PREFECT = (sys.executable, "-m", "prefect", "--no-prompt")
_SECONDS_TO_START = 180

logger = logging.getLogger(__name__)


def up(prefect_port: int, mlflow_port: int) -> None:
    """Start those that are not running, and register the deployments and automations."""
    os.chdir(project := find_project())
    before = (processes := _processes(project)).running()
    try:
        _start(project, processes, prefect_port, mlflow_port)
    except BaseException:
        if not before:
            processes.stop_all()
        raise


def down() -> None:
    stopped = _processes(find_project()).stop_all()
    logger.info("Stopped: %s", ", ".join(stopped) or "nothing, as nothing was up")


def _processes(project: Path) -> Processes:
    prepare_folder(folder := project / "runs/services")
    return Processes(folder)


def _start(project: Path, processes: Processes, prefect_port: int, mlflow_port: int) -> None:
    runs, api = project / "runs", f"http://{_HOST}:{prefect_port}/api"
    mlflow, running = tracking_uri(runs), processes.running()
    # Prefect reads these when it is imported.
    os.environ |= {
        "SKYTALLY_PROJECT": str(project),
        "PREFECT_HOME": str(runs / "prefect"),
        "PREFECT_API_URL": api,
        "PREFECT_UI_URL": api.removesuffix("/api"),
        "DO_NOT_TRACK": "1",
        "PYTHONUNBUFFERED": "1",
    }
    from skytally.flows.alerts import WEBHOOK, check_webhook, register_automations
    from skytally.flows.tasks import free_the_paid_slot

    # The address is a secret, which only the server's encrypted block needs.
    check_webhook(webhook := os.environ.pop(WEBHOOK, "").strip())
    environment = dict(os.environ)
    server = [*_PREFECT, "server", "start", "--host", _HOST, "--port", str(prefect_port)]
    servers = {"prefect": (server, environment, prefect_port, "/api/health")}
    if not mlflow.startswith(("http://", "https://")):
        servers["mlflow"] = (*server_command(runs, mlflow_port), mlflow_port, "/health")
        mlflow = f"http://{_HOST}:{mlflow_port}"

    due = {name: server for name, server in servers.items() if name not in running}
    for name, (_, _, port, _) in due.items():
        _refuse_if_taken(name, port)
    for name, (command, variables, _, _) in due.items():
        processes.start(name, command, variables)
    for name, (_, _, port, health) in servers.items():
        _wait_for(name, partial(_answers, f"http://{_HOST}:{port}{health}"), processes)

    if "prefect" in due:
        free_the_paid_slot()
    _create_pools()
    _prefect(["deploy", "--all"], environment)
    if webhook or "prefect" in due:
        register_automations(webhook)
    _start_workers(processes, environment | {"MLFLOW_TRACKING_URI": mlflow})
    if running:
        logger.info("Already up: %s. To start them anew, run `skytally down`.", ", ".join(running))
    logger.info("Prefect: %s", api.removesuffix("/api"))
    logger.info("MLflow: %s", without_passwords(mlflow))
    logger.info("Logs: %s", processes.log_of("*"))
    logger.info("For the `prefect` command: export PREFECT_API_URL=%s", api)


def _create_pools() -> None:
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for name in (GPU_POOL, CPU_POOL):
            pool = WorkPoolCreate(name=name, type="process", base_job_template=template)
            client.create_work_pool(pool, overwrite=True)


def _start_workers(processes: Processes, environment: dict[str, str]) -> None:
    """Return once each is known to the server. One that can't reach it at its start gives up."""
    running, now = processes.running(), datetime.now(UTC)
    due = {name: worker for name, worker in _workers().items() if name not in running}
    for name, (pool, gpu) in due.items():
        worker = [*_PREFECT, "worker", "start", "--pool", pool, "--name", name, "--limit", "1"]
        processes.start(name, worker, environment | {"CUDA_VISIBLE_DEVICES": gpu})
    for name, (pool, _) in due.items():
        _wait_for(name, partial(_has_reported, name, pool, now), processes)


def _has_reported(name: str, pool: str, since: datetime) -> bool:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        workers = client.read_workers_for_work_pool(pool)
    beats = [worker.last_heartbeat_time for worker in workers if worker.name == name]
    return any(beat and beat >= since for beat in beats)


def _workers() -> dict[str, tuple[str, str]]:
    """Each one's pool, and the GPU that it sees. With no GPU, that pool's worker uses the CPU."""
    import torch

    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",")[:count] if visible else list(map(str, range(count)))) or [""]
    on_gpus = {f"gpu-worker-{index}": (GPU_POOL, gpu) for index, gpu in enumerate(gpus)}
    return on_gpus | {"cpu-worker": (CPU_POOL, "")}


def _refuse_if_taken(name: str, port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        remedy = f"name another, as in `skytally up --{name}-port 5001`"
        raise InputError(f"port {port} can't be used ({error}); {remedy}") from None


def _answers(url: str) -> bool:
    with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=5):
        return True
    return False


def _wait_for(name: str, is_ready: Callable[[], bool], processes: Processes) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while name in processes.running() and time.monotonic() < deadline:
        if is_ready():
            return
        time.sleep(0.3)
    raise InputError(f"{name} did not start; see {processes.log_of(name)}")


def _prefect(arguments: list[str], environment: dict[str, str]) -> None:
    done = subprocess.run([*_PREFECT, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-300:]
        raise InputError(f"`prefect {' '.join(arguments)}` failed ({said}); check prefect.yaml")
