import json
import logging
import re
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import shapely
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from rasterio.transform import from_origin

import skytally
from skytally.cli.main import main
from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.datasets.proposals import write_proposals
from skytally.imagery.files import open_raster
from skytally.imagery.views import View, plan_views
from skytally.models.protocols import Reply
from skytally.params.recognition import SceneParams
from skytally.recognition.assignment import _as_linear_assignment, _as_linear_program
from skytally.recognition.merging import Deduplicator
from tests.fakes import BlobSegmenter, boxes_as_masks
from tests.pipeline.team import dask_cluster
from tests.rasters import UTM, features, found, painted, write_polygons, write_scene

BOXES = [("red", 10 + 45 * x, 8 + 40 * y, 12, 9) for x in range(6) for y in range(5)]
# The stand-in embedder looks at a crop's centre, where a larger crop at an edge has no object.
SETTINGS = {"scene.tile_size": 100, "embed.min_crop": 0}


def detect(inputs, tile_size=100, out=None, counts=None, aoi=None, method="default", **overrides):
    overrides = {**SETTINGS, "scene.tile_size": tile_size, **overrides}
    params = skytally.load_params(method=method, overrides=overrides)
    options = {"params": params, "out": out, "counts": counts, "aoi": aoi}
    return skytally.detect(inputs, classes="red, blue", **options).images[0]


@st.composite
def layouts(draw):
    """A scene, its tiling, and small boxes that begin at, end at or lie across the seams."""
    size, overlap = draw(st.integers(64, 160)), draw(st.sampled_from([0.125, 0.25, 0.5]))
    width, height = (draw(st.integers(size + 1, 3 * size)) for _ in "wh")
    params = SceneParams(tile_size=size, overlap=overlap)
    tiles = plan_views("a", open_raster(np.zeros((height, width), np.uint8), params))
    corners = sorted({p for t in tiles for p in (t.window.xyxy[:2], t.window.xyxy[2:])})
    boxes = []
    for x, y in draw(st.lists(st.sampled_from(corners), min_size=1, max_size=8)):
        across, down = (draw(st.integers(3, max(3, round(size * overlap) - 6))) for _ in "wh")
        left = min(max(0, x - draw(st.integers(-2, across + 2))), width - across)
        top = min(max(0, y - draw(st.integers(-2, down + 2))), height - down)
        far = [
            left > a + w + 40 or a > left + across + 40 or top > b + h + 40 or b > top + down + 40
            for _, a, b, w, h in boxes
        ]
        if all(far):
            boxes.append((draw(st.sampled_from(["red", "blue"])), left, top, across, down))
    return (width, height), params, sorted(boxes)


def in_both_methods(*strategies, cases):
    """The methods share the tiling, and the paper's costs far less, so it takes most cases."""

    def decorate(check):
        @pytest.mark.parametrize(("method", "share"), [("paper", 1), ("default", 0.2)])
        def test(models, tmp_path, method, share):
            @settings(max_examples=round(share * cases), phases=[Phase.generate])
            @given(st.tuples(*strategies))
            def run(drawn):
                check(partial(detect, method=method), tmp_path, *drawn)

            run()

        return test

    return decorate


@in_both_methods(layouts(), cases=60)
def test_an_object_on_any_seam_or_corner_comes_out_once_and_whole(detect, tmp_path, layout):
    size_wh, scene, boxes = layout
    settings = {"scene.overlap": scene.overlap}
    assert found(detect(painted(size_wh, boxes), scene.tile_size, **settings)) == boxes


@in_both_methods(
    st.integers(64, 200), st.integers(0, 200), st.integers(0, 200), st.integers(20, 390), cases=25
)
def test_an_object_of_any_size_comes_out_once_and_whole(detect, tmp_path, tile_size, x, y, side):
    pixels = painted((600, 600), [("red", x, y, side, side * 3 // 4)])
    ((_, *box),) = found(detect(pixels, tile_size))
    assert box == pytest.approx([x, y, side, side * 3 // 4], abs=side / 4)


def test_counts_given_for_a_scene_hold_for_the_scene(models):
    boxes = [*BOXES[:20], *(("blue", *box[1:]) for box in BOXES[20:])]
    pixels = painted((280, 200), boxes)
    everything = detect({"a": pixels}, counts={"a": {"red": 20, "blue": 10}})
    assert found(everything) == sorted(boxes)
    fewer = detect({"a": pixels}, counts={"a": {"red": 7, "blue": 2}})
    assert fewer.counts == {"red": 7, "blue": 2}
    assert set(found(fewer)) < set(boxes)


@pytest.mark.parametrize("counts", [[5, 0, 9], [30, 30, 1]])
def test_the_solver_for_scenes_reaches_the_same_optimum(counts):
    cost = np.random.default_rng(0).random((40, 3))
    solvers = (_as_linear_assignment, _as_linear_program)
    small, large = (sorted(zip(*solve(cost, np.array(counts)), strict=True)) for solve in solvers)
    assert small == large


def test_a_model_counts_each_tile_and_is_told_its_resolution(models, tmp_path):
    def generate(request):
        models.counter.requests.append(request)
        count = len(models.proposer.propose(request.picture.pixels, lambda share: None))
        return Reply(json.dumps({"red": count, "blue": 0}), input_tokens=9)

    models.counter.generate = generate
    scene = write_scene(tmp_path / "a.tif", painted((280, 200), BOXES), **UTM)
    image = detect(scene, **{"count.counter": "openai"})
    assert found(image) == BOXES
    first, *_, coarse = (request.prompt for request in models.counter.requests)
    assert "is 0.5 m on the ground" in first
    assert "is 2 m on the ground" in coarse
    assert image.input_tokens == 9 * len(image.tiles)


def test_the_stated_resolution_is_that_of_the_pixels_that_a_service_sees(models, tmp_path):
    models.counter.replies = ['{"red": 0, "blue": 0}']
    scene = write_scene(tmp_path / "a.tif", painted((960, 960), BOXES), **UTM)
    detect(scene, **{"count.counter": "openai", "scene.tile_size": 1000})
    (request,) = models.counter.requests
    assert request.picture.size_wh == (768, 768)
    assert re.search(r"is 0\.62\d? m on the ground", request.prompt)


def test_empty_tiles_cost_no_call_and_nodata_is_no_object(models, tmp_path):
    values = np.zeros((400, 400, 4), np.uint8)
    values[:, :, :3] = painted(
        (400, 400), [("red", 5, 5, 9, 9), ("red", 36, 20, 20, 9), *BOXES[8:]]
    )
    values[:40, :40, 3] = 255
    encode, encoded = models.segmenter.encode, set()
    models.segmenter.encode = lambda x, shape: encoded.add(x.tobytes()) or encode(x, shape)
    image = detect(write_scene(tmp_path / "a.tif", values, **UTM), **{"scene.max_size": 5})
    assert found(image) == [("red", 5, 5, 9, 9)]
    assert len(encoded) == 1


def test_an_interrupted_scene_resumes(models, tmp_path, monkeypatch):
    pixels = painted((280, 200), BOXES)
    models.segmenter.interrupt_at = 5
    with pytest.raises(KeyboardInterrupt):
        detect(pixels)
    image = detect(pixels)
    assert found(image) == BOXES
    resumed, models.segmenter = models.segmenter.calls, BlobSegmenter()
    monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / "cold"))
    detect(pixels)
    assert resumed == models.segmenter.calls + 1


def test_a_failed_tile_is_a_gap_and_an_exit_status(models, tmp_path, capsys):
    encode = models.segmenter.encode

    def failing(pixels, shape):
        if pixels[:, :, 2].any():
            raise ImageError("the model choked")
        return encode(pixels, shape)

    models.segmenter.encode = failing
    pixels = painted((280, 200), [*BOXES[:-1], ("blue", 270, 190, 5, 5)])
    scene, out = write_scene(tmp_path / "a.tif", pixels, **UTM), tmp_path / "out"
    options = [
        "--classes",
        "red",
        "--tile-size",
        "100",
        "--set",
        "embed.min_crop=0",
        "--out",
        str(out),
    ]
    assert main(["detect", str(scene), *options, "--max-size", "10"]) == 1
    said = capsys.readouterr()
    assert "a.tif: 280x200 pixels of 0.5 m, in 13 tiles" in said.out.splitlines()[0]
    assert "a.tif: 2 of 13 tiles failed" in said.err
    gaps = [one for one in features(out / "objects.gpkg", "coverage") if one["status"] == "failed"]
    assert gaps[0]["shape"].bounds == (500_090, 4_999_900, 500_140, 4_999_950)
    count = len(features(out / "objects.gpkg"))
    assert (out / "counts.csv").read_text().splitlines()[1] == f"a.tif,red,{count},partial"
    assert "can't hold" in detect(scene, counts={"a.tif": {"red": 3}}).error


def test_a_damaged_block_costs_only_its_tiles(models, tmp_path):
    values = painted((512, 256), BOXES).astype(np.uint16) * 8
    values[:, 300:] = np.random.default_rng(0).integers(0, 2, (256, 212, 3))
    scene = write_scene(tmp_path / "a.tif", values, **UTM, tiled=True, compress="deflate")
    scene.write_bytes(scene.read_bytes()[:-5000])
    image = detect(scene, out=tmp_path)
    assert image.gaps
    assert "12.0,9.0" in (tmp_path / "report-files/objects.js").read_text()
    assert set(found(image)) >= {box for box in BOXES if box[1] < 200}


def test_a_scene_past_the_limit_is_refused_at_once_and_the_limit_can_be_raised(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", painted((280, 200), BOXES), **UTM)
    assert "--set scene.max_pixels=56000" in detect(scene, **{"scene.max_pixels": 55_999}).error
    assert models.segmenter.calls == 0
    assert detect(scene, **{"scene.max_pixels": 56_000}).error is None


def test_a_cluster_shares_one_scene(models, monkeypatch, caplog):
    monkeypatch.setattr("skytally.models.backends.Backends", lambda params: models)
    params = skytally.load_params(overrides=SETTINGS)
    with dask_cluster(2) as cluster, caplog.at_level(logging.INFO, "skytally"):
        address, pixels = cluster.scheduler_address, painted((280, 200), BOXES)
        result = skytally.detect(pixels, classes="red", params=params, dask_scheduler=address)
    assert found(result.images[0]) == BOXES
    assert (models.segmenter.calls, models.segmenter.prompts, models.embedder.image_calls) == (
        0,
        0,
        0,
    )


@pytest.mark.parametrize("side", [400, 401, 403])
def test_a_large_object_in_the_far_corner_is_found(models, side):
    pixels = painted((side, side), [("red", side - 200, side - 60, 200, 60)])
    ((_, x, y, width, height),) = found(detect(pixels, 128))
    assert (x + width, y + height) == (side, side)
    assert (width, height) == pytest.approx((200, 60), abs=4)


@pytest.mark.parametrize(("fine", "left"), [(1, 1), (2, 2)])
def test_a_likelier_coarse_object_replaces_its_part_but_not_a_group(fine, left):
    def tanks(boxes, score):
        masks = boxes_as_masks(boxes, (100, 100))
        return replace(masks, labels=("tank",) * len(boxes), scores=np.full(len(boxes), score))

    mosaic = Deduplicator((400, 400), tiles=2)
    mosaic.add(
        View("a", Window(0, 0, 100, 100)), tanks([(10, 10, 9, 9), (30, 10, 9, 9)][:fine], 0.9)
    )
    mosaic.add(View("a", Window(0, 0, 400, 400), 4), tanks([(0, 0, 60, 60)], 0.91))
    kept = mosaic.objects(mosaic.survivors())
    assert kept.scores.tolist() == [0.91 if fine == 1 else 0.9] * left


def test_a_thin_object_is_not_replaced_by_its_blur_in_a_coarse_view():
    def pole(box, score):
        return replace(
            boxes_as_masks([box], (100, 100)), labels=("pole",), scores=np.array([score])
        )

    mosaic = Deduplicator((400, 400), tiles=2)
    mosaic.add(View("a", Window(0, 0, 100, 100)), pole((0, 57, 3, 8), 0.9))
    mosaic.add(View("a", Window(0, 0, 400, 400), 4), pole((0, 14, 1, 3), 0.95))
    assert mosaic.objects(mosaic.survivors()).boxes_xywh.tolist() == [[0, 57, 3, 8]]


@in_both_methods(*[st.integers(0, 150)] * 2, *[st.integers(30, 140)] * 2, cases=25)
def test_a_tile_that_is_cut_down_to_its_data_keeps_its_place(detect, tmp_path, x, y, across, down):
    boxes = [("blue", x + across - 8, y + down - 7, 8, 7), ("red", x, y, 9, 6)]
    alpha = painted((301, 299), [("red", x, y, across, down)])[:, :, 0]
    scene = write_scene(tmp_path / "a.tif", np.dstack([painted((301, 299), boxes), alpha]), **UTM)
    assert found(detect(scene)) == boxes


def test_no_coarse_pass_reads_far_around_a_small_area(models, tmp_path):
    scene = write_scene(tmp_path / "a.tif", painted((2000, 2000), [("red", 20, 20, 9, 9)]), **UTM)
    corner = shapely.box(*UTM["transform"] @ (0, 0), *UTM["transform"] @ (50, 50))
    aoi = write_polygons(tmp_path / "aoi.gpkg", [corner], UTM["crs"])
    params = skytally.load_params(overrides={"scene.tile_size": 128})
    [image] = skytally.detect(scene, classes="red", aoi=aoi, params=params).images
    assert image.counts == {"red": 1}
    assert {tile.scale for tile in image.tiles} == {1, 4, 16}
    assert {tile.scale for tile in image.tiles if tile.status != "outside"} == {1, 4}


def test_a_counters_counts_are_kept_for_a_scene_with_no_object_twice(models):
    def generate(request):
        count = len(models.proposer.propose(request.picture.pixels, lambda share: None))
        is_first = not models.counter.requests
        models.counter.requests.append(request)
        return Reply(json.dumps({"red": count + 2 * is_first, "blue": 0}))

    models.counter.generate = generate
    boxes = [(*box[:3], 12, 5 + number % 7) for number, box in enumerate(BOXES)]  # no tiles alike
    image = detect(painted((280, 200), boxes), **{"count.counter": "openai"})
    assert (image.counts["red"], image.expected) == (30, {"red": 32, "blue": 0})


def test_a_scenes_tiles_are_counted_several_at_once(models):
    together = threading.Barrier(2, timeout=30)

    def generate(request):
        models.counter.requests.append(request)
        if len(models.counter.requests) <= 2:
            together.wait()
        return Reply('{"red": 0, "blue": 0}')

    models.counter.generate, models.counter.concurrency = generate, 2
    assert detect(painted((280, 200), BOXES), **{"count.counter": "openai"}).error is None


@pytest.mark.parametrize("method", ["threshold", "detector"])
def test_a_baseline_searches_the_same_tiles(models, method):
    image = detect(painted((280, 200), BOXES), **{"baseline.method": method})
    assert (found(image), len(image.tiles)) == (BOXES, 13)
    assert bool(image.objects.masks) == (method == "threshold")


def test_proposals_are_made_and_used_tile_by_tile(models, tmp_path):
    pixels, params = painted((280, 200), BOXES), skytally.load_params(overrides=SETTINGS)
    [masks] = skytally.propose(pixels, params=params, out=tmp_path / "masks.json").images
    assert (len(masks.objects), len(masks.tiles)) == (30, 13)
    models.proposer = models.segmenter.outliner = None
    result = skytally.detect(
        pixels, classes="red", params=params, proposals=tmp_path / "masks.json"
    )
    assert (found(result.images[0]), len(result.images[0].tiles)) == (BOXES, 13)


def test_a_given_mask_that_only_a_coarse_view_holds_comes_back_as_given(models, tmp_path):
    pixels, box = painted((400, 300), [("red", 31, 71, 301, 3)]), ("red", 31, 71, 301, 3)
    write_proposals({"a": boxes_as_masks([box[1:]], (400, 300))}, tmp_path / "masks.json")
    params, counts = skytally.load_params(overrides=SETTINGS), {"a": {"red": 1}}
    [image] = skytally.detect(
        {"a": pixels},
        classes="red",
        params=params,
        counts=counts,
        proposals=tmp_path / "masks.json",
    ).images
    assert (found(image), image.objects.areas.tolist()) == ([box], [903])


@pytest.fixture
def sheets(tmp_path):
    def cut_at(west_end):
        ground = painted((180, 60), [("red", 20, 20, 12, 9), ("green", 50, 20, 12, 9), BLUE_EAST])
        east = UTM | {"transform": from_origin(500_045, 5_000_000, 0.5, 0.5)}
        return [
            write_scene(tmp_path / "w.tif", ground[:, :west_end], **UTM),
            write_scene(tmp_path / "e.tif", ground[:, 90:], **east),
        ]

    return cut_at


BLUE_EAST = ("blue", 140, 20, 12, 9)
COUNTS = {"w.tif": {"red": 1, "blue": 0}, "e.tif": {"red": 0, "blue": 1}}


def test_given_counts_of_sheets_add_up_within_the_area(models, sheets, tmp_path):
    options = {"classes": "red, blue", "counts": COUNTS}
    assert skytally.detect(sheets(90), **options).totals == {"red": 1, "blue": 1}
    west = shapely.box(*UTM["transform"] @ (0, 0), *UTM["transform"] @ (80, 60))
    aoi = write_polygons(tmp_path / "aoi.gpkg", [west], UTM["crs"])
    assert skytally.detect(sheets(90), aoi=aoi, **options).totals == {"red": 1, "blue": 0}


def test_given_counts_of_overlapping_sheets_are_refused(models, sheets):
    with pytest.raises(skytally.InputError, match="--sheets separate"):
        skytally.detect(sheets(110), classes="red, blue", counts=COUNTS)
