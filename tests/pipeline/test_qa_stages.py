"""The question-answer stages on other data than labels, run in this process."""

import json
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

from skytally.cli.main import main
from skytally.cli.pipeline import STAGES
from tests.fakes import ScriptedChat
from tests.pipeline.project import load, set_params

QA_STAGES = [stage for stage in STAGES if stage.startswith("qa-")]


@pytest.fixture(autouse=True)
def same_models(project, models, monkeypatch):
    monkeypatch.setattr("skytally.pipeline.qa_stages.Backends", lambda params: models)


def run_all():
    assert [main(["stage", stage]) for stage in QA_STAGES] == [0] * len(QA_STAGES)


def published(folder):
    """In the layout of RSVLM-QA, with every answer yes."""
    shutil.copytree("data/images", folder / "pictures")
    pair = {"question_id": "1", "question_type": "presence", "answer": "Yes, there is."}
    pairs = [pair | {"question": "Is there a ship in the image?"}]
    lines = [{"id": n, "image": f"pictures/{n}.png", "vqa_pairs": pairs} for n in "ab"]
    (folder / "set.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return pairs


def test_a_fixed_set_is_asked_as_it_is_with_the_given_prompts(project, models):
    pairs = published(Path("data/theirs"))
    models.chats = {"seer": ScriptedChat(["Yes."]), "judge": ScriptedChat(["<judge>Wrong</judge>"])}
    settings = {"qa.path": "data/theirs/set.jsonl", "qa.max_images": 1}
    settings |= {"answer.candidates": ["seer"], "answer.prompt": "Be brief. {question}"}
    settings |= {"judge.kind": "llm", "judge.model": "judge", "judge.prompt": "Be harsh."}
    set_params(project, settings)
    run_all()

    (asked,) = map(json.loads, Path("results/qa/qa.jsonl").read_text().splitlines())
    assert [{key: pair[key] for key in pairs[0]} for pair in asked["vqa_pairs"]] == pairs
    assert models.chats["seer"].requests[0].prompt == "Be brief. Is there a ship in the image?"
    assert models.chats["judge"].requests[0].prompt.startswith("Be harsh.")
    assert load("results/qa-score/metrics.json")["seer"]["accuracy_presence"] == 0
    assert "<img" in Path("results/qa-score/answers.html").read_text()

    client = MlflowClient(f"sqlite:///{project}/runs/mlflow.db")
    newest, _ = client.search_runs([client.get_experiment_by_name("skytally").experiment_id])
    assert newest.info.run_name.startswith("qa: seer on set (")
    assert [given.dataset.name for given in newest.inputs.dataset_inputs] == ["set"]


def test_with_no_labels_and_no_model_the_set_is_empty_and_no_stage_fails(capsys):
    Path("data/labels.json").unlink()
    run_all()
    assert Path("results/qa/qa.jsonl").read_text() == ""
    assert "nothing to ask about" in capsys.readouterr().err
