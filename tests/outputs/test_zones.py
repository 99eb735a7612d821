import csv
import json
import resource
from collections import Counter

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import CRS, Transformer
from rasterio import Affine

import skytally
from skytally.core.errors import InputError, StorageError
from skytally.core.instances import Instances
from skytally.core.picture import Window
from skytally.core.results import ImageResult, Result, Searched
from skytally.imagery import areas
from skytally.imagery.areas import Areas, read_areas
from skytally.imagery.raster import Raster
from skytally.imagery.sources import find_sources
from skytally.outputs.layers import placed_images, write_layer, write_layers
from skytally.outputs.zones import write_zones
from skytally.recognition.limits import Limits
from tests.outputs.test_layers import in_degrees
from tests.rasters import UTM, features, on_the_ground, painted, write_polygons, write_scene

CARS = painted((400, 120), [("red", 20, 30, 20, 10), ("red", 170, 45, 20, 10)])
WARDS = [(0, 0, 200, 120), (200, 0, 400, 120), (160, 0, 400, 120)]
FILLS = {
    "nan": (np.float32("nan"), None),
    "tag": (np.int16(-9), -9),
    "white": (np.uint8(255), 255),
    "untagged": (np.float32(-9999), None),
}
HALF_FLOWN = [("2", "ok", "1"), ("", "outside", "0"), ("1", "partial", "0.167")]


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return [(row["count"], row["status"], row["searched"]) for row in csv.DictReader(file)]


def counted(scenes, folder, boxes=WARDS, tile_size=None, **options):
    zones = write_polygons(folder / "z.gpkg", in_degrees(*boxes), "EPSG:4326")
    params = skytally.load_params(overrides={"scene.tile_size": tile_size, "embed.min_crop": 0})
    skytally.detect(
        scenes, classes="car", zones=zones, out=folder / "out", params=params, **options
    )
    return rows_of(folder / "out" / "zones.csv")


def with_gaps(path, imaged, kind="alpha", pixels=CARS):
    if kind == "alpha":
        return write_scene(path, np.dstack([pixels, imaged * np.uint8(255)]), **UTM)
    if kind == "mask":
        with rasterio.open(write_scene(path, pixels, **UTM), "r+") as file:
            file.write_mask(imaged)
        return path
    fill, tag = FILLS[kind]
    return write_scene(path, np.where(imaged[..., None], pixels, fill), **UTM, nodata=tag)


def west_of(column, size_wh=(400, 120)):
    return np.broadcast_to(np.arange(size_wh[0]) < column, size_wh[::-1]).copy()


@pytest.mark.parametrize(
    ("kind", "tile_size"),
    [
        ("alpha", None),
        ("alpha", 128),
        ("mask", None),
        ("nan", 128),
        ("tag", None),
        ("white", None),
        ("untagged", None),
    ],
)
def test_a_zone_that_was_never_imaged_has_no_count(models, tmp_path, kind, tile_size):
    scene = with_gaps(tmp_path / "a.tif", west_of(200), kind)
    assert counted(scene, tmp_path, tile_size=tile_size) == HALF_FLOWN
    tiles = features(tmp_path / "out" / "objects.gpkg", "coverage")
    done = shapely.union_all([tile["shape"] for tile in tiles if tile["status"] == "done"])
    assert done.equals(on_the_ground(0, 0, 200, 120))


def test_specks_neither_spoil_a_zone_nor_make_one_searched(models, tmp_path):
    imaged = west_of(200)
    imaged[5::15, 5::10] ^= True
    imaged[80:85, 80:85] = False
    assert counted(with_gaps(tmp_path / "a.tif", imaged), tmp_path) == HALF_FLOWN


def test_a_sheet_fills_the_collar_of_another_and_one_with_no_data_is_empty(models, tmp_path):
    masks = {"west.tif": west_of(200), "east.tif": ~west_of(200), "void.tif": west_of(0)}
    scenes = [with_gaps(tmp_path / name, imaged) for name, imaged in masks.items()]
    assert counted(scenes, tmp_path) == [("2", "ok", "1"), ("0", "ok", "1"), ("1", "ok", "1")]
    tiles = features(tmp_path / "out" / "objects.gpkg", "coverage")
    assert [tile["status"] for tile in tiles] == ["done", "done", "empty"]


def test_featureless_tiles_count_as_searched(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", CARS, **UTM)
    assert counted(scene, tmp_path, [(300, 0, 400, 120)], 128) == [("0", "ok", "1")]


def test_only_the_area_of_interest_is_searched(models, tmp_path):
    aoi = write_polygons(tmp_path / "aoi.gpkg", in_degrees(WARDS[0]), "EPSG:4326")
    assert counted(write_scene(tmp_path / "a.tif", CARS, **UTM), tmp_path, aoi=aoi) == HALF_FLOWN


@pytest.mark.parametrize("kind", ["no position", "no CRS", "site grid", "unreadable"])
def test_an_image_that_could_lie_anywhere_makes_counts_partial(models, tmp_path, kind):
    site = {"crs": 'LOCAL_CS["site",UNIT["metre",1]]'}
    grid = {"no CRS": UTM | {"crs": None}, "site grid": UTM | site}.get(kind, {})
    other = write_scene(tmp_path / "a.tif", CARS, **grid)
    if kind == "unreadable":
        other.write_bytes(b"")
    scenes = [other, write_scene(tmp_path / "b.tif", CARS, **UTM)]
    assert counted(scenes, tmp_path, [WARDS[0], (900, 0, 990, 50)]) == [
        ("2", "partial", "1"),
        ("", "failed" if kind == "unreadable" else "outside", "0"),
    ]


def nothing_found(sources, tiles=()):
    images = [ImageResult(name=s.name, objects=Instances.empty(), tiles=tiles) for s in sources]
    result = Result(images=tuple(images), params=skytally.load_params())
    return result, list(placed_images(result, sources))


def areas_of(path, shapes, crs=UTM["crs"]):
    return read_areas(write_polygons(path, shapes, crs))


def test_only_searched_tiles_are_read_once_and_in_full_only_at_an_edge(tmp_path, monkeypatch):
    size = (3000, 600)
    scene = with_gaps(tmp_path / "a.tif", west_of(903, size), pixels=painted(size, []))
    statuses = ["done", "done", "empty", "empty", "outside"]
    tiles = [Searched(Window(600 * n, 0, 600, 600), 1, status) for n, status in enumerate(statuses)]
    reads, read = [], Raster.read

    def counting(raster, window, scale=1):
        reads.append((window.left, scale))
        return read(raster, window, scale)

    monkeypatch.setattr(Raster, "read", counting)
    result, placed = nothing_found(find_sources(scene), tuple(tiles))
    spans = [(0, 903), (903, 1700), (803, 1003), (2500, 3000)]
    zones = areas_of(tmp_path / "z.gpkg", [on_the_ground(a, 0, b, 600) for a, b in spans])
    write_layers(placed, tmp_path)
    write_zones(zones, result, placed, tmp_path / "zones.csv")
    assert [row[1:] for row in rows_of(tmp_path / "zones.csv")] == [
        ("ok", "1"),
        ("outside", "0"),
        ("partial", "0.5"),
        ("outside", "0"),
    ]
    assert sorted(reads) == [(0, 8), (600, 1), (600, 8), (1200, 8)]


def test_a_raster_that_can_no_longer_be_read_fails_its_zones(tmp_path):
    result, placed = nothing_found(find_sources(write_scene(tmp_path / "a.tif", CARS, **UTM)))
    (tmp_path / "a.tif").unlink()
    zones = areas_of(tmp_path / "z.gpkg", [on_the_ground(*WARDS[0])])
    write_zones(zones, result, placed, tmp_path / "zones.csv")
    assert rows_of(tmp_path / "zones.csv") == [("", "failed", "0")]


@pytest.mark.parametrize("crs", [UTM["crs"], "EPSG:4326", "EPSG:3857"])
def test_a_polygon_is_moved_only_to_the_sheets_that_it_is_near(tmp_path, monkeypatch, crs):
    grids = [
        UTM | {"transform": UTM["transform"] @ Affine.translation(400 * n, 0)} for n in range(6)
    ]
    sources = find_sources(
        [write_scene(tmp_path / f"{n}.tif", CARS, **g) for n, g in enumerate(grids)]
    )
    shapes = [
        on_the_ground(400 * n + x, 9, 400 * n + x + 50, 99) for n in range(6) for x in (99, 250)
    ]
    move = Transformer.from_crs(UTM["crs"], crs, always_xy=True).transform
    zones = areas_of(tmp_path / "z.gpkg", shapely.transform(shapes, move, interleaved=False), crs)
    calls = Counter()
    for owner, name in [(areas, "_mapped"), (Transformer, "from_crs")]:

        def counting(*args, name=name, call=getattr(owner, name), **options):  # noqa: B008
            calls[name] += 1
            return call(*args, **options)

        monkeypatch.setattr(owner, name, counting)
    result, placed = nothing_found(sources)
    write_zones(zones, result, placed, tmp_path / "zones.csv")
    assert rows_of(tmp_path / "zones.csv") == [("0", "ok", "1")] * 12
    assert all(len(Limits(source.raster, zones).area.geoms) == 2 for source in sources)
    # To degrees, to pixels and back for the counts, and to pixels for the area of interest.
    assert calls["_mapped"] <= 4 * len(shapes)
    assert calls["from_crs"] <= 2 * len(sources) + 3


def test_zones_survive_as_a_record(tmp_path):
    zones = areas_of(tmp_path / "z.gpkg", in_degrees(*WARDS), "EPSG:4326")
    text = json.dumps(zones.as_record())
    assert "z.gpkg" not in text
    assert Areas.of_record(json.loads(text), zones.path) == zones
    for damage in ({"crs": "?"}, {"names": []}, {"shapes": [1, 2, 3]}):
        with pytest.raises(InputError, match=r"result\.json: its zones are damaged"):
            Areas.of_record(json.loads(text) | damage, "result.json")


@pytest.mark.parametrize("missing_bytes", [4096, 60_000])
def test_a_layer_that_does_not_fit_the_disk_raises(tmp_path, missing_bytes):
    rows = [(shapely.MultiPolygon([shapely.box(n, 0, n + 1, 1)]), {"n": n}) for n in range(300)]
    write_layer(tmp_path / "whole.gpkg", "a", CRS(UTM["crs"]), {"n": int}, rows)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (tmp_path / "whole.gpkg").stat().st_size - missing_bytes
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(StorageError, match="make room"):
            write_layer(tmp_path / "cut.gpkg", "a", CRS(UTM["crs"]), {"n": int}, rows)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
