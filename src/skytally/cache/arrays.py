"""Named arrays as one file, in NumPy's `.npz` format and with no pickle."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skytally.core.instances import Instances, Rle

Arrays = dict[str, NDArray[Any]]
MAX_BYTES = 1 << 30
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, MemoryError, OverflowError),
    RuntimeError,  # a flag for encryption, or an unknown compression
    *(zlib.error, lzma.LZMAError, OSError),  # from each compression
    *(TokenError, SyntaxError),  # an array's header is parsed before its checksum is known
)


def to_npz(arrays: Mapping[str, ArrayLike]) -> bytes:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_npz(data: bytes) -> Arrays:
    """Raises `ValueError` if the file is damaged, or would unpack to over `MAX_BYTES`."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data)) as stored:
            assert stored.zip is not None
            if sum(member.file_size for member in stored.zip.infolist()) > MAX_BYTES:
                raise ValueError("too large")
            return {name: np.asarray(stored[name]) for name in stored.files}
    except _DAMAGE as error:
        raise ValueError(str(error)) from error


def masks_as_arrays(masks: Instances) -> Arrays:
    runs = " ".join(mask["counts"] for mask in masks.masks).encode("ascii")
    size = masks.masks[0]["size"] if masks else [0, 0]
    return {"runs": np.frombuffer(runs, np.uint8), "size": np.array(size), "scores": masks.scores}


def masks_from_arrays(arrays: Arrays) -> Instances:
    """Take out of `arrays` what `masks_as_arrays` put in."""
    size, runs = arrays.pop("size").tolist(), arrays.pop("runs").tobytes().decode("ascii").split()
    masks = [Rle(size=size, counts=counts) for counts in runs]
    return Instances.from_masks(masks, arrays.pop("scores").tolist())
