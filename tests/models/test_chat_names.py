import pytest

from skytally import InputError, Params
from skytally.models.backends import Backends
from skytally.models.chat import LocalModel, ServedModel, read_chat_name
from skytally.models.protocols import ChatRequest, Sampling
from tests.chat_server import KEY, serving


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("openai:gpt-4.1", ServedModel("gpt-4.1", "OPENAI")),
        (" My-Lab: qwen2.5vl:7b", ServedModel("qwen2.5vl:7b", "MY_LAB")),
        ("LOCAL:owner/Model@main", LocalModel("owner/Model@main")),
        ("BLIP-2", LocalModel("Salesforce/blip2-opt-6.7b")),
    ],
)
def test_a_name_says_where_the_model_is(name, meant):
    assert read_chat_name(name) == meant


@pytest.mark.parametrize("name", ["Gemma3", "InternVL3", "LLaVA", "BLIP-2", "Qwen2.5-VL", "Ovis2"])
def test_each_model_of_the_paper_has_a_preset(name):
    assert name.lower()[:4] in read_chat_name(name).model.lower()


@pytest.mark.parametrize("name", ["gpt-4.1", "", "https://me:secret@example.org/v1"])
def test_any_other_name_is_refused_with_the_choices(name):
    with pytest.raises(InputError, match=r"openai:MODEL.*smolvlm") as error:
        read_chat_name(name)
    assert "secret" not in str(error.value)


def test_a_server_of_ones_own_gets_its_own_key_alone(server, monkeypatch):
    with pytest.raises(InputError, match="LAB_BASE_URL is not set"):
        Backends(Params()).chat("lab:some")
    with serving() as lab:
        monkeypatch.setenv("LAB_BASE_URL", lab.url)
        Backends(Params()).chat("lab:some").generate(
            ChatRequest("Hello.", None, None, Sampling(0, 1, 5, 0))
        )
    assert server.requests == []
    assert lab.requests[0]["model"] == "some"
    assert KEY not in str(lab.headers[0])
