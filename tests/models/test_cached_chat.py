from dataclasses import replace

from skytally.cache import ItemCache
from skytally.core.picture import Picture
from skytally.models.chat.cached import cached_reply
from skytally.models.protocols import ChatRequest, Sampling
from tests.fakes import ScriptedChat, scene


def test_each_part_of_a_request_is_part_of_its_key():
    first = ChatRequest("Name it.", Picture(scene("red")), None, Sampling(0, 1, 50, 0))
    changes = [
        {},
        {"prompt": "Count it."},
        {"picture": Picture(scene("blue"))},
        {"picture": None},
        {"schema": {"type": "object"}},
        {"sampling": Sampling(0, 1, 50, 1)},
    ]
    model = ScriptedChat(list("abcdefg"))
    for _ in range(2):
        replies = [cached_reply(model, replace(first, **change), ItemCache()) for change in changes]
        assert [reply.text for reply in replies] == list("abcdef")
    model.fingerprint = "other"
    assert cached_reply(model, first, ItemCache()).text == "g"
