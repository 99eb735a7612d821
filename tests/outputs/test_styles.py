"""How QGIS draws these styles is tested in `tests/qgis_plugin/`."""

from xml.etree.ElementTree import fromstring

import pyogrio
import shapely
from pyproj import CRS

from skytally.imagery.vectors import read_layer
from skytally.outputs.geopackage import write_layer
from skytally.outputs.styles import add_styles
from tests.outputs.test_layers import opens_without_a_warning

AWKWARD = '<b> & "it\'s" 船'


def styled(path, found, labels):
    square = shapely.MultiPolygon([shapely.box(0, 0, 1, 1)])
    write_layer(
        path, "objects", CRS(32633), {"label": str}, [(square, {"label": x}) for x in found]
    )
    add_styles(path, labels)
    return path


def test_classes_are_listed_commonest_first_as_the_layer_spells_them(tmp_path):
    path = styled(tmp_path / "a.gpkg", ["a\x01", AWKWARD, AWKWARD], ["none", "a\x01", AWKWARD])
    *_, ((layer,), (qml,)) = pyogrio.raw.read(
        path, layer="layer_styles", columns=["f_table_name", "styleQML"]
    )
    values = [category.get("value") for category in fromstring(qml).iter("category")]
    assert (layer, values) == ("objects", [AWKWARD, "a\\x01", "none", ""])
    assert set(read_layer(path, option="--layer").fields["label"]) == set(values[:2])


def test_the_bytes_repeat_and_gdal_has_no_complaint(tmp_path):
    first, second = (styled(tmp_path / name, ["car"], ["car"]) for name in ("a.gpkg", "b.gpkg"))
    assert first.read_bytes() == second.read_bytes()
    opens_without_a_warning(first)
