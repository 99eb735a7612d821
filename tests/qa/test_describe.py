import json
import re
from collections import Counter

import pytest

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.models.backends import Backends
from skytally.params import load_params
from skytally.pipeline import qa_stages as stage
from skytally.qa.describe import describe_images, read_caption, read_questions, read_structure
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, ListedImage
from skytally.qa.rows import read_rows, write_rows
from tests.chat_server import KEY, completion, failure

NEAR = {"object1": "car", "relation": "near", "object2": "ship"}
REPLIES = {
    "overview": {"overview": "A dark yard.", "parts": ["A car is near a ship"]},
    "tags": {"tags": ["car", "ship"], "relations": [NEAR]},
    "spatial": {
        "spatial": [{"question": "Where is the car?", "answer": "Near the ship."}],
        "object": [{"question": "What floats?", "answer": "A ship."}],
        "feature": [{"question": "What is the yard like?", "answer": "Dark."}],
    },
}
CUT_OFF = completion('{"overview": "A da', "length")
REFUSAL = completion(None, refusal=f"Not with {KEY}.")


def step_of(body):
    return body["response_format"]["json_schema"]["schema"]["required"][0]


def answering(**troubles):
    """Each step meets its troubles first, and then gets a good reply."""

    def answer(body):
        waiting = troubles.get(step_of(body))
        return waiting.pop(0) if waiting else completion(json.dumps(REPLIES[step_of(body)]))

    return answer


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def listing(folder, *names):
    rows = [ListedImage(id=name, image=f"images/{name}.png", sha256="") for name in names]
    write_rows(folder.image_list, rows)
    return folder


def settings(**changes):
    changes = {"model": "openai:seer"} | changes
    return load_params(None, overrides={f"describe.{key}": value for key, value in changes.items()})


@pytest.fixture
def describe(images, tmp_path, server, monkeypatch):
    monkeypatch.setenv("SKYTALLY_RETRIES", "1")

    def run(*names, **changes):
        folder, params = listing(QAFolder(tmp_path), *names), settings(**changes)
        failed = describe_images(folder, params.describe, Backends(params), ItemCache())
        records = list(read_rows(folder.descriptions, ImageRecord))
        assert [record.id for record in records] == list(names)
        assert failed == {record.id: record.error for record in records if record.error}
        return records

    return run


def test_an_image_gets_a_caption_then_tags_then_questions(describe, server):
    server.answer = answering()
    (record,) = describe("a")
    assert (record.tags, [*map(dict, record.relations)]) == (("car", "ship"), [NEAR])
    assert [(pair.question_type, pair.answer) for pair in record.vqa_pairs] == [
        ("caption", "A dark yard. A car is near a ship."),
        ("spatial", "Near the ship."),
        ("object", "A ship."),
        ("feature", "Dark."),
    ]
    marks = {(pair.source, pair.worded_by, pair.review) for pair in record.vqa_pairs}
    assert marks == {("description", "openai:seer", "unreviewed")}
    sent = [json.dumps(body) for body in server.requests]
    assert ["image_url" in text for text in sent] == [True, False, False]
    assert "A dark yard." in sent[1]
    assert "car near ship" in sent[2]


def test_troubles_lose_nothing_and_nothing_is_paid_for_twice(describe, server, tmp_path):
    busy = failure(429)
    server.answer = answering(overview=[busy, CUT_OFF], tags=[REFUSAL, busy], spatial=[CUT_OFF])
    records = describe("a", "b")
    assert [(row.error, len(row.vqa_pairs)) for row in records] == [(None, 4), (None, 4)]
    # The two captions are the same, so the later steps are asked for once.
    assert Counter(map(step_of, server.requests)) == {"overview": 4, "tags": 3, "spatial": 2}
    assert [body["max_tokens"] for body in server.requests[-2:]] == [1024, 2048]
    assert describe("a", "b") == records
    assert len(server.requests) == 9
    assert not any(KEY.encode() in file.read_bytes() for file in files_under(tmp_path))


@pytest.mark.parametrize(
    ("step", "trouble", "error", "pairs", "tags"),
    [
        ("overview", REFUSAL, "no caption: .* the model refused", 0, 0),
        ("tags", CUT_OFF, "no tags or questions: .* it was cut off", 1, 0),
        ("spatial", completion("Sorry."), "no questions: the reply 'Sorry.'", 1, 2),
    ],
)
def test_a_failed_step_keeps_the_earlier_ones(describe, server, step, trouble, error, pairs, tags):
    server.answer = answering(**{step: [trouble] * 2})
    (record,) = describe("a")
    assert re.match(error, record.error)
    assert (len(record.vqa_pairs), len(record.tags)) == (pairs, tags)
    assert "describe.attempts=3" in record.error
    assert describe("a") == [record]
    assert describe("a", attempts=3)[0].error is None
    assert len(server.requests) == 2 + 3


def test_a_failed_request_is_made_again_by_the_next_run(describe, server, tmp_path):
    server.answer = answering(tags=[failure(429)] * 2)
    assert "HTTP 429" in describe("a")[0].error
    assert not any(KEY.encode() in file.read_bytes() for file in files_under(tmp_path))
    assert describe("a")[0].error is None
    assert Counter(map(step_of, server.requests)) == {"overview": 1, "tags": 3, "spatial": 1}


def test_a_bad_image_fails_alone(describe, server, images):
    server.answer = answering()
    (images / "b.png").write_text("no picture")
    good, bad = describe("a", "b")
    assert (good.error, bad.vqa_pairs) == (None, ())
    assert bad.error.startswith("not an image")


def test_the_stage_stops_only_if_every_image_failed(server, images, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(stage, "FOLDER", folder := QAFolder(tmp_path))
    server.answer = answering()
    listing(folder, "a", "gone")
    stage.qa_describe(settings())
    assert "qa-describe failed on 1 images" in caplog.text
    listing(folder, "gone")
    with pytest.raises(InputError, match="qa-describe failed on all 1 images"):
        stage.qa_describe(settings())


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_caption, ""),
        (read_caption, "A yard with cars."),
        (read_caption, '{"overview": "...", "parts": []}'),
        (read_caption, '{"overview": "A yard.", "parts": "Cars."}'),
        (read_caption, '{"overview": "A yard.", "Overview": "A sea.", "parts": []}'),
        (read_structure, '{"tags": [], "relations": []}'),
        (read_structure, '{"tags": ["car"], "relations": [{"object1": "car"}]}'),
        (read_questions, '{"spatial": [], "object": [], "feature": []}'),
        (read_questions, '{"spatial": [{"question": "Where?"}], "object": [], "feature": []}'),
    ],
)
def test_a_reply_of_another_shape_is_refused(read, text):
    with pytest.raises(ValueError, match=r"\w"):
        read(text)


def test_fences_letter_case_and_repeats_are_forgiven():
    reply = 'Here:\n```json\n{"Overview": "A  yard.", "parts": ["a yard.", "Cars"]}\n```'
    assert read_caption(reply) == "A yard. Cars."
    itself = NEAR | {"object2": "Car"}
    reply = json.dumps({"tags": ["car", "Car"], "relations": [NEAR, NEAR, itself]})
    tags, relations = read_structure(reply)
    assert (tags, [*map(dict, relations)]) == (("car",), [NEAR])
