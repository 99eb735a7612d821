"""The folder that `evaluate` writes, and the comparison of two."""

import csv
import json
import re

import pytest
from PIL import Image

from skytally.core.errors import InputError
from skytally.evaluation.api import compare
from tests.labelled import SIZE, saved, slot

SHIP = [("ship", slot(0))]


def rows(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("?*.*")}


@pytest.fixture
def tallied(score, tmp_path, no_plots):
    def run(name, *inputs, **options):
        score(*inputs, out=tmp_path / name, **options)
        return tmp_path / name

    return run


def test_the_files_repeat_to_the_byte_and_labels_stay_text(score, tmp_path):
    odd = "=$\\oops{$ <b>船"
    (tmp_path / "images").mkdir()
    Image.new("RGB", SIZE, "green").save(tmp_path / "images/1.png")
    saved(tmp_path / "b.yaml", {"classes": ["ship", odd], "parents": {"Images!": ["ship"]}})
    truth = [SHIP, [*SHIP, (odd, slot(1))], SHIP]
    found = [[("ship", slot(0), 0.5)], [("made up", slot(3))], []]
    options = {"images": tmp_path / "images", "benchmark": tmp_path / "b.yaml"}
    for name in ("first", "second"):
        score(truth, found, mapping={"made up": None}, out=tmp_path / name, **options)
    out = tmp_path / "first"
    assert contents(out) == contents(tmp_path / "second")
    assert not any(str(tmp_path).encode() in data for data in contents(out).values())

    metrics = json.loads((out / "metrics.json").read_text())
    assert all(re.fullmatch("[a-z0-9_]+", key) for key in metrics)
    assert (metrics["box_f1"], metrics["images"], metrics["images_"]["box_f1"]) == (25, 3, 50)
    assert (metrics["objects_left_out"], metrics["errors_miss"]) == (1, 3)
    assert [row[0] for row in rows(out / "per_class.csv")] == ["class", f"'{odd}", "ship"]
    assert rows(out / "errors.csv")[::4] == [["error", "count"], ["Miss", "3"]]
    assert rows(out / "thresholds.csv")[26:28] == [["0.5", "25.0"], ["0.52", "0.0"]]

    page = (out / "gallery.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", page) == ["1.png", "2.png"]
    assert "<b>" not in page
    truth_picture, _ = (Image.open(out / href) for href in re.findall('<image href="(.*?)"', page))
    assert truth_picture.getpixel((40, 40))[0] > 50  # the red of a miss, on green

    score(truth, counts={"0.png": {"ship": 1}}, out=out)
    assert rows(out / "errors.csv") == [["error", "count"]]
    assert rows(out / "thresholds.csv") == [["threshold", "box_f1"]]
    assert [path.name for path in out.glob("[!.]*/*")] == ["per_class.png"]


def test_a_comparison_is_paired(tallied):
    """Either run's recall could be off by 10, and yet one is surely better by about 8."""
    a = tallied("a", [SHIP] * 100, [SHIP] * 50)
    b = tallied("b", [SHIP] * 100, [SHIP] * 58)
    recall = compare(a, b).differences["all"]["box_recall"]
    assert (recall.a, recall.b, recall.difference) == (50, 58, 8)
    assert recall.interval == pytest.approx((3, 14), abs=1)
    assert recall.p_value < 0.01
    same = compare(a, a / "evaluation.json").differences["all"]
    assert (same["box_f1"].interval, same["box_f1"].p_value) == ((0, 0), 1)
    assert same["box_ap_nc"].interval is None


@pytest.mark.parametrize(
    ("truth", "settings", "cause"),
    [
        ([SHIP] * 3, {}, "different images"),
        ([SHIP, [("ship", slot(1))]], {}, "different true objects"),
        ([SHIP] * 2, {"iou": 0.75}, "IoU 0.5 and 0.75"),
    ],
)
def test_runs_that_were_scored_differently_are_not_compared(tallied, truth, settings, cause):
    with pytest.raises(InputError, match=cause):
        compare(tallied("a", [SHIP] * 2, [SHIP]), tallied("b", truth, [SHIP], settings=settings))


def test_a_record_of_version_1_is_read_and_a_damaged_one_refused(tmp_path):
    tallies = {
        **{"iou": 0.5, "truth_digest": "0", "images": ["a", "b"], "classes": ["ship"]},
        **{"groups": {"all": ["ship"]}, "columns": ["truth", "box_tp", "box_fp"]},
        "rows": [[0, 0, 1, 1, 0], [1, 0, 1, 1, 0]],
    }
    record = {"format_version": 1, "box_f1": 100, "groups": {}, "tallies": tallies}
    good = saved(tmp_path / "good.json", record)
    assert compare(good, good).differences["all"]["box_f1"].interval == (0, 0)
    for change, cause in [
        ({"format_version": 2}, "format version 2"),
        ({"tallies": tallies | {"rows": [[7, 0, 1, 1, 0]]}}, "damaged"),
        ({"tallies": tallies | {"rows": [[0]]}}, "damaged"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(good, saved(tmp_path / "bad.json", record | change))
