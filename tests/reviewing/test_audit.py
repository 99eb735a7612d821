import json

import numpy as np
import pytest
import shapely

import skytally
from skytally.cli.main import main
from skytally.integrations.tracking import Outbox, Run, runs_tagged, send_all
from skytally.reviewing.audit import Audit
from skytally.reviewing.locating import Located, Locator
from skytally.reviewing.plots import Point, draw_plots
from tests.rasters import UTM, on_the_ground, write_polygons
from tests.reviewing.street import BOXES, GREEN


def town(seed=0):
    """Houses in villages, and a few far from any."""
    dice = np.random.default_rng(seed)
    villages = dice.uniform(300, 3700, (8, 2))[dice.integers(0, 8, 360)]
    return np.vstack([dice.normal(villages, 110), dice.uniform(0, 4000, (20, 2))]).clip(0, 3999)


def audits(truth, seen, plots, seeds):
    objects = [Located("", 0, (x - 20, y - 20, 40, 40), "house", 1, False, ()) for x, y in seen]
    points = [Point(0, x, y, "house", ()) for x, y in truth]
    image = skytally.ImageResult(name="a", objects=skytally.Instances.empty(), classes=("house",))
    result, ground = skytally.Result(images=(image,), params=None), [shapely.box(0, 0, 4000, 4000)]
    for seed in range(seeds):
        draw = draw_plots(result, objects, Locator([], None), ground, seed, plots)
        yield Audit(draw, draw.checkable, points)


@pytest.mark.parametrize("kept", [slice(None, -20), slice(None, None, 2), slice(0)])
def test_the_estimate_is_unbiased_and_its_interval_covers_the_truth(kept):
    truth = town()
    seen = np.vstack([truth[kept], town(1)[:15]])
    rows = np.array([audit.estimate("house")[2:5] for audit in audits(truth, seen, 60, 100)])
    assert abs(rows[:, 0].mean() - len(truth)) < 3 * rows[:, 0].std() / 10
    assert np.mean((rows[:, 1] <= len(truth)) & (len(truth) <= rows[:, 2])) >= 0.93


def test_no_error_seen_is_no_proof_and_more_plots_narrow_the_interval():
    (audit,) = audits(town(), town(), 400, 1)
    assert audit.estimate("house", checked=9)[2:5] == (380, None, None)
    widths = [np.ptp(audit.estimate("house", checked=n)[3:5]) for n in (10, 60, 400)]
    assert widths[0] > widths[1] > widths[2] > 0


def test_the_forecast_of_more_plots_is_about_right():
    widths = []
    for audit in audits(town(), town()[::2], 600, 10):
        audit.checked = 60
        _, _, total, low, high, *_ = audit.estimate(
            "house", checked=60 + audit.plots_for("house", 0.1)
        )
        widths.append((high - low) / 2 / total)
    assert np.median(widths) == pytest.approx(0.1, abs=0.025)


@pytest.fixture
def truth(tmp_path):
    rows = [{"image_id": 1, "category_id": 1, "bbox": box[1:]} for box in BOXES]
    image = {"id": 1, "file_name": "A.TIF", "width": 400, "height": 200}
    content = {"images": [image], "categories": [{"id": 1, "name": "Cars"}], "annotations": rows}
    (tmp_path / "truth.json").write_text(json.dumps(content))
    return tmp_path / "truth.json"


def test_every_plot_against_labels_is_exact_and_writes_nothing(out, truth, tmp_path, capsys):
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    assert main(["audit", str(out), "--truth", str(truth), "--json", "--plots", "99999"]) == 0
    assert json.loads(capsys.readouterr().out) == {"car": {"estimate": 7, "low": 7, "high": 7}}
    shapes = [on_the_ground(x, y, x + w, y + h) for _, x, y, w, h in BOXES]
    layer = write_polygons(tmp_path / "truth.gpkg", shapes, UTM["crs"])
    assert main(["audit", str(out), "--truth", str(layer)]) == 0
    assert [line.partition(" (")[0] for line in capsys.readouterr().out.splitlines()] == [
        *("car: exactly 7", "car in west: exactly 4", "car in east: exactly 3")
    ]
    assert skytally.audit(out, plots=3, seed=1, truth=truth)["car"]["low"] is None
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("A.TIF", "b.tif", "has no entry"), ("400", "800", "another size"), ("images", "x", "COCO")],
)
def test_labels_of_other_images_are_refused(out, truth, old, new, cause):
    truth.write_text(truth.read_text().replace(old, new))
    with pytest.raises(skytally.InputError, match=cause):
        skytally.audit(out, truth=truth)


def check_all(review):
    for index in range(review.audit.draw.checkable):
        review.check_plot(index)


def test_a_persons_audit_counts_marks_alone_and_reaches_the_report(out, tmp_path):
    assert skytally.audit(out, seed=3) == {"car": {"estimate": 3, "low": None, "high": None}}
    review = skytally.review(out)
    for _, x, y, *_ in GREEN[:2]:
        review.add("a.tif", (x + 5, y + 5), "car")
    check_all(review)
    assert review.learn().totals == {"car": 7}
    assert skytally.audit(out) == {"car": {"estimate": 5, "low": 5, "high": 5}}
    assert json.loads((out / "audit.json").read_text())["estimates"][0][:3] == [None, "car", 5]
    skytally.export(out, out=tmp_path / "sent")
    for folder in (out, tmp_path / "sent"):
        assert "car: exactly 5" in (folder / "report.html").read_text()
    with pytest.raises(skytally.InputError, match="would bias the estimate"):
        skytally.audit(out, seed=4)
    with skytally.review(out) as review:
        review.undo()
    assert skytally.audit(out)["car"]["high"] > 5


def test_checked_plots_vouch_for_no_other_class(out, tmp_path):
    with skytally.review(out) as review:
        review.draw()
        check_all(review)
        review.add("a.tif", (30, 150), "tree")
    assert list(skytally.audit(out)) == ["car"]
    skytally.detect(tmp_path / "a.tif", classes="tree", out=out, overwrite=True)
    assert skytally.audit(out) == {"tree": {"estimate": 4, "low": None, "high": None}}


def test_an_open_review_takes_up_a_draw_that_was_made_elsewhere(out):
    (review := skytally.review(out)).draw()
    skytally.audit(out, seed=7)
    review.save()
    assert json.loads((out / "audit.json").read_text())["seed"] == review.audit.draw.seed == 7


def test_the_audit_of_a_pipelines_result_goes_into_its_run(out, tmp_path, monkeypatch):
    record = out / ".skytally/objects.json.json"
    record.write_text(record.read_text().replace('"detect"', '"stage match"'))
    with pytest.raises(skytally.InputError, match="is DVC's"):
        skytally.review(out)
    run = skytally.export(out, out=tmp_path / "mine").run
    with Outbox(tmp_path / "runs").adding(
        Run(name="a", params={}, metrics={}, tags={"objects_sha256": run})
    ):
        monkeypatch.chdir(tmp_path)
    send_all(tmp_path / "runs")
    with skytally.review(tmp_path / "mine") as review:
        review.draw()
        check_all(review)
    (logged,) = runs_tagged(tmp_path / "runs", "count", "audited")
    assert logged.metrics["audit.car.high"] == 3
