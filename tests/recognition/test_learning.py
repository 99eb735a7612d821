"""Scouting, the scale that it chooses, and what the sweep costs."""

import logging
import re
from dataclasses import dataclass, field

import pytest
from PIL import Image

import skytally
from skytally.cli.main import main
from skytally.imagery.sources import find_sources
from skytally.models.protocols import CELL
from skytally.recognition.planning import Pace, plan_scenes
from tests.fakes import BlobSegmenter
from tests.rasters import UTM, found, painted, write_scene


@dataclass
class WatchedSegmenter(BlobSegmenter):
    zooms: list = field(default_factory=list)
    seen: list = field(default_factory=list)

    def encode(self, pixels, shape):
        self.zooms.append(CELL * shape[1] / pixels.shape[1])
        self.seen.append(pixels.tobytes())
        return super().encode(pixels, shape)


@pytest.fixture
def segmenter(models):
    models.segmenter = WatchedSegmenter()
    return models.segmenter


def row_of(side, colours=("red",) * 4, shift=0):
    """Squares of this side, as boxes for `painted`."""
    step = side + max(12, side // 4)
    return [(colour, 8 + shift + n * step, 10, side, side) for n, colour in enumerate(colours)]


def test_a_rare_object_is_found_where_none_was_scouted(models):
    """Whichever of the two is scouted, it lacks a class that the other has."""
    boxes = {rare: row_of(32, ("red", rare, "red", "red")) for rare in ("green", "blue")}
    pictures = {name: painted((200, 60), own) for name, own in boxes.items()}
    params = skytally.load_params(overrides={"learn.views": 1})
    result = skytally.detect(pictures, classes="red, green, blue, heron", params=params)
    assert {image.name: found(image) for image in result.images} == {
        name: sorted(own) for name, own in boxes.items()
    }
    assert result.totals["heron"] == 0


def test_a_class_that_the_scouts_never_saw_is_found_and_others_are_not_taken_for_it(
    models, tmp_path
):
    first = skytally.detect(painted((200, 60), row_of(32)), classes="blue", out=tmp_path / "a")
    assert first.totals == {"blue": 0}
    boxes = row_of(32, ("green", "red", "blue", "green"))
    later = skytally.detect(painted((200, 60), boxes), classes="blue", finder=tmp_path / "a")
    assert found(later.images[0]) == [boxes[2]]


def test_each_view_is_encoded_once_and_a_second_instruction_encodes_nothing(models, segmenter):
    colours = ("red", "blue", "red", "blue")
    pictures = {str(n): painted((200, 60), row_of(32, colours, shift=n)) for n in range(5)}
    params = skytally.load_params(overrides={"learn.views": 2})
    assert skytally.detect(pictures, classes="red", params=params).totals == {"red": 10}
    assert sorted(segmenter.seen) == sorted(pixels.tobytes() for pixels in pictures.values())

    spent = segmenter.prompts, models.embedder.image_calls
    skytally.detect(pictures, classes="red", params=params)
    assert (segmenter.prompts, models.embedder.image_calls) == spent
    assert skytally.detect(pictures, classes="blue", params=params).totals == {"blue": 10}
    assert (segmenter.calls, models.proposer.calls) == (5, 0)


def test_few_of_many_like_objects_are_asked_about(models):
    embed, asked = models.embedder.embed_regions, []

    def counted(regions, input_size):
        asked.extend(regions := list(regions))
        return embed(regions, input_size)

    models.embedder.embed_regions = counted
    boxes = [("red", 9 + 44 * x, 9 + 44 * y, 30, 30) for x in range(12) for y in range(10)]
    assert found(skytally.detect(painted((540, 450), boxes), classes="red").images[0]) == boxes
    assert 0 < len(asked) < len(boxes) / 2


@pytest.mark.parametrize(
    ("side", "size_wh", "least", "most"), [(5, (120, 60), 1.4, 10), (200, (1000, 220), 0.1, 0.7)]
)
def test_small_objects_raise_the_zoom_and_large_ones_lower_it(
    segmenter, side, size_wh, least, most
):
    [image] = skytally.detect(painted(size_wh, row_of(side)), classes="red").images
    assert found(image) == row_of(side)
    assert least < segmenter.zooms[-1] / segmenter.zooms[0] < most


def test_a_given_size_and_the_resolution_set_the_zoom_with_no_second_look(segmenter, tmp_path):
    pixels = painted((400, 60), row_of(5))
    plain, placed = tmp_path / "plain.png", write_scene(tmp_path / "placed.tif", pixels, **UTM)
    Image.fromarray(pixels).save(plain)

    def zoom(image, options):
        segmenter.fingerprint, segmenter.zooms = f"{image} {options}", []  # so nothing is cached
        command = ["detect", str(image), "--classes", "red", "--out", str(tmp_path / "out")]
        assert main([*command, *options.split()]) == 0
        (only,) = segmenter.zooms
        return only

    usual = zoom(plain, "--object-size 20 --resolution 0.5")
    assert zoom(plain, "--object-size 10 --resolution 0.5") == pytest.approx(2 * usual, rel=0.1)
    assert zoom(plain, "--object-size 20 --resolution 1") == pytest.approx(2 * usual, rel=0.1)
    assert zoom(placed, "--object-size 20") == usual
    assert zoom(placed, "--object-size 20 --resolution 1") == usual  # the file's own counts


def test_a_finder_keeps_its_scale_on_the_ground_at_another_resolution(segmenter, tmp_path):
    def zoom(side, metres, **options):
        params = skytally.load_params(overrides={"scene.resolution": metres})
        pixels = painted((400, 100), row_of(side))
        result = skytally.detect(pixels, classes="red", params=params, **options)
        assert result.totals == {"red": 4}
        return segmenter.zooms[-1]

    learned = zoom(32, 0.5, out=tmp_path / "a")
    assert zoom(16, 1, finder=tmp_path / "a") == pytest.approx(2 * learned, rel=0.1)


@pytest.mark.parametrize(
    ("limit", "lengths"), [("min_size", [30]), ("max_size", [20]), ("object_size", [20, 30])]
)
def test_sizes_in_metres_apply_at_a_given_resolution(models, limit, lengths):
    pixels = painted((120, 60), [("red", 9, 9, 20, 20), ("red", 60, 9, 30, 20)])
    params = skytally.load_params(overrides={f"scene.{limit}": 12, "scene.resolution": 0.5})
    [image] = skytally.detect(pixels, classes="red", params=params).images
    assert [box[3] for box in found(image)] == lengths


@pytest.mark.parametrize("option", ["--object-size", "--min-size", "--max-size"])
def test_metres_need_a_resolution(segmenter, images, tmp_path, capsys, option):
    command = ["detect", str(images / "a.png"), "--classes", "red", "--out", str(tmp_path / "out")]
    assert main([*command, option, "5"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(r"a\.png: has no CRS.*give --resolution", line)
    assert "red,,failed" in (tmp_path / "out/counts.csv").read_text()
    assert not segmenter.calls


@pytest.mark.parametrize("option", ["--object-size", "--resolution"])
@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf"])
def test_metres_are_positive_and_finite(images, tmp_path, capsys, option, value):
    command = ["detect", str(images), "--classes", "red", "--out", str(tmp_path / "out")]
    assert main([*command, f"{option}={value}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert option[2:].replace("-", "_") in line


def test_the_log_names_the_scale_and_the_tiles_before_the_first_is_done(segmenter, caplog):
    params = skytally.load_params(overrides={"scene.tile_size": 200, "scene.resolution": 0.5})
    with caplog.at_level(logging.INFO, "skytally"):
        result = skytally.detect(painted((300, 200), row_of(32)), classes="red", params=params)
    (said,) = re.finditer(r"Sweeping (\d+) tiles at a zoom of (.+), or (.+) m a pixel", caplog.text)
    tiles, zoom, metres = map(float, said.groups())
    assert tiles == len(result.images[0].tiles) > 1
    assert zoom == pytest.approx(segmenter.zooms[0], rel=0.1)
    assert metres == pytest.approx(0.5 / zoom, rel=0.1)
    assert said.start() < caplog.text.index("tile 1 of")


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        ([600, 0.01, 60, 90], ["The other 7 will take about 7 min"]),
        ([1, 1800], ["The other 8 will take about 4.0 h"]),
        ([600, 2, 2], []),
    ],
)
def test_a_long_sweep_is_timed_once_by_a_view_that_was_neither_scouted_nor_cached(
    caplog, seconds, said
):
    pictures = {str(n): painted((60, 60), row_of(9, ["red"], n)) for n in range(10)}
    plans = plan_scenes(find_sources(pictures, skytally.Params().scene))
    cutouts = [cutout for plan in plans for cutout in plan.cutouts()]
    pace = Pace(plans, lambda cutout: "at some zoom", [cutouts[0].picture.digest])
    with caplog.at_level(logging.INFO, "skytally"):
        for cutout, spent in zip(cutouts, seconds, strict=False):
            pace.note(cutout, spent)
    assert caplog.messages == ["Sweeping 10 tiles at some zoom", *said]
