import warnings
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely

import skytally
from skytally.core.errors import InputError
from skytally.imagery.areas import read_areas
from skytally.imagery.vectors import read_layer
from tests.outputs.test_layers import PIXELS, in_degrees
from tests.rasters import UTM, write_scene

SHAPES = in_degrees((0, 0, 60, 120), (60, 0, 200, 120))
NAMES = ["Währing", "朝阳区"]
PIN = "<Placemark><name>gate</name><Point><coordinates>15,45</coordinates></Point></Placemark>"


def write(path, shapes=SHAPES, names=NAMES, kind="Polygon", field="name", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = [np.array(names, object)]
    with warnings.catch_warnings(action="ignore"):
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapes),
            columns,
            [field],
            geometry_type=kind,
            crs="EPSG:4326",
            **options,
        )
    return path


def zipped(path, source):
    with zipfile.ZipFile(path, "w") as file:
        for member in source.rglob("*"):
            file.write(member, member.relative_to(source))
    return path


def placemark(index):
    ring = " ".join(f"{x},{y},0" for x, y in SHAPES[index].exterior.coords)
    return (
        f"<Placemark><name>{NAMES[index]}</name><Polygon><outerBoundaryIs><LinearRing>"
        f"<coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
    )


def folder(name, *contents):
    return f"<Folder><name>{name}</name>{''.join(contents)}</Folder>"


def kml(path, *contents):
    path.parent.mkdir(exist_ok=True)
    body = f"<Document>{''.join(contents)}</Document>"
    path.write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2">{body}</kml>', "utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("a.zip", "wards/Bezirke ü.shp"),
        ("A.ZIP", "wards.shp"),
        ("a.shp.zip", "wards.shp"),
        ("a.zip", "x/y/wards.gpkg"),
        ("a.zip", "wards.geojson"),
    ],
)
def test_a_zip_is_read_whatever_its_folders_and_junk(tmp_path, name, member):
    write((source := tmp_path / "in") / member)
    for junk in (source / "__MACOSX" / member, source / "._wards.shp", source / "about.json"):
        junk.parent.mkdir(parents=True, exist_ok=True)
        junk.write_text("{}")
    zones = read_areas(str(zipped(tmp_path / name, source)))
    assert zones.names == NAMES
    assert np.allclose(shapely.bounds(zones.shapes), shapely.bounds(SHAPES), 0, 1e-9)


def test_namesakes_in_a_zip_are_told_apart_by_their_folders(tmp_path):
    write(tmp_path / "in" / "2020" / "wards.shp", names=["old", "older"])
    write(tmp_path / "in" / "2024" / "wards.shp")
    path = zipped(tmp_path / "a.zip", tmp_path / "in")
    with pytest.raises(InputError, match=r"several layers \(2020/wards.shp, 2024/wards.shp\)"):
        read_areas(path)
    assert read_areas(path, layer="2024/Wards.shp").names == NAMES


@pytest.mark.parametrize("suffix", ["kml", "KML", "kmz", "zip"])
def test_the_folders_of_a_kml_are_one_layer_without_its_pins(tmp_path, suffix, caplog):
    folders = (
        folder("A", PIN, placemark(0), folder("Empty")),
        folder("B", folder("A", placemark(1))),
    )
    if suffix.lower() == "kml":
        path = kml(tmp_path / f"a.{suffix}", *folders)
    else:
        path = zipped(tmp_path / f"a.{suffix}", kml(tmp_path / "in" / "doc.kml", *folders).parent)
    zones = read_areas(path)
    assert (zones.names, zones.numbers) == (NAMES, [2, 3])
    assert "left out, with no area: feature 1" in caplog.text
    assert read_areas(path, layer="a").names == NAMES[:1]


def test_a_null_geometry_is_left_out_and_the_others_keep_their_numbers(models, tmp_path, caplog):
    zones = write(tmp_path / "z.gpkg", [SHAPES[0], None, SHAPES[1]], [NAMES[0], "none", None])
    scene = write_scene(tmp_path / "a.tif", PIXELS, **UTM)
    skytally.detect(scene, classes="car", zones=zones, out=tmp_path / "out")
    rows = (tmp_path / "out" / "zones.csv").read_text("utf-8").splitlines()
    assert [row.split(",")[::4] for row in rows] == [
        ["zone", "feature"],
        [NAMES[0], "1"],
        ["3", "3"],
    ]
    assert "left out, with no geometry: feature 2" in caplog.text


@pytest.mark.parametrize("kind", ["Polygon", "Unknown"])
def test_one_of_several_layers_must_be_named(tmp_path, kind):
    path = write(tmp_path / "a.gpkg", kind=kind, layer="Bezirke Ü")
    write(path, SHAPES[:1], ["city"], layer="limit")
    with pytest.raises(InputError, match=r"\(Bezirke Ü, limit\); name one with --aoi-layer"):
        read_areas(path, option="--aoi-layer")
    with pytest.raises(InputError, match="no layer 'x'; give --zone-layer one of Bezirke Ü, limit"):
        read_areas(path, layer="x")
    assert read_areas(path, layer=" bezirke ü").names == NAMES


def test_the_only_layer_of_polygons_is_read_and_named(tmp_path, caplog):
    path = write(tmp_path / "a.gpkg", [shapely.Point(15, 45)], ["gate"], "Point", layer="gates")
    assert read_areas(write(path, layer="wards")).names == NAMES
    assert "reading wards" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "language_byte", "names"),
    [
        ("utf-8", 0, NAMES),
        ("utf-8", 87, NAMES),
        ("utf-8", 3, ["Währing", "Œuvre"]),
        ("cp1252", 0, ["Café", "L\u2019Haÿ"]),
        ("cp1252", 87, ["Währing", "Œuvre"]),
        ("cp1251", 201, ["Арбат", "Фили"]),
    ],
)
def test_names_keep_their_accents_without_a_cpg(tmp_path, encoding, language_byte, names):
    field = names[0][:4]
    path = write(tmp_path / "a.shp", names=names, field=field, encoding=encoding)
    path.with_suffix(".cpg").unlink()
    with path.with_suffix(".dbf").open("r+b") as file:
        file.seek(29)
        file.write(bytes([language_byte]))
    assert read_areas(path, field.upper()).names == names


@pytest.mark.parametrize(
    "url",
    [
        "https://me:SECRET@example.invalid/a.gpkg?sig=SECRET@SECRET",
        "https:/me:SECRET@example.invalid/a.gpkg?SECRET",
        "/vsicurl/https://me:SECRET@example.invalid/a.gpkg?SECRET",
        "s3://bucket/a.gpkg?x=a SECRET",
    ],
)
def test_a_url_is_refused_without_its_secrets(url):
    with pytest.raises(InputError, match=r"a\.gpkg: .*download it") as refusal:
        read_areas(url)
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize("name", ["a.zip", "a.kml", "a.kmz", "a.gpkg", "a.shp"])
def test_a_broken_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK broken")
    with pytest.raises(InputError, match="save it as GeoPackage"):
        read_areas(tmp_path / name)


def test_too_many_features_are_refused(tmp_path):
    with pytest.raises(InputError, match="has over 1 features"):
        read_layer(write(tmp_path / "a.gpkg"), option="--layer", limit=1)
