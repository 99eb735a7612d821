import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest
from mlflow import MlflowClient

from skytally.cli.main import main
from skytally.integrations.tracking import Outbox, Run, tracking_uri


@pytest.fixture
def outbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outbox = Outbox(tmp_path / "runs")
    run = Run(name="kept", params={"long": "x" * 7000}, metrics={"box_f1": 46.5}, tags={})
    with outbox.adding(run) as artifacts:
        (artifacts / "per_class.csv").write_text("label\n")
    return outbox


def the_only_run(uri):
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("skytally").experiment_id])
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"box_f1": 46.5})
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["per_class.csv"]
    return run


@contextmanager
def ui(port):
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
    command = [sys.executable, "-m", "skytally", "ui", "--port", str(port)]
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=120):
                    break
                time.sleep(0.3)
            assert server.poll() is None
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_a_run_waits_while_the_server_is_down_and_is_logged_later(outbox, monkeypatch, capsys):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter22@127.0.0.1:{port}")
    assert main(["log"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "skytally log" in line
    assert "hunter22" not in line
    assert len(outbox.waiting()) == 1

    (outbox.folder.parent / "mlflow.db").touch()
    with ui(port):
        assert main(["log"]) == 0
        assert the_only_run(f"http://127.0.0.1:{port}").info.run_name == "kept"
    assert outbox.waiting() == []


def test_a_try_that_broke_off_halfway_is_completed_and_not_doubled(outbox, tmp_path):
    blocked = tmp_path / "runs/artifacts"
    blocked.write_text("a file where the artifacts should go")
    assert main(["log"]) == 2
    blocked.unlink()
    # Nor does an experiment that was deleted in the UI block later runs.
    client = MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")
    client.delete_experiment(client.get_experiment_by_name("skytally").experiment_id)
    assert main(["log"]) == 0
    the_only_run(f"sqlite:///{tmp_path}/runs/mlflow.db")


@pytest.mark.parametrize("path", ["mlflow.db", "/project/mlflow.db"])
def test_a_sqlite_file_is_found_from_the_project_and_not_from_its_copy(monkeypatch, path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")
    assert tracking_uri(Path("/project/runs")) == "sqlite:////project/mlflow.db"


def test_a_run_holds_no_secret_of_a_url(outbox):
    url = "https://host/counts.json?sig=SECRET"
    run = Run(name=url, params={"instruction.counts": url}, metrics={}, tags={"note": url})
    with outbox.adding(run) as artifacts:
        (artifacts / "params.yaml").write_text(f"counts: {url}\n")
    stored = [path.read_text() for path in outbox.waiting()[-1].rglob("*.*")]
    assert len(stored) == 2
    assert all("host/counts.json" in text and "SECRET" not in text for text in stored)


def test_a_run_whose_artifacts_were_not_all_kept_never_shows(outbox):
    run = Run(name="cut short", params={}, metrics={}, tags={})
    with pytest.raises(KeyboardInterrupt), outbox.adding(run):
        raise KeyboardInterrupt
    assert len(list(outbox.folder.iterdir())) == 1


def test_the_ui_says_when_there_is_nothing_to_show(outbox, capsys):
    assert main(["ui"]) == 2
    assert "run `dvc repro` first" in capsys.readouterr().err
