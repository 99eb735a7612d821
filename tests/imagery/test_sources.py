import numpy as np
import pytest
import rasterio
from PIL import Image

import skytally
from skytally import InputError
from skytally.core.errors import ImageError
from skytally.imagery.sources import Source, find_sources, source_in
from skytally.params.recognition import SceneParams
from tests.fakes import scene
from tests.rasters import SEPARATE, UTM, on_the_ground, write_polygons, write_scene


def names(inputs):
    return [source.name for source in find_sources(inputs)]


def test_a_folder_gives_its_images_in_order_and_each_once(tmp_path):
    for name in ("b.JPG", "a.tiff", "._a.tiff", "a.tfw", "Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "inner.png").mkdir()
    assert names([tmp_path, str(tmp_path / "a.tiff")]) == ["a.tiff", "b.JPG"]


def test_namesakes_are_told_apart(tmp_path):
    paths = [tmp_path / "2020/x.png", tmp_path / "2021/x.png", tmp_path / "2021/y.png"]
    assert names(paths) == ["2020/x.png", "2021/x.png", "y.png"]


def test_having_no_images_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no images in this folder"):
        find_sources(tmp_path)
    with pytest.raises(InputError, match="no images were given"):
        find_sources([])


def cars(inputs):
    images = skytally.detect(inputs, classes="car", params=SEPARATE).images
    return {image.name: image.error or image.counts["car"] for image in images}


def test_a_folder_gives_every_raster_whatever_its_suffix(models, tmp_path):
    (folder := tmp_path / "in").mkdir()
    drivers = {"a.img": "HFA", "b.ntf": "NITF", "c.gpkg": "GPKG", "d.gtiff": "GTiff", "e": "GTiff"}
    for name, driver in (drivers | {"f.dat": "ENVI", "g.pix": "PCIDSK"}).items():
        options = {"tile_format": "PNG"} if driver == "GPKG" else {"icords": "N"}
        write_scene(folder / name, scene("red", "red"), driver=driver, **options, **UTM)
    for name, kind in {"h.jfif": "PNG", "i.photo": "WEBP", "j.pcx": "PCX", "k.ppm": "PPM"}.items():
        Image.fromarray(scene("red", "red")).save(folder / name, kind, lossless=True)
    for name in ("d.gtiff.ovr", "d.gtiff.msk", "a.rrd", "a.aux"):
        write_scene(folder / name, scene("red")[::2, ::2, :1], driver="GTiff")
    write_polygons(folder / "zones.gpkg", [on_the_ground(0, 0, 9, 9)], UTM["crs"])
    for name in ("points.csv", "points.xyz", "f.txt"):
        (folder / name).write_text("0 0 1\n1 0 2\n0 1 3\n1 1 4\n")
    counted = cars(folder)
    assert ([name[0] for name in counted], set(counted.values())) == ([*"abcdefghijk"], {2})
    assert all(source.raster.georeference for source in find_sources(folder)[2:7])
    assert find_sources(folder)[-1].raster.georeference is None


def test_a_damaged_image_in_a_folder_fails_visibly(models, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, driver in {"a.gpkg": "GPKG", "b": "GTiff", "c.img": "HFA"}.items():
        path = write_scene(folder / name, scene("red"), driver=driver, **UTM)
        path.write_bytes(path.read_bytes()[:5000])
    (folder / "d.ecw").write_text("no reader")
    (folder / "e.png").symlink_to("gone.png")
    assert [type(outcome) for outcome in cars(folder).values()] == [str] * 5


def test_one_line_names_what_a_folder_leaves_out(images, caplog):
    for name in ("day2", "day3", ".git"):
        (images / name).mkdir()
    (images / "day3/c.png").touch()
    (images / "all.vrt").touch()
    assert names([images, images / "day3"]) == ["a.png", "b.png", "c.png"]
    (record,) = (record for record in caplog.records if record.name.startswith("skytally"))
    assert record.levelname == "WARNING"
    assert "left out all.vrt, day2/;" in record.message


@pytest.mark.parametrize("name", ["a.tif", "a.gpkg", "a.ntf", "a.gif", "a.png", "a.webp"])
def test_each_page_is_an_image(models, tmp_path, name):
    path, pages = tmp_path / name, [scene(*["red"] * count) for count in (1, 2, 3)]
    if path.suffix in (".gpkg", ".ntf"):
        for number, page in enumerate(pages):
            options = {"append_subdataset": "YES"} if number else {"numi": 3}
            options |= {"raster_table": f"t{number}", "tile_format": "PNG"}
            write_scene(path, page, **options, **(UTM if path.suffix == ".gpkg" else {}))
    else:
        first, *rest = map(Image.fromarray, pages)
        first.save(path, save_all=True, append_images=rest, lossless=True)
    assert cars(path) == {name: 1, f"{name}#2": 2, f"{name}#3": 3}
    assert cars({"x": path}) == {"x": 1, "x#2": 2, "x#3": 3}
    assert cars({"x#2": path}) == {"x#2": 2}
    assert np.array_equal(source_in(tmp_path, f"{name}#3", SceneParams()).read().pixels, pages[2])
    with pytest.raises(ImageError, match="no page 4"):
        Source(name, path, page=4).read()


def test_overviews_masks_and_previews_are_no_pages(tmp_path):
    path = write_scene(tmp_path / "a.tif", scene("red"), **UTM)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as file:
        file.write_mask(True)
        file.build_overviews([2, 4])
    photo = Image.fromarray(scene("red"))
    photo.save(tmp_path / "b.jpg", "MPO", save_all=True, append_images=[photo.reduce(2)])
    found = [(source.name, source.page) for source in find_sources(tmp_path)]
    assert found == [("a.tif", None), ("b.jpg", None)]
