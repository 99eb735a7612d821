import json

import pytest
from playwright.sync_api import expect

from skytally.cli.main import main
from skytally.core.errors import InputError
from skytally.qa.curate.decisions import read_decisions
from skytally.qa.folder import QAFolder
from skytally.qa.review import Posted, ReviewQueue, page_of
from tests.browser import browser, page, send, serving  # noqa: F401
from tests.qa.curate.folders import computed, curated, described, pairs_in, record

MARKUP = '<img src=x onerror="document.title=1"></script><b>What</b> &amp; {{ 7 }} is here?'
MARKED = described(MARKUP, "<i>Two</i> planes.")
IMAGE = record("a", computed("count", 3, "ship"), described("Where is the pier?", "East."), MARKED)


@pytest.fixture
def folder(tmp_path):
    return curated(tmp_path, IMAGE, sample=1)


@pytest.fixture
def review(folder):
    with serving(page_of(ReviewQueue(folder, folder.decisions))) as running:
        yield running


@pytest.fixture
def tab(page, review):  # noqa: F811
    page.goto(review.url)
    at_pair(page, 1)
    return page


def at_pair(tab, number):
    expect(tab.locator("#position")).to_have_text(f"Pair {number} of 3", timeout=30_000)


def reviews(folder):
    return {row.question: row.review for row in read_decisions(folder.decisions).values()}


def test_keys_reject_accept_and_edit_and_the_decisions_reach_the_set(tab, folder):
    tab.keyboard.press("r")
    at_pair(tab, 2)
    tab.keyboard.press("a")
    at_pair(tab, 3)
    tab.keyboard.press("e")
    tab.keyboard.press("Control+a")
    tab.keyboard.type("Near a crane.")
    tab.keyboard.press("Enter")
    expect(tab.locator("#done")).to_have_text("Every pair is decided.")

    kept = pairs_in(curated(folder.root, IMAGE).curated)
    assert [(pair.review, pair.answer) for pair in kept] == [
        ("accepted", "It is 3."),
        ("edited", "Near a crane."),
    ]
    assert reviews(folder)[MARKUP] == "rejected"


def test_markup_stays_text_beside_its_image(tab):
    assert tab.text_content("#question") == MARKUP
    assert tab.text_content("#answer") == MARKED.answer
    assert MARKED.answer in tab.text_content("#flags")
    assert tab.locator("aside img, aside i, #question *").count() == 0
    expect(tab.locator("figure img")).to_have_js_property("naturalWidth", 40)
    tab.keyboard.press("e")
    assert tab.input_value("#new-question") == MARKUP
    assert tab.title().startswith("SkyTally")


def test_a_refused_edit_keeps_its_words_and_a_decision_can_be_changed(tab, folder):
    tab.keyboard.press("e")
    tab.fill("#new-answer", "Error: typo")
    tab.keyboard.press("Enter")
    expect(tab.locator("#error")).to_contain_text("Not saved: the answer is an error message")
    assert (tab.input_value("#new-answer"), reviews(folder)) == ("Error: typo", {})
    tab.keyboard.press("Escape")
    tab.keyboard.press("a")
    at_pair(tab, 2)
    tab.reload()
    at_pair(tab, 2)
    tab.keyboard.press("ArrowLeft")
    expect(tab.locator("#status")).to_have_text("accepted")
    tab.keyboard.press("r")
    at_pair(tab, 2)
    assert reviews(folder) == {MARKUP: "rejected"}


def test_only_the_page_itself_can_decide_and_only_on_the_pair_it_showed(review, folder):
    pair = IMAGE.vqa_pairs[0].model_dump()
    body = json.dumps({"pair": pair, "reject": True, "question": "Q?", "answer": "A."})
    own = review.url.rstrip("/")
    assert send(review, "POST", "/pairs/1", body, Origin="null")[0] == 403
    assert send(review, "GET", "/pairs/1", Host="elsewhere.invalid")[0] == 403
    assert "older data set" in send(review, "POST", "/pairs/0", body, Origin=own)[1]
    assert "can't be read" in send(review, "POST", "/pairs/1", "{", Origin=own)[1]
    assert send(review, "GET", "/images/3")[0] == 404
    assert reviews(folder) == {}
    assert send(review, "POST", "/pairs/1", body, Origin=own)[0] == 200
    accepting = body.replace("true", "false")
    assert "decided elsewhere" in send(review, "POST", "/pairs/1", accepting, Origin=own)[1]
    assert reviews(folder) == {pair["question"]: "rejected"}


def test_a_double_click_decides_one_pair_and_new_pairs_turn_up(tab, folder):
    tab.click("#accept")
    at_pair(tab, 2)
    tab.dispatch_event("#accept", "click", {"detail": 2})
    curated(folder.root, IMAGE, record("b", described("Where is the mast?", "West.")), sample=1)
    tab.keyboard.press("ArrowRight")
    expect(tab.locator("#position")).to_have_text("Pair 3 of 4")
    assert reviews(folder) == {MARKUP: "accepted"}


def test_two_reviews_keep_each_others_decisions(folder):
    queues = [ReviewQueue(folder, folder.decisions) for _ in range(2)]
    for index, queue in enumerate(queues):
        pair = queue.items[index].pair
        queue.decide(
            index, Posted(pair=pair, reject=False, question=pair.question, answer=pair.answer)
        )
    assert list(reviews(folder).values()) == ["accepted", "accepted"]


def test_the_command_says_why_it_cannot_serve(review, folder, tmp_path, capsys):
    assert main(["qa", "review", str(folder.root), "--port", str(review.port)]) == 2
    assert "choose another with --port" in capsys.readouterr().err
    with pytest.raises(InputError, match="has no pairs to review"):
        ReviewQueue(QAFolder(tmp_path / "other"), folder.decisions)
