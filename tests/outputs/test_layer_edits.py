import json
import sys

import pyogrio
import pytest
import shapely
from shapely.affinity import translate

import skytally
from skytally.params.layers import OUTLINES
from tests.outputs.drawn import written
from tests.outputs.test_layers import GRIDS
from tests.outputs.test_outlines import CROWD
from tests.rasters import UTM, found, on_the_ground

APART = [
    ("roof", 0.9, shapely.Point(40, 40).buffer(15)),
    ("roof", 0.8, shapely.Point(62, 40).buffer(12)),
    ("roof", 0.7, shapely.box(120, 20, 140, 40)),
    ("roof", 0.6, shapely.box(160, 20, 180, 40)),
]
FIRST, SECOND, THIRD, FOURTH = (
    ("roof", 25, 25, 30, 30),
    ("roof", 50, 28, 24, 24),
    ("roof", 120, 20, 20, 20),
    ("roof", 160, 20, 20, 20),
)


def edited(out, change, **options):
    """Save the layer as a GIS would, and return the result that `export` makes of it."""
    layer = change(pyogrio.read_dataframe(out / "objects.gpkg", layer="objects"))
    pyogrio.write_dataframe(layer, out / "objects.gpkg", layer="objects", promote_to_multi=True)
    return skytally.export(out, out=out.with_name("sent"), overwrite=True, **options)


def as_before_outlines(out):
    stored = json.loads((out / "objects.json").read_bytes())
    del stored["info"]["params"]["layers"]
    (out / "objects.json").write_text(json.dumps(stored))


def with_feature(layer, shape, **fields):
    layer.loc[len(layer), ["geometry", *fields]] = [shape, *fields.values()]
    return layer.set_crs(UTM["crs"], allow_override=True)


SAVES = {
    "reordered": lambda layer: layer[::-1],
    "reprojected": lambda layer: layer.to_crs("EPSG:3857"),
    "rounded": lambda layer: layer.set_geometry(layer.set_precision(0.001)),
    "labels only": lambda layer: layer[["label", "geometry"]],
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("outline", OUTLINES)
def test_untouched_features_are_no_edit(tmp_path, outline, save):
    assert edited(written(tmp_path, CROWD, outline), SAVES[save]).marks == ()


@pytest.mark.parametrize("grid", ["degrees", "control points", "180 in degrees"])
def test_features_are_recognised_by_shape_alone_on_any_grid(tmp_path, grid):
    out = written(tmp_path, CROWD, "simplified", GRIDS[grid])
    assert edited(out, lambda layer: layer.drop(columns="checksum")).marks == ()


@pytest.mark.parametrize("outline", OUTLINES)
def test_deleted_relabelled_and_moved_features_are_edits(tmp_path, outline):
    def change(layer):
        layer.loc[1, "label"] = "tank"
        layer.loc[3, "geometry"] = translate(layer.geometry[3], 0, -25)
        return layer.drop(index=2)

    (image,) = edited(written(tmp_path, APART, outline), change).images
    assert found(image) == [FIRST, ("roof", 160, 70, 20, 20), ("tank", *SECOND[1:])]
    assert len(image.marked) == 2


@pytest.mark.parametrize("outline", ["simplified", "squared", "box", "pixels"])
def test_redrawn_and_new_polygons_are_edits(tmp_path, outline):
    def change(layer):
        layer.loc[2, "geometry"] -= on_the_ground(130, 30, 140, 40)
        return with_feature(layer, on_the_ground(20, 90, 40, 100))

    result = edited(written(tmp_path, APART, outline), change)
    assert found(result.images[0]) == [("roof", 20, 90, 20, 10), FIRST, SECOND, THIRD, FOURTH]
    stored = json.loads((tmp_path / "sent/objects.json").read_bytes())
    assert [row["area"] for row in stored["annotations"][-2:]] == [300, 200]


def test_a_new_point_adds_an_object_also_where_an_unseen_mask_lies(tmp_path):
    def change(layer):
        for x, y in ((30.5, 90.5), (36.5, 40.5)):
            layer = with_feature(layer, shapely.Point(UTM["transform"] @ (x, y)))
        return layer

    boxes = found(edited(written(tmp_path, APART, "point"), change).images[0])
    new = [("roof", 20, 80, 21, 21), ("roof", 35, 39, 3, 3)]
    assert boxes == sorted([FIRST, SECOND, THIRD, FOURTH, *new])


@pytest.mark.parametrize("id_of", [None, 2])
def test_crowded_points_each_count_and_stay_in_place_round_after_round(tmp_path, id_of, caplog):
    out, count = written(tmp_path, APART, "point"), len(APART)
    for places in ([(130, 90), (132, 90), (131, 93), (199.2, 60), (100, 100)], [(101.5, 100)]):
        points = [shapely.Point(UTM["transform"] @ place) for place in places]

        def change(layer, points=points):
            for point in points:  # a GIS gives a copy its original's id
                id = id_of and layer["object"][id_of]
                layer = with_feature(layer, point, object=id)
            return layer

        result, count = edited(out, change), count + len(points)
        assert result.totals == {"roof": count}
        assert max(result.to_geopandas().distance(point).min() for point in points) < 0.4
        out = (tmp_path / "sent").rename(tmp_path / f"round {count}")
    assert "not counted" not in caplog.text


def test_a_feature_that_another_replaces_is_named(tmp_path, caplog):
    def change(layer):
        for box in ((125, 25, 130, 30), (20, 90, 40, 100), (21, 90, 41, 100)):
            layer = with_feature(layer, on_the_ground(*box))
        return layer

    assert edited(written(tmp_path, APART, "simplified"), change).totals == {"roof": 5}
    assert "lies on it: features 3, 6" in caplog.text


def test_the_layer_of_a_raster_with_no_crs_can_be_edited(tmp_path):
    def change(layer):
        layer.loc[3, "geometry"] = translate(layer.geometry[3], 0, -25)
        return layer.drop(index=2)

    out = written(tmp_path, APART, "simplified", UTM | {"crs": None})
    with pytest.warns(UserWarning, match="'crs' was not provided"):
        (image,) = edited(out, change).images
    assert found(image) == [FIRST, SECOND, ("roof", 160, 70, 20, 20)]


def test_a_review_that_could_not_save_its_outlines_is_refused_at_once(tmp_path, monkeypatch):
    out = written(tmp_path, APART, "squared")
    monkeypatch.setitem(sys.modules, "buildingregulariser", None)
    with pytest.raises(skytally.InputError, match="needs buildingregulariser"):
        skytally.review(out)


def test_a_point_beside_the_image_is_refused(tmp_path):
    beside = shapely.Point(UTM["transform"] @ (205, 50))
    with pytest.raises(skytally.InputError, match="no searched image shows feature 5"):
        edited(written(tmp_path, APART, "point"), lambda layer: with_feature(layer, beside))


@pytest.mark.parametrize(("outline", "count"), [("simplified", 2), ("pixels", 1)])
def test_a_redrawn_feature_replaces_only_what_it_is_seen_to_cover(tmp_path, outline, count):
    def change(layer):
        layer.loc[1, "geometry"] = on_the_ground(31, 31, 39, 39)
        return layer

    nested = [
        ("roof", 0.9, shapely.box(20, 20, 80, 80)),
        ("roof", 0.5, shapely.box(30, 30, 40, 40)),
    ]
    assert edited(written(tmp_path, nested, outline), change).totals == {"roof": count}


@pytest.mark.parametrize("fields", [["image"], ["image", "object", "marked"]])
def test_a_layer_of_pixel_outlines_from_an_earlier_release_is_read(tmp_path, fields):
    as_before_outlines(out := written(tmp_path, APART, "pixels"))
    result = edited(out, lambda layer: layer[["label", *fields, "geometry"]].drop(index=0))
    assert [(mark.label, *mark.box) for mark in result.marks] == [(None, *FIRST[1:])]
    # Its export keeps the settings as they were stored, but has today's outlines.
    sent = (tmp_path / "sent").rename(tmp_path / "again")
    assert edited(sent, SAVES["labels only"]).marks == result.marks


def test_a_checksum_vouches_for_a_shape_that_would_be_drawn_otherwise_today(tmp_path):
    as_before_outlines(out := written(tmp_path, APART, "squared"))
    assert edited(out, SAVES["reordered"]).marks == ()


def test_an_export_with_another_outline_reads_the_layer_by_its_own(tmp_path):
    out = written(tmp_path, APART, "squared")
    assert edited(out, SAVES["reprojected"], outline="point").marks == ()
