import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skytally
from skytally.core.picture import Window
from skytally.imagery.files import open_raster, read_picture
from skytally.params.recognition import SceneParams
from tests.rasters import UTM, painted, textured, write_scene

CARS = painted((400, 200), [("red", 40 + 60 * n, 40, 40, 40) for n in range(4)])
FLOAT_MIN = np.finfo(np.float32).min


def cars_in(path):
    return skytally.detect(path, classes="car").images[0].counts["car"]


@pytest.mark.parametrize("share", [0.02, 0.1, 0.2, 0.7])
@pytest.mark.parametrize(
    ("dtype", "low", "high", "fill"),
    [
        ("uint16", 6000, 9000, 0),
        ("uint16", 1, 2047, 0),
        ("uint16", 200, 4000, 65535),
        ("uint16", 6000, 50_000, 65535),
        ("int16", -100, 12_000, -9999),
        ("int16", 200, 4000, -32768),
        ("int16", 200, 4000, 32767),
        ("float32", 0, 1, -1),
        ("float32", 0, 1, 9999),
        ("float32", -30, 5, 0),
        ("float32", 0, 0.4, FLOAT_MIN),
        ("float32", 0, 0.4, 9.96921e36),
    ],
)
def test_an_untagged_fill_is_no_data_and_keeps_the_contrast(dtype, low, high, fill, share):
    values, edge = textured((100, 80), low, high, dtype), round(100 * share)
    values[:, :edge] = fill
    picture = read_picture(values)
    assert picture.valid.mean(axis=0).tolist() == [0] * edge + [1] * (100 - edge)
    assert np.array_equal(picture.pixels[:, edge:], read_picture(values[:, edge:]).pixels)


@pytest.mark.parametrize(("dtype", "fill"), [("f4", -9999), ("i2", -32768), ("u2", 65535)])
def test_cars_are_found_beside_an_untagged_fill_and_black_ground_is_data(
    models, tmp_path, dtype, fill
):
    values = CARS.astype(dtype) * 8
    values[:, 380:] = fill
    path = write_scene(tmp_path / "a.tif", values, **UTM)
    assert cars_in(path) == 4
    assert read_picture(path).valid.mean() == 0.95


def test_two_fills_and_a_fill_in_one_band_are_all_no_data():
    values = textured((100, 80), 200, 4000, "f4")
    values[:, :5], values[:, 5:10], values[:, 10:15, 1] = 65535, 0, -9999
    assert read_picture(values).valid.mean(axis=0).tolist() == [0] * 15 + [1] * 85


@pytest.mark.parametrize(("high", "white"), [(4095, 4095), (600, 4095), (60_000, 65535)])
def test_saturated_objects_are_no_fill(high, white):
    values = textured((400, 200), 500, high, "u2")
    values[CARS.any(axis=2)] = white
    picture = read_picture(values)
    assert picture.valid is None
    assert picture.pixels[50, 50].tolist() == [255] * 3


@pytest.mark.parametrize(("fill", "dtype"), [(65535, "u2"), (FLOAT_MIN, "f4")])
def test_a_coarse_view_has_no_fringe_along_a_fill(tmp_path, fill, dtype):
    values = textured((400, 200), 1000, 3000, dtype)
    values[:, :41] = fill
    raster = open_raster(write_scene(tmp_path / "a.tif", values, **UTM), SceneParams())
    picture = raster.read(raster.extent, 4)
    assert picture.valid.mean(axis=0).tolist() == [0] * 10 + [1] * 90
    assert 100 < picture.pixels[:, 10].mean() < 155


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535)])
def test_white_cars_survive_a_nodata_of_white(models, tmp_path, dtype, white):
    values = np.where(CARS.any(axis=2, keepdims=True), white, CARS.astype(dtype))
    values[56:64] = CARS[56:64].astype(dtype) * (white // 255)
    values[:, 380:] = white
    path = write_scene(tmp_path / "a.tif", values, nodata=white, **UTM)
    assert cars_in(path) == 4
    assert read_picture(path).valid.mean() == 0.95


def marked(nodata):
    """Pixels with the nodata colour in many shapes, and where they are truly missing."""
    missing, objects = np.zeros((2, 600, 800), bool)
    missing[:, :2] = missing[:9, -9:] = missing[-3:, 300:400] = True  # collars
    missing[100:170, 100:170] = missing[300:304, 200:600] = True  # a hole and a seam
    objects[200:240, 500:560] = objects[:20, 400:440] = objects[400:500:7, 50:750:7] = True
    values = textured((800, 600), 10, 240, "u1")
    values[missing | objects] = nodata
    return values, missing


@pytest.mark.parametrize("nodata", [0, 255])
def test_collars_and_holes_are_missing_but_cars_and_specks_are_not(tmp_path, nodata):
    values, missing = marked(nodata)
    picture = read_picture(write_scene(tmp_path / "a.tif", values, nodata=nodata, **UTM))
    assert np.array_equal(picture.valid, ~missing)
    assert np.array_equal(picture.pixels, values)


@pytest.fixture(scope="module")
def raster(tmp_path_factory):
    path = tmp_path_factory.mktemp("nodata") / "a.tif"
    return open_raster(write_scene(path, marked(255)[0], nodata=255, **UTM), SceneParams())


@pytest.mark.parametrize("scale", [1, 4])
def test_validity_does_not_depend_on_the_window(raster, scale):
    whole = raster.read(raster.extent, scale).valid

    @settings(max_examples=15)
    @given(st.integers(0, 190), st.integers(0, 140), st.integers(1, 100), st.integers(1, 100))
    def check(left, top, width, height):
        compare(Window(4 * left, 4 * top, 4 * width, 4 * height).within(raster.extent))

    def compare(window):
        valid = raster.read(window, scale).valid
        expected = whole[Window(*(side // scale for side in window)).slices]
        assert expected.all() if valid is None else np.array_equal(valid, expected)

    check()
    for left, top in ((160, 160), (592, 296), (0, 0), (520, 220), (392, 580), (780, 0)):
        compare(Window(left, top, 20, 20))


@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint16", 65535), ("float32", 9999), ("float32", 3e38)]
)
def test_a_collar_that_differs_between_bands_flattens_nothing(models, tmp_path, dtype, fill):
    values = np.zeros((400, 400, 3), dtype)
    for left in (50, 130, 210, 290):
        values[200:210, left : left + 20, 0] = 100
    values[:40], values[40:42, :, 1] = fill, fill
    scene = write_scene(tmp_path / "a.tif", values, **UTM)
    assert skytally.detect(scene, classes="car").totals == {"car": 4}
