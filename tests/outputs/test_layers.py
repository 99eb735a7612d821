import csv
import shutil
import subprocess

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import shapely
from PIL import Image, ImageDraw
from pyproj import CRS
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin

import skytally
from skytally.cli.main import main
from skytally.core.instances import Instances, encode_mask
from skytally.models.protocols import Outlines
from tests.pipeline.bucket import object_store
from tests.rasters import (
    UTM,
    features,
    found,
    geojson,
    on_the_ground,
    painted,
    write_polygons,
    write_scene,
)

BOXES = [("blue", 150, 70, 8, 30), ("red", 20, 30, 20, 10), ("red", 90, 45, 20, 10)]
PIXELS = painted((200, 120), BOXES)
SETTINGS = {"scene.tile_size": 128, "embed.min_crop": 0}
TILED = skytally.load_params(overrides=SETTINGS)


def control_points(place):
    return [GroundControlPoint(y, x, *place(x, y)) for x in (0, 200) for y in (0, 120)]


GRIDS = {
    "utm": UTM,
    "rotated": UTM | {"transform": UTM["transform"] @ Affine.rotation(30)},
    "south-up": UTM | {"transform": Affine(0.5, 0, 500_000, 0, 0.5, 5_000_000)},
    "degrees": {"crs": "EPSG:4326", "transform": from_origin(10, 60, 1e-5, 5e-6)},
    "feet": {"crs": "EPSG:2263", "transform": from_origin(1e6, 2e5, 1.6404, 1.6404)},
    "mercator": {"crs": "EPSG:3857", "transform": from_origin(0, 8_399_738, 1, 1)},
    "no code": {
        "crs": "+proj=laea +lat_0=7 +lon_0=8 +ellps=GRS80",
        "transform": from_origin(9, 9, 0.5, 0.5),
    },
    "control points": {
        "crs": UTM["crs"],
        "gcps": control_points(lambda *xy: UTM["transform"] @ xy),
    },
    "180 in degrees": {"crs": "EPSG:4326", "transform": from_origin(179.999, 60, 1e-5, 5e-6)},
    "180 in mercator": {
        "crs": "EPSG:3857",
        "transform": from_origin(20_037_408.34, 8_399_738, 1, 1),
    },
    "180 in metres": {
        "crs": "+proj=aeqd +lon_0=180 +datum=WGS84",
        "transform": from_origin(-50, 0, 0.5, 0.5),
    },
}


def detected(scene, out, **options):
    return skytally.detect(scene, classes="red, blue", out=out, **{"params": TILED, **options})


def corners_by_rasterio(scene, box):
    x, y, width, height = box
    with rasterio.open(scene) as file:
        grid, crs = file.gcps if file.gcps[0] else (file.transform, file.crs)
        rows, columns = [y, y, y + height, y + height], [x, x + width, x + width, x]
        corners = np.column_stack(rasterio.transform.xy(grid, rows, columns, offset="ul"))
    return corners, crs, np.hypot(*(corners[1] - corners[0])) / width


def opens_without_a_warning(path):
    if not shutil.which("ogrinfo"):
        pytest.skip("GDAL's ogrinfo is not on PATH")
    done = subprocess.run(["ogrinfo", "-al", path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("grid", GRIDS)
def test_objects_land_where_rasterio_puts_their_pixels(models, tmp_path, grid):
    scene = write_scene(tmp_path / "a.tif", PIXELS, **GRIDS[grid])
    objects = detected(scene, tmp_path).images[0].objects
    layer, in_degrees = features(tmp_path / "objects.gpkg"), geojson(tmp_path)
    assert len(layer) == len(in_degrees) == 3
    for box, feature, other in zip(objects.boxes_xywh, layer, in_degrees, strict=True):
        corners, crs, pixel = corners_by_rasterio(scene, box)
        assert feature["shape"].hausdorff_distance(shapely.Polygon(corners)) < pixel / 100
        assert np.allclose(
            [feature["centroid_x"], feature["centroid_y"]], corners.mean(axis=0), 0, pixel / 100
        )
        # Half a metre a pixel in all of them, or 0.56 at 60 degrees north.
        metres = 0.557 if "degrees" in grid else 0.5
        assert feature["area_m2"] == pytest.approx(box[2] * box[3] * metres**2, rel=0.01)
        assert feature["length_m"] == pytest.approx(max(box[2:]) * metres, rel=0.01)
        assert feature["width_m"] == pytest.approx(min(box[2:]) * metres, rel=0.01)

        shape = shapely.geometry.shape(other["geometry"])
        for lon, lat in zip(*rasterio.warp.transform(crs, "EPSG:4326", *corners.T), strict=True):
            assert shape.distance(shapely.Point((lon + 180) % 360 - 180, lat)) < 1e-6
        assert all(part.exterior.is_ccw and part.area < 1e-7 for part in shape.geoms)
        assert -180 <= shape.bounds[0] < shape.bounds[2] <= 180
        assert len(shape.geoms) == 1 + (grid.startswith("180") and box[0] == 90)
    assert CRS(pyogrio.read_info(tmp_path / "objects.gpkg", layer=0)["crs"]).equals(
        CRS(crs), ignore_axis_order=True
    )
    for name in ("objects.gpkg", "objects.geojson"):
        opens_without_a_warning(tmp_path / name)


def test_control_points_on_both_sides_of_the_antimeridian(models, tmp_path):
    points = control_points(lambda x, y: ((359.999 + x * 1e-5) % 360 - 180, -y * 1e-5))
    detected(write_scene(tmp_path / "a.tif", PIXELS, crs="EPSG:4326", gcps=points), tmp_path)
    longitudes = sorted(row["properties"]["centroid_x"] % 360 for row in geojson(tmp_path))
    assert longitudes == pytest.approx([179.9993, 180, 180.00054], abs=1e-6)


@pytest.mark.parametrize(("grid", "heading"), [("utm", 60), ("rotated", 90), ("south-up", 120)])
def test_the_heading_is_from_north_whatever_the_grid(models, tmp_path, grid, heading):
    image = Image.new("RGB", (200, 120))
    ImageDraw.Draw(image).line([(60, 85), (60 + 86.6, 85 - 50)], "red", width=12)
    detected(write_scene(tmp_path / "a.tif", np.array(image), **GRIDS[grid]), tmp_path, params=None)
    (feature,) = features(tmp_path / "objects.gpkg")
    assert feature["heading_deg"] == pytest.approx(heading, abs=1.5)
    assert feature["length_m"] == pytest.approx(50, abs=1)


@pytest.mark.parametrize("form", ["jp2", "vrt", "png", "jpg", "16-bit", "float", "8 bands"])
def test_every_form_of_a_scene_gives_the_same_layer(models, tmp_path, form):
    scene, params = write_scene(tmp_path / "a.tif", PIXELS, **UTM), TILED
    if form in ("jp2", "vrt"):
        options = (
            {"driver": "VRT"}
            if form == "vrt"
            else {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
        )
        rasterio.shutil.copy(scene, scene := tmp_path / f"b.{form}", **options)
    elif form in ("png", "jpg"):
        Image.fromarray(PIXELS).save(scene := tmp_path / f"b.{form}", "PNG")
        scene.with_suffix(".wld").write_text("0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n4999999.75\r\n")
        scene.with_suffix(".prj").write_text(CRS(UTM["crs"]).to_wkt("WKT1_ESRI"))
    elif form == "8 bands":
        bands = np.dstack([PIXELS[:, :, [0, 0]], PIXELS[:, :, ::-1], PIXELS]).astype(np.int16)
        write_scene(scene, bands, **UTM)
        params = skytally.load_params(overrides=SETTINGS | {"scene.bands": "5, 4,3"})
    else:
        values = PIXELS * np.float32(1e-3) if form == "float" else PIXELS * np.uint16(9) + 300
        write_scene(scene, values, **UTM)
    assert found(detected(scene, tmp_path, params=params).images[0]) == BOXES
    centres = sorted(
        (row["centroid_x"], row["centroid_y"]) for row in features(tmp_path / "objects.gpkg")
    )
    assert centres == [(500_015, 4_999_982.5), (500_050, 4_999_975), (500_077, 4_999_957.5)]


def test_a_cog_is_read_from_s3_and_over_http_and_its_key_is_kept_nowhere(
    models, tmp_path, monkeypatch
):
    cog = write_scene(tmp_path / "a.tif", PIXELS, **UTM, driver="COG")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    # GDAL holds Python's lock while it waits, so the server can't be a thread here.
    with object_store(monkeypatch, own_process=True) as store:
        store.files.put(str(cog), "team/a.tif")
        signed = store.files.url("team/a.tif")
        for url in ("s3://team/a.tif", signed):
            (image,) = detected(url, tmp_path / "out").images
            assert (image.name, found(image)) == ("a.tif", BOXES)
        missing = detected(signed.replace("a.tif", "b.tif"), tmp_path / "missing").images[0]
    assert "can't be read" in missing.error
    written = [path.read_bytes() for path in tmp_path.glob("*/**/*") if path.is_file()]
    assert [text for text in written if b"Signature" in text] == []


def in_degrees(*boxes):
    shapes = [
        shapely.box(*UTM["transform"] @ (x, y), *UTM["transform"] @ (a, b)) for x, y, a, b in boxes
    ]
    moved = (rasterio.warp.transform_geom(UTM["crs"], "EPSG:4326", shape) for shape in shapes)
    return [shapely.geometry.shape(outline) for outline in moved]


@pytest.mark.parametrize("name", ["aoi.geojson", "aoi.gpkg", "aoi.shp"])
def test_an_area_in_another_crs_limits_the_work_and_cuts_no_object(models, tmp_path, name):
    aoi = write_polygons(tmp_path / name, in_degrees((0, 0, 35, 100)), "EPSG:4326")
    image = detected(write_scene(tmp_path / "a.tif", PIXELS, **UTM), tmp_path, aoi=aoi).images[0]
    assert found(image) == [("red", 20, 30, 20, 10)]
    assert [tile.status for tile in image.tiles] == ["done", "outside", "done"]


@pytest.mark.parametrize("grid", ["180 in degrees", "180 in metres", "180 in mercator"])
def test_an_area_beyond_the_antimeridian(models, tmp_path, grid):
    aoi = write_polygons(
        tmp_path / "aoi.geojson", [shapely.box(-179.9999, -80, -10, 80)], "EPSG:4326"
    )
    scene = write_scene(tmp_path / "a.tif", PIXELS, **GRIDS[grid])
    assert found(detected(scene, tmp_path, aoi=aoi).images[0]) == BOXES[:1]


def test_zones_count_each_object_once_and_never_call_the_unseen_zero(models, tmp_path):
    boxes = [(0, 0, 100, 120), (100, 0, 200, 120), (140, 0, 400, 120), (900, 0, 990, 50)]
    shapes = [
        shapely.box(*UTM["transform"] @ box[:2], *UTM["transform"] @ box[2:]) for box in boxes
    ]
    zones = write_polygons(
        tmp_path / "z.gpkg", shapes, UTM["crs"], NAME=["=west", "east", None, "far"]
    )
    detected(write_scene(tmp_path / "a.tif", PIXELS, **UTM), tmp_path, zones=zones)
    assert [row[:4] for row in csv.reader((tmp_path / "zones.csv").read_text().splitlines())][
        1:
    ] == [
        ["'=west", "red", "1", "ok"],
        ["'=west", "blue", "0", "ok"],
        ["east", "red", "1", "ok"],
        ["east", "blue", "1", "ok"],
        ["3", "red", "0", "partial"],
        ["3", "blue", "1", "partial"],
        ["far", "red", "", "outside"],
        ["far", "blue", "", "outside"],
    ]


@pytest.mark.parametrize(
    ("name", "shape", "crs", "cause"),
    [
        ("a.geojson", shapely.Point(15, 45), "EPSG:4326", "feature 1 is a Point"),
        ("a.geojson", shapely.box(45, 15, 46, 16), "EPSG:4326", "lies outside the imagery"),
        ("a.geojson", shapely.box(5e5, 4e6, 6e5, 5e6), None, "latitudes beyond 90"),
        ("a.shp", shapely.box(5e5, 4e6, 6e5, 5e6), None, "has no CRS"),
    ],
)
def test_an_area_that_cannot_be_meant_is_refused(models, tmp_path, name, shape, crs, cause):
    aoi = write_polygons(tmp_path / name, [shape], crs)
    with pytest.raises(skytally.InputError, match=cause):
        detected(write_scene(tmp_path / "a.tif", PIXELS, **UTM), tmp_path, aoi=aoi)
    assert models.segmenter.calls == 0


@pytest.mark.parametrize(
    ("option", "kept"), [("--min-size=12", "0,ok|1,ok"), ("--max-size=12", "2,ok|0,ok")]
)
def test_sizes_are_in_metres(models, tmp_path, option, kept):
    scene = write_scene(tmp_path / "a.tif", PIXELS, **GRIDS["mercator"])
    assert main(["detect", str(scene), "--classes=red,blue", option, f"--out={tmp_path}"]) == 0
    rows = (tmp_path / "counts.csv").read_text().splitlines()[1:]
    assert "|".join(row.split(",", 2)[2] for row in rows) == kept


def test_rasters_in_two_crss_share_a_layer_in_degrees(models, tmp_path):
    scenes = [
        write_scene(tmp_path / f"{name}.tif", PIXELS, **GRIDS[name]) for name in ("utm", "feet")
    ]
    detected([*scenes, PIXELS], tmp_path)
    places = {
        row["image"]: round(row["shape"].centroid.x) for row in features(tmp_path / "objects.gpkg")
    }
    assert places == {"utm.tif": 15, "feet.tif": -74}
    detected(PIXELS, tmp_path)
    assert not (tmp_path / "objects.gpkg").exists()


def test_a_layer_with_nothing_in_it_opens_and_a_rerun_gives_the_same_bytes(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", PIXELS * 0, **UTM)
    first, second = (
        detected(scene, tmp_path / name) and tmp_path / name / "objects.gpkg" for name in "ab"
    )
    assert features(first) == geojson(tmp_path / "a") == []
    assert first.read_bytes() == second.read_bytes()
    opens_without_a_warning(first)


REFUSED = {"ms1": "--bands", "sar_masked": "--bands", "sar_hh": "complex64"}
OF_ONE_VALUE = ("all-nodata", "RGBA.uint16", "inverted_lat", "cog_gcps_ovr")
SWEPT = ("all-nodata", "rotated", "sar_masked", "street_alpha")
"""The others get the grid, since sweeping all their tiles would take minutes."""


def test_each_real_raster_gives_a_right_layer_or_a_refusal(models, test_data, tmp_path):
    def in_the_middle(shape):
        mask = np.zeros(shape, bool)
        row, column = len(mask) // 2, mask.shape[1] // 2
        mask[row : row + 2, column : column + 3] = True
        return Instances.from_masks([encode_mask(mask)], [1])

    def outliner(encoding, size_wh):
        masks = in_the_middle(size_wh[::-1])
        return lambda cells, side: Outlines(masks, np.ones(1), np.zeros(len(cells)))

    models.proposer.propose = lambda pixels, on_progress: in_the_middle(pixels.shape[:2])
    models.segmenter.outliner = outliner
    models.embedder.embed_images = lambda crops: np.array([[1, 0, 0, 0] for _ in crops], "f4")
    models.embedder.embed_regions = lambda regions, size: models.embedder.embed_images(regions)
    scenes = sorted((test_data / "rasters").glob("*.tif"))
    assert len(scenes) == 17
    for scene in scenes:
        out, scoring = tmp_path / scene.stem, "softmax" if scene.stem in SWEPT else "cosine"
        any_mask = {"match.scoring": scoring, "match.vote_threshold": 1e-9}
        (image,) = detected(scene, out, params=skytally.load_params(overrides=any_mask)).images
        if scene.stem in REFUSED:
            assert REFUSED[scene.stem] in image.error
            if scene.stem == "sar_hh":
                continue
            params = skytally.load_params(overrides=any_mask | {"scene.bands": [3, 2, 1]})
            (image,) = detected(scene, out, params=params).images
        layer = features(out / "objects.gpkg")
        assert (len(layer) == 0) == (scene.stem in OF_ONE_VALUE), scene
        assert len(layer) == image.counts["red"]
        for box, feature in zip(image.objects.boxes_xywh, layer, strict=True):
            corners, _, pixel = corners_by_rasterio(scene, box)
            assert feature["shape"].is_valid
            assert np.allclose(
                feature["shape"].bounds, shapely.Polygon(corners).bounds, 0, pixel / 2
            )
        for path in out.glob("objects.g*"):
            opens_without_a_warning(path)


@pytest.mark.parametrize(("sheets", "count"), [(None, 2), ("separate", 4)])
def test_rasters_that_overlap_or_fail_do_not_complete_a_zone(models, tmp_path, sheets, count):
    params = skytally.load_params(overrides=SETTINGS | {"scene.sheets": sheets})
    scenes = [write_scene(tmp_path / name, PIXELS, **UTM) for name in ("a.tif", "b.tif")]
    (broken := tmp_path / "c.tif").touch()
    shapes = [on_the_ground(0, 0, 400, 120), on_the_ground(900, 0, 990, 50)]
    detected(
        [*scenes, broken],
        tmp_path,
        params=params,
        zones=write_polygons(tmp_path / "z.gpkg", shapes, UTM["crs"]),
    )
    rows = (tmp_path / "zones.csv").read_text().splitlines()
    density = {2: "333.067", 4: "666.133"}[count]
    assert rows[1::2] == [
        f"1,red,{count},partial,1,0.5,0.0120096,{density}",
        "2,red,,failed,2,0,0.0011259,",
    ]


def test_an_image_beside_the_area_or_with_no_data_is_not_paid_for(models, tmp_path):
    beside = UTM | {"transform": UTM["transform"] @ Affine.translation(200, 0)}
    scenes = [
        write_scene(tmp_path / "in.tif", PIXELS, **UTM),
        write_scene(tmp_path / "beside.tif", PIXELS[::-1], **beside),
        write_scene(tmp_path / "void.tif", PIXELS * 0, **UTM, nodata=0),
    ]
    aoi = write_polygons(tmp_path / "aoi.gpkg", [on_the_ground(0, 0, 200, 120)], UTM["crs"])
    models.counter.replies = ['{"red": 2, "blue": 1}']
    detected(
        scenes,
        tmp_path,
        aoi=aoi,
        params=skytally.load_params(overrides={"count.counter": "openai"}),
    )
    rows = (tmp_path / "counts.csv").read_text().splitlines()
    assert rows[1::2] == ["in.tif,red,2,ok", "beside.tif,red,,outside", "void.tif,red,0,ok"]
    assert features(tmp_path / "objects.gpkg", "coverage")[1]["status"] == "outside"
