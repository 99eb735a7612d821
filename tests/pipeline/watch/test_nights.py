"""Nights of a watched source, through the real stages."""

import datetime
import os
import shutil

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin

import skytally
from skytally.integrations.tracking import read_run
from skytally.pipeline import layout
from skytally.pipeline.watch import inspection
from tests.fakes import scene
from tests.pipeline.watch.harbour import fly, ground, read_table
from tests.rasters import UTM, write_scene


def names(images):
    return sorted(image.name for image in images)


def first_night(harbour):
    fly(harbour.source / "2026-05-01.tif", ground(3, 2))
    return harbour.night()


def on_day(monkeypatch, day):
    monkeypatch.setattr(inspection, "today", lambda: datetime.date(2026, 5, day))


def test_three_nights_with_a_corrupt_file_and_a_late_sheet(harbour, models):
    harbour.settings["alerts.rules"] = [{"label": "Ships", "zone": "north BASIN", "above": 4}]
    assert first_night(harbour).alerts == []
    finder = (harbour.root / layout.FINDER).read_bytes()

    fly(harbour.source / "2026/05/02/west.tif", busy := ground(6, 1), right=120)
    east = fly(harbour.source / "2026/05/02/east.tif", busy, left=90)
    whole = east.read_bytes()
    east.write_bytes(whole[: len(whole) // 2])
    night = harbour.night()
    assert names(night.batch.aside) == ["2026__05__02__east.tif"]
    assert (harbour.series()[2, ""], harbour.series()[2, "North"]) == ("5 partial", "4 partial")
    assert night.alerts == []
    assert not harbour.night().has_news

    east.write_bytes(whole)
    fly(harbour.source / "20260503T0100.tif", ground(1, 1, cars=2))
    night = harbour.night()
    assert names(night.batch.again) == ["2026__05__02__west.tif"]
    assert harbour.series() == {
        **{(1, ""): "5", (1, "North"): "3", (1, "South"): "2"},
        **{(2, ""): "7", (2, "North"): "6", (2, "South"): "1"},
        **{(3, ""): "2", (3, "North"): "1", (3, "South"): "1"},
    }
    assert harbour.series("car")[3, "South"] == "0"
    assert [alert.text for alert in night.alerts] == [
        "ship in North basin on 2026-05-02: 6, more than 4"
    ]
    assert (harbour.root / layout.FINDER).read_bytes() == finder
    run = read_run(harbour.root / layout.NIGHT)
    assert (run.metrics["all.ship"], run.metrics["all.ship.North basin"]) == (14, 10)
    assert (run.metrics["new.car"], run.metrics["images.new"]) == (2, 2)
    assert run.tags == {"imagery.date": "2026-05-02 to 2026-05-03"}
    # The result opens again with its dates apart.
    assert skytally.export(harbour.root / "results/match", out=harbour.home / "out").totals == {
        "ship": 9,
        "car": 3,
    }

    fly(harbour.source / "2026/05/02/middle.tif", busy, left=60, right=140)
    assert (harbour.night().alerts, harbour.series()[2, ""]) == ([], "7")


def test_a_night_costs_only_its_own_images_even_with_no_cache(harbour, models, monkeypatch):
    first_night(harbour)
    monkeypatch.setenv("SKYTALLY_CACHE", str(harbour.home / "empty"))
    (harbour.source / "2026-05-01.tif").unlink()
    fly(harbour.source / "2026-05-02.tif", ground(1, 0))
    before = models.segmenter.calls
    harbour.night()
    assert models.segmenter.calls - before == 1
    assert os.listdir(harbour.root / "data/images") == ["2026-05-02.tif"]
    assert (harbour.series()[1, ""], harbour.series()[2, ""]) == ("5", "1")


def test_an_undated_file_keeps_the_day_on_which_it_was_first_seen(harbour, monkeypatch):
    on_day(monkeypatch, 1)
    fly(latest := harbour.source / "latest.tif", ground(3, 2))
    Image.fromarray(scene("blue")).save(photo := harbour.source / "photo.png")
    photo.write_bytes((whole := photo.read_bytes())[:60])
    harbour.night()

    on_day(monkeypatch, 2)
    photo.write_bytes(whole)
    os.utime(latest, (0, 0))
    assert names(harbour.night().batch.images) == ["photo.png"]
    assert harbour.series()[1, ""] == "6"

    on_day(monkeypatch, 3)
    shutil.copy(photo.rename(harbour.source / "renamed.png"), harbour.source / "renamed (1).png")
    fly(latest, ground(1, 1))
    harbour.night()
    assert {key: count for key, count in harbour.series().items() if not key[1]} == {
        (1, ""): "6",
        (3, ""): "2",
    }


def test_tags_come_before_the_name_and_two_passes_of_a_day_are_not_added_up(harbour):
    for name, ships in (("a_2026-05-01.tif", 3), ("b_2026-05-01.tif", 5), ("c_2026-05-01.tif", 1)):
        fly(harbour.source / name, ground(ships, 0))
    with rasterio.open(harbour.source / "c_2026-05-01.tif", "r+") as file:
        file.update_tags(TIFFTAG_DATETIME="2026:05:09 10:00:00")
    (aside,) = harbour.night().batch.aside
    assert "overlaps a_2026-05-01.tif and differs there" in aside.error
    series = harbour.series()
    assert (series[1, ""], series[1, "North"], series[9, ""]) == ("3 partial", "3", "1")
    (harbour.source / "a_2026-05-01.tif").unlink()
    harbour.night()
    assert harbour.series()[1, ""] == "5"


def test_a_name_that_is_corrected_moves_its_counts(harbour, monkeypatch, caplog):
    on_day(monkeypatch, 4)
    unclear = fly(harbour.source / "03-05-2026.tif", ground(3, 2))
    harbour.night()
    assert "day and month can't be told apart" in caplog.text
    unclear.rename(harbour.source / "2026-05-03.tif")
    harbour.night()
    assert harbour.series() == {(3, ""): "5", (3, "North"): "3", (3, "South"): "2"}


def test_a_sheet_that_has_gone_keeps_its_counts_beside_a_late_one(harbour):
    west = fly(harbour.source / "2026-05-01_w.tif", ground(6, 1), right=120)
    harbour.night()
    west.unlink()
    fly(harbour.source / "2026-05-01_e.tif", ground(6, 1), left=120)
    harbour.night()
    assert harbour.series() == {(1, ""): "7", (1, "North"): "6", (1, "South"): "1"}


def test_other_ground_is_no_fall_and_an_undated_file_hides_no_alert(harbour):
    rules = [{"above": 3}, {"below": 3}, {"down_by": 0.3, "zone": "North basin"}]
    harbour.settings["alerts.rules"] = [{"label": "ship", **rule} for rule in rules]
    fly(harbour.source / "2026-05-01.tif", ground(4, 1), right=96)
    Image.fromarray(scene("blue", "blue", "blue")).save(harbour.source / "logo.png")
    assert [alert.condition for alert in harbour.night().alerts] == ["above 3"]
    fly(harbour.source / "2026-05-02.tif", ground(4, 1), left=96)
    night = harbour.night()
    assert (night.alerts, len(night.unchecked)) == ([], 2)


def test_a_night_with_nothing_but_a_corrupt_file_is_failed_and_not_zero(harbour):
    harbour.settings["alerts.rules"] = [{"label": "ship", "below": 2, "down_by": 0.3}]
    first_night(harbour)
    (broken := harbour.source / "2026-05-02.tif").write_bytes(b"")
    for link in (links := [harbour.source / f"2026-05-02-{n}.png" for n in "ab"]):
        link.symlink_to(harbour.home / "nowhere")
    write_scene(
        nowhere := harbour.source / "2026-05-02-c.tif",
        ground(1, 1),
        **UTM | {"transform": from_origin(9e9, 9e10, 0.5, 0.5)},
    )
    (harbour.source / "README").write_text("No image.")
    night = harbour.night()
    assert (len(night.batch.aside), night.alerts, harbour.series()[2, ""]) == (4, [], "failed")
    assert "new.ship" not in read_run(harbour.root / layout.NIGHT).metrics
    rows = read_table(harbour.root / layout.NIGHT / "artifacts/counts.csv")
    assert [(row["count"], row["status"]) for row in rows[2:]] == [("", "failed")] * 4
    assert len(harbour.night().batch.aside) == 2

    for file in (broken, nowhere, *links):
        file.unlink()
    harbour.night()
    assert (2, "") not in harbour.series()


def test_a_world_file_that_comes_late_places_its_image(harbour, monkeypatch):
    on_day(monkeypatch, 1)
    harbour.settings["scene.crs"] = "EPSG:32633"
    harbour.source.mkdir()
    Image.fromarray(ground(3, 2)).save(harbour.source / "port.v2.png")
    harbour.night()
    assert harbour.series() == {(1, ""): "5"}
    on_day(monkeypatch, 2)
    (harbour.source / "port.v2.pgw").write_text("0.5\n0\n0\n-0.5\n600000.25\n4999999.75\n")
    harbour.night()
    assert harbour.series() == {(1, ""): "5", (1, "North"): "3", (1, "South"): "2"}


def test_other_settings_have_their_own_series_and_the_same_finder(harbour):
    first_night(harbour)
    harbour.settings["match.vote_threshold"] = 0.4
    other = harbour.night()
    assert names(other.batch.new) == ["2026-05-01.tif"]
    assert other.params.instruction.finder
    del harbour.settings["match.vote_threshold"]
    assert not harbour.begin().has_news
    harbour.settings["zones.path"] = None
    assert harbour.begin().has_news
    assert not harbour.begin(relearn=True).params.instruction.finder


def test_a_taught_finder_is_kept_and_brings_the_imagery_that_it_learned_from(harbour):
    dusk = fly(harbour.home / "dusk.tif", ground(3, 2), metres=0.2)
    skytally.detect(dusk, classes="ship, car", out=(out := harbour.home / "out"))
    review = skytally.review(out)
    review.add("dusk.tif", (14, 15), "ship")
    review.learn()
    fly(harbour.source / "2026-05-01.tif", ground(3, 2))
    assert harbour.night(finder=out).batch.new[0].unlike == ["resolution"]
    fly(harbour.source / "2026-05-02.tif", ground(1, 1))
    assert names(harbour.night().batch.images) == ["2026-05-02.tif"]
    assert (harbour.root / layout.FINDER).read_bytes() == (out / "finder.npz").read_bytes()


def test_unlike_imagery_is_named_and_raises_no_alert_of_a_fall(harbour, caplog):
    harbour.settings["alerts.rules"] = [{"label": "ship", "down_by": 0.33}]
    first_night(harbour)
    few, holed = ground(1, 1), ground(1, 1)
    holed[:, 100:] = 255
    fly(harbour.source / "2026-05-02.tif", few, metres=1)
    fly(harbour.source / "2026-05-03.tif", np.maximum(few, 240) - few // 8)
    fly(harbour.source / "2026-05-04.tif", few.astype(np.uint16) * 256)
    with rasterio.open(fly(harbour.source / "2026-05-05.tif", holed), "r+") as file:
        file.nodata = 255
    fly(harbour.source / "2026-05-06.tif", few)
    night = harbour.night()
    assert [image.unlike for image in night.batch.new] == [
        *(["resolution"], ["brightness"], ["bands"], ["missing data"], []),
    ]
    assert [alert.text for alert in night.alerts] == [
        "ship on 2026-05-06: 2, down from 5 on 2026-05-01"
    ]
    assert len(night.unchecked) == 4
    assert "2026-05-02.tif has pixels of 1 m" in caplog.text
    assert "2026-05-02.tif" in (night.drift_docs / "index.html").read_text()


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"label": "plane", "above": 1}, "'plane', which is not counted; choose from ship, car"),
        ({"label": "ship", "zone": "East", "above": 1}, "choose from North basin, South basin"),
        ({"label": "ship"}, "a rule needs one of"),
        ({"label": "ship", "down_by": 33}, "less than or equal to 1"),
    ],
)
def test_a_rule_that_could_never_be_met_is_refused_at_once(harbour, rule, said):
    fly(harbour.source / "a.tif", ground(1, 1))
    harbour.settings["alerts.rules"] = [rule]
    with pytest.raises(skytally.InputError, match=said):
        harbour.begin()
