"""What runs in one process share, and what each keeps to itself."""

import subprocess
import sys

import pytest

from skytally import ModelError, Params, load_params
from skytally.models.backends import Backends
from skytally.models.protocols import ChatRequest, Sampling
from skytally.models.sam2.proposers import TransformersSam2
from tests.models.test_chat_architectures import small_chat

REQUEST = ChatRequest("w1", None, None, Sampling(0, 1, 2, 0))


def test_sam2_loads_once_whatever_the_settings(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(f'"{tmp_path.name}"')
    monkeypatch.setattr(TransformersSam2, "_load", lambda self: object())
    first, *others = (
        Backends(load_params(overrides={"propose.model": str(tmp_path)} | change)).proposer
        for change in ({}, {"propose.pred_iou_thresh": 0.9}, {"precision": "fp32"})
    )
    assert all(other.model is first.model for other in others)
    assert others[0].fingerprint != first.fingerprint


def test_a_chat_model_loads_once_and_each_run_reads_the_environment(tmp_path, monkeypatch):
    reply = small_chat(tmp_path).generate(REQUEST)
    monkeypatch.setattr("skytally.models.chat.local.load_model", lambda *_: pytest.fail("loaded"))
    monkeypatch.setenv("SKYTALLY_BATCH_SIZE", "3")
    later = Backends(Params(precision="fp32")).chat(f"local:{tmp_path}")
    assert (later.generate(REQUEST), later.batch_size) == (reply, 3)


def test_each_run_has_its_own_token_budget(server, monkeypatch):
    monkeypatch.setenv("SKYTALLY_TOKEN_BUDGET", "1")
    for _ in range(2):
        run = Backends(Params())
        run.chat("openai:a").generate(REQUEST)
        with pytest.raises(ModelError, match="budget is spent"):
            run.chat("openai:b").generate(REQUEST)


def test_a_resolved_precision_needs_no_torch():
    program = (
        "import sys; from skytally.models.backends import Backends, Params; "
        "print(Backends(Params(precision='int8')).precision, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"int8", b"False"]
