import csv

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import CRS

import skytally
from skytally.imagery.areas import read_areas
from skytally.outputs.ground_area import ground_km2
from skytally.params.layers import OUTLINES
from tests.browser import browser, page  # noqa: F401
from tests.outputs.drawn import written
from tests.outputs.test_layers import in_degrees, opens_without_a_warning
from tests.rasters import features, write_polygons

OBJECTS = [
    ("car", 1, shapely.box(20, 20, 30, 30)),
    ("car", 1, shapely.box(90, 20, 104, 30)),
    ("big van", 1, shapely.box(150, 20, 160, 30)),
    ("car", 1, shapely.box(20, 105, 30, 115)),
]
NAMES = ["<b>=west</b>", "half flown", "far", "lot"]
BOXES = [(0, 0, 100, 100), (100, 0, 300, 100), (900, 0, 1000, 100), (10, 10, 40, 40)]
SQUARE_KM2 = 0.0025 / 0.9996**2
"""100 pixels squared in km², on UTM's central meridian."""


def zoned(folder, objects=OBJECTS, outline="simplified"):
    path = write_polygons(folder / "z.gpkg", in_degrees(*BOXES), "EPSG:4326", name=NAMES)
    return written(folder, objects, outline, zones=read_areas(path))


def test_a_zone_has_its_shape_its_counts_and_their_density_where_it_was_searched(tmp_path):
    out = zoned(tmp_path)
    west, half, far, _ = rows = features(out / "objects.gpkg", "zones")
    assert [row["zone"] for row in rows] == NAMES
    assert all(row["shape"].equals(own) for row, own in zip(rows, in_degrees(*BOXES), strict=True))
    fields = ("searched", "area_km2", "count", "per_km2", "count_big_van", "per_km2_car")
    one = SQUARE_KM2
    expected = {
        "ok": (1, one, 2, 2 / one, 0, 2 / one),
        "partial": (0.5, 2 * one, 1, 1 / one, 1, 0),
        "outside": (0, one, *[np.nan] * 4),
    }
    for row in (west, half, far):
        values = [row[name] for name in fields]
        assert values == pytest.approx(expected.pop(row["status"]), rel=1e-4, nan_ok=True)
    with (out / "zones.csv").open() as file:
        table = [(row["area_km2"], row["per_km2"]) for row in csv.DictReader(file)]
    assert table[2:5] == [("0.005004", "0"), ("0.005004", "399.68"), ("0.002502", "")]
    opens_without_a_warning(out / "objects.gpkg")


def test_a_results_file_with_zones_still_serves_as_labels(tmp_path):
    out = zoned(tmp_path)
    scores = skytally.evaluate(out / "objects.gpkg", predictions=out / "objects.json")
    assert (scores.metrics["box_f1"], scores.per_class["car"]["truth"]) == (100, 3)


@pytest.mark.parametrize("outline", OUTLINES)
def test_an_object_names_each_zone_that_counts_it(tmp_path, outline):
    rows = features(zoned(tmp_path, outline=outline) / "objects.gpkg")
    assert [row["zone"] for row in rows] == [f"{NAMES[0]}; lot", *NAMES[:2], None]


def test_each_class_gets_fields_of_its_own(tmp_path):
    labels = ["a b", "a-b", "a b 2", 'x"; drop', "自動車", "x" * 60, "x" * 61]
    objects = [(label, 1, OBJECTS[0][2]) for n, label in enumerate(labels, 1) for _ in range(n)]
    west = features(zoned(tmp_path, objects, "point") / "objects.gpkg", "zones")[0]
    suffixes = ["a_b", "a_b_2", "a_b_2_2", "x_drop", "自動車", "x" * 40, "x" * 40 + "_2"]
    assert [west[f"count_{suffix}"] for suffix in suffixes] == [1, 2, 3, 4, 5, 6, 7]


def test_only_a_run_with_zones_has_their_layer_and_their_table(tmp_path):
    out = written(tmp_path, OBJECTS, "simplified")
    assert "zones" not in pyogrio.list_layers(out / "objects.gpkg")
    assert 'id="zones"' not in (out / "report.html").read_text("utf-8")


def test_the_report_has_the_zones_table(tmp_path, page):  # noqa: F811
    page.goto((zoned(tmp_path) / "report.html").as_uri())
    assert [row.split("\t") for row in page.locator("#zones tr").all_inner_texts()][:4] == [
        ["Zone", "Status", "Searched", "Area, km²", "car", "big van", "All", "Per km²"],
        [NAMES[0], "ok", "100%", "0.0025", "2", "0", "2", "799"],
        ["half flown", "partial", "50%", "0.005", "0", "1", "1", "400"],
        ["far", "outside", "0%", "0.0025", "-", "-", "-", "-"],
    ]


SITE = 'LOCAL_CS["site",UNIT["foot",0.3048],AXIS["x",EAST],AXIS["y",NORTH]]'
RING = shapely.box(-1e3, -1e3, 1e3, 1e3) - shapely.box(-500, -500, 500, 500)


@pytest.mark.parametrize(
    ("shape", "crs", "km2"),
    [
        (shapely.box(-180, -90, 180, 90), "EPSG:4326", 510_065_622),
        (shapely.box(179.5, 0, 180.5, 1), "EPSG:4326", 12_308.5),
        (shapely.box(0, 8_399_238, 1000, 8_400_238), "EPSG:3857", 0.25084),
        (RING, "+proj=laea +lat_0=90 +datum=WGS84", 3),
        (RING, "+proj=laea +lon_0=180 +datum=WGS84", 3),
        (RING, SITE, 3 * 0.3048**2),
    ],
)
def test_an_area_is_that_on_the_ground(shape, crs, km2):
    assert ground_km2(shape, CRS(crs)) == pytest.approx(km2, rel=1e-4)
