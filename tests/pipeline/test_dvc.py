"""The recognition stages of dvc.yaml, through real DVC, Great Expectations and MLflow."""

import json
import shutil

import pytest

import skytally
from tests.pipeline.project import edit_annotation, load, set_params
from tests.pipeline.workspace import Workspace, new_workspace


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """After one `dvc repro`, and a commit."""
    space = new_workspace(tmp_path_factory.mktemp("first"))
    space.dvc("repro", "track")
    space.first_trace = space.trace
    space.run("sh", "-c", "git add . && git commit -m Run")
    return space


@pytest.fixture
def space(first, tmp_path):
    shutil.copytree(first.home, tmp_path / "copy")
    return Workspace(tmp_path / "copy")


def test_the_first_run_gives_what_detect_gives(first, models, tmp_path):
    assert first.first_trace == [
        "code",
        "check",
        "precision",
        "count",
        "learn segmenter embedder",
        "propose",
        "embed",
        "match",
        "evaluate",
        "track",
    ]
    skytally.detect(first.root / "data/images", classes="car, ship, tree", out=tmp_path / "out")
    for name in ("objects.json", "counts.csv", "report.html", "finder.npz"):
        staged = first.root / "results/match" / name
        assert staged.read_bytes() == (tmp_path / "out" / name).read_bytes()
    assert (first.root / "results/learn/finder.npz").read_bytes() == staged.read_bytes()


def test_the_run_is_in_mlflow_with_all_that_made_it(first):
    (run,) = first.runs
    assert run.info.status == "FINISHED"
    assert run.data.tags["mlflow.source.git.commit"] == first.commit
    assert run.data.params["data.hash"] in (first.root / "data.dvc").read_text()
    assert run.data.params["fingerprint.segmenter"] == "blob cells"
    assert run.data.params["precision"] == "fp32"
    assert run.data.params["match.vote_threshold"] == str(skytally.Params().match.vote_threshold)
    assert (run.data.metrics["box_f1"], run.data.metrics["match.objects_assigned"]) == (100, 5)
    assert {"seconds.learn", "seconds.propose", "seconds.solver"} <= set(run.data.metrics)
    artifacts = {
        one.path
        for folder in (None, "plots", "overlays")
        for one in first.mlflow.list_artifacts(run.info.run_id, folder)
    }
    assert {
        "per_class.csv",
        "finder.npz",
        "objects.json",
        "report.html",
        "plots/time.png",
        "overlays/0001-a.overlay.jpg",
    } <= artifacts


def test_outputs_hold_no_path_of_their_machine(first):
    outputs = [path for path in (first.root / "results").rglob("*") if path.is_file()]
    tracked = [path for path in outputs if "data-docs" not in path.parts]
    assert len(tracked) > 20
    assert [path for path in tracked if str(first.home).encode() in path.read_bytes()] == []


def test_a_second_repro_runs_nothing(space):
    space.dvc("repro", "track")
    assert space.trace == []
    assert len(space.runs) == 1


def test_a_label_fix_reruns_no_model_and_shows_in_the_metrics(space):
    edit_annotation(space.root, 0, bbox=[120, 10, 10, 10])
    space.dvc("repro", "track")
    assert space.trace == ["check", "evaluate", "track"]

    diff = json.loads(space.dvc("metrics", "diff", "--json").stdout)
    box_f1 = diff["results/evaluate/metrics.json"]["box_f1"]
    assert (box_f1["old"], box_f1["new"]) == (100, pytest.approx((50 + 100 + 100) / 3, abs=0.01))
    new, old = space.runs
    assert new.data.params["data.hash"] != old.data.params["data.hash"]

    plots = json.loads(space.dvc("plots", "show", "--json").stdout)
    assert not plots.get("errors")
    for name in ("F1 against threshold", "Errors"):
        assert plots["data"][name][0]["content"]["data"]["values"]


def test_on_a_grid_a_new_instruction_reruns_neither_propose_nor_embed(space):
    set_params(space.root, {"match.scoring": "cosine"})
    space.dvc("repro", "embed")
    assert space.trace[-3:] == ["learn", "propose proposer proposer", "embed embedder"]
    # In a temporary copy, from which the run must still reach the project's own MLflow store.
    space.dvc("exp", "run", "--temp", "-n", "ships", "-S", "instruction.classes=[ship]", "track")
    assert space.trace == ["count", "learn", "match", "evaluate", "track"]
    newest = space.runs[0]
    assert (newest.info.run_name, newest.data.metrics["match.objects_assigned"]) == ("ships", 2)


def test_broken_labels_stop_at_the_gate(space):
    edit_annotation(space.root, 3, bbox=[170, 30, 50, 10])
    shutil.copy(space.root / "data/images/a.png", space.root / "data/images/new.png")
    done = space.dvc("repro", "track", check=False)
    assert done.returncode != 0
    assert space.trace == ["check"]
    assert "results/data-docs" in done.stderr
    assert not (space.root / "results/check/images.json").exists()
    assert len(space.runs) == 1


def test_a_remote_restores_data_and_results(space):
    objects = load(space.root / "results/match/objects.json")
    space.dvc("remote", "add", "--default", "store", str(space.home / "remote"))
    space.dvc("push")
    for folder in ("data", "results", ".dvc/cache"):
        shutil.rmtree(space.root / folder)
    space.dvc("pull", "--allow-missing")  # the question-answer stages have not run
    assert load(space.root / "results/match/objects.json") == objects
    space.dvc("repro", "track")
    assert space.trace == []
