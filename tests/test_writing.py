import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import shapely
from PIL import Image

import skytally
from skytally.datasets.objects import read_objects
from skytally.errors import InputError
from skytally.writing import Output
from tests.fakes import scene
from tests.rasters import UTM, features, painted, write_polygons, write_scene
from tests.scheduling.team import files_in


def write(folder, files, command="demo", **options):
    with Output(folder / "main.txt", command, ["parts/*"], **options).staged() as staging:
        for name, text in {"main.txt": "main", **files}.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def visible(folder):
    return {name: data for name, data in files_in(folder).items() if ".skytally" not in name}


@pytest.mark.parametrize("foreign", [{}, {"notes.txt": b"mine"}])
def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path, foreign):
    write(out := tmp_path / "out", {"parts/a": "1", "gone/b": "1"})
    for name, data in foreign.items():
        (out / name).write_bytes(data)
    out.chmod(0o750)
    write(out, {"parts/c": "2"})
    assert visible(out) == {"main.txt": b"main", "parts/c": b"2"} | foreign
    assert not (out / "gone").exists()
    assert os.listdir(out / ".skytally") == ["main.txt.json"]
    assert os.listdir(tmp_path) == ["out"]
    assert out.stat().st_mode & 0o777 == 0o750


def test_a_copied_output_is_still_its_commands(tmp_path):
    write(tmp_path / "a", {"parts/a": "1"})
    subprocess.run(["cp", "-r", tmp_path / "a", tmp_path / "b"], check=True)
    write(tmp_path / "b", {})
    assert visible(tmp_path / "b") == {"main.txt": b"main"}


def test_an_edit_made_during_the_run_is_kept(tmp_path):
    write(tmp_path, {})
    output = Output(tmp_path / "main.txt", "demo")
    with pytest.raises(InputError, match="has been changed"), output.staged() as staging:  # noqa: PT012
        (staging / "main.txt").write_text("new")
        (tmp_path / "main.txt").write_text("mine")
    assert visible(tmp_path) == {"main.txt": b"mine"}


def test_two_runs_do_not_write_one_output(tmp_path):
    with Output(tmp_path / "main.txt", "demo").staged(), pytest.raises(InputError, match="another"):
        write(tmp_path, {})


def test_a_run_that_stops_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), Output(tmp_path / "a/b/main.txt", "demo").staged():
        raise KeyboardInterrupt
    assert not os.listdir(tmp_path)


def test_overwriting_replaces_a_link_and_not_what_it_points_to(tmp_path):
    (store := tmp_path / "store").mkdir()
    (store / "a").write_text("mine")
    (out := tmp_path / "out").mkdir()
    (out / "parts").symlink_to(store)
    with pytest.raises(InputError, match="parts: is not on record"):
        write(out, {"parts/a": "1"})
    write(out, {"parts/a": "1"}, overwrite=True)
    assert visible(store) == {"a": b"mine"}


def test_one_file_over_a_whole_output_replaces_only_that_file(tmp_path):
    write(tmp_path, {"parts/a": "1"})
    with Output(tmp_path / "main.txt", "other", overwrite=True).staged() as staging:
        (staging / "main.txt").write_text("new")
    assert visible(tmp_path) == {"main.txt": b"new", "parts/a": b"1"}


def test_a_pipe_or_a_device_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "main.txt")
    with pytest.raises(InputError, match="not a plain file"):
        write(tmp_path, {}, overwrite=True)


def test_a_record_cannot_name_files_outside_its_folder(tmp_path):
    (tmp_path / "precious").write_text("mine")
    write(out := tmp_path / "out", {})
    record = json.loads((path := out / ".skytally/main.txt.json").read_text())
    path.write_text(json.dumps(record | {"files": {"../precious": "?"}}))
    write(out, {}, overwrite=True)
    assert (tmp_path / "precious").exists()


def test_a_file_that_windows_holds_open_stops_the_run_before_its_work(tmp_path, monkeypatch):
    def held(source, target):
        raise PermissionError(13, "being used by another process")

    write(tmp_path, {})
    monkeypatch.setattr(os, "replace", held)
    with pytest.raises(InputError, match=r"main\.txt: is open in another program"):
        Output(tmp_path / "main.txt", "demo").check()


@pytest.fixture
def raster(models, tmp_path):
    return write_scene(tmp_path / "a.tif", painted((200, 100), [("red", 20, 30, 20, 10)]), **UTM)


def test_an_open_geopackage_is_not_replaced_under_its_journal(raster, tmp_path):
    skytally.detect(raster, classes="red", out=(out := tmp_path / "out"))
    with closing(sqlite3.connect(out / "objects.gpkg", isolation_level=None)) as qgis:
        qgis.execute("pragma journal_mode=wal")
        qgis.execute("delete from objects")
        with pytest.raises(InputError, match=r"objects\.gpkg: is open in another program"):
            skytally.detect(raster, classes="car", out=out)
        skytally.detect(raster, classes="car", out=out, overwrite=True)
        assert [row["label"] for row in features(out / "objects.gpkg")] == ["car"]


def test_an_input_is_kept_even_with_overwrite(raster, tmp_path):
    ground = shapely.box(500_000, 4_999_950, 500_100, 5_000_000)
    aoi = write_polygons(tmp_path / "objects.gpkg", [ground], UTM["crs"])
    with pytest.raises(InputError, match="is an input"):
        skytally.detect(raster, classes="red", aoi=aoi, out=tmp_path, overwrite=True)


def test_files_that_this_run_does_not_write_are_not_in_its_way(models, images):
    for name in ("zones.csv", "objects.gpkg", "objects.geojson"):
        (images / name).write_text("mine")
    for overwrite in (False, True):
        skytally.detect(images / "a.png", classes="red", out=images, overwrite=overwrite)
    assert [*visible(images).values()].count(b"mine") == 3


@pytest.mark.parametrize("inputs", [["a.pgn"], ["a.png", "b.pgn"], ["broken.png"]])
def test_a_mistyped_input_does_not_cost_a_result(models, images, tmp_path, inputs):
    skytally.detect(images, classes="red", out=(out := tmp_path / "out"))
    (images / "broken.png").touch()
    before = files_in(out)
    with pytest.raises(InputError, match=f"{inputs[-1]}: .* is left as it was"):
        skytally.detect([images / name for name in inputs], classes="blue", out=out, overwrite=True)
    assert files_in(out) == before


def test_an_edit_made_after_a_kill_is_not_lost_in_finishing(tmp_path, monkeypatch):
    def killed(main_file):
        raise KeyboardInterrupt

    (tmp_path / "notes.txt").touch()
    write(tmp_path, {"parts/a": "1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("skytally.writing._move_in", killed)
        write(tmp_path, {"parts/a": "2"})
    (tmp_path / "parts/a").write_text("mine")
    with pytest.raises(InputError, match="changed since a write to it was cut off"):
        write(tmp_path, {"parts/a": "3"})
    assert (tmp_path / "parts/a").read_text() == "mine"


@pytest.mark.parametrize("is_shared", [False, True], ids=["own folder", "shared folder"])
def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(models, tmp_path, is_shared):
    """`tests.killing` leaves a folder for each step, as a kill just before that step left it."""
    Image.fromarray(scene("red", "blue")).save(image := tmp_path / "a.png")
    skytally.detect(image, classes="red", formats="yolo", out=tmp_path / "old")
    skytally.detect(image, classes="blue", formats="coco", out=tmp_path / "new")
    for name in ("old", "new") * is_shared:
        (tmp_path / name / "notes.txt").write_text("mine")
    old, new = visible(tmp_path / "old"), visible(tmp_path / "new")
    command = ["detect", str(image), "--classes", "blue", "--format", "coco", "--quiet", "--out"]
    subprocess.run(
        [sys.executable, "-m", "tests.killing", tmp_path / "old", *command],
        cwd=Path(__file__).parents[1],
        check=True,
    )
    outcomes = []
    for folder in sorted(tmp_path.glob("killed-*")):
        if is_shared:
            read_objects(folder / "objects.json")  # as any command that reads a result does
        outcomes.append([old, new].index(visible(folder)))
    assert len(outcomes) > 5
    assert outcomes == sorted(outcomes)
    assert {0, 1} == set(outcomes)
    for folder in sorted(tmp_path.glob("killed-*"))[::-5]:
        skytally.detect(image, classes="blue", formats="coco", out=folder)
        assert files_in(folder) == files_in(tmp_path / "new")
        assert not (tmp_path / f".{folder.name}.skytally").exists()
