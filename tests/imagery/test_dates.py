from datetime import date

import pytest

from skytally.imagery.dates import date_in_name, date_in_tags

MAY_3 = date(2026, 5, 3)


@pytest.mark.parametrize(
    "name",
    [
        *("2026-05-03.tif", "port_2026_05_03_b.tif", "2026.5.3.png", "2026/05/03/a.tif"),
        *("S2A_MSIL2A_20260503T101031_N0510_20260504T120000.jp2", "DJI_20260503101500_0001.JPG"),
        *("2025-01-01/20260503.tif", "20269999_20260503.tif"),
    ],
)
def test_a_date_in_a_name(name):
    assert date_in_name(name) == MAY_3


@pytest.mark.parametrize(
    "name",
    ["a.tif", "03-05-2026.tif", "2026-05.tif", "120260503.tif", "20910503.tif", "2026-02-30"],
)
def test_what_is_no_date_or_has_two_readings(name):
    assert date_in_name(name) is None


def test_the_day_of_taking_comes_before_that_of_writing():
    written = {"TIFFTAG_DATETIME": "2026:06:01 08:00:00", "DATE": "0000:00:00"}
    assert date_in_tags(written) == date(2026, 6, 1)
    assert date_in_tags(written | {"EXIF_DateTimeOriginal": "2026:05:03 10:15:00"}) == MAY_3
    assert date_in_tags({"AREA_OR_POINT": "Area"}) is None
