import pickle
import sys
from dataclasses import replace

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import shapely
from geopandas.testing import assert_geodataframe_equal
from rasterio.control import GroundControlPoint

import skytally
from tests.rasters import UTM, on_the_ground, painted, write_scene, write_sheets

BOXES = [("red", 40, 20, 16, 12), ("red", 92, 50, 20, 12), ("blue", 160, 60, 16, 12)]
PIXELS = painted((200, 100), BOXES)
PIXELS[20:24, 40:45] = 0  # so that the outlines differ
ZONES = geopandas.GeoDataFrame(
    {"name": ["=west", "007", "NA"]},
    geometry=[on_the_ground(left, 0, left + 100, 100) for left in (0, 100, 900)],
    crs=UTM["crs"],
)
CORNERS = [(0, 0), (0, 200), (100, 0), (100, 200)]
GCPS = [GroundControlPoint(y, x, *UTM["transform"] @ (x, y)) for y, x in CORNERS]


@pytest.fixture
def path(tmp_path):
    return write_scene(tmp_path / "a.tif", PIXELS, **UTM)


def layer(folder):
    return geopandas.read_file(folder / "objects.gpkg", layer="objects")


@pytest.mark.parametrize("grid", [UTM, {"crs": UTM["crs"], "gcps": GCPS}])
def test_the_frames_equal_the_files_and_outlive_the_images(models, tmp_path, grid):
    path, out = write_scene(tmp_path / "a.tif", PIXELS, **grid), tmp_path / "out"
    written = skytally.detect(path, classes="red,blue", zones=ZONES, out=out)
    with rasterio.open(path) as dataset:
        unwritten = skytally.detect(dataset, classes="red,blue", zones=ZONES)
    path.unlink()

    counts = pandas.read_csv(out / "counts.csv", dtype={"count": "Int64"})
    for result in (written, pickle.loads(pickle.dumps(unwritten))):
        assert_geodataframe_equal(result.to_geopandas(), layer(out))
        pandas.testing.assert_frame_equal(result.counts_frame(), counts)
        zones = result.zones_frame()
        assert zones[["zone", "label", "count", "status"]].to_numpy().tolist() == [
            *[["=west", "red", 1, "ok"], ["=west", "blue", 0, "ok"]],
            *[["007", "red", 1, "ok"], ["007", "blue", 1, "ok"]],
            *[["NA", "red", pandas.NA, "outside"], ["NA", "blue", pandas.NA, "outside"]],
        ]
        assert zones.geometry[3].equals(ZONES.geometry[1])
    assert sorted(unwritten.to_geopandas(pixels=True)["zone"]) == ["007", "007", "=west"]
    assert replace(written, presenter=None) == written


def test_any_outline_of_sheets_is_that_of_an_export(models, tmp_path):
    sheets = write_sheets(tmp_path, PIXELS, [(0, 0, 100, 100), (100, 0, 100, 100)])
    result = skytally.detect(sheets, classes="red", out=tmp_path / "out")
    for outline in ("box", "point"):
        exported = skytally.export(tmp_path / "out", out=tmp_path / outline, outline=outline)
        for frame in (result.to_geopandas(outline=outline), exported.to_geopandas()):
            assert_geodataframe_equal(frame, layer(tmp_path / outline))
    with pytest.raises(skytally.InputError, match="not an outline"):
        result.to_geopandas(outline="round")


def test_squared_outlines_are_fitted_to_the_pixels_as_in_the_file(models, tmp_path, caplog):
    pixels = painted((200, 100), [("red", 40, 20, 60, 40)])
    pixels[20:60, 98:100] = (20, 0, 0)  # in the mask, but beyond the wall that the eye sees
    path, out = write_scene(tmp_path / "a.tif", pixels, **UTM), tmp_path / "out"
    skytally.detect(path, classes="red", outline="squared", out=out)
    of_file = skytally.detect(path, classes="red")
    with rasterio.MemoryFile(path.read_bytes()) as memory, memory.open() as dataset:
        in_memory = skytally.detect({"a.tif": dataset}, classes="red", outline="squared")
    for result in (of_file, pickle.loads(pickle.dumps(in_memory)), skytally.review(out).result):
        assert_geodataframe_equal(result.to_geopandas(outline="squared"), layer(out))
    assert not caplog.records

    path.unlink()
    assert of_file.to_geopandas(outline="squared").area[0] > layer(out).area[0]
    assert "a.tif: its pixels are no longer at hand" in caplog.text


def test_masked_pixels_are_not_searched(models):
    pixels = np.ma.masked_array(painted((200, 100), [("red", x, 20, 20, 20) for x in (20, 140)]))
    pixels[:, :100] = np.ma.masked
    assert skytally.detect(pixels, classes="red").totals == {"red": 1}


@pytest.mark.parametrize("tile_size", [None, 64])
@pytest.mark.parametrize(("nodata", "row"), [(0, ",outside"), (None, "0,ok")])
def test_only_a_raster_with_imagery_has_a_count(models, tmp_path, tile_size, nodata, row):
    path = write_scene(tmp_path / "a.tif", np.zeros((100, 200, 3), "uint8"), nodata=nodata, **UTM)
    params, out = skytally.load_params(overrides={"scene.tile_size": tile_size}), tmp_path / "out"
    skytally.detect(path, classes="red", params=params, out=out)
    skytally.export(out, out=tmp_path / "again")
    for folder in (out, tmp_path / "again"):
        assert (folder / "counts.csv").read_text().splitlines()[1] == f"a.tif,red,{row}"


def test_images_with_no_position_are_each_in_their_own_pixels(models, caplog):
    result = skytally.detect({"a": PIXELS, "b\n": PIXELS.copy()}, classes="blue")
    frame = result.to_geopandas()
    assert frame.crs is None
    assert frame.geom_equals(shapely.box(160, 60, 176, 72)).tolist() == [True, True]
    assert frame[["centroid_x", "centroid_y"]].to_numpy().tolist() == [[168, 66]] * 2
    assert frame["area_m2"].isna().all()
    assert not caplog.records
    with pytest.raises(skytally.InputError, match="has no zones"):
        result.zones_frame()


def test_a_mix_keeps_every_object_and_says_which_have_no_place(models, path, caplog):
    result = skytally.detect({"photo": PIXELS, "map": path}, classes="blue")
    frame = result.to_geopandas()
    assert frame.crs == UTM["crs"]
    assert dict(zip(frame["image"], frame.geometry.isna(), strict=True)) == {
        "map": False,
        "photo": True,
    }
    assert "photo: can't be placed" in caplog.text
    assert result.to_geopandas(pixels=True).area.tolist() == [192, 192]


def test_nothing_found_is_an_empty_frame_with_the_columns(models, path):
    full = skytally.detect(path, classes="red").to_geopandas()
    for image, crs in ((path, full.crs), (PIXELS, None)):
        frame = skytally.detect(image, classes="heron").to_geopandas()
        assert (len(frame), [*frame.columns], frame.crs) == (0, [*full.columns], crs)


def test_what_failed_or_was_not_searched_is_no_zero(models, path, tmp_path, caplog):
    far = UTM | {"transform": UTM["transform"] @ rasterio.Affine.translation(900, 0)}
    inputs = [path, write_scene(tmp_path / "far.tif", PIXELS, **far), tmp_path / "gone.tif"]
    result = skytally.detect(inputs, classes="blue", aoi=ZONES[:1])
    assert result.counts_frame()[["count", "status"]].to_numpy().tolist() == [
        [0, "ok"],
        [pandas.NA, "outside"],
        [pandas.NA, "failed"],
    ]
    assert result.to_geopandas().attrs == {"shortfall": "of 3 images, 1 failed"}
    assert "objects may be missing" in caplog.text
    with pytest.raises(skytally.InputError, match="no image was searched"):
        skytally.detect(inputs[2], classes="blue").to_geopandas()


def test_a_reviews_frames_follow_its_marks(models, path, tmp_path):
    skytally.detect(path, classes="red", zones=ZONES, out=tmp_path / "out")
    review = skytally.review(tmp_path / "out")
    assert review.result.zones_frame()["count"].tolist()[:2] == [1, 1]
    review.reject(min(review.objects, key=lambda mark: mark.box))
    for result in (review.result, pickle.loads(pickle.dumps(review.result)), review.save()):
        assert result.zones_frame()["count"].tolist()[:2] == [0, 1]
        assert result.counts_frame()[["count", "marked"]].to_numpy().tolist() == [[1, 0]]
    assert_geodataframe_equal(review.learn().to_geopandas(), layer(tmp_path / "out"))


def test_proposals_have_a_frame_too(models, path):
    assert skytally.propose(path).to_geopandas()["label"].tolist() == [""] * 3


def test_a_result_does_not_keep_its_arrays(models):
    pixels = np.zeros((1500, 1500, 3), np.uint8)
    assert len(pickle.dumps(skytally.detect(pixels, classes="red"))) < pixels.nbytes / 50


def test_only_the_frames_need_pandas(models, path, monkeypatch):
    for name in ("imagery.geometries", "outputs.frames"):
        monkeypatch.delitem(sys.modules, f"skytally.{name}", raising=False)
    for name in ("pandas", "geopandas", "buildingregulariser"):
        monkeypatch.setitem(sys.modules, name, None)
    result = skytally.detect(path, classes="red", zones=on_the_ground(0, 0, 100, 100))
    assert "<img" in result._repr_html_()
    for frame in (result.to_geopandas, result.counts_frame, result.zones_frame):
        with pytest.raises(skytally.InputError, match=r"skytally\[analysis\]"):
            frame()
    with pytest.raises(skytally.InputError, match="needs buildingregulariser"):
        skytally.detect(path, classes="red", outline="squared")
