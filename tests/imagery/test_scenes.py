import pickle
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
from rasterio import Affine
from rasterio.transform import from_origin
from scipy import ndimage

from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances
from skytally.core.picture import Window
from skytally.core.results import ImageResult, Searched
from skytally.imagery.gdal import GdalRaster
from skytally.imagery.scenes import find_scenes, whole_shape
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import find_sources
from skytally.params.recognition import SceneParams
from tests.rasters import UTM, painted, textured, write_scene, write_sheets

SIZE = (301, 203)
ABUTTING = [(0, 0, 150, 101), (150, 0, 151, 101), (0, 101, 150, 102), (150, 101, 151, 102)]
OVERLAPPING = [(0, 0, 170, 110), (133, 0, 168, 110), (0, 103, 170, 100), (133, 103, 168, 100)]
HALVES = [(0, 0, 200, 203), (100, 0, 201, 203)]
GROUND = ndimage.uniform_filter(textured(SIZE, 0, 255, np.uint8), (3, 3, 1))


def scenes_of(paths, **settings):
    return find_scenes(find_sources(paths, SceneParams(**settings)))


def objects_at(boxes, size_wh=SIZE):
    masks = [Silhouette.of_box(Window(*box)).as_mask(size_wh) for box in boxes]
    return replace(Instances.from_masks(masks, [0.5] * len(boxes)), labels=("car",) * len(boxes))


def reprojected(path, crs, resolution=None):
    with rasterio.open(path) as file:
        grid, width, height = rasterio.warp.calculate_default_transform(
            file.crs, crs, file.width, file.height, *file.bounds, resolution=resolution
        )
        values = np.zeros((4, height, width), np.uint8)
        bilinear = rasterio.warp.Resampling.bilinear
        rasterio.warp.reproject(
            rasterio.band(file, [1, 2, 3]),
            values[:3],
            dst_transform=grid,
            dst_crs=crs,
            resampling=bilinear,
        )
    values[3] = 255 * values.any(axis=0)
    return write_scene(path, np.moveaxis(values, 0, -1), crs=crs, transform=grid)


@pytest.mark.parametrize("cuts", [ABUTTING, OVERLAPPING])
@pytest.mark.parametrize("kind", ["uint8", "uint16", "collar"])
def test_sheets_cut_from_a_file_read_as_that_file(tmp_path, cuts, kind):
    size, options = SIZE, {"nodata": 0} if kind == "collar" else {}
    values = textured(size, 1, 255, np.uint8)
    if kind == "uint16":
        values = values * np.linspace(2, 40, size[0]).astype(np.uint16)[:, None]
    if kind == "collar":
        values[:70, 90:190] = 0
    whole = find_sources(write_scene(tmp_path / "whole.tif", values, **UTM, **options))[0].raster
    paths = write_sheets(tmp_path, values, cuts, **options)
    for order in (paths, paths[::-1]):
        (scene,) = scenes_of(order)
        assert scene.source.name == "0.tif and 3 more sheets"
        mosaic = pickle.loads(pickle.dumps(scene.source)).raster
        assert mosaic.size_wh == size
        assert mosaic.georeference.profile == whole.georeference.profile
        for window in (whole.extent, Window(97, 55, 111, 99)):
            for scale in (1, 4, 16):
                ours, theirs = mosaic.read(window, scale), whole.read(window, scale)
                np.testing.assert_array_equal(ours.pixels, theirs.pixels)
                np.testing.assert_array_equal(ours.valid, theirs.valid)


def test_a_deep_scene_that_is_sampled_coarsely_has_its_files_stretch(tmp_path):
    values = textured((2500, 90), 100, 4000, np.uint16)
    whole = find_sources(write_scene(tmp_path / "whole.tif", values, **UTM))[0].raster
    (scene,) = scenes_of(write_sheets(tmp_path, values, [(0, 0, 1201, 90), (1201, 0, 1299, 90)]))
    assert scene.source.raster.stretch == whole.stretch


def test_photos_broken_files_and_distant_rasters_are_scenes_of_their_own(tmp_path):
    cuts = [(0, 0, 50, 50), (200, 0, 50, 50), (100, 0, 50, 50), (50, 0, 50, 50)]
    paths = write_sheets(tmp_path, GROUND, cuts)
    (tmp_path / "broken.tif").write_bytes(b"II*\0")
    scenes = scenes_of([GROUND, *paths, tmp_path / "broken.tif"])
    assert [[sheet.name for sheet in scene.sheets] for scene in scenes] == [
        ["array-0"],
        ["0.tif", "2.tif", "3.tif"],
        ["1.tif"],
        ["broken.tif"],
    ]


def test_sheets_meet_across_the_antimeridian(tmp_path):
    for name, west in (("east.tif", -180), ("west.tif", 180 - 301e-5)):
        write_scene(tmp_path / name, GROUND, crs=4326, transform=from_origin(west, 9, 1e-5, 1e-5))
    (scene,) = scenes_of(tmp_path)
    np.testing.assert_array_equal(scene.source.read().pixels, np.hstack([GROUND, GROUND]))


@pytest.mark.parametrize(
    "change", ["jpeg", "other CRS", "coarser", "16-bit", "tagged collar", "black collar"]
)
def test_sheets_agree_in_spite_of_how_they_were_stored(tmp_path, change):
    ground = np.maximum(GROUND, painted(SIZE, [("red", 140, 50, 20, 10)]))
    west, east = write_sheets(tmp_path, ground, HALVES)
    values, grid = ground[:, 100:].copy(), UTM["transform"] @ Affine.translation(100, 0)
    place = UTM | {"transform": grid}
    if change == "jpeg":
        write_scene(east, values, **place, compress="jpeg", photometric="ycbcr", jpeg_quality=60)
    elif change == "16-bit":
        write_scene(east, values.astype(np.uint16) * 16, **place)
    elif "collar" in change:
        values[:, :40] = 0
        write_scene(west, ground[:, :200], **UTM)
        east = write_scene(
            tmp_path / "-.tif", values, **place, nodata=0 if "tag" in change else None
        )
    else:
        reprojected(east, *(["EPSG:32634"] if change == "other CRS" else [UTM["crs"], 1.2]))
    (scene,) = scenes_of([west, east])
    if "collar" in change:
        np.testing.assert_array_equal(scene.source.read().pixels, ground)


@pytest.mark.parametrize("change", ["a car", "light", "a car on black", "a car in 16 bits"])
def test_two_dates_stop_a_run_unless_the_user_decides(tmp_path, change):
    before = painted(SIZE, [("red", 9, 9, 20, 10)]) if "black" in change else GROUND
    after = before + 25 * np.uint8(change == "light")
    if "car" in change:
        after[50:60, 140:160] = (255, 0, 0)
    for name, values in (("may.tif", before), ("june.tif", after)):
        write_scene(tmp_path / name, values * np.uint16(9) if "16" in change else values, **UTM)
    with pytest.raises(InputError, match=r"june.tif and may.tif.*sheets merge.*sheets separate"):
        scenes_of(tmp_path)
    assert len(scenes_of(tmp_path, sheets="merge")) == 1
    assert len(scenes_of(tmp_path, sheets="separate")) == 2


@pytest.fixture
def reads(monkeypatch):
    windows, read = [], GdalRaster._samples

    def counting(raster, window, *options, **named):
        windows.append(window)
        return read(raster, window, *options, **named)

    monkeypatch.setattr(GdalRaster, "_samples", counting)
    return windows


def test_only_the_overlaps_of_neighbours_are_read(tmp_path, reads):
    cuts = [(x, y, 60, 60) for x in range(0, 200, 40) for y in range(0, 160, 40)]
    assert len(scenes_of(write_sheets(tmp_path, GROUND, cuts))) == 1
    assert len(reads) == 2 * (4 * 4 + 5 * 3)
    assert {window.width * window.height for window in reads} == {20 * 60}


def test_gaps_are_no_data_and_cost_nothing(tmp_path, reads):
    cuts = [(0, 0, 301, 20), (0, 20, 20, 183)]
    (scene,) = scenes_of(write_sheets(tmp_path, GROUND, cuts), max_pixels=301 * 20)
    assert not scene.source.raster.read(Window(20, 20, 200, 100)).has_data
    assert not reads
    assert scene.source.read().valid.sum() == 301 * 20 + 20 * 183
    assert scene.source.raster.data_windows == cuts


def test_a_damaged_sheet_fails_only_the_windows_that_touch_it(tmp_path):
    paths = write_sheets(tmp_path, GROUND, ABUTTING)
    paths[3].write_bytes(paths[3].read_bytes()[:2000])
    raster = scenes_of(paths)[0].source.raster
    np.testing.assert_array_equal(raster.read(Window(0, 0, 301, 101)).pixels, GROUND[:101])
    with pytest.raises(ImageError, match=r"3\.tif: can't be read"):
        raster.read(Window(100, 100, 100, 100))


def test_each_object_goes_to_one_sheet_and_the_figures_add_up(tmp_path):
    (scene,) = scenes_of(write_sheets(tmp_path, GROUND, HALVES))
    boxes = [(10, 10, 20, 10), (185, 30, 20, 10), (95, 50, 20, 10), (90, 70, 150, 10)]
    whole = ImageResult(
        name=scene.source.name,
        objects=objects_at(boxes),
        classes=("car", "ship"),
        expected={"car": 5, "ship": 1},
        input_tokens=11,
        output_tokens=0,
    )
    west, east = scene.split(whole)
    assert west.objects.boxes_xywh.tolist() == [[10, 10, 20, 10], [95, 50, 20, 10]]
    assert east.objects.boxes_xywh.tolist() == [[85, 30, 20, 10], [0, 70, 140, 10]]
    assert east.objects.mask(1).shape == (203, 201)
    assert (west.uncut, [*east.uncut]) == ({}, [1])
    assert whole_shape(east, 1).box == (-10, 70, 150, 10)
    assert (west.expected, east.expected) == ({"car": 3, "ship": 1}, {"car": 2, "ship": 0})
    assert (west.input_tokens, east.input_tokens, east.output_tokens) == (6, 5, 0)
    assert east.counts == {"car": 2, "ship": 0}
    joined = scene.join({"0.tif": west.objects, "1.tif": east.objects.select([0])})
    assert sorted(joined.boxes_xywh.tolist()) == sorted(map(list, boxes[:3]))
    with pytest.raises(ImageError, match=r"1\.tif are not of its 201x203"):
        scene.join({"0.tif": west.objects, "1.tif": west.objects})


def test_an_object_is_not_reported_on_a_collar(tmp_path):
    west, east = write_sheets(tmp_path, GROUND, HALVES, nodata=0)
    write_scene(west, GROUND[:, :200] * (np.arange(200) < 120)[:, None], **UTM, nodata=0)
    (scene,) = scenes_of([west, east])
    parts = scene.split(ImageResult(name="", objects=objects_at([(150, 9, 20, 10)])))
    assert [len(part.objects) for part in parts] == [0, 1]


def test_each_sheet_has_its_own_tiles_area_and_error(tmp_path):
    (scene,) = scenes_of(write_sheets(tmp_path, GROUND, [(x, 0, 100, 99) for x in (0, 100, 200)]))
    tiles = (
        Searched(Window(0, 0, 90, 99), 1, "done"),
        Searched(Window(80, 0, 220, 99), 1, "failed", "no reply"),
    )
    area = shapely.box(0, 0, 150, 50).wkt
    result = ImageResult(name="", objects=Instances.empty(), tiles=tiles, area_wkt=area)
    partial, failed, outside = scene.split(result)
    assert (partial.error, partial.gaps) == (None, ((80, 0, 20, 99),))
    assert failed.counts is None
    assert "no reply" in failed.error
    assert shapely.from_wkt(failed.area_wkt).equals(shapely.box(0, 0, 50, 50))
    assert outside.is_outside
    assert not outside.gaps
    assert [part.error for part in scene.split(ImageResult(name="", error="no"))] == ["no"] * 3


def test_a_sheet_in_another_crs_is_resampled_and_gets_its_objects_in_its_own_pixels(tmp_path):
    ground = np.maximum(GROUND // 2, painted(SIZE, [("red", 240, 90, 30, 20)]))
    west, east = write_sheets(tmp_path, ground, HALVES)
    (scene,) = scenes_of([west, reprojected(east, "EPSG:32634")])
    red = scene.source.read().pixels[:, :, 0] > 170
    rows, columns = ndimage.find_objects(red.astype(int))[0]
    centre = np.array([[columns.start + columns.stop, rows.start + rows.stop]]) / 2
    place = scene.source.raster.georeference.to_crs(centre)[0]
    assert place == pytest.approx(UTM["transform"] @ (255, 100), abs=0.5)
    box = (columns.start, rows.start, 30, 20)
    found = objects_at([box], scene.source.raster.size_wh)
    mask = scene.split(ImageResult(name="", objects=found))[1].objects.mask(0)
    assert mask.sum() == pytest.approx(600, rel=0.05)
    assert (scene.sheets[1].read().pixels[mask][:, 0] > 170).mean() > 0.9
