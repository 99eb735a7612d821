import json
import pickle
from pathlib import Path

import pytest

from skytally import InputError, Params, load_params
from skytally.core.files import read_yaml
from skytally.params import save_params


def test_the_params_file_and_the_laptop_profile_are_the_defaults():
    written = read_yaml(Path(__file__).parents[2] / "params.yaml")
    assert written == Params().model_dump(mode="json")
    assert load_params("laptop") == Params()


def test_the_paper_profile_is_the_gpu_profile_with_openais_models():
    gpu, paper = load_params("gpu"), load_params("paper")
    assert (paper.count.counter, gpu.count.counter) == ("openai", "local")
    asking = {"count", "ask", "describe", "curate", "answer", "judge"}
    assert paper.model_dump(exclude=asking) == gpu.model_dump(exclude=asking)
    assert (paper.describe.model, paper.judge.kind) == ("openai:gpt-4.1", "llm")
    assert (len(paper.answer.candidates), paper.answer.max_tokens) == (6, 1024)


@pytest.mark.parametrize("profile", ["gpu", "paper"])
def test_the_laptop_profile_takes_anothers_models_back(profile, tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text(load_params(profile).model_dump_json())
    # The candidates are what the user wants measured, on any machine.
    assert load_params("laptop", file=file) == Params(answer=load_params(profile).answer)


def test_the_papers_method_overrides_the_fast_profile_and_the_default_one_keeps_it():
    assert load_params("fast", method="default") == load_params("fast") != Params()
    fast, paper = load_params("fast", method="paper"), load_params(method="paper")
    assert not fast.learns
    assert fast.model_dump(exclude={"learn"}) == paper.model_dump(exclude={"learn"})


@pytest.mark.parametrize("presets", [{"profile": "fast"}, {"method": "paper"}, {"photo": True}])
def test_a_saved_file_loads_as_saved_and_the_laptop_profile_sets_only_models(tmp_path, presets):
    file, params = tmp_path / "mine.yaml", load_params(**presets)
    save_params(params, file)
    assert load_params(file=file) == load_params("laptop", file=file) == params


def test_a_file_of_a_few_settings_gets_the_defaults_of_the_rest(tmp_path):
    (tmp_path / "mine.yaml").write_text("propose: {points_per_side: 24}")
    assert load_params(file=tmp_path / "mine.yaml") == Params()


@pytest.mark.parametrize(
    "given",
    [
        {"pred_iou_thresh": 0.6},
        {"stability_score_thresh": 0.9},
        {"exact": True, "point_share": 1},
        {"crop_n_layers": 0, "points_per_side": 48, "point_share": 0.28},
    ],
)
def test_a_setting_changes_no_other(tmp_path, given):
    (tmp_path / "mine.yaml").write_text(json.dumps({"propose": given}))
    overrides = {f"propose.{key}": value for key, value in given.items()}
    for params in (load_params(file=tmp_path / "mine.yaml"), load_params(overrides=overrides)):
        assert params.propose.model_dump() == Params().propose.model_dump() | given


def test_later_sources_override_earlier_ones(tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text(
        "count: {model: mine, seed: 4}\npropose: {points_per_side: 8}\nlearn: {views: 9}"
    )
    params = load_params("paper", method="paper", file=file, overrides={"precision": "bf16"})
    assert (params.count.model, params.count.seed) == ("gpt-4o-2024-11-20", 4)
    assert (params.propose.points_per_side, params.learn.views) == (24, 9)
    assert params.precision == "bf16"


def test_photographs_get_a_neutral_template():
    assert load_params(method="paper", photo=True).match.templates == ("a photo of a {}",)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("propose.point_per_side", 8, "propose.point_per_side: unknown key"),
        ("propose.leeway", 0, "CHANGELOG.md"),
        ("match.objectness", 1, "CHANGELOG.md"),
        ("learn.views", 0, "greater than or equal to 1"),
        ("scene.object_size", float("inf"), "finite"),
        ("vote_threshold", 0.5, "vote_threshold: unknown key"),
        ("propose.points_per_side", 5000, "less than or equal to 64"),
        ("match.vote_threshold", float("nan"), "finite"),
        ("match.templates", ["no slot"], "needs one {}"),
        ("match.templates", ["{0.__class__}"], "needs one {}"),
        ("match.templates", ["a {:>999999999}"], "needs one {}"),
        ("embed.backend", "open_clip", "go together"),
        ("propose.backend", "sam2", "go together"),
    ],
)
def test_a_bad_setting_is_named(key, value, cause):
    with pytest.raises(InputError) as error:
        load_params(overrides={key: value})
    assert cause in str(error.value)


@pytest.mark.parametrize("text", ["count: {}\ncount: {seed: 1}", "count:\n\tseed: 1", "- 1"])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.yaml"):
        load_params(file=tmp_path / "mine.yaml")


def test_the_default_method_keeps_a_files_settings_and_warns_of_the_papers(tmp_path, caplog):
    file = tmp_path / "params.yaml"
    file.write_text('match: {templates: ["a drone photo of a {}"]}')
    assert load_params(file=file, method="default").match.templates == ("a drone photo of a {}",)
    assert not caplog.text
    save_params(load_params(method="paper"), file)
    assert load_params(file=file, method="default") == load_params(method="paper")
    assert "delete them from the file" in caplog.text


RECORD = {
    "precision": "fp8",
    "scene": {"bands": [3, 2, 1], "overlap": 7, "min_size": 5, "max_size": 2, "tile_size": 512},
    "count": None,
    "propose": {"backend": "sam2", "config": "l.yaml", "leeway": 0.1},
    "learn": {"rounds": 2},
}


def test_a_record_opens_whatever_it_holds_and_is_given_back_unchanged():
    params = Params.of_record(RECORD)
    assert (params.scene.bands, params.scene.tile_size) == ((3, 2, 1), 512)
    assert (params.scene.overlap, params.precision) == (Params().scene.overlap, "auto")
    assert (params.propose.backend, params.propose.config) == ("sam2", "l.yaml")
    assert json.dumps(params.as_record()) == json.dumps(RECORD)
    assert pickle.loads(pickle.dumps(params)).as_record() == RECORD


def test_a_record_of_todays_settings_equals_them():
    params = load_params("fast", photo=True)
    assert Params.of_record(json.loads(json.dumps(params.as_record()))) == params


@pytest.mark.parametrize("params", [Params(), Params.of_record(RECORD)])
def test_an_updated_copy_records_its_new_values(params):
    record = params.model_copy(update={"precision": "fp32"}).as_record()
    assert record["precision"] == "fp32"
    assert record["propose"] == params.propose.model_dump()
