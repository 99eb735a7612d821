import re

import pytest

from skytally.cli.main import main
from skytally.core import progress


@pytest.fixture
def detect(models, images, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_lines", progress._Lines())

    def run(*options):
        out = str(tmp_path / "out")
        assert main(["detect", str(images), "--classes", "red", "--out", out, *options]) == 0
        lines = re.findall(r"^skytally: progress: (\d+)% (\w+)$", capsys.readouterr().err, re.M)
        return [(int(percent), step) for percent, step in lines]

    return run


def test_progress_rises_from_0_to_100_over_all_steps_of_each_run(detect, monkeypatch):
    monkeypatch.setenv("SKYTALLY_PROGRESS", "lines")
    for lines in (detect(), detect()):
        percents = [percent for percent, _ in lines]
        assert percents == sorted(percents)
        assert (lines[0], lines[-1]) == ((0, "Scouting"), (100, "Detecting"))
        assert len(set(lines)) == len(lines) > 3


def test_there_are_no_lines_unless_asked_for_nor_with_quiet(detect, monkeypatch):
    assert detect() == []
    monkeypatch.setenv("SKYTALLY_PROGRESS", "lines")
    assert detect("--quiet") == []
