import json
import re

import pytest

from tests.chat_server import completion, failure
from tests.qa.curate.folders import computed, curated, described, pairs_in, record

MODEL = "openai:screener"
SHIPS = computed("count", 3, "ship")
PIER = described("Where is the pier?", "In the east.")
PRETTY = described("How pretty is the port?", "Very.")
GIVEN = described("What colour is the red roof?", "Red.")
OPINION = {"reason": "Beauty is an opinion.", "fault": "Subjective"}
SOUND = {"reason": "It can be seen.", "fault": "none"}


def prompt_of(body):
    return "".join(part.get("text", "") for part in body["messages"][-1]["content"])


def screener(body):
    pairs = re.findall(r"^(\d+)\. (.*)", prompt_of(body), re.MULTILINE)
    return completion(json.dumps({n: OPINION if "pretty" in text else SOUND for n, text in pairs}))


def screening(folder):
    return json.loads(folder.curation.read_text())["screening"]


def test_doubted_pairs_are_flagged_with_the_reason_and_nothing_is_asked_twice(tmp_path, server):
    server.answer = screener
    folder = curated(tmp_path, record("a", SHIPS, PIER, GIVEN, PRETTY), model=MODEL)
    assert pairs_in(folder.curated) == [SHIPS, PIER]
    (flag,) = pairs_in(folder.removed)[1].flags
    assert (flag.kind, flag.reason) == ("subjective", OPINION["reason"])
    assert (screening(folder)["screened"], screening(folder)["coverage"]) == (3, 1)
    assert len(server.requests) == 2
    assert all("data:image/" in json.dumps(body) for body in server.requests)
    assert not any(GIVEN.question in prompt_of(body) for body in server.requests)

    curated(tmp_path, record("a", computed("count", 0, "plane"), PIER, GIVEN, PRETTY), model=MODEL)
    assert len(server.requests) == 3


def test_a_rate_limit_and_a_cut_off_reply_are_asked_again(tmp_path, server):
    setbacks = [failure(429), completion('{"1": {"rea', "length")]
    server.answer = lambda body: setbacks.pop(0) if setbacks else screener(body)
    folder = curated(tmp_path, record("a", PIER, PRETTY), model=MODEL, pairs_per_request=1)
    assert pairs_in(folder.curated) == [PIER]
    assert (screening(folder)["failed"], len(server.requests)) == (0, 4)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(None, refusal="I can't help."), "refused"),
        (completion(json.dumps({"1": OPINION})), "one verdict for each of 2"),
        (completion(json.dumps({"1": SOUND, "2": {"fault": "ugly"}})), "none of the faults"),
        (completion(json.dumps({"1": SOUND, "2": {"fault": "ambiguous"}})), "has no reason"),
    ],
)
def test_an_unusable_reply_holds_its_pairs_back(tmp_path, server, caplog, reply, cause):
    server.answer = lambda body: reply
    folder = curated(tmp_path, record("a", PIER, PRETTY), model=MODEL)
    assert not pairs_in(folder.curated)
    assert [pair.flags[0].kind for pair in pairs_in(folder.review_queue)] == ["unscreened"] * 2
    assert (screening(folder)["failed"], screening(folder)["coverage"]) == (2, 0)
    assert cause in screening(folder)["failures"]["images/a.png"]
    assert "screening failed on 2 of 2 pairs" in caplog.text
