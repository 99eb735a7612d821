"""What `skytally up` and `down` run, with a real server and workers."""

import os
import re
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import psutil
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate
from prefect.client.schemas.schedules import RRuleSchedule

from skytally.flows.processes import Processes
from skytally.flows.tasks import PAID_API_LIMIT
from tests.chat_server import serving
from tests.pipeline.project import set_params
from tests.pipeline.team import IMPORT_PATH, free_port, new_team
from tests.pipeline.watch.harbour import SETTINGS, fly, ground, write_basins


def services(team, *arguments, **variables):
    quick = {
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "1",
    }
    return subprocess.run(
        [sys.executable, "-m", "skytally", *map(str, arguments)],
        env=os.environ | team.variables | {"PYTHONPATH": IMPORT_PATH} | quick | variables,
        capture_output=True,
        text=True,
    )


def eventually(get):
    deadline = time.monotonic() + 300
    while not (found := get()) and time.monotonic() < deadline:
        time.sleep(1)
    return found


def test_a_scheduled_night_reaches_mlflow_and_the_webhook_and_a_restart_blocks_nothing(tmp_path):
    team, prefect, mlflow = new_team(tmp_path), free_port(), free_port()
    fly((drop := tmp_path / "drop") / "2026-05-01.tif", ground(3, 2))
    (drop / "2026-05-01-b.tif").write_bytes(b"II*\0")
    write_basins(team.project / "data/basins.gpkg")
    rule = {"label": "ship", "zone": "North basin", "above": 2}
    set_params(team.project, SETTINGS | {"precision": "fp32", "alerts.rules": [rule]})
    processes = Processes(team.project / "runs/services")
    with serving() as hook, SyncPrefectClient(f"http://127.0.0.1:{prefect}/api") as client:

        def up():
            ports = "--prefect-port", prefect, "--mlflow-port", mlflow
            told = {"SKYTALLY_SOURCE": str(drop), "SKYTALLY_WEBHOOK": f"{hook.url}/secret"}
            assert (started := services(team, "up", *ports, **told)).returncode == 0, started.stderr

        try:
            up()
            deployed = {client.read_flow(d.flow_id).name: d for d in client.read_deployments()}
            assert {name: one.work_pool_name for name, one in deployed.items()} == {
                "recognition": "skytally-gpu",
                "qa-benchmark": "skytally-gpu",
                "qa-dataset": "skytally-cpu",
            }
            assert all(one.schedules[0].schedule.cron for one in deployed.values())
            for pool in ("skytally-gpu", "skytally-cpu"):
                assert len(client.read_workers_for_work_pool(pool)) == 1

            limit = GlobalConcurrencyLimitCreate(name=PAID_API_LIMIT, limit=1)
            client.create_global_concurrency_limit(limit)
            client.increment_concurrency_slots_with_lease([PAID_API_LIMIT], 1, "concurrency", 600)
            assert list(team.project.glob("runs/prefect/concurrency_leases/*-*.json"))
            (server := processes.running()["prefect"]).kill()
            server.wait(10)
            up()
            assert client.read_global_concurrency_limit_by_name(PAID_API_LIMIT).active_slots == 0

            soon = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() + 5))
            once = RRuleSchedule(rrule=f"DTSTART:{soon}\nRRULE:FREQ=DAILY;COUNT=1")
            client.create_deployment_schedules(deployed["recognition"].id, [(once, True)])
            (run,) = eventually(lambda: [r for r in client.read_flow_runs() if r.state.is_final()])
            assert (run.state_name, run.auto_scheduled) == ("Completed", True)
            (page,) = [one.data for one in client.read_artifacts() if one.key == "recognition"]
            assert "| 2026-05-01 | 5 (partial) | 3 | 2 |" in page
            (aside,) = [line for line in page.splitlines() if "drop/2026-05-01-b.tif: " in line]
            assert "workspaces" not in aside

            (alert,) = eventually(lambda: hook.requests)
            assert alert["text"] == "drop: ship in North basin on 2026-05-01: 3, more than 2"
            wrong = {"overrides": {'a"\n<b>': 1}}
            client.create_flow_run_from_deployment(deployed["qa-dataset"].id, parameters=wrong)
            (failure,) = eventually(lambda: hook.requests[1:])
            assert failure["text"].startswith("qa-dataset failed: ")
            assert 'a" &lt;b>' in failure["text"]

            get = f"http://127.0.0.1:{mlflow}/api/2.0/mlflow/runs/get?run_id="
            with urlopen(get + re.search(r"/runs/(\w{32})", page)[1]) as reply:
                logged = reply.read().decode()
            assert f"127.0.0.1:{prefect}/runs/flow-run/{run.id}" in logged
            assert "new.ship.North basin" in logged
            assert f"drop {time.strftime('%Y-%m-%d', time.gmtime())}, imagery of 2026-05" in logged
            ours = processes.running().values()
            family = [one for top in ours for one in (top, *top.children(recursive=True))]
            sockets = [one for process in family for one in process.net_connections()]
            assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
        finally:
            stopped = services(team, "down")
    assert stopped.stdout == "Stopped: mlflow, gpu-worker-0, cpu-worker, prefect\n"
    assert [one for one in family if one.is_running() and one.status() != "zombie"] == []
    assert not any("/secret" in log.read_text() for log in team.project.glob("runs/services/*.log"))


def test_a_port_in_use_is_refused_and_its_owner_left_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        refused = services(new_team(tmp_path), "up", "--prefect-port", theirs.getsockname()[1])
    assert refused.returncode == 2
    assert "--prefect-port" in refused.stderr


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
