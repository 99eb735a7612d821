import json

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.vrt import WarpedVRT

import skytally
from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.sources import find_sources
from tests.rasters import SEPARATE, UTM, features, found, painted, write_scene, write_sparse

CAR = ("red", 40, 20, 16, 12)
PIXELS = painted((200, 100), [CAR])


@pytest.fixture
def path(tmp_path):
    return write_scene(tmp_path / "a.tif", PIXELS, **UTM)


def shown(dataset):
    (source,) = find_sources(dataset)
    return source.read().pixels


def test_a_file_that_is_open_gives_the_same_folder_as_its_path(models, path, tmp_path):
    skytally.detect(path, classes="red", out=tmp_path / "named")
    with rasterio.open(path) as dataset:
        skytally.detect(dataset, classes="red", out=tmp_path / "open")
        assert not dataset.closed
    for name in ("objects.json", "objects.gpkg", "sources.json"):
        assert (tmp_path / "open" / name).read_bytes() == (tmp_path / "named" / name).read_bytes()
    assert skytally.export(tmp_path / "open", out=tmp_path / "again").totals == {"red": 1}


def test_one_in_memory_keeps_its_place_and_must_be_given_again(models, path, tmp_path):
    out = tmp_path / "out"
    with rasterio.MemoryFile(path.read_bytes()) as memory, memory.open() as dataset:
        skytally.detect(dataset, classes="red", out=out)
        with pytest.raises(skytally.InputError, match="dataset-0: its place is not known"):
            skytally.review(out)
        assert len(skytally.review(out, images=dataset).objects) == 1
    (car,) = features(out / "objects.gpkg", "objects")
    assert car["shape"].bounds == (500_020, 4_999_984, 500_028, 4_999_990)
    assert skytally.export(out, out=tmp_path / "again", images=path).totals == {"red": 1}


def test_an_overview_is_searched_and_not_its_file(models, path, tmp_path):
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    with rasterio.open(path, overview_level=0) as half:
        result = skytally.detect([path, half], classes="red", params=SEPARATE, out=tmp_path / "out")
    assert {image.name: found(image) for image in result.images} == {
        "a.tif": [CAR],
        "dataset-1": [("red", 20, 10, 8, 6)],
    }
    assert json.loads((tmp_path / "out/sources.json").read_text())["images"].keys() == {"a.tif"}


def test_a_warped_view_has_its_own_grid(path):
    with rasterio.open(path) as dataset, WarpedVRT(dataset, crs="EPSG:3857") as warped:
        (source,) = find_sources({"warped": warped})
        assert source.raster.georeference.crs.to_epsg() == 3857
        assert np.array_equal(source.read().pixels, np.moveaxis(warped.read(), 0, -1))


def test_changes_that_are_not_yet_on_the_disk_are_seen(path):
    with rasterio.open(path, "r+") as dataset:
        dataset.write(np.moveaxis(PIXELS[:, :, ::-1], -1, 0))
        dataset.crs = "EPSG:32634"
        assert np.array_equal(shown(dataset), PIXELS[:, :, ::-1])
        first, second = find_sources([path, dataset])
        assert (first.name, second.name) == ("a.tif", "dataset-1")
        assert second.raster.georeference.crs.to_epsg() == 32634


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_only_the_page_that_it_shows_is_searched(tmp_path):
    first, second = Image.fromarray(PIXELS), Image.fromarray(PIXELS[::-1])
    first.save(tmp_path / "pages.tif", save_all=True, append_images=[second])
    with rasterio.open(tmp_path / "pages.tif") as dataset:
        assert np.array_equal(shown(dataset), PIXELS)
    with rasterio.open(f"GTIFF_DIR:2:{tmp_path / 'pages.tif'}") as dataset:
        assert np.array_equal(shown(dataset), PIXELS[::-1])


def test_a_jpeg_is_not_taken_for_its_file_which_is_decoded_otherwise(models, tmp_path):
    with rasterio.open(write_scene(tmp_path / "a.jpg", PIXELS, **UTM)) as dataset:
        result = skytally.detect(dataset, classes="red", out=tmp_path / "out")
        with pytest.raises(skytally.InputError, match="its place is not known"):
            skytally.review(tmp_path / "out")
        assert skytally.review(tmp_path / "out", images=dataset).result.totals == result.totals


def test_a_huge_one_is_read_a_window_at_a_time(tmp_path):
    path = write_sparse(tmp_path / "huge.tif", 100_000, PIXELS, (70_000, 80_000))
    with rasterio.open(path) as dataset, WarpedVRT(dataset) as view:
        (source,) = find_sources(view)
        assert np.array_equal(source.raster.read(Window(70_000, 80_000, 200, 100)).pixels, PIXELS)


def test_one_that_cannot_be_read_is_refused(path, tmp_path):
    with rasterio.open(path) as dataset:
        profile, warped = dataset.profile, WarpedVRT(dataset)
        (source,) = find_sources(dataset)
        source.read()
    with pytest.raises(ImageError, match="is closed"):
        source.read()
    with pytest.raises(skytally.InputError, match=r"a.tif: the data set is closed; use it inside"):
        find_sources(dataset)
    with pytest.raises(skytally.InputError, match="reads from one that is closed"):
        find_sources([warped])
    with (
        rasterio.open(tmp_path / "new.tif", "w", **profile) as new,
        pytest.raises(skytally.InputError, match="only for writing"),
    ):
        find_sources(new)
