"""What `make up` and `make down` run, with a real server and workers."""

import os
import shutil
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import psutil
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.schedules import RRuleSchedule

from flows.processes import Processes
from tests.pipeline.project import ROOT
from tests.pipeline.team import IMPORT_PATH, free_port, new_team


def services(team, *arguments):
    own = {"PYTHONPATH": IMPORT_PATH, "SKYTALLY_SOURCE": str(team.source)}
    quick = {
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "1",
    }
    return subprocess.run(
        [sys.executable, "-m", "flows.services", *map(str, arguments)],
        env=os.environ | team.variables | own | quick,
        capture_output=True,
        text=True,
    )


def test_a_scheduled_run_is_picked_up_and_all_is_stopped_afterwards(tmp_path):
    team, prefect, mlflow = new_team(tmp_path), free_port(), free_port()
    shutil.copytree(ROOT / "flows", team.project / "flows")
    for name in ("prefect.yaml", "prefect.toml"):
        shutil.copy(ROOT / name, team.project)
    try:
        started = services(team, "up", "--prefect-port", prefect, "--mlflow-port", mlflow)
        assert started.returncode == 0, started.stderr
        ours = Processes(team.project / "runs/services").running().values()
        with SyncPrefectClient(f"http://127.0.0.1:{prefect}/api") as client:
            deployed = {
                client.read_flow(one.flow_id).name: one for one in client.read_deployments()
            }
            assert {name: one.work_pool_name for name, one in deployed.items()} == {
                "recognition": "skytally-gpu",
                "qa-benchmark": "skytally-gpu",
                "qa-dataset": "skytally-cpu",
            }
            assert all(one.schedules[0].schedule.cron for one in deployed.values())

            soon = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() + 8))
            once = RRuleSchedule(rrule=f"DTSTART:{soon}\nRRULE:FREQ=DAILY;COUNT=1")
            client.create_deployment_schedules(deployed["recognition"].id, [(once, True)])
            deadline, ended = time.monotonic() + 300, []
            while not ended and time.monotonic() < deadline:
                time.sleep(1)
                ended = [run for run in client.read_flow_runs() if run.state.is_final()]
            assert [(run.state_name, run.auto_scheduled) for run in ended] == [("Completed", True)]
            (page,) = [one.data for one in client.read_artifacts() if one.key == "recognition"]

        logged = page.partition("/runs/")[2][:32]
        with urlopen(f"http://127.0.0.1:{mlflow}/api/2.0/mlflow/runs/get?run_id={logged}") as reply:
            assert f"127.0.0.1:{prefect}/runs/flow-run/{ended[0].id}" in reply.read().decode()
        family = [one for top in ours for one in (top, *top.children(recursive=True))]
        sockets = [one for process in family for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    finally:
        stopped = services(team, "down")
    assert stopped.stdout == "Stopped: prefect, mlflow, gpu-worker-0, cpu-worker\n"
    assert [one for one in family if one.is_running() and one.status() != "zombie"] == []


def test_a_port_in_use_is_refused_and_its_owner_left_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        refused = services(new_team(tmp_path), "up", "--prefect-port", theirs.getsockname()[1])
    assert refused.returncode == 2
    assert "PREFECT_PORT" in refused.stderr


def test_a_process_that_only_has_our_number_is_not_ours(tmp_path):
    processes = Processes(tmp_path)
    processes.start("ours", ["sleep", "60"], os.environ)
    (ours,) = processes.running().values()
    record = tmp_path / "processes.json"
    noted = record.read_text()
    time.sleep(0.05)
    with subprocess.Popen(["sleep", "60"]) as theirs:
        record.write_text(noted.replace(f"[{ours.pid},", f"[{theirs.pid},"))
        assert processes.stop_all() == []
        assert theirs.poll() is None
        theirs.kill()
    record.write_text(noted)
    assert processes.stop_all() == ["ours"]
    assert not psutil.pid_exists(ours.pid)
