import numpy as np
import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartForSequenceClassification, BartTokenizer

from skytally.core.errors import ModelError
from skytally.models.entailers import TransformersEntailer

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def tiny_bart(folder, classes):
    """The default's architecture, with random weights."""
    words = ByteLevelBPETokenizer()
    words.train_from_iterator([], special_tokens=SPECIAL, show_progress=False)
    BartTokenizer(vocab=words.get_vocab(), merges=[]).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    config = BartConfig(
        vocab_size=words.get_vocab_size(),
        d_model=8,
        init_std=0.5,
        id2label=dict(enumerate(classes)),
        **{f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()},
    )
    torch.manual_seed(0)
    BartForSequenceClassification(config).save_pretrained(folder)
    return TransformersEntailer(str(folder), "cpu")


def test_chances_follow_the_names_of_the_classes_whatever_the_batch(tmp_path):
    pairs = [("A road. " * 400, "Long."), ("It ends</s> here", "No \ud83d"), ("", "A pond.")]
    model = tiny_bart(tmp_path / "a", ["entailment", "neutral", "contradiction"])
    together = model.entail(pairs)
    assert np.ptp(together, axis=0).max() > 1e-3
    np.testing.assert_allclose(together.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(together, [model.entail([pair])[0] for pair in pairs], atol=1e-5)

    turned = tiny_bart(tmp_path / "b", ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"])
    np.testing.assert_allclose(turned.entail(pairs), together[:, ::-1], atol=1e-5)
    assert turned.fingerprint != model.fingerprint


def test_a_classifier_of_something_else_is_refused(tmp_path):
    with pytest.raises(ModelError, match="its classes are not entailment"):
        tiny_bart(tmp_path, ["good", "bad"]).entail([("a", "b")])
