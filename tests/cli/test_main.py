import os
import subprocess
import sys

import pytest
from PIL import Image

from skytally import load_params
from skytally.cli.main import main


def run(*arguments):
    try:
        return main([*map(str, arguments)])
    except SystemExit as stop:
        return stop.code


@pytest.mark.parametrize("arguments", [["--help"], ["detect", "--help"], ["params"]])
def test_help_imports_no_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "skytally", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "skytally.cli.main" in imported
    assert "torch" not in imported


def test_detect_prints_the_counts_and_ends_with_the_report(models, images, tmp_path, capsys):
    assert run("detect", images, "--classes", "car", "--classes", "ship", "--out", tmp_path) == 0
    out, err = capsys.readouterr()
    device, scale, *lines = out.splitlines()
    assert device == "Device: cpu, in fp32."
    assert scale.startswith("Sweeping 2 tiles at a zoom of ")
    assert lines == [
        "a.png: 2 car, 1 ship",
        "b.png: 1 ship",
        f"2 of 2 images done. Open {tmp_path / 'report.html'}",
    ]
    assert err == ""


@pytest.mark.parametrize("command", [["detect", "--everything"], ["propose"]])
def test_a_failed_image_is_one_line_and_status_1(models, images, tmp_path, capsys, command):
    (images / "bad\nname.png").touch()
    assert run(*command, images, "--quiet", "--out", tmp_path / "out") == 1
    out, err = capsys.readouterr()
    (line,) = err.splitlines()
    assert "bad\\nname.png: not an image" in line
    assert out == ""
    assert (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "one of the arguments"),
        (["--everything", "--classes", "a"], "not allowed with"),
        (["--everything", "--set", "match"], "is not like"),
        (["--everything", "--set", "match.x=1"], "match.x: unknown key"),
        (["--everything", "--set", "match.templates=[a"], "not a YAML value"),
        (["--everything", "--profile", "phone"], "laptop"),
        (["--everything", "--counts", "nowhere"], "nowhere: No such file"),
        (["--instruction", "fuel"], "vote counter"),
        (["--everything", "--set", "count.counter=local"], "count.model="),
        (["--everything", "--profile", "paper"], "OPENAI_API_KEY"),
    ],
)
def test_a_run_that_cannot_start_is_one_line_and_status_2(
    images, tmp_path, capsys, arguments, cause
):
    assert run("detect", images, "--out", tmp_path / "out", *arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("command", [["detect", "--classes", "car"], ["propose"]])
def test_an_interruption_says_how_to_go_on(models, images, tmp_path, capsys, command):
    models.proposer.interrupt_at = models.segmenter.interrupt_at = 1
    assert run(*command, images, "--out", tmp_path / "out") == 130
    assert "same command again" in capsys.readouterr().err


def test_a_terminal_gets_a_bar_with_the_time_left(models, images, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run("propose", images, "--out", tmp_path / "p.json")
    bars = capsys.readouterr().err
    assert "Proposing: 1/2 images" in bars
    assert " left" in bars


def test_printed_params_can_be_read_back(tmp_path, capsys):
    assert run("params", "--profile", "GPU", "--photo", "--set", "count.seed=3") == 0
    (tmp_path / "mine.yaml").write_text(capsys.readouterr().out)
    expected = load_params("gpu", photo=True, overrides={"count.seed": 3})
    assert load_params(file=tmp_path / "mine.yaml") == expected


def test_a_closed_pipe_does_not_stop_the_run(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "blank.png")
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["detect", tmp_path / "blank.png", "--everything", "--out", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "skytally", *arguments], stdout=writer, check=False
    )
    os.close(writer)
    assert done.returncode == 0
    assert (tmp_path / "report.html").exists()
