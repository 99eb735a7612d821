import csv

import geopandas
import pytest
import shapely
from rasterio.transform import from_origin

import skytally
from tests.rasters import UTM, found, on_the_ground, painted, write_scene

BOXES = [("red", 40, 20, 16, 12), ("red", 120, 20, 16, 12), ("red", 160, 60, 16, 12)]
PIXELS = painted((200, 100), BOXES)
WEST, EAST = on_the_ground(0, 0, 100, 100), on_the_ground(100, 0, 200, 100)
HALVES = geopandas.GeoDataFrame({"ward": ["w", "e"]}, geometry=[WEST, EAST], crs=UTM["crs"])
IN_DEGREES = HALVES.to_crs(4326)


@pytest.fixture
def path(tmp_path):
    return write_scene(tmp_path / "a.tif", PIXELS, **UTM)


@pytest.mark.parametrize(
    "aoi", [WEST, [shapely.force_3d(WEST)], IN_DEGREES[:1], IN_DEGREES.geometry[:1]]
)
def test_an_area_of_interest_needs_no_file(models, path, aoi):
    assert found(skytally.detect(path, classes="red", aoi=aoi).images[0]) == BOXES[:1]


@pytest.mark.parametrize(
    ("zones", "field", "names"),
    [
        ([WEST, EAST], None, "12"),
        (IN_DEGREES, "Ward", "we"),
        (HALVES.set_index("ward"), "ward", "we"),
        (HALVES.geometry.set_axis(["w", "e"]), None, "we"),
        (HALVES.assign(name=["w", None]).convert_dtypes(), None, "w2"),
    ],
)
def test_zones_are_named_as_in_a_file(models, path, tmp_path, zones, field, names):
    skytally.detect(path, classes="red", zones=zones, zone_field=field, out=tmp_path / "out")
    with (tmp_path / "out/zones.csv").open(newline="") as file:
        counts = {row["zone"]: row["count"] for row in csv.DictReader(file)}
    assert counts == dict(zip(names, "12", strict=True))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"aoi": IN_DEGREES.geometry[0]}, "aoi: lies outside .* UTM zone 33N.* look like degrees"),
        ({"zones": shapely.box(1e6, 1e6, 2e6, 2e6)}, "zones: lies outside .* may be in another"),
        ({"zones": HALVES.set_crs(32634, allow_override=True)}, "zones: lies outside"),
        ({"aoi": geopandas.GeoSeries([WEST])}, "aoi: has no CRS"),
        ({"aoi": HALVES.set_crs(4326, allow_override=True)}, "latitudes beyond 90"),
        ({"aoi": WEST.centroid}, "feature 1 is a Point with no area"),
        ({"aoi": []}, "aoi: has no polygons"),
        ({"aoi": HALVES[:0]}, "aoi: has no polygons"),
        ({"aoi": shapely.Polygon()}, "aoi: has no polygons"),
        ({"aoi": geopandas.GeoDataFrame({"a": [1]})}, "no active geometry"),
        ({"zones": HALVES, "zone_field": "town"}, "no field 'town'; choose from ward"),
        ({"zones": HALVES, "zone_layer": "wards"}, "--zone-layer names a layer of no file"),
        ({"examples": WEST.boundary}, "^examples: feature 1 is a LineString"),
    ],
)
def test_unusable_shapes_are_refused_before_a_model_runs(models, path, tmp_path, given, cause):
    with pytest.raises(skytally.InputError, match=cause):
        skytally.detect(path, classes="red", out=tmp_path / "out", **given)
    assert models.segmenter.calls == 0


def test_a_bare_geometry_needs_rasters_of_one_crs(path, tmp_path):
    grid = {"crs": "EPSG:4326", "transform": from_origin(15, 45, 1e-5, 1e-5)}
    other = write_scene(tmp_path / "b.tif", PIXELS, **grid)
    for inputs, cause in [
        ([path, other], "the rasters' differ"),
        (PIXELS, "no image that can be read has a CRS"),
        (other, "are not degrees"),
    ]:
        with pytest.raises(skytally.InputError, match=cause):
            skytally.detect(inputs, classes="red", aoi=WEST)


def test_examples_and_truth_may_be_shapes(models, path, tmp_path):
    points = [on_the_ground(x, y, x + w, y + h).centroid for _, x, y, w, h in BOXES]
    result = skytally.detect(path, classes="skip", examples=points[0], out=tmp_path / "out")
    assert result.totals == {"skip": 3}
    truth = geopandas.GeoDataFrame({"label": ["skip"] * 2}, geometry=points[:2], crs=UTM["crs"])
    assert skytally.audit(tmp_path / "out", truth=truth.to_crs(3857))["skip"]["estimate"] == 2
