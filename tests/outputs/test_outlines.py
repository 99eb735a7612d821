import json
from itertools import combinations

import numpy as np
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rasterio import Affine

from skytally.core.results import Result
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import find_sources
from skytally.outputs.folder import write_layers_of
from skytally.outputs.overlaps import without_overlaps
from skytally.outputs.simplifying import simplified, without_specks
from skytally.outputs.squaring import squared
from skytally.params.layers import OUTLINES
from tests.outputs.drawn import ELL, SIZE, image_of, in_pixels, turned, with_outline, written
from tests.outputs.test_layers import GRIDS, opens_without_a_warning
from tests.rasters import UTM, features, geojson, painted, textured, write_scene

CROWD = [
    ("roof", 0.9, turned(ELL, 20)),
    ("roof", 0.6, turned(shapely.box(55, 15, 150, 40), 10)),  # overlaps the first
    ("roof", 0.5, shapely.box(30, 25, 36, 31)),  # lies inside the first
    *[("roof", 0.8, shapely.box(20, 80, 50, 100))] * 2,
    ("roof", 0.4, shapely.box(50, 80, 190, 100)),  # shares a wall with those
    ("roof", 0.7, shapely.box(180, 10, 181, 11)),
    ("pool", 0.3, shapely.box(25, 85, 45, 110)),
]


@st.composite
def masks(draw):
    """A few boxes with noise, in a space so small that masks often overlap."""
    mask = np.zeros((30, 30), bool)
    box = st.tuples(*[st.integers(0, 14)] * 2, *[st.integers(1, 16)] * 2)
    for x, y, width, height in draw(st.lists(box, min_size=1, max_size=3)):
        mask[y : y + height, x : x + width] = True
    noise = np.random.default_rng(draw(st.integers(0, 99))).random(mask.shape)
    noisy = mask ^ (noise < draw(st.sampled_from([0, 0, 0.01, 0.1, 0.3])))
    return Silhouette.of_array(noisy if noisy.any() else mask).polygon()


def multi(*bounds):
    return shapely.MultiPolygon([shapely.box(*bounds)])


def are_apart(shapes):
    return all(shape.is_valid and shape.area for shape in shapes) and not any(
        first.intersects(second) for first, second in combinations(shapes, 2)
    )


def iou(first, second):
    return (first & second).area / (first | second).area


def corner_angles(shape):
    edges = np.diff(shapely.get_coordinates(shape), axis=0) @ [1, 1j]
    return np.abs(np.angle(edges / np.roll(edges, 1), deg=True))


@given(masks())
def test_a_simplified_outline_is_valid_and_within_a_pixel(mask):
    whole = without_specks(mask)
    outline = simplified(whole)
    assert outline.is_valid
    assert outline.boundary.hausdorff_distance(whole.boundary) <= 1
    assert whole.buffer(1.001).covers(outline)
    assert outline.buffer(1.001).covers(whole)
    assert shapely.area(shapely.get_parts(mask ^ whole)).max(initial=0) < 25


@given(st.lists(masks(), min_size=1, max_size=4), st.lists(st.integers(0, 3), max_size=3))
@example([multi(0, 0, 1, 1)], [0] * 40)
@example([multi(0, 0, 30, 30), multi(5, 5, 6, 6)], [1])
def test_no_outline_overlaps_another_and_none_is_dropped(shapes, repeats):
    shapes = [simplified(without_specks(shape)) for shape in shapes]
    shapes += [shapes[index % len(shapes)] for index in repeats]
    kept = without_overlaps(shapes, [index % 3 for index in range(len(shapes))])
    assert len(kept) == len(shapes)
    assert are_apart(kept)
    assert all(shape.buffer(1e-6).covers(own) for shape, own in zip(shapes, kept, strict=True))


@settings(max_examples=25)
@given(st.lists(masks(), min_size=1, max_size=4))
def test_squared_outlines_of_any_masks_are_valid_and_like_them(tmp_path_factory, shapes):
    scene = write_scene(tmp_path_factory.mktemp("a") / "a.tif", textured((30, 30), 0, 255, "u1"))
    outlines = squared(shapes, [np.eye(2)] * len(shapes), find_sources(scene)[0].raster)
    for shape, outline in zip(shapes, outlines, strict=True):
        assert iou(shape, outline) >= 0.6 or outline == simplified(shape)
    assert are_apart(without_overlaps(outlines, [1] * len(shapes)))


@pytest.mark.parametrize("bounds", [(0, 0, 1, 1), (0, 0, 1, 40), (0, 0, 2, 3)])
def test_a_thin_rectangle_keeps_its_corners(bounds):
    assert simplified(multi(*bounds)).equals(shapely.box(*bounds))


def test_specks_go_but_a_courtyard_and_a_second_part_stay():
    kept = shapely.box(0, 0, 60, 60) - shapely.box(20, 20, 26, 26) | shapely.box(70, 0, 76, 6)
    speckled = kept - shapely.box(5, 5, 8, 8) | shapely.box(70, 50, 73, 53)
    assert without_specks(speckled).equals(kept)


@pytest.mark.parametrize(("scores", "areas"), [((2, 1), (200, 50)), ((1, 2), (150, 100))])
def test_an_overlap_goes_to_the_higher_score(scores, areas):
    kept = without_overlaps([multi(0, 0, 20, 10), multi(15, 0, 25, 10)], scores)
    assert shapely.area(kept) == pytest.approx(areas, abs=0.2)


@pytest.mark.parametrize("outline", ["simplified", "squared"])
@pytest.mark.parametrize("grid", ["rotated", "degrees", "control points", "180 in metres"])
def test_a_class_has_no_overlap_in_either_file(tmp_path, outline, grid):
    out = written(tmp_path, CROWD, outline, GRIDS[grid])
    in_degrees = [shapely.geometry.shape(row["geometry"]) for row in geojson(out)]
    for *roofs, pool in ([row["shape"] for row in features(out / "objects.gpkg")], in_degrees):
        assert len(roofs) == 7
        assert are_apart(roofs)
        assert (pool & shapely.union_all(roofs)).area > 0.55 * pool.area


@pytest.mark.parametrize(("scene", "shared_m2"), [("both", 0), (None, 25)])
def test_sheets_of_one_scene_share_no_ground_but_other_scenes_may(tmp_path, scene, shared_m2):
    finer = UTM["transform"] @ Affine.translation(90, 0) @ Affine.scale(0.5)
    paths = [
        write_scene(tmp_path / name, painted(SIZE, []), **UTM | {"transform": grid})
        for name, grid in (("b.tif", finer), ("a.tif", UTM["transform"]))
    ]
    images = (
        image_of([("roof", 0.5, shapely.box(20, 20, 80, 40))], "b.tif", scene=scene),
        image_of([("roof", 0.9, shapely.box(80, 10, 110, 20))], "a.tif", scene=scene),
    )
    result = Result(images=images, params=with_outline("simplified"))
    write_layers_of(result, find_sources(paths), tmp_path)
    second, first = (row["shape"] for row in features(tmp_path / "objects.gpkg"))
    assert (first.area, (first & second).area) == (75, shared_m2)
    assert second.area == pytest.approx(50 + shared_m2, abs=0.1)


def test_the_outline_changes_no_field_and_no_mask(tmp_path):
    seen = []
    for outline in OUTLINES:
        out = written(tmp_path, CROWD, outline)
        stored = json.loads((out / "objects.json").read_bytes())
        assert stored["info"]["params"]["layers"] == {"outline": outline}
        seen.append((stored["annotations"], [row["properties"] for row in geojson(out)]))
        opens_without_a_warning(out / "objects.gpkg")
    assert all(other == seen[0] for other in seen)


def test_pixels_are_the_mask_and_the_default_has_far_fewer_vertices(tmp_path):
    mask = Silhouette.of_polygon(CROWD[0][2]).polygon()
    exact, simple = (
        in_pixels(features(written(tmp_path, CROWD[:1], outline) / "objects.gpkg")[0]["shape"])
        for outline in ("pixels", "simplified")
    )
    assert exact.equals(mask)
    assert shapely.get_num_coordinates(simple) < shapely.get_num_coordinates(mask) / 4


@pytest.mark.parametrize("aspect", [1, 2])
@pytest.mark.parametrize("degrees", [0, 17, 45, 78])
def test_a_squared_wing_has_right_angles_on_the_ground(tmp_path, degrees, aspect):
    grid = UTM | {"transform": UTM["transform"] @ Affine.scale(1, aspect)}
    drawn = shapely.affinity.scale(turned(ELL, degrees), aspect, 1, origin=(0, 0))
    (row,) = features(written(tmp_path, [("roof", 1, drawn)], "squared", grid) / "objects.gpkg")
    assert corner_angles(row["shape"]) == pytest.approx([90] * 6, abs=0.1)
    assert iou(in_pixels(row["shape"], grid), drawn) > 0.95


def test_a_squared_block_keeps_its_courtyard_and_its_annex(tmp_path):
    block = shapely.box(30, 30, 90, 80) - shapely.box(50, 45, 70, 65) | shapely.box(99, 30, 120, 50)
    objects = [("roof", 1, drawn := turned(block, 25))]
    (row,) = features(written(tmp_path, objects, "squared") / "objects.gpkg")
    assert shapely.get_num_coordinates(row["shape"]) == 15
    assert iou(in_pixels(row["shape"]), drawn) > 0.95


def test_walls_move_from_a_loose_mask_to_the_roofs_edge(tmp_path):
    roof, pixels = shapely.box(40, 30, 80, 60), painted(SIZE, [("red", 40, 30, 40, 30)])
    out = written(tmp_path, [("roof", 1, roof.buffer(2))], "squared", pixels=pixels)
    assert in_pixels(features(out / "objects.gpkg")[0]["shape"]).hausdorff_distance(roof) < 1


@pytest.mark.parametrize("crs", [UTM["crs"], None])
def test_a_box_is_the_smallest_on_the_ground(tmp_path, crs):
    grid = {"crs": crs, "transform": UTM["transform"] @ Affine.scale(1, 2)}
    (row,) = features(written(tmp_path, CROWD[:1], "box", grid) / "objects.gpkg")
    mask = Silhouette.of_polygon(CROWD[0][2]).polygon()
    assert corner_angles(row["shape"]) == pytest.approx([90] * 4, abs=0.01)
    assert in_pixels(row["shape"], grid).buffer(1e-6).covers(mask)
    stretched = shapely.affinity.scale(mask, 0.5, 1)
    assert row["shape"].area == pytest.approx(shapely.oriented_envelope(stretched).area)


@pytest.mark.parametrize("grid", ["utm", "180 in degrees"])
def test_a_point_is_the_masks_centroid(tmp_path, grid):
    out = written(tmp_path, CROWD, "point", GRIDS[grid])
    for row, other in zip(features(out / "objects.gpkg"), geojson(out), strict=True):
        assert row["shape"] == shapely.Point(row["centroid_x"], row["centroid_y"])
        centroid = [other["properties"][f"centroid_{axis}"] for axis in "xy"]
        assert other["geometry"] == {"type": "Point", "coordinates": centroid}
        assert abs(centroid[0]) <= 180
