"""The device and the precision that this machine offers, and the reasons for them."""

import logging
import os
import shutil
import warnings
from typing import Literal, NamedTuple

import torch

from skytally.core.errors import InputError
from skytally.params import Precision

logger = logging.getLogger(__name__)

_OTHER_TORCH = "install the build that pytorch.org/get-started names for it"


class Choice(NamedTuple):
    device: str
    precision: Precision
    why_device: str
    why_precision: str


def choose(precision: Literal["auto"] | Precision) -> Choice:
    """Take `SKYTALLY_DEVICE`, or else an NVIDIA GPU that works. `auto` is its fastest precision.

    Any precision works on any machine, since another machine of the run may have chosen it.
    """
    device, why_device = _device(precision)
    fastest = _fastest_precision(device) if precision == "auto" else (precision, "as it is set")
    return Choice(device, fastest[0], why_device, fastest[1])


def _device(precision: str) -> tuple[str, str]:
    asked = os.environ.get("SKYTALLY_DEVICE", "").strip().lower()
    if asked == "cpu":  # even asking for a GPU loads its driver
        return asked, "SKYTALLY_DEVICE names it"
    usable, fault = ["cpu"], _driver_fault()
    if not fault and torch.cuda.is_available():
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        fault = _kernel_fault(asked if asked in gpus else gpus[0]) if gpus else None
        usable += [] if fault else ["cuda", *gpus]
    if torch.backends.mps.is_available():
        usable.append("mps")
    if asked in usable:
        return asked, "SKYTALLY_DEVICE names it"
    if asked not in ("", "auto"):
        cause = f". The GPU can't be used: {fault}" if fault else ""
        raise InputError(
            f"SKYTALLY_DEVICE is {asked!r}; this machine has {', '.join(usable)}{cause}"
        )
    if fault:
        return "cpu", f"the GPU can't be used: {fault}"
    if "cuda" not in usable:
        apple = "Apple's GPU is used only with SKYTALLY_DEVICE=mps"
        return "cpu", apple if "mps" in usable else "no GPU was found"
    if precision == "int8":
        logger.warning("int8 runs on the CPU; to use the GPU, set precision to bf16 or fp32")
        return "cpu", "int8 is quick only there"
    return "cuda", "it is a GPU that works"


def _driver_fault() -> str | None:
    """Why an NVIDIA GPU that is there can't be used, and the remedy."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        is_available = torch.cuda.is_available()
    if is_available or shutil.which("nvidia-smi") is None:
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA; {_OTHER_TORCH}"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible} hides it; unset that"
    said = _first_sentence(caught[0].message) if caught else "CUDA finds no device"
    return f"{said}; update NVIDIA's driver for CUDA {torch.version.cuda}, or {_OTHER_TORCH}"


def _kernel_fault(device: str) -> str | None:
    """torch calls a GPU available even if it is too old or too new for this build's kernels."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        remedy = _OTHER_TORCH if "kernel image" in str(error) else "see what `nvidia-smi` shows"
        return f"{_first_sentence(error)}; {remedy}"
    return None


def _first_sentence(said: object) -> str:
    return str(said).strip().partition("\n")[0].partition(". ")[0]


def _fastest_precision(device: str) -> tuple[Precision, str]:
    if device == "mps":
        return "fp32", "every Mac has it"
    if device != "cpu":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16", "the GPU computes in it"
        return "fp32", "the GPU has no bf16"
    if processor_has("avx512_bf16"):
        return "bf16", "the processor has AVX-512 with bf16"
    if processor_has("avx2"):
        return "int8", "the processor has AVX2 but no bf16"
    return "fp32", "the processor has neither AVX2 nor AVX-512"


def processor_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions))


def name_of(device: str) -> str:
    if device == "cpu":
        return str(torch.cpu.get_capabilities().get("cpu_name", "the processor"))
    return "Apple's GPU" if device == "mps" else torch.cuda.get_device_name(device)
