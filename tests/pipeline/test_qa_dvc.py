"""The stages that build a question-answer set, through real DVC. The flows' tests run the rest."""

import json

from tests.pipeline.project import edit_annotation, set_params
from tests.pipeline.workspace import new_workspace
from tests.qa.test_describe import answering


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_from_labels_to_a_set_and_a_label_fix_pays_for_no_description(tmp_path, server):
    server.answer = answering()
    space = new_workspace(tmp_path)
    set_params(space.root, {"describe.model": "openai:seer"})
    space.dvc("repro", "qa-check")

    first, second = rows(space.root / "results/qa/qa.jsonl")
    assert first["counts"] == {"motorcar": 2, "ship": 1, "tree": 0}
    assert {pair["source"] for pair in second["vqa_pairs"]} >= {"labels", "description"}

    edit_annotation(space.root, 0, category_id=1)
    space.dvc("repro", "qa-check")
    assert space.trace == ["qa-source", "qa-ask", "qa-curate", "qa-check"]
    assert rows(space.root / "results/qa/qa.jsonl")[0]["counts"]["ship"] == 2
