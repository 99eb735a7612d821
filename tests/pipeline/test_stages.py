"""What the stages do with each kind of data and setting, run in this process."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient
from PIL import Image

import skytally
from skytally.cli.main import main
from skytally.cli.pipeline import STAGES
from skytally.core.errors import ImageError
from skytally.pipeline.bookkeeping import MODEL_STAGES
from skytally.pipeline.dry_run import forecast
from skytally.pipeline.jobs import jobs_of
from tests.chat_server import completion, failure
from tests.fakes import scene
from tests.pipeline.project import load, set_params
from tests.pipeline.team import files_in
from tests.recognition.test_examples import write_examples
from tests.recognition.test_not_finite import spoil_once
from tests.stand_ins import stand_ins

WITH_A_MODEL = ("count.counter=openai", "count.model=some")
ON_A_GRID = "match.scoring=cosine"


def run(*settings, until="evaluate"):
    """The status of the first stage that stops, or else 0."""
    options = [part for setting in settings for part in ("--set", setting)]
    assert main(["params", "--out", "params.yaml", "--overwrite", *options]) == 0
    return run_again(*STAGES[: STAGES.index(until) + 1])


def run_again(*stages):
    for stage in stages:
        shutil.rmtree(Path("results", stage), ignore_errors=True)
        if status := main(["stage", stage]):
            return status
    return 0


def image_calls(models):
    segmenter = models.segmenter
    return segmenter.calls, segmenter.prompts, models.proposer.calls, models.embedder.image_calls


def metrics():
    return load("results/evaluate/metrics.json")


def totals():
    return load("results/match/statistics.json")["totals"]


def test_images_without_labels_still_make_an_mlflow_run(project):
    Path("data/labels.json").unlink()
    assert run(until="track") == 0
    client = MlflowClient(f"sqlite:///{project}/runs/mlflow.db")
    (logged,) = client.search_runs([client.get_experiment_by_name("skytally").experiment_id])
    assert logged.data.metrics["match.objects_assigned"] == 5
    assert "box_f1" not in logged.data.metrics


def test_runs_have_telling_names_by_which_several_are_compared(project, capsys, monkeypatch):
    assert run(until="track") == run("evaluate.seed=1", until="track") == 0
    monkeypatch.setenv("DVC_EXP_NAME", "strict")
    assert run("baseline.method=detector", "baseline.threshold=1", until="track") == 0
    client = MlflowClient(f"sqlite:///{project}/runs/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("skytally").experiment_id])
    by_name = {logged.info.run_name: logged for logged in runs}
    usual = "squares: open-vocabulary, vote, softmax"
    others = [f"{usual} (evaluate.seed=1)", "strict"]
    assert by_name.keys() == {usual, *others}

    info, metrics = by_name[usual].info, by_name[usual].data.metrics
    seconds = sum(metrics[f"seconds.{stage}"] for stage in MODEL_STAGES)
    assert info.end_time - info.start_time == pytest.approx(1000 * seconds, abs=1)
    assert [given.dataset.name for given in by_name[usual].inputs.dataset_inputs] == ["squares"]
    assert metrics["box_f1.ship"] == 100

    capsys.readouterr()
    assert main(["compare", usual, *others, "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["comparisons"]) == others
    assert main(["compare", usual, "lax"]) == 2
    assert "lax: is no folder, and no run in MLflow" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (
            ["count.prompt_format=markdown"],
            "count.prompt_format: changes nothing with count.counter",
        ),
        (["instruction.benchmark_rules=false"], "instruction.benchmark_rules: changes nothing"),
        ([*WITH_A_MODEL, "match.vote_threshold=0.9"], "match.vote_threshold: changes nothing"),
        ([*WITH_A_MODEL, "count.prompt_format=markdown"], None),
    ],
)
def test_a_setting_that_the_counter_never_reads_says_so(project, models, capsys, settings, said):
    models.counter.replies = ["{}", "{}"]
    assert run(*settings, until="count") == 0
    warnings = capsys.readouterr().err
    assert said in warnings if said else "changes nothing" not in warnings


def test_true_counts_come_under_the_benchmarks_spellings(project):
    assert run("instruction.counts=data/labels.json") == 0
    first = load("results/match/objects.json")["images"][0]
    assert first["expected_counts"] == {"car": 2, "ship": 1, "tree": 0}
    assert (totals()["objects_asked"], totals()["objects_assigned"]) == (5, 5)


def test_given_counts_may_use_the_benchmarks_other_spellings(project):
    Path("data/counts").mkdir()
    Path("data/counts/a.json").write_text('{"motorcar": 2, "ship": 1}')
    Path("data/counts/b.json").write_text('{"car": 0, "tree": 1, "ship": 1}')
    assert run("instruction.counts=data/counts") == 0
    assert metrics()["count_f1"] == 100


@pytest.mark.parametrize(
    ("settings", "scored"),
    [
        (["instruction.classes=[automobile, ship]"], ["car", "ship"]),
        (
            ["instruction.classes=red thing, ship", "evaluate.mapping={red thing: car}"],
            ["car", "ship"],
        ),
        (["instruction.classes=[red thing, ship]"], ["ship"]),
    ],
)
def test_a_reworded_class_is_scored_or_else_named_in_a_warning(project, capsys, settings, scored):
    assert run(*settings) == 0
    rows = Path("results/evaluate/per_class.csv").read_text().splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == scored
    assert ("'red thing'" in capsys.readouterr().err) == ("car" not in scored)


@pytest.mark.parametrize(
    "settings",
    [
        ["instruction.classes=[pond]"],
        ["instruction.setting=open-subclass", "instruction.text=sports field"],
    ],
)
def test_asking_for_what_has_no_labels_is_a_run_without_scores(project, settings):
    Path("data/benchmark.yaml").write_text("classes: [motorcar, ship, tree, pond]")
    assert run(*settings) == 0
    assert metrics() == {}


@pytest.mark.parametrize("setting", ["baseline.method=lae-label", "evaluate.mapping={van: cra}"])
def test_what_a_late_stage_would_refuse_is_refused_before_sam2(project, models, setting):
    assert run(setting) == 2
    assert models.segmenter.calls == 0


@pytest.mark.parametrize("parent", ["Means of transport", "transport"])
def test_true_counts_of_a_subclass_leave_the_other_classes_out(project, parent):
    subclass = ("instruction.setting=open-subclass", f"instruction.text={parent}")
    assert run("instruction.counts=data/labels.json", *subclass) == 0
    assert totals()["objects_asked"] == 4
    assert metrics()["box_f1"] == 100


@pytest.mark.parametrize("on", [True, False])
def test_the_benchmarks_rules_can_be_left_out(project, models, on):
    models.counter.replies = ["{}", "{}"]
    rules = (f"instruction.benchmark_rules={on}", "instruction.rules=[Skip wrecks.]")
    assert run(*WITH_A_MODEL, *rules, until="count") == 0
    prompt = models.counter.requests[0].prompt
    assert "Skip wrecks." in prompt
    assert ("Half a square" in prompt) == on


def test_an_image_whose_counting_failed_counts_as_missed(project, models, capsys):
    models.counter.replies = ['{"car": 2, "ship": 1, "tree": 0}', ImageError("HTTP 500")]
    assert run(*WITH_A_MODEL) == 0
    assert "count failed on 1 of 2 images" in capsys.readouterr().err
    assert "b.png,ship,,failed" in Path("results/match/counts.csv").read_text()
    assert (totals()["images_failed"], totals()["input_tokens"]) == (1, 100)
    assert metrics()["box_f1"] == pytest.approx((100 + 200 / 3 + 0) / 3, abs=0.01)


def test_the_run_stops_before_sam2_if_no_image_could_be_counted(project, models):
    models.counter.replies = [ImageError("HTTP 500")] * 2
    assert run(*WITH_A_MODEL) == 2
    assert models.segmenter.calls == 0


def test_an_outage_stops_the_stage_and_it_resumes_where_it_was(
    project, models, server, monkeypatch
):
    monkeypatch.setenv("SKYTALLY_RETRIES", "0")
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "1")
    monkeypatch.setattr("skytally.models.backends.Backends", stand_ins)
    replies = [completion('{"car": 2}'), failure(500), completion('{"car": 0}')]
    server.answer = lambda body: replies.pop(0)
    assert run(*WITH_A_MODEL, until="count") == 2
    assert not Path("results/count/counts.json").exists()
    assert (main(["stage", "count"]), replies) == (0, [])


@pytest.mark.parametrize(
    ("role", "method"), [("proposer", "propose"), ("embedder", "embed_regions")]
)
def test_a_value_that_is_not_finite_fails_its_image_alone(project, models, role, method):
    spoil_once(getattr(models, role), method, float("nan"))
    assert run(ON_A_GRID) == 0
    [failed] = load("results/match/objects.json")["failures"]
    assert (failed["file_name"], "not finite" in failed["error"]) == ("a.png", True)


def spoil_images_with(channel, segmenter):
    encode = segmenter.encode

    def spoiled(pixels, shape):
        encoding = encode(pixels, shape)
        if pixels[..., channel].any():
            encoding["colours"][0] = np.nan
        return encoding

    segmenter.encode = spoiled


def test_features_that_are_not_finite_fail_their_image_alone(project, models):
    spoil_images_with(0, models.segmenter)
    assert run() == 0
    [failed] = load("results/match/objects.json")["failures"]
    assert (failed["file_name"], "not finite" in failed["error"]) == ("a.png", True)
    assert totals()["objects_assigned"] == 2


def test_the_run_stops_if_no_view_could_be_scouted(project, models, capsys):
    spoil_images_with(2, models.segmenter)
    assert run() == 2
    assert "learn failed on every view that it scouted" in capsys.readouterr().err
    assert not Path("results/learn/finder.npz").exists()


def test_with_an_empty_item_cache_match_calls_no_model(project, models, tmp_path):
    assert run(until="embed") == 0
    shutil.rmtree(tmp_path / "cache")
    before = image_calls(models), len(models.embedder.texts)
    assert run_again("match") == 0
    assert (image_calls(models), len(models.embedder.texts)) == before
    assert totals()["objects_assigned"] == 5


def test_a_view_whose_counts_are_all_zero_is_never_encoded(project, models):
    Path("data/counts").mkdir()
    Path("data/counts/a.json").write_text('{"car": 0}')
    Path("data/counts/b.json").write_text('{"tree": 1}')
    spoil_images_with(0, models.segmenter)
    assert run("instruction.counts=data/counts") == 0
    assert (totals()["images_failed"], totals()["objects_assigned"]) == (0, 1)
    assert not list(Path("results/propose").rglob("*.error"))

    Path("data/counts/b.json").write_text('{"tree": 0}')
    before = image_calls(models)
    assert run("instruction.counts=data/counts") == 0
    assert (totals()["images_failed"], totals()["objects_assigned"]) == (0, 0)
    assert (image_calls(models), Path("results/learn/finder.npz").exists()) == (before, False)


def test_a_new_instruction_learns_anew_from_the_cached_features(project, models):
    assert run(until="match") == 0
    finder, encoded = Path("results/learn/finder.npz").read_bytes(), models.segmenter.calls
    set_params(project, {"instruction.classes": ["ship", "car"]})
    assert run_again("count", "learn", "propose", "embed", "match") == 0
    assert Path("results/learn/finder.npz").read_bytes() != finder
    assert (models.segmenter.calls, totals()["objects_assigned"]) == (encoded, 4)


@pytest.mark.parametrize(
    ("method", "is_watched"),
    [({}, True), ({"match.scoring": "cosine"}, False), ({"baseline.method": "threshold"}, False)],
)
def test_only_a_sweep_depends_on_the_instruction_and_the_embedder(project, method, is_watched):
    set_params(project, method)
    assert run_again("check", "count", "learn") == 0
    for change in ({"instruction.classes": ["ship"]}, {"embed.input_size": 96}):
        before = files_in(Path("results/learn"))
        set_params(project, change)
        assert run_again("count", "learn") == 0
        assert (files_in(Path("results/learn")) != before) == is_watched


def forecasts(project):
    return forecast(STAGES, project, skytally.load_params(file=project / "params.yaml"))


@pytest.mark.parametrize("examples", [None, "data/shown.json"])
def test_a_forecast_is_exact_only_once_the_finder_and_the_sweeps_are_there(
    project, models, tmp_path, monkeypatch, examples
):
    write_examples(Path("data/shown.json"), [("a.png", "car", [35, 30, 10, 10])])
    set_params(project, {"instruction.examples": examples})

    def after(*stages):
        assert run_again(*stages) == 0
        before = image_calls(models)
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)  # as a flow is outside its workspace
            told = forecasts(project)
        assert image_calls(models) == before
        return {stage: exact for stage, (calls, exact) in told.items() if calls or not exact}

    assert after("check") == {"learn": False, "propose": False, "embed": False}
    assert after("count", "learn") == {"propose": False}
    assert after("propose") == {}


def test_a_grid_has_exact_forecasts_and_jobs_for_each_view(project):
    assert run(ON_A_GRID, until="count") == 0
    assert forecasts(project)["propose"] == (2, True)
    params = skytally.load_params(file="params.yaml")
    jobs = [len([*jobs_of(stage, project, params)]) for stage in ("learn", "propose", "embed")]
    assert jobs == [0, 2, 2]


def test_a_new_image_alone_is_encoded(project, models):
    Image.fromarray(scene("green", "green", "red")).save("data/images/c.png")
    assert run(until="match") == 0
    Image.fromarray(late := scene("blue", "blue", "blue")).save("data/images/late.png")
    encode, seen = models.segmenter.encode, []
    models.segmenter.encode = lambda pixels, shape: seen.append(pixels) or encode(pixels, shape)
    assert run(until="match") == 0
    assert {pixels.tobytes() for pixels in seen} == {late.tobytes()}
    assert totals()["objects_assigned"] == 5 + 3 + 3


def test_precision_is_resolved_once_for_all_later_stages(project, models, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "skytally.models.backends.Backends", lambda params: asked.append(params.precision) or models
    )
    models.precision = "bf16"
    assert run(until="match") == 0
    assert asked == ["auto", *["bf16"] * 5]


def test_a_baseline_that_needs_no_masks_pays_for_none(project, models):
    found = '[{"image_id": 0, "category_id": 0, "bbox": [35, 30, 10, 10], "score": 0.9}]'
    Path("data/theirs.json").write_text(found)
    assert run("baseline.method=results", "baseline.path=data/theirs.json") == 0
    assert not any(image_calls(models))
    assert metrics()["box_f1"] == pytest.approx(200 / 3 / 3, abs=0.01)


def test_a_change_to_given_counts_shows_in_what_dvc_watches(project):
    Path("data/counts").mkdir()
    seen = set()
    for count in (1, 2):
        Path("data/counts/a.json").write_text(f'{{"car": {count}}}')
        assert run("instruction.counts=data/counts", until="check") == 0
        seen.add(Path("results/check/given-counts.sha256").read_text())
    assert len(seen) == 2


def test_examples_name_a_class_and_dvc_watches_them(project):
    seen = {}
    for left in (35, 55):
        write_examples(Path("data/shown.json"), [("a.png", "widget", [left, 30, 10, 10])])
        asked = ("instruction.examples=data/shown.json", "instruction.classes=[widget]")
        assert run(*asked, until="match") == 0
        found = load("results/match/objects.json")["annotations"]
        watched = Path("results/check/examples.sha256").read_text()
        seen[watched] = sorted(one["bbox"][0] for one in found)
    assert list(seen.values()) == [[35, 75], [55, 55]]


@pytest.mark.parametrize(
    ("path", "cause"), [("data/../params.yaml", "move it under data/"), ("data/x", "no such file")]
)
def test_a_named_file_must_be_in_the_data(project, capsys, path, cause):
    assert run(f"instruction.counts={path}") == 2
    assert cause in capsys.readouterr().err


def test_no_stage_runs_before_the_gate(project, capsys):
    assert main(["stage", "propose"]) == 2
    assert "run `dvc repro`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "role", "last", "refusing"),
    [
        ([ON_A_GRID], "embedder", "embed", "match"),
        ([], "segmenter", "learn", "propose"),
        ([], "embedder", "learn", "propose"),
    ],
)
def test_one_models_values_are_never_compared_with_anothers(
    project, models, capsys, settings, role, last, refusing
):
    assert run(*settings, until=last) == 0
    getattr(models, role).fingerprint = "newer weights"
    before = image_calls(models)
    assert (run_again(refusing), image_calls(models)) == (2, before)
    assert "not those that the earlier stages used" in capsys.readouterr().err


def test_a_scene_gives_what_detect_gives_and_its_world_file_is_watched(project, tmp_path):
    settings = {"scene.tile_size": 100, "scene.crs": "EPSG:32633", "embed.min_crop": 0}
    lists = []
    for east in (500_000, 600_000):
        Path("data/images/a.pgw").write_text(f"1\n0\n0\n-1\n{east}\n5000000\n")
        assert run(*(f"{key}={value}" for key, value in settings.items())) == 0
        lists.append(load("results/check/images.json"))
    assert lists[0] != lists[1]
    assert (metrics()["box_f1"], totals()["tiles_failed"]) == (100, 0)
    params = skytally.load_params(overrides=settings)
    skytally.detect("data/images", classes="car, ship, tree", params=params, out=tmp_path)
    for name in ("objects.json", "objects.gpkg"):
        assert Path("results/match", name).read_bytes() == (tmp_path / name).read_bytes()
