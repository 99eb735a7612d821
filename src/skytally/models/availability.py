"""Why a model can't be had here, found out with no large download and no paid call.

Each answer names the thing, and after a colon its remedy. It is `None` if nothing is lacking.
"""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import huggingface_hub

from skytally.core.errors import ModelError
from skytally.core.extras import install_line
from skytally.models.chat import LocalModel, ServedModel, read_chat_name
from skytally.models.weights import HUB_FILE, Weights, loading

_FROM_THE_HUB = "check the network, and for a gated model accept its terms and set HF_TOKEN"


@cache
def why_no_weights(name: str) -> str | None:
    try:
        Weights.find(name)
    except ModelError:
        return f"the model {name}: {_FROM_THE_HUB}"
    return None


@cache
def why_no_checkpoint(name: str, architecture: str | None = None) -> str | None:
    """`name` is a file, here or on the Hub, or else a tag of this open_clip architecture."""
    if architecture and find_spec("open_clip") is None:
        return f"the package open_clip: run `{install_line('open-clip')}`"
    repository, file = _on_the_hub(name, architecture)
    if repository is None:
        return None if Path(name).expanduser().is_file() else f"the model {name}: put it there"
    try:
        with loading(name):
            if not isinstance(huggingface_hub.try_to_load_from_cache(repository, file), str):
                huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, file))
    except ModelError:
        return f"the model {repository}: {_FROM_THE_HUB}"
    return None


def _on_the_hub(name: str, architecture: str | None) -> tuple[str | None, str]:
    if name.startswith(HUB_FILE):
        owner, model, file = name.removeprefix(HUB_FILE).split("/", 2)
        return f"{owner}/{model}", file
    if architecture is None or "/" in name:
        return None, name
    import open_clip

    repository = open_clip.get_pretrained_cfg(architecture, name).get("hf_hub", "").rstrip("/")
    return repository or None, "open_clip_config.json"


def why_no_chat(name: str) -> str | None:
    named = read_chat_name(name)
    if isinstance(named, LocalModel):
        return why_no_weights(named.model)
    if not isinstance(named, ServedModel) or os.environ.get(f"{named.endpoint}_BASE_URL"):
        return None
    if named.endpoint != "OPENAI":
        return f"the server for {named.model}: set {named.endpoint}_BASE_URL"
    if os.environ.get("OPENAI_API_KEY"):
        return None
    return f"the key for {named.model}: set OPENAI_API_KEY, or OPENAI_BASE_URL for another server"
