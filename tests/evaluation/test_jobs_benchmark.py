"""The parts of `benchmarks.jobs` that decide what a row's figures mean."""

import numpy as np
import pytest
import rasterio

from benchmarks.jobs import half_of, share_again, write_shifted
from tests.rasters import UTM, painted, write_scene


@pytest.mark.parametrize(
    ("names", "half", "kept"),
    [
        ("cab", "tuning", "ac"),
        ("cab", "held-out", "b"),
        ("cab", "all", "abc"),
        ("a", "tuning", ""),
        ("a", "held-out", "a"),
    ],
)
def test_halves_alternate_by_file_name(names, half, kept):
    images = [{"id": name, "file_name": name} for name in names]
    part = half_of({"images": images, "annotations": [{"image_id": n} for n in names]}, half)
    assert [image["file_name"] for image in part["images"]] == list(kept)
    assert sorted(row["image_id"] for row in part["annotations"]) == list(kept)


def test_a_shifted_object_keeps_its_place_on_the_ground_and_is_found_again(tmp_path):
    (folder := tmp_path / "shifted").mkdir()
    scene = write_scene(tmp_path / "a.tif", painted((60, 40), [("red", 20, 10, 4, 4)]), **UTM)
    with rasterio.open(scene) as before, rasterio.open(write_shifted(scene, folder)) as after:
        red = after.read(1)
        top, left = np.argwhere(red > 128)[0]
        assert after.xy(top, left) == before.xy(10, 20)
    assert np.ptp(red) == pytest.approx(0.9 * 255, abs=1)
    first = {"a": np.array([[20.0, 10, 4, 4]]), "b": np.array([[20.0, 10, 4, 4]])}
    assert share_again(first, {"a": np.array([[left, top, 4.0, 4]]), "b": np.empty((0, 4))}) == 0.5
