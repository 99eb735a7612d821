"""A natural-language inference model as an `Entailer`, through transformers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from skytally.models.fingerprints import fingerprint
from skytally.models.hardware import Hardware, in_batches
from skytally.models.protocols import Vectors
from skytally.models.weights import Weights, load_model, load_tokenizer, loading

_CLASSES = ("entailment", "neutral", "contradiction")
_MAX_TOKENS = 512
_BYTES_PER_PAIR = 128 << 20


class TransformersEntailer:
    """Always in fp32, so that a verdict near its threshold is the same on every processor."""

    def __init__(self, name: str, device: str) -> None:
        self._name, self._hardware = name, Hardware(device, "fp32")
        self._weights = Weights.find(name)
        self.fingerprint = fingerprint(__name__, self._weights.identity)

    def entail(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        """A pair of over 512 tokens loses the end of its longer text."""
        probabilities = np.zeros((len(pairs), len(_CLASSES)), np.float32)
        # Pairs of similar length need little padding.
        order = sorted(range(len(pairs)), key=lambda index: sum(map(len, pairs[index])))
        size = self._hardware.batch_size(on_cpu=8, bytes_each=_BYTES_PER_PAIR)
        if batches := list(
            in_batches(self._probabilities, (pairs[index] for index in order), size)
        ):
            probabilities[order] = np.concatenate(batches)
        return probabilities

    def _probabilities(self, pairs: list[tuple[str, str]]) -> Vectors:
        model, tokenizer, columns = self._loaded
        premises, hypotheses = (
            list(map(_valid_unicode, texts)) for texts in zip(*pairs, strict=True)
        )
        inputs = tokenizer(
            premises,
            hypotheses,
            padding=True,
            truncation=True,
            max_length=_MAX_TOKENS,
            # An answer may hold the text "</s>", which BART would take for the end of the pair.
            split_special_tokens=True,
            return_tensors="pt",
        )
        with torch.inference_mode():
            logits = model(**inputs.to(self._hardware.device)).logits
        return np.asarray(logits.softmax(dim=-1)[:, columns].cpu())

    @cached_property
    def _loaded(self) -> tuple[Any, Any, list[int]]:
        with loading(self._name):
            model = load_model(
                "AutoModelForSequenceClassification",
                self._weights,
                self._hardware.device,
                torch.float32,
            )
            columns = {name.lower(): index for index, name in model.config.id2label.items()}
            if set(columns) != set(_CLASSES):
                raise ValueError(f"its classes are not {', '.join(_CLASSES)}")
            return model, load_tokenizer(self._weights), [columns[name] for name in _CLASSES]


def _valid_unicode(text: str) -> str:
    """Tokenizers refuse half a surrogate pair, with which a cut-off reply may end."""
    return text.encode(errors="replace").decode()
