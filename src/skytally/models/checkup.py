"""What `skytally doctor` finds: the device, the packages and the weights. It downloads nothing."""

import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HUB_CACHE

from skytally.cache import ItemCache
from skytally.core.extras import EXTRAS, install_line, lacking
from skytally.models import devices
from skytally.models.weights import downloaded
from skytally.params import Params
from skytally.params.section import is_plugin


def findings(params: Params) -> Iterator[tuple[str, str]]:
    """Yield each subject and its state. The device is last, since a wrong one raises."""
    yield "SkyTally", version("skytally")
    yield "Python", f"{platform.python_version()} on {platform.platform(terse=True)}, {sys.prefix}"
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    yield "torch", f"{torch.__version__}, built {build}"
    for extra in EXTRAS:
        state = f"not installed: {install_line(extra)}" if lacking(extra) else "installed"
        yield f"Extra {extra}", state
    for name in _models(params):
        yield "Model", f"{name}: {_state_of(downloaded(name))}"
    yield "Weights", str(HF_HUB_CACHE)
    yield "Item cache", ItemCache().location
    chosen = devices.choose(params.precision)
    yield "Device", f"{chosen.device} ({devices.name_of(chosen.device)}): {chosen.why_device}"
    yield "Precision", f"{chosen.precision}: {chosen.why_precision}"


def _models(params: Params) -> Iterator[str]:
    """Those that `detect` loads with these settings."""
    if params.count.counter == "local" and params.count.model:
        yield params.count.model
    if not is_plugin(params.propose.backend):
        yield params.propose.model
    if params.learns:
        yield params.learn.model
    if not is_plugin(params.embed.backend):
        yield params.embed.checkpoint or params.embed.model


def _state_of(files: list[Path]) -> str:
    if not files:
        return "not downloaded yet; its first use does that"
    return f"on this machine, {sum(file.stat().st_size for file in files) / 1e6:,.0f} MB"
