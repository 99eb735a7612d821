"""What nearly was found: stored, shown, and never counted."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.special import expit, logit

import skytally
from skytally.core.instances import Instances
from skytally.core.picture import Picture, Window
from skytally.core.results import ImageResult, NearMiss
from skytally.imagery.scenes import find_scenes
from skytally.imagery.sources import find_sources
from skytally.outputs.objects import read_objects
from skytally.outputs.overlay import draw_overlay
from tests.outputs.test_reports import Page
from tests.rasters import features, geojson, painted, write_sheets

CAR = (250, 40, 20, 10)
HALVES = [(0, 0, 200, 120), (200, 0, 200, 120)]


@pytest.fixture
def sheets(tmp_path):
    return write_sheets(tmp_path, painted((400, 120), [("red", *CAR)]), HALVES)


def nearly_detect(inputs, out, **options):
    """Detect with a threshold just over the best object's score."""
    images = skytally.detect(inputs, classes="car").images
    best = max(score for image in images for score in image.objects.scores)
    params = skytally.load_params(overrides={"match.vote_threshold": expit(logit(best) + 0.1)})
    return skytally.detect(inputs, classes="car", params=params, out=out, **options)


def test_it_is_stored_and_shown_on_its_sheet_and_counted_nowhere(models, sheets, tmp_path):
    out = tmp_path / "out"
    result = nearly_detect(sheets, out, formats="coco,yolo,classes")
    west, east = result.images
    [miss] = east.near_misses
    assert (west.near_misses, miss.label, miss.box) == ((), "car", (50, 40, 20, 10))

    stored = json.loads((out / "objects.json").read_text())
    assert [image.get("near_misses") for image in stored["images"]] == [
        None,
        [{"label": "car", "score": miss.score, "bbox": [50, 40, 20, 10]}],
    ]
    assert result.totals == {"car": 0}
    assert stored["annotations"] == features(out / "objects.gpkg") == geojson(out) == []
    assert json.loads((out / "coco/annotations.json").read_text())["annotations"] == []
    assert not any(path.read_text() for path in out.glob("yolo/labels/*/*.txt"))
    assert [np.array(Image.open(path)).any() for path in out.glob("classes/*.tif")] == [0, 0]

    text = Page(out / "report.html").text
    assert text.count("No car was found, but 1 candidate came close.") == 1
    assert text.index(west.name) < text.index(east.name) < text.index("No car was found")
    greens = [np.array(Image.open(path))[:, :, 1] for path in sorted(out.glob("overlays/*"))]
    assert [green.max() > 150 for green in greens] == [False, True]

    again = skytally.export(out, out=tmp_path / "again")
    assert again.images[1].near_misses == (miss,)
    for name in ("objects.json", "report.html"):
        assert (tmp_path / "again" / name).read_bytes() == (out / name).read_bytes()


def test_one_across_a_border_goes_to_one_sheet_and_is_cut_to_it(sheets):
    [scene] = find_scenes(find_sources(sheets))
    misses = tuple(NearMiss("car", 0.2, Window(left, 10, 20, 10)) for left in (185, 195))
    parts = scene.split(ImageResult(name="both", objects=Instances.empty(), near_misses=misses))
    boxes = [[miss.box for miss in part.near_misses] for part in parts]
    assert boxes == [[(185, 10, 15, 10)], [(0, 10, 15, 10)]]


def test_its_box_is_dashed_and_leaves_even_a_tiny_object_in_sight():
    picture, miss = Picture(np.zeros((200, 1000, 3), np.uint8)), Window(900, 600, 4, 4)
    drawn = draw_overlay(
        picture, Instances.empty(), {"a": "#ff0000"}, 4, (500, 200), [NearMiss("a", 0.2, miss)]
    )
    red = np.array(drawn)[:, :, 0] > 0
    assert np.argwhere(red).min(axis=0) + np.argwhere(red).max(axis=0) == pytest.approx(201, abs=2)
    assert ndimage.label(red)[1] > 1
    assert not red[97:104, 97:104].any()


@pytest.fixture
def stored(models, images, tmp_path):
    """A result with two cars, in which a record of near misses can be put."""
    skytally.detect(images / "a.png", classes="car, tree", out=tmp_path / "out")
    path = tmp_path / "out/objects.json"

    def with_near_miss(**changes):
        content, record = json.loads(path.read_text()), {"score": 0.2, "bbox": [5, 5, 9, 9]}
        content["images"][0]["near_misses"] = [{"label": "tree"} | record | changes]
        path.write_text(json.dumps(content))
        return path

    return with_near_miss


def test_the_report_drops_it_once_a_correction_gives_the_class_an_object(stored, tmp_path):
    folder = stored().parent
    skytally.export(folder, out=tmp_path / "before")
    correction = {"image": "a.png", "bbox": [35, 30, 10, 10], "was": "car", "label": "tree"}
    corrections = {"format_version": 1, "corrections": [correction]}
    (folder / "corrections.json").write_text(json.dumps(corrections))
    assert skytally.export(folder, out=tmp_path / "after").images[0].near_misses
    pages = [Page(tmp_path / name / "report.html").text for name in ("before", "after")]
    assert ["No tree was found" in page for page in pages] == [True, False]


def test_a_damaged_record_is_one_clear_error(stored):
    for damage in ({"bbox": [1, 2]}, {"bbox": [1, 2, -3, 4]}, {"score": "high"}, {"label": None}):
        with pytest.raises(skytally.InputError, match=r"objects\.json: damaged"):
            read_objects(stored(**damage))
