import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy import ndimage

from skytally import InputError
from tests.recognition.baselines.running import boxes, detect

BY_NUMBER = "0: null\n1: ship\n2: Pier\n3: ships"
BY_COLOUR = "0,0,0: null\n255, 0, 0: ship\n0,0,255: Pier\n0,9,0: ships"
PALETTE = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255], [0, 9, 0]], np.uint8)
VALUES = np.array(
    [
        [1, 0, 0, 0, 1, 3],
        [0, 1, 2, 2, 0, 0],
        [0, 0, 2, 2, 0, 0],
    ],
    np.uint8,
)
OBJECTS = [("ship", 0, 0, 2, 2), ("ship", 4, 0, 2, 1), ("Pier", 2, 1, 2, 2)]


def with_palette(order=(0, 1, 2, 3)):
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[VALUES])
    image.putpalette(PALETTE[list(order)].tobytes())
    return image


@pytest.fixture
def run(models, tmp_path):
    folder = tmp_path / "rasters"
    folder.mkdir()

    def run(raster, legend=BY_NUMBER, name="x.png", **asked):
        raster = Image.fromarray(raster) if isinstance(raster, np.ndarray) else raster
        (folder / name).write_bytes(raster) if isinstance(raster, bytes) else raster.save(
            folder / name
        )
        if legend is not None:
            (folder / "legend.yaml").write_text(legend)
        settings, asked = {"baseline.path": str(folder)}, asked or {"everything": True}
        inputs = {"x.jpg": np.zeros((3, 6, 3), np.uint8)}
        return detect("segmentation", inputs, settings, **asked).images[0]

    return run


@pytest.mark.parametrize(
    ("raster", "legend", "name"),
    [
        (VALUES, BY_NUMBER, "x.png"),
        (VALUES.astype(np.uint16), BY_NUMBER, "X.PNG"),
        (VALUES.astype(np.float32), BY_NUMBER, "x.tif"),
        (with_palette(), BY_NUMBER, "x.png"),
        (with_palette(), BY_NUMBER, "x.tiff"),
        (with_palette((2, 0, 3, 1)), BY_COLOUR, "x.png"),
        (with_palette((2, 0, 3, 1)), BY_COLOUR, "x.tif"),
        (PALETTE[VALUES], BY_COLOUR, "x.png"),
        (with_palette().convert("RGBA"), BY_COLOUR, "x.png"),
    ],
)
def test_every_kind_of_raster_gives_the_same_parts(run, raster, legend, name):
    image = run(raster, legend, name)
    assert sorted(boxes(image)) == sorted(OBJECTS)
    assert np.array_equal(image.objects.mask(image.objects.labels.index("Pier")), VALUES == 2)


def test_classes_come_out_as_typed_and_others_are_left_out_aloud(run, caplog):
    assert run(VALUES, classes="Jetty, car").counts == {"Jetty": 1, "car": 0}
    assert "not asked for: 'ship', 'ships'" in caplog.text


@pytest.mark.parametrize(
    ("raster", "legend", "name", "cause"),
    [
        (VALUES * 85, BY_NUMBER, "x.png", "has the value 85, which its legend lacks"),
        (VALUES / np.float32(2), BY_NUMBER, "x.tif", "has the value 0.5,"),
        (PALETTE[VALUES], BY_NUMBER, "x.png", "has the value 0,0,0,"),
        (VALUES, BY_COLOUR, "x.png", "has the value 0,"),
        (VALUES.T, BY_NUMBER, "x.png", "is 3x6, and the image 6x3"),
        (b"not a raster", BY_NUMBER, "x.png", "can't be read"),
        (VALUES, BY_NUMBER, "y.png", "no entry for this image"),
    ],
)
def test_a_raster_that_does_not_fit_fails_its_image(run, raster, legend, name, cause):
    assert cause in run(raster, legend, name).error


@pytest.mark.parametrize(
    ("legend", "cause"),
    [
        (None, "legend.yaml: missing"),
        ("", "not a legend"),
        ("ship: 1", "not a legend"),
        ("0: null\n255,0,0: ship", "not a legend"),
        ("1: ship\n'1': pier", "twice"),
        ("1: 2", "give it a class name"),
        ("1: vessel-1", "names none of 'ship', only 'vessel-1'"),
    ],
)
def test_a_bad_legend_stops_the_run(run, legend, cause):
    with pytest.raises(InputError, match=cause):
        run(VALUES, legend, classes="ship")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_band_for_each_class_is_not_taken_for_colours(run):
    with rasterio.MemoryFile() as file:
        with file.open(driver="GTiff", width=6, height=3, count=3, dtype="float32") as raster:
            raster.write(np.stack([value == VALUES for value in range(3)]).astype(np.float32))
        assert "3 bands of float32" in run(file.read(), BY_COLOUR, "x.tif").error


def test_a_folder_without_rasters_stops_the_run(run):
    with pytest.raises(InputError, match="no class rasters"):
        run(VALUES, name="x.jpg")


def test_noise_is_refused(models, tmp_path):
    specks = np.zeros((202, 202), np.uint8)
    specks[::2, ::2] = 1
    specks[:100] *= 2
    Image.fromarray(specks).save(tmp_path / "x.png")
    (tmp_path / "legend.yaml").write_text(BY_NUMBER)
    result = detect(
        "segmentation", {"x": specks}, {"baseline.path": str(tmp_path)}, classes="ship,pier"
    )
    assert "more than 10000 parts" in result.images[0].error


def test_a_real_land_cover_map_is_split_into_its_buildings(models, test_data, tmp_path):
    loveda = test_data / "labels/loveda"
    (tmp_path / "1.png").symlink_to(loveda / "masks_png/1.png")
    (tmp_path / "legend.yaml").write_text(
        "\n".join(f"{value}: {'building' if value == 2 else 'null'}" for value in range(8))
    )
    settings = {"baseline.path": str(tmp_path)}
    (image,) = detect("segmentation", loveda / "images_png/1.png", settings, everything=True).images
    buildings = np.asarray(Image.open(loveda / "masks_png/1.png")) == 2
    assert image.counts == {"building": ndimage.label(buildings, np.ones((3, 3)))[1]}
    assert np.array_equal(sum(map(image.objects.mask, range(len(image.objects)))), buildings)
