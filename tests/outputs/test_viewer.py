"""`report.html` in a real browser, opened from disk."""

import json

import pytest
from playwright.sync_api import expect

import skytally
from tests.browser import browser, page  # noqa: F401
from tests.rasters import UTM, features, painted, write_scene

MARKUP = "red <img src=x onerror=alert(1)></script>"
RED = ("red", 100, 100, 60, 40)


@pytest.fixture
def report(models, tmp_path, page):  # noqa: F811
    pixels = painted((2400, 600), [RED, ("blue", 1190, 280, 40, 60)])
    pixels[400:440, 2000:2040] = (120, 60, 0)
    embed = models.embedder.embed_texts
    models.embedder.embed_texts = lambda texts: embed(texts) / 3  # so that scores differ
    scene = write_scene(tmp_path / "a.tif", pixels, **UTM)
    skytally.detect([scene, pixels[:200, :200]], classes=[MARKUP, "blue"], out=tmp_path / "out")
    complaints = []
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:")) or complaints.append(request.url)
        ),
    )
    page.goto((tmp_path / "out/report.html").as_uri())
    yield page
    assert complaints == []


def counts(report):
    return [cell.inner_text() for cell in report.locator("#counts td").all()]


def test_the_map_pans_zooms_and_picks(report):
    the_map = report.locator("#map")
    expect(the_map).to_have_attribute("data-in-view", "3")
    box = the_map.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    report.evaluate("map.ready.then(() => true)")
    report.mouse.move(x, y)
    for _ in range(4):
        report.mouse.wheel(0, -120)
    expect(the_map).to_have_attribute("data-in-view", "1")
    expect(the_map.locator('img[src*="1-1-1024-0"]')).to_have_js_property("naturalWidth", 1024)
    report.mouse.click(x + 3, y + 3)
    expect(report.locator("#picked .label")).to_have_text("blue")
    left = report.evaluate("map.view.left")
    report.mouse.down()
    report.mouse.move(x - 200, y, steps=4)
    report.mouse.up()
    assert report.evaluate("map.view.left") > left + 20
    report.select_option("#image", label="array-1")
    report.locator("#counts input").first.uncheck()
    expect(the_map).to_have_attribute("data-in-view", "0")


def test_the_report_shows_counts_and_ids_and_changes_nothing(report, tmp_path):
    assert counts(report) == [MARKUP, "2", "3", "blue", "1", "1"]
    scores = [float(score.inner_text()) for score in report.locator("#gallery .score").all()]
    assert scores == sorted(scores)
    assert scores[0] < scores[-1]
    in_layer = {row["object"] for row in features(tmp_path / "out/objects.gpkg")}
    assert len(in_layer) == 3
    assert in_layer < set(report.locator("#gallery code").all_inner_texts())
    assert report.locator("input:not([type=checkbox])").count() == 0
    expect(report.locator("body")).to_contain_text("skytally review")
    expect(report.locator("body")).to_contain_text("The counts are unchecked")
    expect(report.locator(".scale")).to_have_text("100 m")


def test_what_is_drawn_stays_bounded_with_50000_objects(report, tmp_path):
    rings = [[0, 0, 3, 0, 3, 3, 0, 0]]
    many = [[0, 0, 0.5, [n % 500 * 4.8, n // 500 * 6, 3, 3], rings] for n in range(50_000)]
    with (tmp_path / "out/report-files/objects.js").open("a") as script:
        script.write(f"RESULT.objects = {json.dumps(many)};")
    report.reload()
    expect(report.locator("#map")).to_have_attribute("data-in-view", "50000")
    assert report.evaluate("map.dots.data.x.length + map.lines.data.xs.length") < 10_000
    assert report.locator("#gallery .card").count() == 24
    report.locator("#gallery .crop").first.click()
    report.wait_for_function("map.lines.data.xs.length > 100")
