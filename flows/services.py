"""`make up` and `make down`: Prefect's server, its workers and MLflow's server, on 127.0.0.1."""

import argparse
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from flows.processes import Processes
from skytally.core.errors import RUN_STOPPED, InputError, SkyTallyError
from skytally.core.files import prepare_folder
from skytally.core.storage import without_passwords
from skytally.integrations.tracking import server_command, tracking_uri
from skytally.pipeline.workspace import find_project

GPU_POOL, CPU_POOL = "skytally-gpu", "skytally-cpu"
_HOST = "127.0.0.1"
_PREFECT = (sys.executable, "-m", "prefect", "--no-prompt")
_SECONDS_TO_START = 180


def up(project: Path, processes: Processes, prefect_port: int, mlflow_port: int) -> None:
    runs, api = project / "runs", f"http://{_HOST}:{prefect_port}/api"
    mlflow = tracking_uri(runs)
    environment = os.environ | {
        "SKYTALLY_PROJECT": str(project),
        "PREFECT_HOME": str(runs / "prefect"),
        "PREFECT_API_URL": api,
        "PREFECT_UI_URL": api.removesuffix("/api"),
        "DO_NOT_TRACK": "1",
        "PYTHONUNBUFFERED": "1",
    }
    server = [*_PREFECT, "server", "start", "--host", _HOST, "--port", str(prefect_port)]
    servers = {"prefect": (server, environment, prefect_port, "/api/health")}
    if not mlflow.startswith(("http://", "https://")):
        servers["mlflow"] = (*server_command(runs, mlflow_port), mlflow_port, "/health")
        mlflow = f"http://{_HOST}:{mlflow_port}"

    for name, (_, _, port, _) in servers.items():
        _refuse_if_taken(name, port)
    for name, (command, variables, _, _) in servers.items():
        processes.start(name, command, variables)
    for name, (_, _, port, health) in servers.items():
        _wait_for(name, f"http://{_HOST}:{port}{health}", processes)

    for pool in (GPU_POOL, CPU_POOL):
        _prefect(["work-pool", "create", pool, "--type", "process", "--overwrite"], environment)
    _prefect(["deploy", "--all"], environment)
    for name, (pool, gpu) in _workers().items():
        worker = [*_PREFECT, "worker", "start", "--pool", pool, "--name", name, "--limit", "1"]
        own = {"MLFLOW_TRACKING_URI": mlflow, "CUDA_VISIBLE_DEVICES": gpu}
        processes.start(name, worker, environment | own)
    print(f"Prefect: {api.removesuffix('/api')}\nMLflow: {without_passwords(mlflow)}")
    print(f"Logs: {processes.log_of('*')}\nFor the `prefect` command: export PREFECT_API_URL={api}")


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
        remedy = f"name another, as in `make up {name.upper()}_PORT=5001`"
        raise InputError(f"port {port} can't be used ({error}); {remedy}") from None


def _wait_for(name: str, url: str, processes: Processes) -> None:
    deadline, direct = time.monotonic() + _SECONDS_TO_START, build_opener(ProxyHandler({}))
    while name in processes.running() and time.monotonic() < deadline:
        with suppress(OSError), direct.open(url, timeout=5):
            return
        time.sleep(0.3)
    raise InputError(f"{name}'s server did not start; see {processes.log_of(name)}")


def _prefect(arguments: list[str], environment: dict[str, str]) -> None:
    done = subprocess.run([*_PREFECT, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-300:]
        raise InputError(f"`prefect {' '.join(arguments)}` failed ({said}); check prefect.yaml")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("up", "down"))
    parser.add_argument("--prefect-port", type=int, default=4200)
    parser.add_argument("--mlflow-port", type=int, default=5000)
    args = parser.parse_args()
    os.chdir(project := find_project())
    prepare_folder(folder := project / "runs/services")
    processes = Processes(folder)
    if args.action == "down":
        print(f"Stopped: {', '.join(processes.stop_all()) or 'nothing, as nothing was up'}")
    elif running := processes.running():
        print(f"Already up: {', '.join(running)}. To start anew, run `make down` first.")
    else:
        try:
            up(project, processes, args.prefect_port, args.mlflow_port)
        except BaseException:
            processes.stop_all()
            raise
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SkyTallyError as refusal:
        print(f"skytally: error: {refusal}", file=sys.stderr)
        sys.exit(RUN_STOPPED)
