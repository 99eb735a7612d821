"""A real QGIS runs the plug-in from its zip, through the `skytally` command with fake models."""

import csv
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import skytally
from tests.rasters import UTM, painted, write_scene
from tests.stand_ins import calls

ROOT = Path(__file__).parents[2]
QGIS_PYTHON = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
BOXES = [("red", 20, 30, 20, 10), ("blue", 90, 45, 20, 10), ("blue", 150, 70, 8, 30)]
PIXELS = painted((200, 120), BOXES)


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    probe = [QGIS_PYTHON, "-c", "import qgis"]
    if not shutil.which(QGIS_PYTHON) or subprocess.run(probe, capture_output=True).returncode:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{QGIS_PYTHON} has no QGIS; install Debian's python3-qgis, or set QGIS_PYTHON")
    folder = tmp_path_factory.mktemp("plugins")
    subprocess.run([sys.executable, ROOT / "qgis_plugin/build.py", folder / "a.zip"], check=True)
    shutil.unpack_archive(folder / "a.zip", folder)
    return folder


@pytest.fixture
def in_qgis(plugins, tmp_path):
    (tmp_path / "plugins").symlink_to(plugins)
    write_scene(tmp_path / "scene.tif", PIXELS, **UTM)
    # Like the launcher on Windows, it has SkyTally's Python as its child.
    launcher, code = tmp_path / "bin" / "skytally", f"{ROOT}:{Path(skytally.__file__).parents[1]}"
    launcher.parent.mkdir()
    launcher.write_text(
        f"#!/bin/sh\ntrap : INT\nenv > {shlex.quote(str(tmp_path / 'env'))}\n"
        f'PYTHONPATH={shlex.quote(code)} {shlex.quote(sys.executable)} -m tests.stand_ins "$@"\n'
    )
    launcher.chmod(0o755)

    def run(scenario):
        environment = os.environ | {
            "PATH": f"{launcher.parent}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "CALLS": str(tmp_path / "calls"),
            "QT_QPA_PLATFORM": "offscreen",
        }
        command = [QGIS_PYTHON, Path(__file__).with_name("in_qgis.py"), scenario]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=600)
        return json.loads((tmp_path / "seen.json").read_text())

    return run


def column(rows, name):
    return [row[name] for row in rows]


def test_the_layers_have_the_counts_and_their_styles_and_a_rerun_replaces_them(in_qgis, tmp_path):
    first, table, second = in_qgis("zones_and_a_rerun")

    assert (first["errors"], [*first["layers"]]) == ([], ["scene zones", "scene objects"])
    zones, objects = first["layers"].values()
    counts = {row["label"]: int(row["count"]) for row in csv.DictReader(table.splitlines())}
    assert Counter(column(objects, "label")) == counts == {"red": 1, "blue": 2}
    assert (first["outputs"]["COUNT"], first["outputs"]["STATUS"]) == (3, "ok")
    report = (tmp_path / "first.html").read_text()
    for row in objects:
        assert re.search(f"{row['colour']}[^#]*?>\\s*{row['label']}\\b", report)
    assert column(zones, "text") == [
        "-west\n1 red\n0 blue",
        "east\n0 red\n1 blue\n(partial)",
        "far\nnot searched",
    ]
    assert first["percents"] == sorted(first["percents"])
    assert len(set(first["percents"])) > 3
    assert first["percents"][-1] == 100

    assert (second["errors"], [*second["layers"]]) == ([], ["scene objects"])
    assert set(column(second["layers"]["scene objects"], "label")) == {"blue"}
    assert set(column(second["layers"]["scene objects"], "symbol")) == {"SimpleMarker"}
    passed_on = re.findall(r"^(?:PYTHON|QT_|GDAL_|PROJ_)\w*", (tmp_path / "env").read_text(), re.M)
    assert passed_on == ["PYTHONIOENCODING"]


def test_a_crs_set_in_qgis_an_extent_and_filtered_examples(in_qgis, tmp_path):
    write_scene(tmp_path / "no-crs.tif", PIXELS, transform=UTM["transform"])
    seen, crs = in_qgis("own_crs_extent_and_examples")
    assert (seen["errors"], crs) == ([], "EPSG:32633")
    objects, coverage = seen["layers"].values()
    assert [(row["label"], row["marked"]) for row in objects] == [("red", 1)]
    assert set(column(coverage, "status")) == {"done", "outside"}


def test_no_failure_passes_for_a_count(in_qgis, tmp_path):
    wide = painted((512, 128), BOXES[:1])
    cut = write_scene(tmp_path / "cut.tif", wide, tiled=True, blockxsize=128, blockysize=128, **UTM)
    os.truncate(cut, cut.stat().st_size - 20_000)
    seen = in_qgis("failures")

    partial = seen.pop("partial")
    assert (partial["outputs"]["COUNT"], partial["outputs"]["STATUS"]) == (None, "partial")
    assert "tiles failed, so objects may be missing" in partial["errors"][0]
    assert any(text.startswith("Partial: 1 red, 0 blue") for text in partial["warnings"])
    assert [*partial["layers"]] == ["cut objects (partial)", "cut coverage"]
    assert "failed" in column(partial["layers"]["cut coverage"], "status")
    causes = {
        "finder": f"{tmp_path / 'finder.npz'}: ",
        "crash": "SkyTally stopped with status 1 (MemoryError); ",
        "absent": f"{tmp_path / 'bin/absent'}: is not a program; install SkyTally",
        "tiles": "tiles: is not a raster file of its own; ",
        "crs": "moved: has another CRS in QGIS than in its file (EPSG:32633",
        "editing": "cut objects (partial): is being edited; ",
    }
    for name, cause in causes.items():
        (error,) = seen[name]["errors"]
        assert error.startswith(cause)
        assert "\n" not in error.strip()
        assert (seen[name]["outputs"], seen[name]["layers"]) == (None, partial["layers"])


def test_cancelling_ends_every_process_and_leaves_no_result(in_qgis, tmp_path):
    seen = in_qgis("cancelling")
    assert (seen["outputs"], seen["layers"]) == (None, {})
    ((process, _),) = calls(tmp_path / "calls", "encode")
    assert not psutil.pid_exists(process)
    assert not (tmp_path / "out").exists()


def test_the_button_serves_the_review_and_then_loads_its_marks(in_qgis, models, tmp_path):
    skytally.detect(tmp_path / "scene.tif", classes="red", out=tmp_path / "out")
    seen = in_qgis("reviewing")
    assert seen["hint"].startswith("there is no result to review; ")
    assert column(seen["before"]["mine"], "marked") == [0]
    assert seen["during"] == {}
    assert "is being reviewed" in seen["refused"][0]
    assert sorted(column(seen["after"]["scene objects"], "marked")) == [0, 1]
    assert seen["buttons"] == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(seen["url"]).port))
