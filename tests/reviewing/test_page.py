"""The review page in a real browser."""

import json

import pytest
from playwright.sync_api import expect

import skytally
from skytally.reviewing.page import page_of
from tests.browser import browser, page, send, serving  # noqa: F401
from tests.rasters import features
from tests.reviewing.street import table

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture
def server(out):
    app, background = page_of(skytally.review(out))
    with serving(app) as running:
        yield running
    background.stop()


@pytest.fixture
def tab(page, server):  # noqa: F811
    page.goto(server.url)
    has_counts(page, "car", "3")
    page.evaluate("map.ready.then(() => true)")
    return page


def has_counts(tab, *cells):
    expect(tab.locator("#counts td")).to_have_text(list(cells))
    expect(tab.locator("body.acting")).to_have_count(0)


def point(tab, x, y):
    view, box = tab.evaluate("map.view"), tab.locator("#map").bounding_box()
    return box["x"] + (x - view["left"]) * view["zoom"], box["y"] + (y - view["top"]) * view["zoom"]


def pick(tab, x, y):
    before = tab.text_content("#id") if tab.is_visible("#card") else "none"
    tab.mouse.click(*point(tab, x, y))
    expect(tab.locator("#card")).to_be_visible()
    expect(tab.locator("#id")).not_to_have_text(before)


def test_add_reject_relabel_reload_learn_audit_and_export(tab, out):
    pick(tab, 310, 50)
    picked = tab.text_content("#id")
    tab.keyboard.type(f"l{MARKUP} ship\n", delay=20)
    has_counts(tab, "car", "2", f"{MARKUP} ship", "1")
    pick(tab, 130, 50)
    tab.keyboard.press("a")
    expect(tab.locator("#kind")).to_have_text("marked by a person")
    has_counts(tab, "car", "2", f"{MARKUP} ship", "1")
    pick(tab, 30, 50)
    tab.keyboard.press("r")
    has_counts(tab, "car", "1", f"{MARKUP} ship", "1")
    tab.keyboard.press("n")
    tab.mouse.dblclick(*point(tab, 30, 150))
    has_counts(tab, "car", "2", f"{MARKUP} ship", "1")
    tab.mouse.move(*point(tab, 118, 138))
    tab.mouse.down()
    tab.mouse.move(*point(tab, 152, 162), steps=3)
    tab.mouse.up()
    has_counts(tab, "car", "3", f"{MARKUP} ship", "1")
    expect(tab.locator("#where")).to_contain_text("x 5000")

    tab.reload()
    expect(tab.locator("#zones td")).to_have_text(["west", "3", "0", "east", "0", "1"])
    tab.click("#learn")
    has_counts(tab, "car", "5", f"{MARKUP} ship", "1")

    tab.click("#audit-tab")
    tab.fill("#plots", "10")
    tab.click("#draw")
    for checked in range(10):
        expect(tab.locator("#progress")).to_contain_text(f"{checked} of 10 plots")
        expect(tab.locator("body.acting")).to_have_count(0)
        tab.keyboard.press("Enter")
    expect(tab.locator("#estimates li").first).to_contain_text("car: about 5, between")
    expect(tab.locator("#learn")).to_be_enabled()
    tab.select_option("#format", "coco")
    with tab.expect_response("**/export"):
        tab.click("#export")
    expect(tab.locator("#status")).to_have_text("All files are up to date")
    cars, ships = (row[2:] for row in table(out / "counts.csv"))
    assert (cars[:2], ships) == (["5", "ok"], ["1", "ok", "1"])
    labels = {row["object"]: row["label"] for row in features(out / "objects.gpkg")}
    assert (len(labels), labels[picked]) == (6, f"{MARKUP} ship")
    exported = json.loads((out / "coco/annotations.json").read_text())["annotations"]
    assert (len(exported), sum("marked" in row for row in exported)) == (6, int(cars[2]) + 1)
    assert tab.locator("aside img[src=x]").count() == 0


def test_the_queue_takes_one_key_each_and_a_double_click_decides_once(tab):
    tab.click("#doubtful-tab")
    expect(tab.locator("#question")).to_have_text("Is this one whole car?")
    tab.click("#reject")
    has_counts(tab, "car", "2")
    tab.dispatch_event("#reject", "click", {"detail": 2})
    has_counts(tab, "car", "2")
    tab.keyboard.press("a")
    expect(tab.locator("#last")).to_have_text("Last: accepted car")
    has_counts(tab, "car", "2")
    tab.keyboard.press("s")
    expect(tab.locator("#question")).to_contain_text("are skipped")
    tab.keyboard.press("u")
    expect(tab.locator("#last")).to_have_text("Last: rejected car")


def test_only_the_page_decides_and_only_on_what_it_showed(server, out):
    def post(path, **content):
        return send(server, "POST", path, json.dumps(content), Origin=server.url.rstrip("/"))

    first = json.loads(send(server, "GET", "/state")[1])["rows"][0][0]
    rejection = {"action": "1", "id": first, "seen": ["car", 0], "label": None}
    assert send(server, "POST", "/decide", json.dumps(rejection), Origin="null")[0] == 403
    assert send(server, "GET", "/state", Host="elsewhere.invalid")[0] == 403
    assert send(server, "GET", "/tiles/0/1/0/0", **{"Sec-Fetch-Site": "cross-site"})[0] == 403
    assert [send(server, "GET", path)[0] for path in ("/tiles/1/1/0/0", "/scripts/x")] == [404] * 2
    assert post("/decide", **rejection)[0] == post("/decide", **rejection)[0] == 200
    assert "has changed" in post("/decide", **rejection | {"action": "2", "label": "van"})[1]
    post("/draw", more=5)
    assert "has changed" in post("/check", index=0, seen=[["x", "car"]])[1]
    assert len((out / "review/marks.jsonl").read_text().splitlines()) == 1
