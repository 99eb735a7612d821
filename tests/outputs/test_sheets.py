"""Sheets of one orthophoto, from `detect` to each of its files."""

import csv
import json

import numpy as np
import pytest
import rasterio
from pycocotools.coco import COCO

import skytally
from skytally.core.errors import InputError
from tests.rasters import (
    UTM,
    features,
    geojson,
    on_the_ground,
    painted,
    write_polygons,
    write_scene,
    write_sheets,
)

CARS = [("red", x, 10 + 22 * row, 20, 10) for row, x in enumerate((183, 187, 190, 193, 197))]
GROUND = painted((400, 120), CARS)
CUTS = {
    "abutting": [(0, 0, 200, 120), (200, 0, 200, 120)],
    "barely overlapping": [(0, 0, 203, 120), (197, 0, 203, 120)],
    "overlapping": [(0, 0, 230, 120), (170, 0, 230, 120)],
}
MEASURES = ("centroid_x", "centroid_y", "area_m2", "length_m")


def detect(inputs, out, settings=None, **options):
    params = skytally.load_params(overrides={"embed.min_crop": 0} | (settings or {}))
    return skytally.detect(inputs, classes="car", out=out, params=params, **options)


def wards(folder):
    halves = [on_the_ground(0, 0, 201, 120), on_the_ground(201, 0, 400, 120)]
    return write_polygons(folder / "wards.gpkg", halves, UTM["crs"])


def layers(folder):
    """Each object's outline and measures in the GeoPackage, and its measures in the GeoJSON."""
    objects = sorted(features(folder / "objects.gpkg"), key=lambda row: -row["centroid_y"])
    rows = sorted((row["properties"] for row in geojson(folder)), key=lambda p: -p["centroid_y"])
    return [
        (
            row["shape"].normalize().wkt,
            *(round(r[name], 7) for r in (row, twin) for name in MEASURES),
        )
        for row, twin in zip(objects, rows, strict=True)
    ]


def zone_counts(folder):
    with (folder / "zones.csv").open() as file:
        return [(row["count"], row["status"], row["searched"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("cut", "tile_size"), [*((cut, None) for cut in CUTS), ("abutting", 128), ("overlapping", 128)]
)
def test_cars_on_a_border_count_once_and_whole(models, tmp_path, cut, tile_size):
    settings, zones = {"scene.tile_size": tile_size}, wards(tmp_path)
    detect(write_scene(tmp_path / "all.tif", GROUND, **UTM), tmp_path / "whole", settings)
    sheets = write_sheets(tmp_path, GROUND, CUTS[cut])[::-1]
    result = detect(sheets, tmp_path / "out", settings, zones=zones)
    assert [image.name for image in result.images] == ["1.tif", "0.tif"]
    assert result.totals == {"car": 5}
    assert layers(tmp_path / "out") == layers(tmp_path / "whole")
    assert zone_counts(tmp_path / "out") == [("3", "ok", "1"), ("2", "ok", "1")]


def test_an_export_keeps_objects_whole_and_never_teaches_them_as_background(models, tmp_path):
    out, final = tmp_path / "out", tmp_path / "final"
    result = detect(write_sheets(tmp_path, GROUND, CUTS["abutting"]), out, zones=wards(tmp_path))
    coco = COCO(out / "objects.json")
    assert [coco.annToMask(row).shape for row in coco.anns.values()] == [(120, 200)] * 5
    box = result.images[0].objects.boxes_xywh[0].tolist()
    rejected = {"image": "0.tif", "bbox": box, "was": "car", "label": None}
    corrections = tmp_path / "corrections.json"
    corrections.write_text(json.dumps({"format_version": 1, "corrections": [rejected]}))
    skytally.export(out, out=final, corrections=corrections, formats="classes, coco")

    kept = [row for row, car in enumerate(CARS) if car[2] != box[1]]
    assert layers(final) == [layers(out)[row] for row in kept]
    assert zone_counts(final) == [("2", "ok", "1"), ("2", "ok", "1")]
    expected = painted((400, 120), [CARS[row] for row in kept]).any(axis=2)
    classes = []
    for path in sorted(final.glob("classes/*.tif")):
        with rasterio.open(path) as file:
            classes.append(file.read(1))
    np.testing.assert_array_equal(np.hstack(classes), expected)
    taught = json.loads((final / "coco/annotations.json").read_text())["annotations"]
    assert sum(annotation["area"] for annotation in taught) == expected.sum()

    stored = json.loads((out / "objects.json").read_text())
    stored["annotations"][0]["uncut"]["bbox"][2] += 1
    (out / "objects.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="damaged"):
        skytally.export(out, out=final)


def test_two_dates_are_counted_only_as_the_user_says(models, tmp_path):
    dates = [
        write_scene(tmp_path / "may.tif", GROUND, **UTM),
        write_scene(tmp_path / "june.tif", painted((400, 120), CARS[:3]), **UTM),
    ]
    with pytest.raises(InputError, match="--sheets merge"):
        detect(dates, tmp_path / "out")
    assert not (tmp_path / "out" / "objects.json").exists()
    assert detect(dates, None, {"scene.sheets": "separate"}).totals == {"car": 8}
    assert detect(dates, None, {"scene.sheets": "merge"}).totals == {"car": 5}
