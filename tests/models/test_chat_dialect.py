"""Services that reject parameters, in their own words, and models that reason."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.models.chat.cached import cached_reply
from skytally.models.chat.served import OpenAIChat
from skytally.models.protocols import ChatRequest, Reply, Sampling
from tests.chat_server import completion
from tests.fakes import ScriptedChat

REQUEST = ChatRequest("Count.", None, {"type": "object"}, Sampling(0.5, 0.9, 50, 0))
ALL = {"model", "messages", "temperature", "top_p", "max_tokens", "seed", "response_format"}
ANSWER = '{"red": 1}'


def refusal(message, param=None, status=400):
    return status, {"error": {"message": message, "type": "invalid_request_error", "param": param}}


def rejecting(**refusals):
    return lambda body: next((refusals[name] for name in refusals if name in body), completion())


RENAMED = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. "
    "Use 'max_completion_tokens' instead."
)
OPENAI = {
    "max_tokens": refusal(RENAMED, "max_tokens"),
    "temperature": refusal(
        "Unsupported value: 'temperature' does not support 0.5 with this model.", "temperature"
    ),
    "top_p": refusal("Unsupported parameter: 'top_p' is not supported with this model.", "top_p"),
}
GEMINI = 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
FORBIDDEN = {"type": "extra_forbidden", "loc": ["body", "seed"], "msg": "Extra inputs"}
SERVICES = {
    "openai": (OPENAI, {"max_completion_tokens"}),
    "gemini": ({"seed": (400, [{"error": {"code": 400, "message": GEMINI}}])}, set()),
    "mistral": ({"seed": (422, {"object": "error", "message": {"detail": [FORBIDDEN]}})}, set()),
    "vllm": ({"seed": (400, {"object": "error", "message": str([FORBIDDEN])})}, set()),
    "groq": (
        {"response_format": refusal("invalid schema for response format: minItems")},
        set(),
    ),
    "transformers": (
        {"top_p": (422, {"detail": "Unexpected fields in the request: {'top_p'}"})},
        set(),
    ),
    "neither name": (
        {
            name: refusal(f"Unrecognized request argument supplied: {name}")
            for name in ("max_tokens", "max_completion_tokens")
        },
        set(),
    ),
    "a new name": (
        {"seed": refusal("'seed' is gone. Use 'random_seed' instead.")},
        {"random_seed"},
    ),
    "one of two": (
        {"top_p": refusal("`temperature` and `top_p` cannot both be specified for this model.")},
        set(),
    ),
}


@pytest.mark.parametrize(("refusals", "added"), SERVICES.values(), ids=SERVICES)
def test_a_rejected_parameter_is_renamed_or_left_out_from_then_on(server, refusals, added):
    server.answer, chat = rejecting(**refusals), OpenAIChat("any")
    assert chat.generate(REQUEST).text == chat.generate(REQUEST).text == ANSWER
    assert len(server.requests) == len(refusals) + 2
    assert set(server.requests[-1]) == ALL - set(refusals) | added


def test_threads_that_are_rejected_together_all_get_their_replies(server):
    server.answer, chat = rejecting(**OPENAI), OpenAIChat("any")
    with ThreadPoolExecutor(4) as pool:
        assert {reply.text for reply in pool.map(chat.generate, [REQUEST] * 20)} == {ANSWER}
    assert len(server.requests) <= 20 + 4 * len(OPENAI)


def test_a_request_that_is_bad_in_itself_changes_no_later_one(server):
    server.answer, chat = lambda body: refusal("a seed drill is not allowed"), OpenAIChat("any")
    with pytest.raises(ImageError, match=r"rejected the request .*seed drill") as raised:
        chat.generate(REQUEST)
    assert "again" not in str(raised.value)
    server.answer = rejecting()
    chat.generate(REQUEST)
    assert set(server.requests[-1]) == ALL


def cut_off(content="", usage=(), **message):
    status, body = completion(content, "length", **message)
    body["usage"] |= dict(usage)
    return status, body


def reasoning(starved, tokens=3000):
    return lambda body: starved if body.get("max_tokens", tokens) < tokens else completion()


@pytest.mark.parametrize(
    "starved",
    [
        cut_off(),
        cut_off('{"re', {"completion_tokens_details": {"reasoning_tokens": 4}}),
        cut_off('{"re', {"total_tokens": 850}),
        cut_off('{"re', reasoning_content="Let me see"),
        cut_off("<think>" + "Let me see. " * 20),
        cut_off([{"type": "thinking", "thinking": []}]),
        refusal(
            "Could not finish the message because max_tokens or model output limit was reached"
        ),
    ],
)
def test_a_model_that_reasons_gets_room_from_then_on(server, starved):
    server.answer, chat = reasoning(starved), OpenAIChat("any")
    first, second = chat.generate(REQUEST), chat.generate(REQUEST)
    assert (first.text, second.text, len(server.requests)) == (ANSWER, ANSWER, 3)
    assert first.input_tokens == (1600 if starved[0] == 200 else 800)


def test_the_limit_comes_with_room_under_its_new_name(server):
    server.answer = rejecting(**OPENAI)
    OpenAIChat("any").generate(REQUEST)
    assert server.requests[-1]["max_completion_tokens"] == 25_050


def test_more_room_than_a_service_allows_leaves_the_limit_to_it(server):
    too_high = refusal("`max_tokens` must be less than or equal to `16384`", "max_tokens")
    answer, chat = reasoning(cut_off()), OpenAIChat("any")
    server.answer = lambda body: too_high if body.get("max_tokens", 0) > 16384 else answer(body)
    assert chat.generate(REQUEST).text == chat.generate(REQUEST).text == ANSWER
    assert [sent.get("max_tokens") for sent in server.requests] == [50, 25_050, None, None]


def test_reasoning_that_never_ends_fails_and_is_not_cached(server):
    server.answer, chat = lambda body: cut_off(), OpenAIChat("any")
    with pytest.raises(ImageError, match="used up its tokens on reasoning"):
        cached_reply(chat, REQUEST, ItemCache())
    server.answer = rejecting()
    assert cached_reply(chat, REQUEST, ItemCache()).text == ANSWER


def test_a_cached_reply_that_is_cut_off_is_asked_for_again_only_if_it_is_empty(server):
    chat, stored = OpenAIChat("any"), ScriptedChat([])
    stored.fingerprint = chat.fingerprint
    for text, expected in (("", ANSWER), ("Three", "Three")):
        request = replace(REQUEST, prompt=text)
        stored.generate = lambda _, text=text: Reply(text, truncated=True)
        cached_reply(stored, request, ItemCache())
        assert cached_reply(chat, request, ItemCache()).text == expected
