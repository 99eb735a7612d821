"""Loading through transformers, which is imported here, on first use, because it takes seconds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from skytally.core.errors import ModelError
from skytally.models.weights import Weights

_OPT_IN = "SKYTALLY_TRUST_REMOTE_CODE"


def load_model(auto_class: str, weights: Weights, device: str, dtype: torch.dtype) -> Any:
    model, report = _from_pretrained(auto_class, weights, dtype=dtype, output_loading_info=True)
    if report["missing_keys"]:
        # transformers would fill them with random numbers.
        raise ValueError(f"it lacks weights, such as {min(report['missing_keys'])}")
    return model.to(device).eval()


def load_config(weights: Weights) -> Any:
    return _from_pretrained("AutoConfig", weights)


def load_processor(weights: Weights) -> Any:
    return _from_pretrained("AutoProcessor", weights)


def load_tokenizer(weights: Weights) -> Any:
    return _from_pretrained("AutoTokenizer", weights)


def _from_pretrained(auto_class: str, weights: Weights, **options: object) -> Any:
    """transformers' own code wherever it has some, so that opting in changes no other result."""
    import transformers

    load = getattr(transformers, auto_class).from_pretrained
    with _quiet():
        try:
            return load(
                weights.location, revision=weights.commit, trust_remote_code=False, **options
            )
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
        if os.environ.get(_OPT_IN, "").strip() != "1":
            raise ModelError(
                f"{weights.location}: loads only by running code that comes with it; "
                f"read that code, and if you trust it, set {_OPT_IN}=1"
            )
        return load(weights.location, revision=weights.commit, trust_remote_code=True, **options)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep notes on other people's configuration files off the user's screen."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
