import pytest
import shapely
from PIL import Image
from pyproj import CRS

from skytally.core.errors import InputError
from skytally.datasets.benchmark import Benchmark, load_benchmark
from skytally.datasets.coco import read_coco
from skytally.datasets.importing import Selection, import_data
from skytally.imagery.sources import find_sources
from tests.datasets.layouts import coco, contents, plain, voc, write, xbd
from tests.rasters import UTM, painted, write_polygons, write_scene

NO_CLASSES = Benchmark(name="custom")


def bring(
    source, to, benchmark=NO_CLASSES, replace=False, check=contents, overwrite=False, **selection
):
    options = {"replace": replace, "check": check, "overwrite": overwrite}
    return import_data(Selection(source, **selection), benchmark, to, **options)


@pytest.fixture
def source(tmp_path):
    labels = coco(["a.png"], ["Baseball_Diamond", "unused"])
    files = {"img/a.png": None, "img/b.png": None, "previews/c.png": None, "coco.json": labels}
    return write(tmp_path / "source", files)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_labelled_images_are_copied_with_the_benchmarks_names_and_their_own_ids(source, data):
    nwpu = load_benchmark("nwpu")
    bring(source, data, nwpu)
    assert list(contents(data)) == ["benchmark.yaml", "images/a.png", "labels.json"]
    assert (data / "images/a.png").read_bytes() == (source / "img/a.png").read_bytes()
    assert load_benchmark(data / "benchmark.yaml") == nwpu
    labelled = read_coco(data / "labels.json")
    assert tuple(labelled.classes.values()) == nwpu.classes
    assert labelled.classes["0"] == "baseball field"
    (image,) = labelled.images
    assert (image.id, image.name, image.objects.labels) == ("0", "a.png", ("baseball field",))


def test_formats_without_ids_get_them_in_the_benchmarks_order(tmp_path, data):
    source = write(tmp_path / "set", {"a.png": None, "a.xml": voc(plain("golffield", 2, 3, 9, 8))})
    bring(source, data, load_benchmark("dior"))
    classes = read_coco(data / "labels.json").classes
    assert (classes["1"], classes["10"]) == ("airplane", "golf field")


def test_the_bytes_depend_on_no_path(source, data, tmp_path):
    bring(source, data)
    bring(source.rename(tmp_path / "moved"), tmp_path / "other/place")
    assert contents(data) == contents(tmp_path / "other/place")


def test_unlabelled_neighbours_are_kept_on_request(source, data):
    bring(source, data, keep_unlabelled=True)
    assert list(contents(data / "images")) == ["a.png", "b.png"]
    assert len(read_coco(data / "labels.json").images) == 1


def test_a_folder_without_labels_is_flattened(tmp_path, data):
    names = ["may/1.jpg", "june/1.JPG", "june/2.png", ".thumbs/3.png", "__MACOSX/4.png"]
    source = write(tmp_path / "mine", dict.fromkeys(names) | {"notes.txt": "hello"})
    (source / "loop").symlink_to(source)
    bring(source, data)
    assert list(contents(data / "images")) == ["2.png", "june_1.JPG", "may_1.jpg"]
    assert not (data / "labels.json").exists()
    assert load_benchmark(data / "benchmark.yaml").classes == ()


@pytest.mark.parametrize(
    ("name", "content", "label"),
    [
        ("a.txt", "\ufeff(2,3),(12,8),2", "ship"),
        ("a.txt", "2 2 9 2 9 9 2 9 plane 0", "plane"),
        ("a.txt", "0 0.5 0.5 0.2 0.2", "dam"),
        ("a.XML", voc(plain("dam", 2, 3, 12, 8)), "dam"),
        ("a.json", xbd("POLYGON ((2 2, 9 2, 9 9, 2 2))"), "building"),
        ("a.json", coco(), "ship"),
    ],
)
def test_the_format_is_told_from_the_files(tmp_path, data, name, content, label):
    sidecar = {"a.png.aux.xml": "<PAMDataset/>", "classes.txt": "dam"}
    bring(write(tmp_path / "set", {"a.png": None, name: content} | sidecar), data)
    assert read_coco(data / "labels.json").images[0].objects.labels == (label,)
    assert label in load_benchmark(data / "benchmark.yaml").classes


def test_each_image_keeps_its_own_place_on_the_ground(tmp_path, data):
    world = {"pgw": "0.5\n0\n0\n-0.5\n500000.25\n4999999.75", "prj": CRS(UTM["crs"]).to_wkt()}
    files = {f"may/a.{suffix}": text for suffix, text in world.items()}
    files |= {
        "may/a.png": None,
        "june/a.jpg": None,
        "b.png": None,
        "b.png.aux.xml": "<PAMDataset/>",
    }
    assert "images/b.png.aux.xml" in bring(write(tmp_path / "set", files), data)
    sources = find_sources(data / "images")
    resolutions = {source.name: source.raster.resolution for source in sources}
    assert resolutions == {"b.png": None, "june_a.jpg": None, "may_a.png": pytest.approx(0.5, 0.01)}


def test_any_raster_is_taken_with_all_its_files_and_pages(tmp_path, data):
    source, pixels = write(tmp_path / "set", {"a.png": None}), painted((40, 30), [])
    write_scene(source / "envi.dat", pixels, driver="ENVI", **UTM)
    write_scene(source / "idrisi.rst", pixels, driver="RST", **UTM)
    write_scene(source / "tiles.gpkg", pixels, driver="GPKG", **UTM)
    page = Image.fromarray(pixels)
    page.save(source / "pages.tif", save_all=True, append_images=[page])
    bring(source, data)
    assert contents(data / "images") == contents(source)
    assert len(find_sources(data / "images")) == 6


def test_a_layer_with_classes_is_cut_to_the_images_and_zones_are_no_labels(tmp_path, data):
    source = write(tmp_path / "set", {"photo.png": None})
    write_scene(source / "a.tif", painted((40, 30), []), **UTM)
    # From x = 30 to 50 pixels, with a hole; and one of which only a sliver is on the image.
    yard = shapely.box(500_016, 4_999_996, 500_017, 4_999_997)
    house = shapely.box(500_015, 4_999_995, 500_025, 4_999_999) - yard
    shapes = [house, shapely.box(500_019.5, 4_999_990, 500_030, 4_999_992)]
    write_polygons(source / "wards.gpkg", shapes, UTM["crs"], name=["north", "south"])
    assert "labels.json" not in bring(source, tmp_path / "bare")

    write_polygons(source / "drawn.gpkg", shapes, UTM["crs"], label=["house", "house"])
    bring(source, data)
    (image,) = read_coco(data / "labels.json").images
    assert (image.name, image.objects.boxes_xywh.tolist()) == ("a.tif", [[30, 2, 10, 8]])
    assert image.objects.areas.tolist() == [76]

    dots = write_polygons(
        tmp_path / "dots.gpkg",
        [house.boundary.centroid, yard.centroid],
        UTM["crs"],
        label=["a", "a"],
    )
    with pytest.raises(InputError, match="has points, which give no box"):
        bring(source, tmp_path / "other", labels=dots)


def test_a_results_exports_inside_the_source_are_no_labels(tmp_path, data):
    result = {"sources.json": {}, "objects.json": {}, "coco/a.png": None, "coco/all.json": coco()}
    source = write(tmp_path / "set", {"mine.png": None})
    write(source / "out", result)
    assert "labels.json" not in bring(source, data)
    assert "labels.json" in bring(source / "out/coco", tmp_path / "tiles")


def test_a_models_output_is_truth_only_if_named(tmp_path, data):
    found = {"info": {"description": "Model-labelled by SkyTally 0.1.0"}} | coco()
    source = write(tmp_path / "set", {"a.png": None, "out/objects.json": found})
    assert "labels.json" not in bring(source, data)
    assert "labels.json" in bring(source, data, replace=True, labels=source / "out/objects.json")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no such folder.*To get xbd: https://"),
        ({"set.zip": "PK"}, "no images.*To get xbd: https://"),
        ({"b.png": None, "l.json": coco()}, "a.png is missing.*To get xbd: https://"),
        ({"a.png": None, "l.json": coco()}, "a.png has a 'ship', which is not among the classes"),
        ({"a.png": None, "l.json": coco(["a.png"] * 2)}, "has two entries for"),
        ({"a.png": None, "l.json": coco(), "a.xml": voc()}, "has labels as coco .* and voc"),
        ({"a.png": None, "a.txt": "ship 5 5 2 2"}, "a.txt: may hold labels"),
        ({"a/b.png": None, "c/b.png": None, "a_b.png": None}, "would share a name"),
    ],
)
def test_what_cant_be_imported_leaves_nothing_behind(tmp_path, data, files, cause):
    with pytest.raises(InputError, match=cause):
        bring(write(tmp_path / "set", files), data, load_benchmark("xbd"))
    assert {path.name for path in tmp_path.iterdir()} <= {"set"}


def test_absent_labels_of_a_known_set_are_pointed_to(tmp_path, data, caplog):
    bring(write(tmp_path / "set", {"a.png": None}), data, load_benchmark("nwpu"))
    assert "To get nwpu: https://" in caplog.text


def test_data_is_replaced_only_on_request_and_other_files_stay(source, data):
    before = contents(write(data, {"images/old.png": None, "labels.json": "{}", "notes.md": "!"}))
    with pytest.raises(InputError, match="add --replace"):
        bring(source, data)
    assert contents(data) == before
    bring(source, data, overwrite=True, format="none")
    images = ["images/a.png", "images/b.png", "images/c.png"]
    assert list(contents(data)) == ["benchmark.yaml", *images, "notes.md"]


def test_a_failed_check_keeps_the_old_data(source, data):
    def refuse(folder):
        raise InputError("refused")

    before = contents(write(data, {"images/old.png": None}))
    with pytest.raises(InputError, match="refused"):
        bring(source, data, overwrite=True, check=refuse)
    assert contents(data) == before
    assert [path.name for path in data.iterdir()] == ["images"]


def test_a_full_disk_keeps_the_old_data(source, data, monkeypatch):
    def copyfile(*paths):
        raise OSError(28, "No space left on device")

    before = contents(write(data, {"images/old.png": None, "labels.json": "{}"}))
    monkeypatch.setattr("shutil.copyfile", copyfile)
    with pytest.raises(InputError, match="No space left"):
        bring(source, data, overwrite=True)
    assert contents(data) == before


@pytest.mark.parametrize("name", [".", "data", "data/images", "links"])
def test_the_source_is_never_replaced(tmp_path, data, name):
    before = contents(write(data, {"images/old.png": None}))
    (tmp_path / "links").mkdir()
    (tmp_path / "links/old.png").symlink_to(data / "images/old.png")
    with pytest.raises(InputError, match="is part of what is being imported"):
        bring(tmp_path / name, data, replace=True)
    assert contents(data) == before
