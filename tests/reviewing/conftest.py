import pytest

import skytally
from tests.rasters import UTM, on_the_ground, painted, write_polygons, write_scene
from tests.reviewing.street import BOXES


@pytest.fixture
def out(models, tmp_path):
    """Three cars are found. The words take the green squares for trees, and so miss them."""
    scene = write_scene(tmp_path / "a.tif", painted((400, 200), BOXES), **UTM)
    halves = [on_the_ground(0, 0, 200, 200), on_the_ground(200, 0, 400, 200)]
    zones = write_polygons(tmp_path / "zones.gpkg", halves, UTM["crs"], name=["west", "east"])
    skytally.detect(scene, classes="car", zones=zones, out=tmp_path / "out")
    return tmp_path / "out"
