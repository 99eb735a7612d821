"""After each fault, a stage's files are those of an undisturbed run, with no work done twice."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections import Counter

import pytest
from distributed import Client

from skytally.cache import ItemCache
from skytally.core.errors import StorageError
from skytally.core.usage import TOKENS
from skytally.pipeline.jobs import jobs_of
from skytally.pipeline.stage_process import StageError
from tests.chat_server import KEY, completion, failure
from tests.pipeline.bucket import object_store
from tests.pipeline.team import Team, dask_cluster, files_in, new_team, stage_of
from tests.stand_ins import stand_ins

IMAGES = 8
BY_API = {"count.counter": "openai", "count.model": "seer"}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A project ready for `propose`, with an empty cache, and the masks of an undisturbed run."""
    home = tmp_path_factory.mktemp("start")
    with pytest.MonkeyPatch.context() as monkeypatch:
        team = new_team(home / "team").enter(monkeypatch)
        team.add_images(IMAGES - 2)
        with team.running() as run:
            run.run(stage_of(run, "code"))
            run.run(stage_of(run, "check"))
            run.run(stage_of(run, "precision"))
            run.run(stage_of(run, "count"))
            run.run(stage_of(run, "learn"))
            shutil.rmtree(team.home / "cache")
            shutil.copytree(team.home, home / "checked", symlinks=True)
            run.run(stage_of(run, "propose"))
            return home / "checked", result(run, "propose")


@pytest.fixture
def team(start, tmp_path, monkeypatch):
    shutil.copytree(start[0], tmp_path / "team", symlinks=True)
    return Team(tmp_path / "team").enter(monkeypatch)


@pytest.fixture
def undisturbed(start):
    return start[1]


def result(run, stage):
    return files_in(run.workspace.root / "results" / stage)


def repeats(team):
    times = Counter(image for _, image in team.calls("encode"))
    assert len(times) == IMAGES
    return times.total() - IMAGES


def test_a_killed_stage_repeats_only_the_image_in_flight(team, undisturbed, monkeypatch):
    monkeypatch.setenv("DIE_AT", "5")
    with team.running() as run:
        with pytest.raises(StorageError, match="propose: was killed"):
            run.run(stage := stage_of(run, "propose"))
        run.run(stage)
        assert result(run, "propose") == undisturbed
    assert (repeats(team), run.usage["features"], run.usage["sweeps"]) == (1, IMAGES, IMAGES)


def test_a_killed_dask_worker_repeats_only_the_image_in_flight(team, undisturbed):
    with team.running() as run, dask_cluster(2, DIE_AT="5", LATENCY="0.2") as cluster:
        with Client(cluster) as client:
            run.spread(stage := stage_of(run, "propose"), client)
        on_the_cluster = team.calls("encode")
        run.run(stage)
        assert result(run, "propose") == undisturbed
    assert team.calls("encode") == on_the_cluster
    assert (run.usage["features"], run.usage["sweeps"]) == (IMAGES, IMAGES)
    assert not (team.home / "cache/v1/features").exists()
    # The result of the image before may not have left the worker yet.
    assert 1 <= repeats(team) <= 3


def test_a_truncated_cache_entry_is_made_again(team, undisturbed):
    with team.running() as run:
        run.run(stage := stage_of(run, "propose"))
        entries = [
            *team.home.glob("cache/v1/sweeps/*/*"),
            min(team.home.glob("cache/v1/features/*/*")),
        ]
        for entry in entries:
            entry.write_bytes(entry.read_bytes()[:40])
        run.run(stage, force=True)
        assert result(run, "propose") == undisturbed
    assert repeats(team) == 1


def test_a_full_disk_stops_the_stage_and_leaves_no_part_of_a_file(team, undisturbed):
    command = team.home / "bin/skytally"
    as_it_was = command.read_text()
    # No file can grow past 1,024 bytes. The cache is filled first, so the stage's result fails.
    command.write_text(as_it_was.replace("\n", "\nulimit -f 2\n", 1))
    with team.running() as run:
        for job in jobs_of("propose", run.workspace.root, run.params):
            job.work(run.params, stand_ins(run.params), ItemCache())
        with pytest.raises(StorageError, match=r"propose/.*: can't be written .* make room"):
            run.run(stage := stage_of(run, "propose"))
        assert not (run.workspace.root / "results/propose").exists()
        command.write_text(as_it_was)
        run.run(stage)
        assert result(run, "propose") == undisturbed
    assert repeats(team) == 0


def test_a_batch_that_does_not_fit_the_gpu_is_halved(team, monkeypatch):
    with team.running() as run:
        undisturbed = result(run, "learn")
        monkeypatch.setenv("ROOM_FOR", "1")
        run.run(stage := stage_of(run, "learn"), force=True)
        assert result(run, "learn") == undisturbed
    assert any(re.search(r"batches go from \d to 1", line) for line in run.outcomes[stage].warnings)


def test_two_runs_have_their_own_workspaces_and_write_the_same_entries(team, undisturbed):
    with team.running() as first, team.running() as second:
        assert first.workspace.root != second.workspace.root
        shutil.copytree(first.workspace.root / "results", second.workspace.root / "results")
        command = [team.home / "bin/skytally", "stage", "propose"]
        slow = os.environ | {"LATENCY": "0.3"}
        both = [subprocess.Popen(command, cwd=r.workspace.root, env=slow) for r in (first, second)]
        assert [process.wait() for process in both] == [0, 0]
        assert result(first, "propose") == result(second, "propose") == undisturbed
    assert repeats(team) > 0
    for kind in ("features", "sweeps"):
        assert len(files_in(team.home / "cache/v1" / kind)) == IMAGES
    assert not list(team.home.glob("cache/**/*.partial"))
    with team.running() as later:
        assert later.workspace.root == first.workspace.root


def test_the_object_store_is_away_halfway(team, undisturbed, monkeypatch):
    monkeypatch.setenv("SKYTALLY_CACHE", "s3://team/cache")
    monkeypatch.setenv("LATENCY", "0.2")
    with object_store(monkeypatch) as store, team.running() as run:

        def leave():
            while len(team.calls("encode")) < 4:
                time.sleep(0.01)
            store.stop()

        threading.Thread(target=leave, daemon=True).start()
        with pytest.raises(StorageError, match="s3://team/cache: the cache can't be used"):
            run.run(stage := stage_of(run, "propose"))
        store.start()
        run.run(stage)
        assert result(run, "propose") == undisturbed
    assert repeats(team) <= 1


def counts_by_api(run):
    images = json.loads(result(run, "count")["counts.json"])["counting"]["images"]
    return [image["counts"] for image in images.values()]


def answering(*faults):
    """Three good replies, then the faults, then good ones."""
    script = [None, None, None, *faults]
    return lambda body: ((script and script.pop(0)) or (lambda: completion('{"car": 2}')))()


ALL_COUNTED = [{"car": 2, "ship": 0, "tree": 0}] * IMAGES


def test_the_client_alone_waits_out_a_429_a_500_and_a_hang(team, server, monkeypatch):
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "1")
    monkeypatch.setenv("SKYTALLY_TIMEOUT", "1")
    server.retry_after, arrivals = ("Retry-After", "1"), []
    faults = answering(
        lambda: time.sleep(2) or failure(500), lambda: failure(429), None, lambda: failure(500)
    )
    server.answer = lambda body: arrivals.append(time.monotonic()) or faults(body)
    with team.running(**BY_API) as run:
        run.run(stage_of(run, "count"))
        assert counts_by_api(run) == ALL_COUNTED
    assert len(arrivals) == IMAGES + 3
    assert arrivals[5] - arrivals[4] >= 1


@pytest.mark.parametrize(("status", "tries"), [(401, 1), (500, 2)])
def test_a_rejected_key_or_a_lasting_outage_stops_and_resumes(
    team, server, monkeypatch, status, tries
):
    monkeypatch.setenv("SKYTALLY_RETRIES", "1")
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "1")
    server.answer = answering(*[lambda: failure(status)] * tries)
    with team.running(**BY_API) as run:
        with pytest.raises(StageError, match=f"HTTP {status}") as stop:
            run.run(stage := stage_of(run, "count"))
        assert KEY not in str(stop.value)
        assert len(server.requests) == 3 + tries
        run.run(stage)
        assert counts_by_api(run) == ALL_COUNTED
    assert len(server.requests) == IMAGES + tries


def test_a_run_stops_at_its_token_budget_and_the_next_goes_on(team, server, monkeypatch):
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "1")
    server.answer = answering()
    with team.running(token_budget=2000, **BY_API) as run:
        for _ in range(2):  # the budget is the run's, and not a try's
            with pytest.raises(StageError, match="the token budget is spent"):
                run.run(stage_of(run, "count"))
        assert (len(server.requests), run.usage[TOKENS]) == (3, 3 * 806)

    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "4")
    with team.running(**BY_API) as run:
        run.forecast_calls()
        assert run.forecasts["count"] == (IMAGES - 3, True)
        run.run(stage_of(run, "count"))
        assert counts_by_api(run) == ALL_COUNTED
    assert len(server.requests) == IMAGES
