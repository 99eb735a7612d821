import json

import pytest

from skytally.core.picture import Picture
from skytally.models.chat.local import LocalChat
from skytally.models.hardware import Hardware
from skytally.models.protocols import ChatRequest, Sampling
from skytally.params.recognition import CountParams
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import build_prompt, reply_schema

pytestmark = pytest.mark.weights


@pytest.fixture(scope="module")
def chat():
    return LocalChat("HuggingFaceTB/SmolVLM-256M-Instruct", Hardware.choose("fp32"))


def test_a_small_model_is_held_to_the_schema(chat, shapes):
    instruction = Instruction.of(classes='circle, <image> "sign"')
    prompt, schema = (build(instruction, CountParams()) for build in (build_prompt, reply_schema))
    strip = Picture(shapes[:100])  # four tiles and an overview, of 64 tokens each
    reply = chat.generate(ChatRequest(prompt, strip, schema, Sampling(0.01, 1, 60, 0)))

    counts = json.loads(reply.text)
    assert tuple(counts) == instruction.categories
    assert all(isinstance(count, int) for count in counts.values())
    assert not reply.truncated
    assert reply.input_tokens > 5 * 64 > reply.output_tokens > 0


def test_running_out_of_tokens_is_reported_and_a_seed_repeats(chat):
    request = ChatRequest("Tell a long story.", None, None, Sampling(1, 1, 5, 7))
    first, second = chat.generate(request), chat.generate(request)
    assert (first.truncated, first.output_tokens) == (True, 5)
    assert first == second
