"""The check on a model's numbers. NaN fails every comparison, so it would read as nothing found."""

import io

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skytally.cache import Kind
from skytally.core.errors import ImageError


class NotFiniteError(ImageError):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"the {model} gave a value that is not finite; "
            "try --set precision=fp32 or another device, and check the model's files"
        )


def check_finite(values: ArrayLike, model: str) -> None:
    if not np.isfinite(np.asarray(values)).all():
        raise NotFiniteError(model)


def check_vectors(vectors: NDArray[np.float32], model: str) -> None:
    """A vector of zeros has no direction, so its cosines are NaN too."""
    with np.errstate(all="ignore"):
        check_finite(np.log(np.linalg.norm(vectors, axis=-1)), model)


def finite_kind(folder: str, model: str) -> Kind[NDArray[np.float32]]:
    """Cache entries of a model's vectors or rows, which must pass `check_vectors`.

    Storing a bad array raises `NotFiniteError` and writes nothing. One that is in the cache already
    is a miss, like any damaged entry, so a fault that has passed doesn't fail an image for ever.
    """

    def encode(array: NDArray[np.float32]) -> bytes:
        check_vectors(array, model)
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        return buffer.getvalue()

    def decode(data: bytes) -> NDArray[np.float32]:
        try:
            check_vectors(array := np.lib.format.read_array(io.BytesIO(data)), model)
        except NotFiniteError as error:
            raise ValueError(str(error)) from error
        return array

    return Kind(folder, ".npy", encode, decode)
