"""`skytally table`, through DVC's real queue, with a stand-in server and plug-in models."""

import json
import shlex
import shutil
import sys

import pytest

from skytally.cli.main import main
from skytally.params import Params, load_params
from skytally.pipeline.tables.catalog import Request, catalog, lines_of
from skytally.pipeline.tables.cells import outcome_of, table_lines, with_comparable_averages
from tests.chat_server import completion
from tests.pipeline.project import BENCHMARK, ROOT
from tests.pipeline.workspace import new_workspace

AS_PUBLISHED = Request([], {}, {})
OWN = [f"--set={role}.backend=plugins.squares:Squares" for role in ("propose", "embed")]


def lines(name, request=AS_PUBLISHED):
    return list(lines_of(catalog().tables[name], request, Params()))


@pytest.mark.parametrize("name", catalog().tables)
def test_each_row_has_valid_settings_and_a_figure_for_each_column(name):
    table = catalog().tables[name]
    width = sum(len(columns.data) * len(columns.metrics) for columns in table.columns)
    assert {len(row.paper) for row in table.rows.values()} <= {0, width}
    assert {line.name for line in lines(name)} == set(table.rows)


def test_the_papers_row_is_the_papers_profile_and_method():
    (run,) = lines("instructsam-1", Request(["instructsam gpt4o"], {}, {}))[0].runs
    sections = {"count", "propose", "embed", "match", "evaluate"}
    published = load_params("paper", method="paper")
    assert run.params.model_dump(include=sections) == published.model_dump(include=sections)


def recognition(count_f1):
    coverage = {"predictions": {"images": 9, "done": 8}}
    intervals = {"all": {"count_f1": [1, 2]}}
    return {"count_f1": count_f1, "intervals": intervals, "coverage": coverage}


def test_repeats_ask_with_other_seeds_and_give_a_mean_and_deviation():
    line = lines("instructsam-12")[-1]
    assert [run.params.count.seed for run in line.runs] == [0, 1, 2, 3, 4]
    outcome = outcome_of(line, [], [*map(recognition, (78, 79, 80, 81, 82))], None)
    assert [" ".join(text.split()) for text in table_lines([outcome]) if text][1:] == [
        "GPT-4o, JSON 80.0 ± 1.58 9",
        "the paper 82.7 ± 0.39",
        "GPT-4o, JSON: 1 images failed, and count as missed",
    ]


def test_an_average_over_fewer_types_is_not_shown_beside_the_others():
    def scores(*types):
        scored = {name: {"value": 50} for name in (*types, "average")}
        return {"models": {"any": {"averaged": types, "images": 3, "scores": scored}}}

    outcomes = [
        outcome_of(line, [], [scores(*types)], None)
        for line, types in zip(
            lines("rsvlm-qa-figure-3"), [("quantity", "spatial"), ("quantity",)], strict=False
        )
    ]
    assert [one.cells["average"].value for one in with_comparable_averages(outcomes)] == [50, None]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["instructsam-99"], "choose from instructsam-1,"),
        (["instructsam-1", "--row", "GPT"], "has no row 'GPT'"),
        (["instructsam-1", "--swap", "sam2=sam2.1-t"], "has no part 'sam2'"),
        (["instructsam-1", "--swap", "sam2-l=siglip2"], "choose from sam2-s, sam2.1-l"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(project, capsys, arguments, cause):
    for folder in (".git", ".dvc"):
        (project / folder).mkdir()
    assert main(["table", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_a_table_says_its_cost_runs_what_it_can_and_resumes(tmp_path, server, monkeypatch):
    space = new_workspace(tmp_path)
    (space.home / "bin/skytally").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m skytally "$@"\n'
    )
    shutil.copy(ROOT / "tests/own_models.py", space.root / "plugins/squares.py")
    (space.root / "data/benchmark.yaml").write_text(BENCHMARK.replace("squares", "nwpu", 1))
    server.answer = lambda body: completion('{"car": 2, "ship": 1, "tree": 0}')
    rows = ("--row", "InstructSAM-GPT4o", "--row", "GSNet")
    command = ("skytally", "table", "instructsam-1", *rows, *OWN, "--set=precision=fp32")

    with monkeypatch.context() as keyless:
        keyless.delenv("OPENAI_BASE_URL")
        keyless.delenv("OPENAI_API_KEY")
        said = space.run(*command).stdout
    for lack in ("the key for gpt-4o", "the data dior:", "the output data/outputs/gsnet:"):
        assert f"Lacking {lack}" in said
    assert "0 are finished, 4 can't be made here, and 0 are due" in said

    settings = (space.root / "params.yaml").read_bytes()
    said = [" ".join(line.split()) for line in space.run(*command).stdout.splitlines()]
    assert any(line.endswith("1 are due, with 2 paid calls.") for line in said)
    place = next(n for n, line in enumerate(said) if line.startswith("InstructSAM-GPT4o 55.6"))
    assert said[place + 1].startswith("95% interval")
    assert said[place + 2] == "the paper 83.0 41.8 26.1 14.8"
    assert "InstructSAM-GPT4o: not run; it lacks the data dior" in said
    assert (space.root / "params.yaml").read_bytes() == settings

    _, made, *_ = json.loads(space.run(*command, "--json").stdout)["rows"]
    assert made["cells"]["count_f1"]["value"] == pytest.approx(100 * (2 / 3 + 1) / 3, abs=0.01)
    assert len(server.requests) == 2
    assert [run.info.run_name for run in space.runs] == made["experiments"]
