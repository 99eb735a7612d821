"""The real client, against a server on loopback that stands in for the paid API."""

import threading

import pytest

import skytally
from skytally.cache import ItemCache
from skytally.core.errors import ImageError, InputError, ModelError
from skytally.core.picture import Picture
from skytally.models.chat.cached import cached_reply
from skytally.models.chat.served import OpenAIChat
from skytally.models.protocols import ChatRequest, Reply, Sampling
from tests.chat_server import KEY, completion, failure
from tests.fakes import scene

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
REQUEST = ChatRequest("Count.", Picture(scene("red")), SCHEMA, Sampling(0.01, 1, 50, 0))


def test_a_request_has_the_image_the_schema_and_the_sampling(server):
    reply = OpenAIChat("gpt-4o").generate(REQUEST)
    assert reply == Reply('{"red": 1}', input_tokens=800, output_tokens=6)
    (sent,) = server.requests
    image, text = sent["messages"][0]["content"]
    assert image["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert (text["text"], sent["model"], sent["temperature"]) == ("Count.", "gpt-4o", 0.01)
    assert sent["response_format"]["json_schema"]["schema"] == SCHEMA


def test_a_server_without_structured_output_is_asked_plainly_from_then_on(server):
    server.answer = lambda body: failure(400) if "response_format" in body else completion()
    chat = OpenAIChat("any")
    assert chat.generate(REQUEST).text == chat.generate(REQUEST).text == '{"red": 1}'
    assert ["response_format" in sent for sent in server.requests] == [True, False, False]


def test_passing_faults_are_retried(server):
    answers = iter([failure(429), failure(500), completion()])
    server.answer = lambda body: next(answers)
    assert OpenAIChat("any").generate(REQUEST).text == '{"red": 1}'


@pytest.mark.parametrize(
    ("status", "error", "tries"),
    [(500, ImageError, 5), (400, ImageError, 2), (401, ModelError, 1), (404, ModelError, 1)],
)
def test_lasting_faults_end_without_showing_the_key(server, status, error, tries):
    server.answer = lambda body: failure(status)
    with pytest.raises(error, match=f"HTTP {status}") as raised:
        OpenAIChat("any").generate(REQUEST)
    assert len(server.requests) == tries
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("content", [{}, {"choices": []}, "a login page", {"choices": [{}]}])
def test_an_answer_that_is_no_completion_fails(server, content):
    server.answer = lambda body: (200, content)
    with pytest.raises(ImageError, match="did not send a chat completion"):
        OpenAIChat("any").generate(REQUEST)


def test_truncation_and_refusal_are_passed_on(server):
    answers = iter([completion("{", "length"), completion(None, refusal="No.")])
    server.answer = lambda body: next(answers)
    assert OpenAIChat("any").generate(REQUEST).truncated
    assert OpenAIChat("any").generate(REQUEST).refused


def test_a_server_that_hangs_up_stops_the_run(server, monkeypatch):
    monkeypatch.setenv("SKYTALLY_RETRIES", "0")
    server.answer, server.handle_error = None, lambda *_: None
    with pytest.raises(ModelError, match="can't be reached"):
        OpenAIChat("any").generate(REQUEST)


@pytest.mark.parametrize(
    ("name", "value"), [("OPENAI_BASE_URL", "x:1"), ("SKYTALLY_CONCURRENCY", "0")]
)
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        OpenAIChat("any")


def detect_many(models, tmp_path):
    models.counter = OpenAIChat("any")
    images = [scene(*["red"] * (1 + n % 3), *["blue"] * (n // 3)) for n in range(12)]
    params = skytally.load_params("paper")
    return skytally.detect(images, classes="red", params=params, out=tmp_path / "out")


def test_a_batch_keeps_to_its_concurrency_and_stores_no_key(server, models, tmp_path, monkeypatch):
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "3")
    together, under_way, peaks = threading.Barrier(3, timeout=30), [], []

    def answer(body):
        under_way.append(body)
        peaks.append(len(under_way))
        together.wait()
        under_way.pop()
        return completion(f'For {KEY}: {{"red": 1}}')

    server.answer = answer
    assert detect_many(models, tmp_path).totals == {"red": 12}
    assert max(peaks) == 3
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in stored)


def test_a_rejected_key_stops_a_batch_before_any_masks(server, models, tmp_path):
    server.answer = lambda body: failure(401)
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        detect_many(models, tmp_path)
    assert models.proposer.calls == 0


@pytest.mark.parametrize(
    "content",
    [
        [{"error": {"message": "API key not valid."}}],
        {"detail": "Server is pinned to 'owner/model'; requested 'any'."},
    ],
)
def test_a_key_or_model_that_is_rejected_with_a_400_stops_the_run(server, content):
    server.answer = lambda body: (400, content)
    with pytest.raises(ModelError, match=r"\(HTTP 400: (API|Server) .*\); check OPENAI_API_KEY"):
        OpenAIChat("any").generate(REQUEST)


@pytest.mark.parametrize("answer", [(429, {"error": {"code": "insufficient_quota"}}), failure(402)])
def test_an_empty_account_stops_a_batch_at_once(server, models, tmp_path, monkeypatch, answer):
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "2")
    server.answer = lambda body: answer
    with pytest.raises(ModelError, match="no credit"):
        detect_many(models, tmp_path)
    assert len(server.requests) <= 2
    assert models.proposer.calls == 0


@pytest.mark.parametrize("end", ["", "/", "/chat/completions"])
def test_a_base_url_keeps_its_query_and_shows_it_nowhere(server, monkeypatch, caplog, end):
    plain, query = OpenAIChat("any"), "api-version=2024-10-21&sig=SECRET%2B123&BARE-SECRET"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}{end}?{query}")
    caplog.set_level("DEBUG")
    server.answer, chat = lambda body: completion("SECRET+123"), OpenAIChat("any")
    reply = chat.generate(REQUEST)
    assert server.paths == [f"/v1/chat/completions?{query}"]
    assert (server.headers[0]["api-key"], chat.fingerprint) == (KEY, plain.fingerprint)
    server.answer = lambda body: (404, {"error": f"BARE-SECRET at {server.paths[0]}"})
    with pytest.raises(ModelError) as raised:
        chat.generate(REQUEST)
    assert "SECRET" not in f"{reply} {raised.value} {caplog.text}"


def test_the_keys_of_paid_replies_stay_as_they_are():
    key = "ccb3d4a32dc94e0c0d0bdee50c7e5d0f7f3a902593a0fafe3e0d1fe3d35ee233"
    ItemCache().write(f"replies/{key[:2]}/{key}.json", b'{"text": "paid"}')
    request = ChatRequest("Count.", None, SCHEMA, Sampling(0.01, 1, 50, 0))
    assert cached_reply(OpenAIChat("gpt-4o"), request, ItemCache()).text == "paid"
