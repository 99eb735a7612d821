"""The device and the precision that models run with, and batches that fit in its memory."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Self, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from skytally.core.errors import ModelError, is_out_of_memory
from skytally.models import devices
from skytally.models.protocols import Vectors
from skytally.params import Precision

logger = logging.getLogger(__name__)

_MAX_GPU_BATCH = 256
_BYTES_PER_CROP = 64 << 20

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: Precision

    @classmethod
    def choose(cls, precision: Literal["auto"] | Precision) -> Self:
        chosen = devices.choose(precision)
        return cls(chosen.device, chosen.precision)

    @property
    def float_precision(self) -> Precision:
        """The precision of every model but SigLIP, which alone has an int8 form."""
        return "fp32" if self.precision == "int8" else self.precision

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> torch.autocast:
        """Run matrix products in the chosen precision, and leave sums and norms in fp32."""
        kind = torch.device(self.device).type
        return torch.autocast(kind, torch.bfloat16, enabled=self.precision == "bf16")

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed this device's generator within the block. torch's defaults would start every GPU."""
        device = torch.device(self.device)
        gpus = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(devices=gpus, device_type=device.type if gpus else "cuda"):
            torch.default_generator.manual_seed(seed)
            if device.type == "mps":
                torch.mps.manual_seed(seed)
            elif gpus:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            yield

    def batch_size(self, on_cpu: int, bytes_each: int) -> int:
        """On a CPU, what stays in cache. On a GPU, what fits in half of the free memory."""
        if self.device == "cpu":
            return on_cpu
        if self.device == "mps":
            free = torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
        else:
            free, _ = torch.cuda.mem_get_info(self.device)
        return max(1, min(_MAX_GPU_BATCH, free // 2 // bytes_each))


def in_batches(run: Callable[[list[T]], R], items: Iterable[T], size: int) -> Iterator[R]:
    """Yield `run`'s result for each batch, halving the size for good if memory runs out."""
    remaining, waiting = iter(items), list[T]()
    while waiting := waiting + list(islice(remaining, max(0, size - len(waiting)))):
        batch = waiting[:size]
        try:
            result = run(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            size = halved(len(batch))
            continue
        waiting = waiting[len(batch) :]
        yield result


def embed_in_batches(
    encode: Callable[[list[T]], Tensor], items: Iterable[T], hardware: Hardware
) -> Vectors:
    """Return a unit vector for each item."""
    size = hardware.batch_size(on_cpu=4, bytes_each=_BYTES_PER_CROP)
    with torch.inference_mode(), hardware.autocast():
        vectors = torch.cat(list(in_batches(encode, items, size)))
    return functional.normalize(vectors.float(), dim=-1).cpu().numpy()


def halved(size: int) -> int:
    """Return the batch size to try after running out of memory."""
    if size == 1:
        raise _out_of_memory()
    logger.warning("the device ran out of memory, so its batches go from %d to %d", size, size // 2)
    return size // 2


@contextmanager
def fitting_in_memory() -> Iterator[None]:
    """For work that can't be split."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise _out_of_memory() from None


def _out_of_memory() -> ModelError:
    return ModelError(
        "the device ran out of memory on a single item; "
        "free some, choose a smaller model, or on a GPU set SKYTALLY_DEVICE=cpu"
    )
