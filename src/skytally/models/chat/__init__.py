"""Chat models, served and local, and what their names mean."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skytally.core.errors import InputError
from skytally.core.files import read_packaged_yaml
from skytally.models.plugins import can_import
from skytally.params.section import is_plugin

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


@dataclass(frozen=True)
class OwnModel:
    name: str


def read_chat_name(name: str) -> LocalModel | ServedModel | OwnModel:
    """Parse a preset's name, `local:MODEL`, `ENDPOINT:MODEL` or `module:Class`."""
    prefix = name.partition(":")[0].upper()
    is_a_server = prefix in ("LOCAL", "OPENAI") or f"{prefix}_BASE_URL" in os.environ
    if is_plugin(name) and not is_a_server and ("." in prefix or can_import(name)):
        return OwnModel(name)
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
        "openai:MODEL, NAME:MODEL for the server at NAME_BASE_URL, your own module:Class, "
        f"or one of {', '.join(presets)}"
    )


def _normalised(name: str) -> str:
    return re.sub(r"[\s._-]", "", name.lower())
