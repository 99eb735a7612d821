from skytally.models.chat.served import OpenAIChat
from skytally.models.protocols import ChatRequest, Sampling
from tests.chat_server import completion, failure


def test_each_request_waits_its_turn_and_so_does_a_retry(server, monkeypatch):
    waits, replies = [], [failure(429), completion(), completion()]
    monkeypatch.setenv("SKYTALLY_REQUESTS_PER_MINUTE", "30")
    monkeypatch.setattr("skytally.models.chat.allowance.monotonic", lambda: 100)
    monkeypatch.setattr("skytally.models.chat.allowance.sleep", waits.append)
    server.answer, chat = lambda body: replies.pop(0), OpenAIChat("seer")
    for _ in range(2):
        chat.generate(ChatRequest("Count.", None, None, Sampling(0, 1, 9, 0)))
    assert waits == [0, 2, 4]
