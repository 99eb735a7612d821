"""`skytally init`, and a project's hold on the installed code."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from skytally.cli.main import main
from skytally.params import load_params
from skytally.pipeline.code import PACKAGE
from skytally.pipeline.project import SKYTALLYS_FILES, USERS_FILES
from tests.pipeline.project import ROOT, load, set_params


def test_the_wheel_has_the_roots_own_files_and_a_new_project_gets_them(tmp_path, capsys):
    built = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    names = (*SKYTALLYS_FILES, *USERS_FILES)
    assert built["targets"]["wheel"]["force-include"] == {
        n: f"skytally/template/{n}.in" for n in names
    }
    assert main(["init", str(root := tmp_path / "our port")]) == 0
    assert f"cd '{root}'" in capsys.readouterr().out
    for name in (*names, "params.yaml"):
        assert (root / name).read_bytes() == (ROOT / name).read_bytes()
    assert "analytics = False" in (shared := (root / ".dvc/config").read_text())
    assert "url = ../src/skytally" in shared
    assert str(PACKAGE) in (root / ".dvc/config.local").read_text()


def test_init_keeps_what_the_user_changed(tmp_path, capsys):
    (tmp_path / ".gitignore").write_text("mine")
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n/data\n")
    changed = {"params.yaml": "learn: {views: 3}", "prefect.yaml": "", "dvc.yaml": "skytally stage"}
    for name, text in changed.items():
        (tmp_path / name).write_text(text)
    assert main(["init", str(tmp_path)]) == 0
    assert "dvc.yaml: differs from this SkyTally's" in capsys.readouterr().err
    assert {name: (tmp_path / name).read_text() for name in changed} == changed

    assert main(["init", str(tmp_path), "--overwrite"]) == 0
    assert (tmp_path / "dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes()
    assert (tmp_path / "prefect.yaml").read_text() == ""
    assert load_params(file=tmp_path / "params.yaml").learn.views == 3
    assert "alerts" in (tmp_path / "params.yaml").read_text()


def test_another_pipeline_is_left_alone(tmp_path, capsys):
    (tmp_path / "dvc.yaml").write_text("stages: {}")
    assert main(["init", str(tmp_path)]) == 2
    assert "is another pipeline's" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["dvc.yaml"]


def test_an_upgrade_changes_the_digests_of_the_stages_that_run_its_code(tmp_path):
    installed, root = tmp_path / "site/skytally", tmp_path / "project"
    shutil.copytree(PACKAGE, installed)
    for name in (*SKYTALLYS_FILES, *USERS_FILES):
        (installed / "template" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, installed / f"template/{name}.in")
    own = {"PYTHONPATH": str(installed.parent), "DVC_SITE_CACHE_DIR": str(tmp_path / "state")}
    own["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def run(*command, cwd=root):
        return subprocess.run(
            command, cwd=cwd, env=os.environ | own, capture_output=True, text=True
        )

    def digests():
        assert run("dvc", "repro", "code").returncode == 0
        return {path.stem: path.read_text() for path in (root / "results/code").iterdir()}

    assert run("skytally", "init", "project", cwd=tmp_path).returncode == 0
    before, files = digests(), sorted(installed.rglob("*.py"))
    run("dvc", "gc", "--workspace", "--cloud", "--force", "--remote", "skytally-code")
    assert sorted(installed.rglob("*.py")) == files
    with (installed / "evaluation/metrics.py").open("a") as file:
        file.write("# upgraded\n")
    assert "is of other code than" in run("skytally", "stage", "evaluate").stderr
    after = digests()
    assert {stage for stage in after if after[stage] != before[stage]} == {
        *("count", "evaluate", "qa-score"),
    }


@pytest.mark.parametrize("name", ["port", "data/port/"])
def test_a_setting_chooses_one_of_several_data_sets(project, name, capsys):
    (project / "data").rename(project / "port")
    (project / "data").mkdir()
    (project / "port").rename(project / "data/port")
    assert main(["stage", "check"]) == 2
    assert "set `dataset` to one of port" in capsys.readouterr().err
    set_params(project, {"dataset": name, "instruction.counts": "data/port/labels.json"})
    for stage in ("check", "count", "learn", "propose", "embed", "match", "evaluate", "qa-source"):
        assert main(["stage", stage]) == 0
    assert load(project / "results/evaluate/metrics.json")["box_f1"] == 100
