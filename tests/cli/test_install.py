"""What a user of the light install is told. `.ci/light` makes that install for real."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest

from skytally.cli.main import main
from skytally.core.extras import EXTRAS
from skytally.models.weights import PINNED_REVISIONS

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def names(requirements):
    return {re.split(r"[^\w-]", name)[0].lower().replace("_", "-") for name in requirements}


def test_each_extra_brings_the_modules_that_it_is_named_for():
    declared, owners = PROJECT["optional-dependencies"], packages_distributions()
    assert set(EXTRAS) == set(declared) - {"dev"}
    for extra, modules in EXTRAS.items():
        for module in modules:
            assert not names(owners[module]) & names(PROJECT["dependencies"])
            # The last three come with prefect-dask and dvc-s3.
            assert names(owners[module]) & {
                *names(declared[extra]),
                "distributed",
                "botocore",
                "s3fs",
            }


@pytest.mark.parametrize(
    ("module", "extra", "setting"),
    [
        ("openai", "language", "count.counter=openai"),
        ("llguidance", "language", "count.counter=local"),
        ("torchvision", "paper", "baseline.method=detector"),
    ],
)
def test_a_missing_extra_gives_the_line_that_installs_it(
    images, tmp_path, monkeypatch, capsys, module, extra, setting
):
    monkeypatch.setitem(sys.modules, module, None)
    options = ["--set", setting, "--set", "count.model=any", "--set", "baseline.model=any"]
    assert main(["detect", str(images), "--classes=red", f"--out={tmp_path / 'o'}", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f'{sys.executable} -m pip install "skytally[{extra}]"`')


def test_detect_names_its_device_and_says_when_memory_runs_out(images, tmp_path, models, capsys):
    models.segmenter.encode = lambda *_: np.empty(1 << 60, np.uint8)
    assert main(["detect", str(images), "--classes=red", f"--out={tmp_path / 'o'}"]) == 2
    said = capsys.readouterr()
    assert "Device: cpu, in fp32." in said.out
    assert said.err.startswith("skytally: error: ran out of memory; ")


def test_doctor_tells_what_is_there_from_what_is_not(tmp_path, monkeypatch, capsys):
    name = "facebook/dinov2-small"
    snapshot = tmp_path / f"models--{name.replace('/', '--')}/snapshots/{PINNED_REVISIONS[name]}"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text("{}")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pulp", None)
    monkeypatch.setenv("SKYTALLY_DEVICE", "cpu")

    def doctor():
        assert main(["doctor", "--set", "precision=bf16"]) == 0
        return " ".join(capsys.readouterr().out.split())

    assert f"{name}: not downloaded" in doctor()
    (snapshot / "model.safetensors").write_bytes(bytes(2_000_000))
    said = doctor()
    assert f"{name}: on this machine, 2 MB" in said
    assert "Extra language installed" in said
    assert re.search(r"Extra paper not installed: .* pip install .skytally.paper", said)
    assert said.endswith("SKYTALLY_DEVICE names it Precision bf16: as it is set")
