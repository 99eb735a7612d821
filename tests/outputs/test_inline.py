import base64
import io
import re
from dataclasses import replace

import numpy as np
from PIL import Image

import skytally
from skytally.core.picture import Window
from skytally.core.results import Searched
from skytally.imagery.sources import find_sources
from skytally.outputs.inline import as_html, read_backdrops
from tests.fakes import scene
from tests.rasters import write_sparse


def pictures(html):
    encoded = re.findall(r'base64,([^"]+)"', html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in encoded]


def drawn_at(picture):
    """The middle of what is yellow, the first class's colour, as shares of the sides."""
    rows, columns = np.nonzero((picture[:, :, :2] > 150).all(axis=2))
    return columns.mean() / picture.shape[1], rows.mean() / picture.shape[0]


def test_the_objects_are_drawn_and_names_are_escaped(models):
    html = skytally.detect({"<b>a</b>": scene("red")}, classes=["red <i>"])._repr_html_()
    (picture,) = pictures(html)
    assert np.allclose(drawn_at(picture), (40 / 180, 35 / 70), atol=0.01)
    assert "red &lt;i&gt;: <strong>1</strong>" in html
    assert not re.search("<b>|<i>|Incomplete", html)


def test_many_images_give_a_few_pictures_and_failures_are_said(models, tmp_path):
    inputs = {"gone": tmp_path / "gone.png"} | {str(n): scene("blue") for n in range(8)}
    result = skytally.detect(inputs | {"last": scene("red")}, classes="red")
    html = result._repr_html_()
    assert len(pictures(html)) == 4
    for said in ("of 10 images, 1 failed", "gone: no such file", "last: 1 found", "4 of 10"):
        assert said in html
    assert repr(result) == "<Result: 1 'red'; of 10 images, 1 failed>"
    assert repr(result.images[0]).startswith("<ImageResult 'gone': failed: no such file")
    assert repr(result.images[-1]) == "<ImageResult 'last': 1 'red'>"
    assert repr(result.images[-1].objects) == "<Instances: 1 'red'>"

    nothing = skytally.detect(inputs["gone"], classes="red")
    assert "There are no counts" in nothing._repr_html_()
    assert repr(nothing) == "<Result: no counts; of 1 image, 1 failed>"


def test_of_a_huge_scene_only_the_part_with_objects_is_read(tmp_path):
    path = write_sparse(tmp_path / "a.tif", 100_000, scene("red"), (70_000, 80_000))
    boxes = np.array([[70_035, 80_030, 10, 10]], float)
    tiles = [(0, "done"), (98_976, "done"), (5000, "waiting")]
    image = skytally.ImageResult(
        name="a.tif",
        size_wh=(100_000, 100_000),
        objects=skytally.Instances(boxes, (), ("red",), np.ones(1)),
        tiles=tuple(Searched(Window(at, at, 1024, 1024), 1, status) for at, status in tiles),
    )
    result = skytally.Result(images=(image,), params=skytally.Params())
    html = as_html(result, read_backdrops(result, find_sources(path)))
    assert "Only 2048 x 2048 pixels are shown, from 69632, 79872" in html
    assert "1 searched only in part" in html
    assert np.allclose(drawn_at(*pictures(html)), (408 / 2048, 163 / 2048), atol=0.01)

    many = replace(image, classes=tuple(f"class {number}" for number in range(200)))
    assert repr(many).endswith("and 196 more classes; partial>")
