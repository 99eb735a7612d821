import logging

import numpy as np
import pytest

import skytally
from skytally import InputError
from skytally.core.picture import Window
from skytally.imagery.sources import find_sources
from tests.fakes import scene
from tests.imagery.file_server import serving
from tests.rasters import SEPARATE, UTM, on_the_ground, textured, write_polygons, write_scene


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_scene(folder / "one.tif", scene("red"), **UTM)
    write_scene(folder / "a@2x.tif", scene("red", "red"), **UTM)
    (folder / "cut.tif").write_bytes((folder / "one.tif").read_bytes()[:9000])
    (folder / "head.tif").write_bytes((folder / "one.tif").read_bytes()[:20])
    with pytest.MonkeyPatch.context() as patch, serving(folder) as server:
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield server


def test_urls_that_differ_in_their_query_are_different_images(models, served):
    urls = [f"{served.url}/get.tif?file={name}&sig=" for name in ("one.tif", "a@2x.tif")]
    images = skytally.detect(
        [url + "SECRET" for url in urls * 2], classes="red", params=SEPARATE
    ).images
    assert [image.counts["red"] for image in images] == [1, 2]
    signed_again = find_sources([url + "OTHER" for url in reversed(urls)])
    assert [source.name for source in signed_again] == [images[1].name, images[0].name]


def test_urls_that_differ_only_in_a_token_are_different_images(served):
    names = {
        source.name for source in find_sources(f"{served.url}/one.tif?token={n}" for n in "ab")
    }
    assert len(names) == 2


def test_an_at_sign_in_a_name_is_no_password(served):
    (source,) = find_sources(url := f"{served.url}/a@2x.tif")
    assert (source.name, source.place, source.raster.size_wh) == ("a@2x.tif", url, (180, 70))


def test_each_page_of_a_remote_file_is_read(served):
    write_scene(served.folder / "pages.tif", scene("red"), **UTM)
    write_scene(served.folder / "pages.tif", scene("blue"), append_subdataset="YES", **UTM)
    _, second = find_sources(f"{served.url}/pages.tif?sig=a:b")
    assert np.array_equal(second.read().pixels, scene("blue"))


@pytest.mark.parametrize(
    ("user", "query"),
    [("", "?by=me@x.org&sig=SECRET"), ("", "?SECRET"), ("", "?sig=ab/SECRET"), ("me:SECRET@", "")],
)
def test_no_secret_is_shown_or_stored(models, served, tmp_path, caplog, user, query):
    caplog.set_level(logging.DEBUG)
    start = served.url.replace("://", f"://{user}")
    urls = [f"{start}/{name}.tif{query}" for name in ("one", "cut", "head", "missing")]
    result = skytally.detect(urls, classes="red", params=SEPARATE, out=tmp_path / "out")
    assert [image.error is None for image in result.images] == [True, False, False, False]
    assert "SECRET" not in caplog.text + repr(result)
    assert [p for p in tmp_path.rglob("*") if p.is_file() and b"SECRET" in p.read_bytes()] == []


@pytest.mark.parametrize("url", ["gs://b/a.tif?SECRET", "http://me:SECRET/x@127.0.0.1/a.tif"])
def test_a_url_that_cannot_be_read_is_refused_without_its_secret(url):
    with pytest.raises(InputError, match="not a URL that can be read") as refusal:
        find_sources(url)
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize("layout", [{"tiled": True}, {"tiled": True, "compress": "zstd"}, {}])
def test_the_stretch_takes_a_small_part_of_a_raster_with_no_overviews(served, layout):
    values = textured((2560, 2048), 1000, 3000, np.uint16)[:, :, :1]
    values[:, :512] = 65535
    path = write_scene(served.folder / f"deep{len(layout)}.tif", values, **layout, **UTM)
    before = served.bytes_sent()
    raster = find_sources(f"{served.url}/{path.name}")[0].raster
    assert raster.stretch == pytest.approx((1000, 3000), abs=20)
    assert served.bytes_sent() - before < path.stat().st_size / 5
    assert raster.read(Window(500, 0, 20, 4)).valid[0].tolist() == [False] * 12 + [True] * 8


def test_an_area_of_interest_is_searched_and_drawn_without_the_rest(models, served, tmp_path):
    values = textured((2560, 2560), 1000, 3000, np.uint16)[:, :, :1]
    path = write_scene(served.folder / "wide.tif", values, tiled=True, **UTM)
    aoi = write_polygons(tmp_path / "aoi.gpkg", [on_the_ground(900, 900, 950, 950)], UTM["crs"])
    params = skytally.load_params(overrides={"scene.tile_size": 256, "scene.max_size": 10})
    before = served.bytes_sent()
    url = f"{served.url}/{path.name}"
    assert skytally.detect(
        url, classes="red", aoi=aoi, params=params, out=tmp_path / "out"
    ).is_complete
    assert served.bytes_sent() - before < path.stat().st_size / 3
