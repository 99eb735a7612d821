import csv
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import skytally
from skytally.core.picture import Picture
from skytally.imagery.raster import Raster
from skytally.outputs.overlay import draw_overlay, label_colours
from tests.fakes import boxes_as_masks, scene
from tests.rasters import UTM, on_the_ground, painted, write_polygons, write_sparse


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attrs for tag, attrs in self.tags if tag == wanted]


def test_the_page_shows_each_image_and_each_failure(models, images, tmp_path):
    (images / "c.png").touch()
    skytally.detect(images, classes="red,blue", out=tmp_path)
    page = Page(tmp_path / "report.html")

    assert [(tmp_path / image["src"]).is_file() for image in page.all("img")] == [True, True]
    assert "2 of 3 images have a result" in page.text
    assert "Failed: not an image" in page.text


def test_labels_and_names_stay_text(models, tmp_path):
    label, name = '=1+1 red "><script>x</script>', "../@<b>#?.png"
    skytally.detect({name: scene("red")}, classes=[label], out=tmp_path / "out")

    page = Page(tmp_path / "out/report.html")
    assert page.all("b") == []
    assert all(script["src"].startswith("report-files/") for script in page.all("script"))
    assert label in page.text
    assert (tmp_path / "out" / page.all("img")[0]["src"]).parent == tmp_path / "out/overlays"
    with (tmp_path / "out/counts.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == [name, f"'{label}", "1", "ok"]


def test_a_rerun_removes_its_own_old_overlays_only(models, images, tmp_path):
    skytally.detect(images, classes="red", out=tmp_path)
    (tmp_path / "overlays/mine.jpg").touch()
    skytally.detect(images / "b.png", classes="red", out=tmp_path)
    left = sorted(path.name for path in (tmp_path / "overlays").iterdir())
    assert left == ["0001-b.overlay.jpg", "mine.jpg"]


def test_an_overlay_tints_the_mask_and_nothing_else():
    objects = replace(boxes_as_masks([(0, 0, 100, 50)], (1000, 200)), labels=("a",))
    picture = Picture(np.zeros((200, 1000, 3), np.uint8))
    drawn = np.array(draw_overlay(picture, objects, {"a": "#ff0000"}))
    assert drawn[:50, :100, 0].all()
    assert not drawn[52:].any()
    assert not drawn[:, 102:].any()


def test_many_labels_get_different_colours():
    assert len(set(label_colours(map(str, range(60))).values())) == 60


@pytest.mark.parametrize("corners", [[(3000, 1000)], [(3000, 1000), (300, 5500)]])
def test_only_the_area_of_interest_is_read_and_drawn(models, tmp_path, monkeypatch, corners):
    cars = painted((200, 200), [("red", 90, 90, 20, 20)])
    path = write_sparse(tmp_path / "a.tif", 6000, cars, corners[0])
    areas = [on_the_ground(x, y, x + 200, y + 200) for x, y in corners]
    aoi = write_polygons(tmp_path / "aoi.gpkg", areas, UTM["crs"])
    read, windows = Raster.read, []
    monkeypatch.setattr(Raster, "read", lambda *args: windows.append(args[1]) or read(*args))
    params = skytally.load_params(overrides={"scene.tile_size": 256, "scene.max_size": 12})
    skytally.detect(path, classes="red", aoi=aoi, params=params, out=tmp_path / "out")

    assert sum(window.width * window.height for window in windows) < 2_000_000 * len(corners)
    if len(corners) == 1:
        overlay = np.array(Image.open(tmp_path / "out/overlays/0001-a.overlay.jpg"))
        tinted = np.argwhere((overlay[:, :, 0] > 200) & (overlay[:, :, 1] > 40))
        assert tinted.mean(axis=0) == pytest.approx([450, 450], abs=3)
