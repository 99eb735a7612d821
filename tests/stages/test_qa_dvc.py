"""The question-answer stages of dvc.yaml, through real DVC, Great Expectations and MLflow."""

import json

from tests.chat_server import completion
from tests.qa.test_describe import answering
from tests.stages.project import edit_annotation, load, set_params
from tests.stages.workspace import new_workspace


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_from_labels_to_scores_and_a_label_fix_pays_for_no_description(tmp_path, server):
    describing = answering()
    server.answer = lambda body: describing(body) if "response_format" in body else completion("No")
    space = new_workspace(tmp_path)
    settings = {"describe.model": "openai:seer", "answer.candidates": ["openai:seer", "skytally"]}
    set_params(space.root, settings)
    space.dvc("repro", "qa-track")

    first, second = rows(space.root / "results/qa/qa.jsonl")
    assert first["counts"] == {"motorcar": 2, "ship": 1, "tree": 0}
    assert {pair["source"] for pair in second["vqa_pairs"]} >= {"labels", "description"}
    scores = load(space.root / "results/qa-score/metrics.json")
    runs = {run.data.params["model"]: run.data for run in space.runs}
    assert set(runs) == set(scores) == {"openai:seer", "skytally"}
    assert runs["openai:seer"].metrics["accuracy_presence"] == 50
    assert runs["skytally"].params["describe.model"] == "openai:seer"

    edit_annotation(space.root, 0, category_id=1)
    space.dvc("repro", "qa-check")
    assert space.trace == ["qa-source", "qa-ask", "qa-curate", "qa-check"]
    assert rows(space.root / "results/qa/qa.jsonl")[0]["counts"]["ship"] == 2
