"""Batches that shrink when the device runs out of memory."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from skytally.errors import ModelError
from skytally.models.hardware import Hardware
from skytally.models.protocols import Vectors

_BYTES_PER_CROP = 64 << 20

T = TypeVar("T")
R = TypeVar("R")

logger = logging.getLogger(__name__)


def in_batches(run: Callable[[list[T]], R], items: Iterable[T], size: int) -> Iterator[R]:
    """One result for each batch, in order. A size that proved too large is not tried again."""
    remaining, waiting = iter(items), list[T]()
    while waiting := waiting + list(islice(remaining, max(0, size - len(waiting)))):
        batch = waiting[:size]
        try:
            result = run(batch)
        except torch.OutOfMemoryError:
            size = halved(len(batch))
            continue
        waiting = waiting[len(batch) :]
        yield result


def embedded(
    encode: Callable[[list[T]], Tensor], items: Iterable[T], hardware: Hardware
) -> Vectors:
    """A unit vector for each item."""
    size = hardware.batch_size(on_cpu=4, bytes_each=_BYTES_PER_CROP)
    with torch.inference_mode(), hardware.autocast():
        vectors = torch.cat(list(in_batches(encode, items, size)))
    return functional.normalize(vectors.float(), dim=-1).cpu().numpy()


def halved(size: int) -> int:
    """The size to try after this one ran out of memory."""
    if size == 1:
        raise out_of_memory()
    logger.warning("the device ran out of memory, so its batches go from %d to %d", size, size // 2)
    return size // 2


def out_of_memory() -> ModelError:
    return ModelError(
        "the device ran out of memory on a single item; "
        "free some, choose a smaller model, or set SKYTALLY_DEVICE=cpu"
    )
