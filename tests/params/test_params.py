import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from skytally import InputError, Params, load_params
from skytally.core.files import read_yaml
from skytally.models.hardware import Hardware
from skytally.models.sam2.proposers import TransformersSam2
from skytally.models.weights import Weights
from skytally.params import save_params


def test_the_params_file_and_the_laptop_profile_are_the_defaults():
    written = read_yaml(Path(__file__).parents[2] / "params.yaml")
    assert written == Params().model_dump(mode="json")
    assert load_params("laptop") == Params()


def test_the_paper_profile_is_the_gpu_profile_with_openais_models():
    gpu, paper = load_params("gpu"), load_params("paper")
    assert (paper.count.counter, gpu.count.counter) == ("openai", "local")
    asking = {"count", "ask", "describe", "curate", "judge"}
    assert paper.model_dump(exclude=asking) == gpu.model_dump(exclude=asking)
    assert (paper.describe.model, paper.judge.kind) == ("openai:gpt-4.1", "llm")


@pytest.mark.parametrize("profile", ["fast", "gpu", "paper"])
def test_the_laptop_profile_takes_another_back(profile, tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text(load_params(profile).model_dump_json())
    assert load_params("laptop", file=file) == Params()


def test_the_fast_profile_and_the_methods_leave_each_other_alone(tmp_path):
    assert load_params("fast", method="default") == load_params("fast") != Params()
    file, paper = tmp_path / "params.yaml", load_params(method="paper")
    file.write_text(paper.model_dump_json())
    assert load_params("laptop", file=file) == load_params("fast", method="paper") == paper
    assert load_params("fast", file=file) == paper
    file.write_text(load_params("fast").model_dump_json())
    assert load_params(file=file, method="default") == load_params("fast")


@pytest.mark.parametrize(
    ("preset", "fingerprint"),
    [
        ({}, "c03c88e62e5b6eb3"),
        ({"profile": "fast"}, "e842ae9259811a70"),
        ({"method": "paper"}, "b13efd4ac27e980f"),
    ],
)
def test_a_file_saved_without_the_later_settings_finds_its_cached_masks(
    tmp_path, monkeypatch, preset, fingerprint
):
    monkeypatch.setattr(Weights, "find", lambda name: SimpleNamespace(identity="w"))
    file, later = tmp_path / "params.yaml", {"propose": {"finer_whole", "leeway"}}
    file.write_text(load_params(**preset).model_dump_json(exclude=later))
    proposer = TransformersSam2(load_params(file=file).propose, Hardware("cpu", "fp32"))
    assert proposer.fingerprint.startswith(fingerprint)


def test_a_file_of_a_few_settings_gets_the_defaults_of_the_rest(tmp_path):
    (tmp_path / "mine.yaml").write_text("propose: {points_per_side: 24}")
    assert load_params(file=tmp_path / "mine.yaml") == Params()


def test_metas_or_fasts_settings_typed_into_a_file_are_known_as_such(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("propose: {point_share: 1, pred_iou_thresh: 0.75, min_part: 0, exact: true}")
    assert load_params(file=file).propose == load_params(method="paper").propose
    file.write_text("propose: {crop_n_layers: 0, points_per_side: 48, point_share: 0.28}")
    assert load_params(file=file) == load_params(file=file, method="default") == load_params("fast")
    assert load_params("laptop", file=file) == Params()


def test_a_fast_file_keeps_the_leeway_that_it_was_saved_with(tmp_path):
    params = load_params("fast", overrides={"propose.leeway": 0.2})
    save_params(params, tmp_path / "mine.yaml")
    assert load_params(file=tmp_path / "mine.yaml") == params


@pytest.mark.parametrize(
    ("given", "finer_whole", "leeway"),
    [
        ({"pred_iou_thresh": 0.9}, True, 0),
        ({"stability_score_thresh": 0.9}, True, 0),
        ({"pred_iou_thresh": 0.9, "leeway": 0.2}, True, 0.2),
        ({"exact": True, "point_share": 1}, False, 0),
        ({"min_part": 0}, True, 0.1),
    ],
)
def test_a_file_and_overrides_imply_the_same(tmp_path, given, finer_whole, leeway):
    (tmp_path / "mine.yaml").write_text(json.dumps({"propose": given}))
    overrides = {f"propose.{key}": value for key, value in given.items()}
    params = load_params(file=tmp_path / "mine.yaml")
    assert params == load_params(overrides=overrides)
    assert params == load_params(method="default", overrides=overrides)
    assert (params.propose.finer_whole, params.propose.leeway) == (finer_whole, leeway)


def test_later_sources_override_earlier_ones(tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text("count: {model: mine, seed: 4}\npropose: {points_per_side: 8, max_masks: 9}")
    params = load_params("paper", method="paper", file=file, overrides={"precision": "bf16"})
    assert (params.count.model, params.count.seed) == ("gpt-4o-2024-11-20", 4)
    assert (params.propose.points_per_side, params.propose.max_masks) == (24, 9)
    assert params.precision == "bf16"


def test_photographs_get_a_neutral_template():
    assert load_params(method="paper", photo=True).match.templates == ("a photo of a {}",)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("propose.point_per_side", 8, "propose.point_per_side: unknown key"),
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


def test_the_default_method_takes_the_papers_back(tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text(load_params("gpu", method="paper").model_dump_json())
    assert load_params(file=file).propose.exact
    assert load_params(file=file, method="default") == load_params("gpu")
