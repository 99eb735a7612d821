"""Chat models, served and local, and what their names mean."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skytally.core.errors import InputError
from skytally.core.files import read_packaged_yaml

_PREFIXED = re.compile(r"([a-z][a-z0-9_-]*) *: *(.+)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class LocalModel:
    model: str
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ServedModel:
    """`endpoint` is the prefix of its environment variables, such as `OPENAI`."""

    model: str
    endpoint: str


def read_chat_name(name: str) -> LocalModel | ServedModel:
    """Parse a preset's name, `local:MODEL` or `ENDPOINT:MODEL`."""
    prefixed = _PREFIXED.fullmatch(name.strip())
    if prefixed and not prefixed[2].startswith("//"):
        prefix, model = prefixed[1].upper().replace("-", "_"), prefixed[2]
        return LocalModel(model) if prefix == "LOCAL" else ServedModel(model, prefix)
    presets = read_packaged_yaml("models/chat/presets.yaml")
    for known, preset in presets.items():
        if _normalised(known) == _normalised(name):
            return LocalModel(**preset)
    # A URL is not repeated, since it may hold a password.
    shown = "a URL" if "://" in name else f"{name!r:.80}"
    raise InputError(
        f"{shown} names no chat model; give local:MODEL (a Hugging Face name or a folder), "
        "openai:MODEL, NAME:MODEL for the server at NAME_BASE_URL, "
        f"or one of {', '.join(presets)}"
    )


def _normalised(name: str) -> str:
    return re.sub(r"[\s._-]", "", name.lower())
