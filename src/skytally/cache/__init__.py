"""The item cache: one file per model call, named by a hash of all that decides its result."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import fsspec
import platformdirs
from pydantic import TypeAdapter

from skytally.core.errors import ImageError, InputError
from skytally.core.redaction import URL_START
from skytally.core.storage import storage_errors
from skytally.core.usage import note_usage

FORMAT_VERSION = 1
_WRITE_CHECK = "write-check"
_SOURCE_ROOT = Path(__file__).parents[2]

T = TypeVar("T")


class Kind(NamedTuple, Generic[T]):
    """A kind of entry. `decode` raises `ValueError` or `EOFError` on a damaged one."""

    folder: str
    suffix: str
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]

    def entry(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}{self.suffix}"


def json_kind(folder: str, shape: type[T]) -> Kind[T]:
    adapter = TypeAdapter(shape)
    return Kind(folder, ".json", adapter.dump_json, adapter.validate_json)


def digest(*parts: object) -> str:
    """A hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@cache
def code_digest(*module_names: str) -> str:
    """Hash the source of SkyTally's named modules, for the key of a value that they compute.

    A package's name stands for all of its modules. Nothing is imported, and neither line endings
    nor the place of installation count.
    """
    sources = {}
    for name in module_names:
        path = _SOURCE_ROOT.joinpath(*name.split("."))
        for file in path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]:
            sources[file.relative_to(_SOURCE_ROOT).as_posix()] = file.read_text(encoding="utf-8")
    return digest(sources)


class ItemCache:
    """Entries in a folder or at any fsspec URL: by default, where `SKYTALLY_CACHE` says."""

    computes = True
    room_for_features = 0
    """How many more views' features are known to fit within their limit."""

    def __init__(self, location: str | None = None) -> None:
        location = location or os.environ.get("SKYTALLY_CACHE")
        location = location or platformdirs.user_cache_dir("skytally")
        if URL_START.match(location) and "://" not in location:
            raise InputError(f"SKYTALLY_CACHE is {location}; write a URL as in s3://bucket/folder")
        try:
            self.files, root = fsspec.url_to_fs(location)
        except (ImportError, ValueError) as error:
            raise InputError(f"SKYTALLY_CACHE can't be opened: {error}") from None
        self.location: str = location if "://" in location else root
        """The location as a URL or an absolute path."""
        self.root = f"{root}/v{FORMAT_VERSION}"
        # A layer such as `simplecache::` has the store behind it.
        self._in_bucket = bool(getattr(self.files, "fs", self.files).async_impl)
        self._is_writable = False

    def fetch(self, kind: Kind[T], key: str, compute: Callable[[], T]) -> T:
        """Return the stored value, or else compute and store it."""
        if (value := self.look_up(kind, key)) is None:
            self.prepare(kind, key)
            self.store(kind, key, value := compute())
        return value

    def look_up(self, kind: Kind[T], key: str) -> T | None:
        """Return the stored value, or `None` if it is missing or damaged."""
        data = self.read(kind.entry(key))
        with suppress(ValueError, EOFError):
            return None if data is None else kind.decode(data)
        return None

    def prepare(self, kind: Kind[T], key: str) -> None:
        """Check that the entry can be written, so that an unusable cache costs no model call."""
        if not self._in_bucket:
            with self.errors():
                self._make_folder_of(kind.entry(key))
        elif not self._is_writable:
            # Not `makedirs`, which creates a bucket whose name is mistyped.
            self.write(_WRITE_CHECK, b"")
            self._is_writable = True

    def store(self, kind: Kind[T], key: str, value: T) -> None:
        self.write(kind.entry(key), kind.encode(value))
        note_usage(kind.folder)

    def read(self, entry: str) -> bytes | None:
        with self.errors(), suppress(FileNotFoundError):
            return bytes(self.files.cat_file(f"{self.root}/{entry}"))
        return None

    def write(self, entry: str, data: bytes) -> None:
        path = f"{self.root}/{entry}"
        with self.errors():
            if self._in_bucket:  # which shows an object whole or not at all
                try:
                    self.files.pipe_file(path, data)
                except FileNotFoundError:
                    raise InputError(
                        f"{self.location}: the bucket does not exist; "
                        "correct SKYTALLY_CACHE, or create the bucket"
                    ) from None
                return
            self._make_folder_of(entry)
            partial = f"{path}.{uuid.uuid4().hex}.partial"
            try:
                self.files.pipe_file(partial, data)
                self.files.mv(partial, path)
            finally:
                with suppress(OSError):
                    self.files.rm_file(partial)

    def errors(self) -> AbstractContextManager[None]:
        remedy = "make room or reach it, or set SKYTALLY_CACHE to another place"
        return storage_errors(self.location, "the cache can't be used", remedy)

    def _make_folder_of(self, entry: str) -> None:
        self.files.makedirs(f"{self.root}/{entry.rpartition('/')[0]}", exist_ok=True)


class DryCache(ItemCache):
    """A dry run's cache: it records hits and misses, and a miss fails with no model call."""

    computes = False

    def __init__(self, location: str | None = None) -> None:
        super().__init__(location)
        self.found, self.missed = set[str](), set[str]()

    def look_up(self, kind: Kind[T], key: str) -> T | None:
        value = super().look_up(kind, key)
        (self.missed if value is None else self.found).add(kind.entry(key))
        return value

    def prepare(self, kind: Kind[T], key: str) -> None:
        raise ImageError("not in the cache")
