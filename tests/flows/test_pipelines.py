"""The flows, with a real Prefect server, DVC, Dask, MLflow and S3 server."""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest
from dvc.config import Config
from mlflow import MlflowClient
from PIL import Image
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, LogFilter
from prefect.client.schemas.sorting import TaskRunSort
from prefect.logging.handlers import APILogHandler
from prefect.testing.utilities import prefect_test_harness
from rasterio.transform import from_origin

import skytally
from skytally.cli.main import main
from skytally.flows import tasks
from skytally.flows.pipelines import qa_benchmark, qa_dataset, recognition
from skytally.integrations.tracking import server_command
from tests.chat_server import completion
from tests.fakes import scene
from tests.pipeline.bucket import object_store
from tests.pipeline.project import load, set_params
from tests.pipeline.team import dask_cluster, files_in, free_port, listening, new_team
from tests.qa.test_describe import answering
from tests.rasters import UTM, painted, write_scene
from tests.stand_ins import stand_ins

DROP = "s3://team/drop"


@pytest.fixture(scope="module", autouse=True)
def prefect_server():
    with pytest.MonkeyPatch.context() as monkeypatch, prefect_test_harness(120):
        monkeypatch.setattr(tasks, "RETRY_DELAYS", [0.1, 0.1])
        yield


@pytest.fixture
def team(tmp_path, monkeypatch):
    return new_team(tmp_path / "team").enter(monkeypatch)


class Ran:
    def __init__(self, flow, **parameters):
        parameters["overrides"] = {"precision": "fp32", **parameters.get("overrides", {})}
        self.state = flow(**parameters, return_state=True)
        self.id = self.state.state_details.flow_run_id
        self.mine = {"any_": [self.id]}
        with get_client(sync_client=True) as client:
            found = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id=self.mine))
        (artifact,) = [one for one in found if one.type == "markdown"]
        self.page = artifact.data
        self.workspace = Path(self.page.rpartition("Workspace: ")[2].strip().replace("\\", ""))

    def succeeded(self):
        assert self.state.is_completed(), self.state.message
        return self

    def tasks(self, last):
        """Each one's number of tries. The server hears of tasks a little later."""
        for _ in range(100):
            with get_client(sync_client=True) as client:
                found = client.read_task_runs(
                    flow_run_filter=FlowRunFilter(id=self.mine),
                    sort=TaskRunSort.EXPECTED_START_TIME_ASC,
                )
            if any(task.name == last and task.state.is_final() for task in found):
                break
            time.sleep(0.2)
        return {task.name: task.run_count for task in found}

    @property
    def log(self):
        APILogHandler().flush()
        with get_client(sync_client=True) as client:
            return "\n".join(
                one.message for one in client.read_logs(LogFilter(flow_run_id=self.mine))
            )

    def logged(self, team):
        mlflow = MlflowClient(f"sqlite:///{team.project}/runs/mlflow.db")
        return [mlflow.get_run(one) for one in re.findall(r"/runs/([0-9a-f]{32})", self.page)]


def test_from_a_bucket_over_dask_to_mlflow_night_after_night(team, models, tmp_path, monkeypatch):
    settings = (team.project / "params.yaml").read_bytes()
    with Config(str(team.project / ".dvc")).edit() as config:
        config["core"]["remote"], config["remote"]["store"] = "store", {"url": "s3://team/dvc"}
    team.add_images(6)
    overrides = {"match.vote_threshold": 0.4}
    skytally.detect(
        team.source / "images",
        classes="car, ship, tree",
        params=skytally.load_params(overrides=overrides),
        out=tmp_path / "detected",
    )
    monkeypatch.setenv("SKYTALLY_CACHE", "s3://team/cache")
    night = {"source": DROP, "overrides": overrides}

    with object_store(monkeypatch) as store:
        store.files.put(f"{team.source}/", "team/drop/", recursive=True)
        with dask_cluster(2, SKYTALLY_CACHE="s3://team/cache") as cluster:
            first = Ran(recognition, dask_scheduler=cluster.scheduler_address, **night).succeeded()
            workers = {worker.pid for worker in cluster.workers.values()}
        assert sorted(process for process, _ in team.calls("load")) == sorted(workers)
        assert len({image for _, image in team.calls("encode")}) == 8
        assert len(team.calls("encode")) == len(store.files.find("team/cache/v1/features"))
        for kind in ("encode", "embed"):
            assert {process for process, _ in team.calls(kind)} <= workers
        results = files_in(first.workspace / "results/match")
        (tmp_path / "detected/sources.json").unlink()
        shutil.rmtree(tmp_path / "detected/.skytally")
        assert files_in(tmp_path / "detected").items() <= results.items()
        assert list(first.tasks("mlflow")) == [
            *("sync", "code", "check", "precision", "count", "learn", "propose", "embed", "match"),
            *("evaluate", "series", "track", "keep", "alerts", "ledger", "mlflow"),
        ]
        encoded = re.findall(r"\| (?:learn|propose) \| done .* (\d+) \|", first.page)
        assert sum(map(int, encoded)) == len(team.calls("encode"))
        assert re.search(r"Device: (cpu|cuda)", first.log)
        assert "a.png: 2 car, 1 ship" in first.log
        assert "| check | gate passed |" in first.page
        assert "| box_f1 | 100 |" in first.page
        (baseline,) = first.logged(team)
        assert str(first.id) in baseline.data.tags["mlflow.note.content"]
        assert baseline.data.params["match.vote_threshold"] == "0.4"
        assert (team.project / "params.yaml").read_bytes() == settings

        team.forget_calls()
        same = Ran(recognition, baseline=baseline.info.run_id, **night).succeeded()
        # `code` also looks again when Python has compiled a module since.
        assert len(re.findall(r"^\| (?!code)\w+ \| unchanged", same.page, re.MULTILINE)) == 8
        assert "Within the margins" in same.page
        assert same.logged(team)[0].info.run_id == baseline.info.run_id

        Image.fromarray(late := scene("blue", "blue", "blue")).save(tmp_path / "late.png")
        store.files.put(str(tmp_path / "late.png"), "team/drop/tuesday/late.png")
        labels = load(team.source / "labels.json")
        labels["annotations"][0]["bbox"] = [120, 10, 10, 10]
        store.files.pipe("team/drop/labels.json", json.dumps(labels).encode())
        worse = Ran(recognition, baseline=baseline.info.run_id, **night)
        assert {image for _, image in team.calls("encode")} == {str(zlib.crc32(late.tobytes()))}
        assert worse.state.is_failed()
        assert "box_f1 went from 100 to 83.3" in worse.state.message
        counts = Path(worse.logged(team)[0].info.artifact_uri.removeprefix("file://"), "counts.csv")
        rows = [row[:4] for row in csv.reader(counts.read_text().splitlines())]
        assert ["tuesday__late.png", "ship", "3", "ok"] in rows

        shutil.rmtree(team.project / ".dvc/cache")
        assert main(["restore", str(first.id), "--to", str(tmp_path / "restored")]) == 0
        del results[".skytally/objects.json.json"]  # DVC keeps no record of outputs
        assert files_in(tmp_path / "restored/results/match") == results
        (tmp_path / "restored/data/dates.json").unlink()
        assert files_in(tmp_path / "restored/data") == files_in(team.source)


def test_a_failed_gate_fails_the_flow_with_its_reason_and_is_not_retried(team):
    (team.source / "images/<b>[x](y).png").write_text("no image")
    ran = Ran(recognition, source=str(team.source))
    assert ran.state.is_failed()
    assert f"{team.source}/images/<b>[x](y).png fails to open" in ran.state.message
    assert Path(ran.state.message.rpartition(" see ")[2]).is_file()
    assert ran.tasks("check") == {"sync": 1, "code": 1, "check": 1}
    assert "| check | gate failed |" in ran.page
    assert r"\<b\>\[x\](y).png" in ran.page
    assert team.calls("encode") == []


def test_a_baseline_that_lacks_the_metric_is_refused_before_any_stage(team):
    (team.project / "runs").mkdir()
    mlflow = MlflowClient(f"sqlite:///{team.project}/runs/mlflow.db")
    baseline = mlflow.create_run("0").info.run_id
    ran = Ran(recognition, source=str(team.source), baseline=baseline, profile="fast")
    assert "the baseline has no metric 'box_f1'" in ran.state.message
    assert not (ran.workspace / "data").exists()


def test_a_killed_stage_is_retried_and_a_run_waits_for_mlflow(team, monkeypatch):
    monkeypatch.setenv("DIE_AT", "2")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    port = free_port()
    server = server_command(team.project / "runs", port)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    away = Ran(recognition, source=str(team.source))
    assert away.state.is_failed()
    assert "MLflow did not take the run" in away.state.message
    tries = away.tasks("mlflow")
    assert (tries["learn"], tries["keep"], tries["mlflow"]) == (2, 1, 3)

    with listening(port, *server):
        back = Ran(recognition, source=str(team.source)).succeeded()
    (logged,) = back.logged(team)
    assert logged.data.tags["prefect.flow_run_id"] == str(away.id)
    assert f"http://127.0.0.1:{port}/#/experiments/" in back.page
    assert len(team.calls("encode")) == len(files_in(team.home / "cache/v1/features")) + 1


def test_the_question_flows_share_their_replies_and_take_turns_at_the_api(team, server):
    describing = answering()
    server.answer = lambda body: describing(body) if "response_format" in body else completion("No")
    settings = {"describe.model": "openai:seer", "answer.candidates": ["openai:seer", "skytally"]}
    night = {"source": str(team.source), "overrides": settings | {"judge.kind": "rules"}}

    dry = Ran(qa_dataset, dry_run=True, **night).succeeded()
    assert "| qa-describe | about 6 | yes |" in dry.page
    assert server.requests == []

    seen_with_a_slot, reply, client = [], server.answer, get_client(sync_client=True)

    def answer(body):
        limit = client.read_global_concurrency_limit_by_name(tasks.PAID_API_LIMIT)
        seen_with_a_slot.append((limit.limit, limit.active_slots))
        return reply(body)

    server.answer = answer
    made = Ran(qa_dataset, **night).succeeded()
    # Both images get one caption, so the two steps that build on it are asked once.
    assert len(server.requests) == 4
    assert made.logged(team)[0].data.metrics["images"] == 2
    assert made.page.count("gate passed") == 2

    dry = Ran(qa_benchmark, dry_run=True, **night).succeeded()
    scored = Ran(qa_benchmark, **night).succeeded()
    assert "| qa-describe | 0 | yes |" in dry.page
    # The further calls are SkyTally's own, to scout and to sweep each of two images.
    own = 2 * (2 * skytally.Params().learn.questions + 5)
    assert f"| qa-answer | about {len(server.requests) - 4 + own} | yes |" in dry.page
    runs = {run.data.params["model"]: run.data for run in scored.logged(team)}
    assert set(runs) == {"openai:seer", "skytally"}
    assert runs["openai:seer"].metrics["accuracy_presence"] == 50
    assert runs["skytally"].params["describe.model"] == "openai:seer"
    assert set(seen_with_a_slot) == {(1, 1)}


def test_a_stage_that_outlasts_its_time_is_stopped(team, monkeypatch):
    command = team.home / "bin/skytally"
    command.write_text(f"#!/bin/sh\necho $$ > {team.home}/number\nexec sleep 600\n")
    ran = Ran(recognition, source=str(team.source), timeout_hours=6 / 3600)
    assert ran.state.is_failed()
    assert "timed out" in ran.state.message
    state = Path("/proc", (team.home / "number").read_text().strip(), "stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_every_way_in_finds_the_same_objects_and_dvc_holds_each_view(team, server, tmp_path):
    """On a tiled scene, two overlapping sheets and two photos, with a paid counter."""
    cars = [("red", 10 + 45 * x, 8 + 40 * y, 12 + x, 9 + y) for x in range(4) for y in range(3)]
    ground, images = painted((180, 120), cars), team.source / "images"
    write_scene(images / "scene.tif", ground[::-1], **UTM)
    for name, left, right in (("west", 0, 105), ("east", 85, 180)):
        place = UTM | {"transform": from_origin(600_000 + left / 2, 5_000_000, 0.5, 0.5)}
        write_scene(images / f"{name}.tif", ground[:, left:right], **place)
    Image.fromarray(scene("red", "red")[:, :90]).save(images / "a.png")
    Image.fromarray(scene("red")[:, :90]).save(images / "b.png")
    (team.source / "labels.json").unlink()
    server.answer = lambda body: completion('{"car": 20}')
    settings = {"scene.tile_size": 100, "count.counter": "openai", "count.model": "seer"}
    settings |= {"instruction.classes": ["car"], "instruction.benchmark_rules": False}

    def objects(folder):
        content = load(folder / "objects.json")
        return content["images"], content["annotations"]

    with dask_cluster(2) as cluster:
        address, workers = cluster.scheduler_address, {w.pid for w in cluster.workers.values()}
        night = {"source": str(team.source), "overrides": settings | {"precision": "auto"}}
        flow = Ran(recognition, dask_scheduler=address, **night).succeeded()
    assert {process for process, _ in team.calls("encode") + team.calls("embed")} <= workers
    assert (flow.workspace / "results/precision.txt").read_text() == "fp32\n"

    def dvc(*arguments):
        shutil.rmtree(team.home / "cache")
        team.forget_calls()
        server.requests.clear()
        subprocess.run([sys.executable, "-m", "dvc", *arguments], cwd=team.project, check=True)
        return len(team.calls("encode")), len(team.calls("embed")), len(server.requests)

    shutil.rmtree(team.project / ".dvc/cache")  # or DVC would restore the flow's results
    shutil.copytree(team.source, team.project / "data")
    set_params(team.project, settings)
    encoded, embedded, asked = dvc("repro", "match")
    assert min(encoded, asked) > 10
    assert embedded
    staged = objects(team.project / "results/match")
    set_params(team.project, {"match.like_sizes": 0})
    assert dvc("repro", "match") == (0, 0, 0)
    assert (
        load(team.project / "results/match/objects.json")["info"]["params"]["match"]["like_sizes"]
        == 0
    )

    params = skytally.load_params(overrides=settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skytally.api.Backends", stand_ins)
        result = skytally.detect(images, classes="car", params=params, out=tmp_path / "out")
    assert result.totals == {"car": 12 + 12 + 3}
    assert objects(tmp_path / "out") == staged == objects(flow.workspace / "results/match")
