import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.files import open_raster, read_picture
from skytally.params.recognition import SceneParams
from tests.fakes import scene
from tests.rasters import UTM

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PIXELS = scene("red", "green", "blue")


def write_raster(path, values, roles=None, **options):
    height, width, count = values.shape
    with rasterio.open(
        path, "w", width=width, height=height, count=count, dtype=values.dtype, **options
    ) as raster:
        if roles:
            raster.colorinterp = [ColorInterp[role] for role in roles]
        raster.write(np.moveaxis(values, -1, 0))
    return path


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize("suffix", [".png", ".TIF", ".bmp"])
def test_any_lossless_form_gives_the_same_pixels(tmp_path, mode, suffix):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / f"x{suffix}")
    picture = read_picture(tmp_path / f"x{suffix}")
    assert np.array_equal(picture.pixels, PIXELS)
    assert picture.digest == read_picture(PIXELS).digest


@pytest.mark.parametrize("tiled", [True, False])
def test_a_coarse_view_is_whole_though_it_is_read_in_parts(tmp_path, tiled):
    coarse = np.random.default_rng(0).integers(0, 9, (300, 400, 1), np.uint8)
    coarse = np.where(np.arange(400)[:, None] < np.arange(300)[:, None, None], 0, coarse + 1)
    values = coarse.repeat(4, axis=0).repeat(4, axis=1)
    path = write_raster(tmp_path / "x.tif", values, tiled=tiled, nodata=0, **UTM)
    picture = open_raster(path, SceneParams()).read(Window(8, 4, 1590, 1195), scale=4)
    assert np.array_equal(picture.pixels[:, :, :1], coarse[1:, 2:])
    assert np.array_equal(picture.valid, coarse[1:, 2:, 0] > 0)


def test_a_cmyk_tiff_keeps_its_colours(tmp_path):
    Image.fromarray(PIXELS).convert("CMYK").save(tmp_path / "x.tif")
    assert np.array_equal(read_picture(tmp_path / "x.tif").pixels, PIXELS)


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "x.png", exif=exif)
    assert np.array_equal(read_picture(tmp_path / "x.png").pixels, PIXELS)


@pytest.mark.parametrize("name", ["x.tif", "x.png"])
def test_16_bits_are_stretched_and_not_cut(tmp_path, name):
    path = write_raster(tmp_path / name, PIXELS.astype(np.uint16) * 8 + 100)
    assert np.array_equal(read_picture(path).pixels, PIXELS)


def test_bands_follow_their_tags(tmp_path):
    path = write_raster(tmp_path / "x.tif", PIXELS[:, :, ::-1], ["blue", "green", "red"])
    assert np.array_equal(read_picture(path).pixels, PIXELS)


def test_nodata_and_nan_stay_out_of_the_stretch(tmp_path):
    values = np.tile(np.array([-9999, np.nan, 10, 20], np.float32), (4, 1))[:, :, None]
    pixels = read_picture(write_raster(tmp_path / "x.tif", values, nodata=-9999)).pixels
    assert pixels[0, :, 0].tolist() == [0, 0, 0, 255]


def test_bright_pixels_survive_a_nodata_of_255(tmp_path):
    white = np.full((4, 4, 3), 255, np.uint8)
    path = write_raster(tmp_path / "x.tif", white, nodata=255)
    assert np.array_equal(read_picture(path).pixels, white)


@pytest.mark.parametrize(
    ("values", "cause"),
    [(np.ones((4, 4, 5), np.uint16), "5 bands"), (np.ones((4, 4, 1), np.complex64), "complex")],
)
def test_a_raster_that_has_no_one_reading_is_refused(tmp_path, values, cause):
    with pytest.raises(ImageError, match=cause):
        read_picture(write_raster(tmp_path / "x.tif", values))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_missing_empty_or_truncated_file_fails(tmp_path, shapes, suffix):
    path = tmp_path / f"x{suffix}"
    with pytest.raises(ImageError, match="no such file"):
        read_picture(path)
    Image.fromarray(shapes).save(path)
    whole = path.read_bytes()
    for content in (b"", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ImageError, match="read"):
            read_picture(path)


def test_a_huge_raster_is_refused_without_being_read(tmp_path):
    size = {"width": 50_000, "height": 50_000, "count": 1, "dtype": "uint8"}
    rasterio.open(tmp_path / "x.tif", "w", **size, tiled=True, sparse_ok=True).close()
    with pytest.raises(ImageError, match="64 megapixels"):
        read_picture(tmp_path / "x.tif")


@pytest.mark.parametrize("shape", [(3, 40, 120), (0, 5, 3), (5,), (2, 5, 5, 3)])
def test_an_array_of_another_shape_is_refused(shape):
    with pytest.raises(ImageError, match="shape"):
        read_picture(np.zeros(shape, np.uint8))


def test_real_rasters_are_read_or_refused_with_the_cause(test_data):
    refused, of_one_value = {}, ("all-nodata", "RGBA.uint16", "inverted_lat", "cog_gcps_ovr")
    for path in (test_data / "rasters").glob("*.tif"):
        try:
            assert read_picture(path).is_blank == (path.stem in of_one_value), path
        except ImageError as error:
            refused[path.stem] = str(error).split()[1]
    assert refused == {"ms1": "4", "sar_masked": "4", "sar_hh": "complex64"}


def test_nodata_in_one_band_stays_out_of_the_stretch(tmp_path):
    values = PIXELS.astype(np.float32)
    values[:, :3, 0] = -3e38
    picture = read_picture(write_raster(tmp_path / "x.tif", values, nodata=-3e38))
    assert np.array_equal(picture.pixels, PIXELS)
    assert picture.valid.all(axis=0).tolist() == [False] * 3 + [True] * 177


def test_near_infrared_that_is_tagged_as_alpha_hides_nothing(tmp_path):
    infrared = np.random.default_rng(0).integers(0, 99, PIXELS.shape[:2], np.uint8)
    path = write_raster(
        tmp_path / "x.tif", np.dstack([PIXELS, infrared]), ["red", "green", "blue", "alpha"]
    )
    assert read_picture(path).valid is None


def test_a_linked_photograph_keeps_its_world_file_and_its_nodata(tmp_path):
    write_raster(tmp_path / "stored.png", PIXELS, nodata=0)
    (link := tmp_path / "x.png").symlink_to(tmp_path / "stored.png")
    link.with_suffix(".pgw").write_text("2\n0\n0\n-2\n1\n99\n")
    raster = open_raster(link, SceneParams(crs=32633))
    assert raster.georeference.to_crs(np.zeros((1, 2))).tolist() == [[0, 100]]
    assert raster.whole().valid.sum() == 300


def test_a_given_crs_replaces_a_nameless_local_one_and_no_other(tmp_path):
    for own, meant in (('LOCAL_CS["unnamed",UNIT["metre",1]]', 32633), ("EPSG:32601", 32601)):
        path = write_raster(tmp_path / "x.tif", PIXELS, crs=own, transform=UTM["transform"])
        assert open_raster(path, SceneParams(crs="EPSG:32633")).georeference.crs.to_epsg() == meant
