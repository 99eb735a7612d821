"""The item cache: one file per model call, named by a hash of all that decides its result."""

import hashlib
import io
import json
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import fsspec
import numpy as np
import platformdirs
from numpy.typing import NDArray
from pydantic import TypeAdapter

from skytally.errors import InputError

FORMAT_VERSION = 1

T = TypeVar("T")


class Kind(NamedTuple, Generic[T]):
    """A kind of entry. `decode` raises `ValueError` or `EOFError` on a damaged one."""

    folder: str
    suffix: str
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]


def json_kind(folder: str, shape: type[T]) -> Kind[T]:
    adapter = TypeAdapter(shape)
    return Kind(folder, ".json", adapter.dump_json, adapter.validate_json)


def array_kind(folder: str) -> Kind[NDArray[np.float32]]:
    def encode(array: NDArray[np.float32]) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    return Kind(folder, ".npy", encode, lambda data: np.lib.format.read_array(io.BytesIO(data)))


def digest(*parts: object) -> str:
    """A hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class ItemCache:
    """Entries in a folder or at any fsspec URL: by default, where `SKYTALLY_CACHE` says."""

    def __init__(self, location: str | None = None) -> None:
        location = location or os.environ.get("SKYTALLY_CACHE")
        try:
            self._files, root = fsspec.url_to_fs(
                location or platformdirs.user_cache_dir("skytally")
            )
        except (ImportError, ValueError) as error:
            raise InputError(f"SKYTALLY_CACHE can't be opened: {error}") from error
        self._root = f"{root}/v{FORMAT_VERSION}"

    def fetch(self, kind: Kind[T], key: str, compute: Callable[[], T]) -> T:
        """The stored value, or else a fresh one, which is stored."""
        if (value := self.look_up(kind, key)) is None:
            self.store(kind, key, value := compute())
        return value

    def look_up(self, kind: Kind[T], key: str) -> T | None:
        """A damaged entry is a miss. A miss makes ready for `store`."""
        path = self._path(kind, key)
        try:
            with suppress(FileNotFoundError, ValueError, EOFError):
                return kind.decode(self._files.cat_file(path))
            # Before the model call, so that an unusable cache costs nothing.
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
        except OSError as error:
            raise self._unusable(error) from error
        return None

    def store(self, kind: Kind[T], key: str, value: T) -> None:
        """For a key that `look_up` missed."""
        path = self._path(kind, key)
        partial = f"{path}.{uuid.uuid4().hex}.partial"
        try:
            self._files.pipe_file(partial, kind.encode(value))
            self._files.mv(partial, path)
        except OSError as error:
            with suppress(OSError):
                self._files.rm_file(partial)
            raise self._unusable(error) from error

    def _path(self, kind: Kind[T], key: str) -> str:
        return f"{self._root}/{kind.folder}/{key[:2]}/{key}{kind.suffix}"

    def _unusable(self, error: OSError) -> InputError:
        return InputError(
            f"{self._root}: the cache can't be used ({error.strerror or error}); "
            "make room, or set SKYTALLY_CACHE to another place"
        )
