"""Holding a local model's reply to a JSON schema."""

import json
from collections.abc import Mapping
from typing import Any

import llguidance
import torch
from torch import Tensor

# With free whitespace, a small model can fill its whole reply with it.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Constraint:
    """A logits processor that allows only the tokens that keep the reply within a JSON schema."""

    def __init__(self, tokens: llguidance.LLTokenizer, schema: Mapping[str, Any]) -> None:
        # With forcing, a class such as `<image>` would be spelled as that control token.
        styled = json.dumps({**schema, "x-guidance": _JSON_STYLE})
        grammar = f'%llguidance {{"no_forcing": true}}\nstart: %json {styled}'
        self._matcher = llguidance.LLMatcher(tokens, grammar)
        self._started = False

    def __call__(self, written: Tensor, logits: Tensor) -> Tensor:
        if self._started:
            self._matcher.consume_token(int(written[0, -1]))
        self._started = True
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logits.masked_fill(allowed[: logits.shape[1]].to(logits.device) == 0, -torch.inf)
