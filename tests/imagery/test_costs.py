"""What reading costs, counted in bytes, pixels and calls."""

import boto3
import numpy as np
import psutil
import pytest

import skytally
from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.files import open_raster
from skytally.params.recognition import SceneParams
from tests.fakes import scene
from tests.rasters import UTM, textured, write_scene, write_sparse

STRIP = {"compress": "deflate", "zlevel": 1, "blockysize": 2100}


def bytes_read():
    if not psutil.LINUX:
        pytest.skip("only Linux counts a process's reads")
    return psutil.Process().io_counters().read_chars


@pytest.mark.parametrize(
    ("name", "dtype", "layout"),
    [
        ("a.tif", "u1", STRIP),
        ("a.tif", "u1", STRIP | {"interleave": "band"}),
        ("a.tif", "u2", STRIP),
        ("a.png", "u2", {"zlevel": 1}),
    ],
)
def test_a_file_of_one_strip_is_decoded_once(tmp_path, name, dtype, layout):
    values = textured((256, 2100), 1, 255, dtype)
    values[-100:] = 0
    rasters = [
        open_raster(write_scene(tmp_path / name, values, nodata=0, **options), SceneParams())
        for name, options in ((name, layout), ("b.tif", {"tiled": True, "compress": "zstd"}))
    ]
    costs, pictures = [], []
    for raster in reversed(rasters):
        raster.read(Window(0, 2000, 1, 1))
        before = bytes_read()
        pictures.append([raster.read(window) for window in raster.extent.blocks(256)])
        costs.append(bytes_read() - before)
    assert costs[1] < 1.5 * costs[0]
    for tiled, strip in zip(*pictures, strict=True):
        assert np.array_equal(tiled.pixels, strip.pixels)
        assert np.array_equal(tiled.valid, strip.valid)


def test_a_truncated_strip_fails_though_it_cannot_be_copied(tmp_path):
    values = textured((64, 2100), 1, 255, "u1")
    path = write_scene(tmp_path / "a.tif", values, **STRIP)
    path.write_bytes(path.read_bytes()[:300_000])
    raster = open_raster(path, SceneParams())
    with pytest.raises(ImageError, match="can't be read"):
        raster.read(Window(0, 2000, 64, 64))


def test_aws_keys_start_no_session_for_a_local_file(models, tmp_path, monkeypatch):
    path, sessions = write_scene(tmp_path / "a.tif", scene("red", "red"), **UTM), []
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")
    start = boto3.Session
    monkeypatch.setattr(boto3, "Session", lambda **keys: sessions.append(keys) or start(**keys))
    assert skytally.detect(path, classes="red", out=tmp_path / "out").totals == {"red": 2}
    assert sessions == []


def test_the_stretch_of_a_huge_raster_comes_from_its_few_stored_blocks(tmp_path, monkeypatch):
    values = textured((512, 512), 1000, 3000, "u2")
    path = write_sparse(tmp_path / "a.tif", 20_000, values, (9000, 9000))
    raster, windows = open_raster(path, SceneParams()), []
    read = raster._samples
    monkeypatch.setattr(raster, "_samples", lambda *args: windows.append(args[0]) or read(*args))
    assert raster.stretch == pytest.approx((1000, 3000), abs=20)
    assert sum(window.width * window.height for window in windows) < 1_000_000
    assert not raster.read(Window(0, 0, 300, 300)).has_data
