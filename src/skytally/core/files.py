"""Reading users' JSON and YAML, and writing results so that no file is ever left half done."""

import io
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from skytally.core.errors import InputError, StorageError
from skytally.core.writing import finish_cut_off_writes

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SMALL_FILE_BYTES = 1 << 20
MAX_DATA_FILE_BYTES = 1 << 30


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a user's file of at most `limit` bytes. Raises `InputError`."""
    finish_cut_off_writes(path.parent)
    try:
        if path.stat().st_size > limit:
            raise InputError(
                f"{path}: larger than the limit of {limit >> 20} MiB; split or trim it"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error


def read_json(path: Path, limit: int = MAX_DATA_FILE_BYTES) -> Any:
    try:
        return parse_json(read_bytes(path, limit))
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}); correct the file") from error


def parse_json(text: str | bytes) -> Any:
    """Parse JSON. Raises `ValueError`, also for a key that is repeated with another value."""
    try:
        return json.loads(text, object_pairs_hook=_without_conflicts)
    except RecursionError as error:
        raise ValueError(str(error)) from error


def read_yaml(path: Path) -> Any:
    try:
        return parse_yaml(read_bytes(path, MAX_SMALL_FILE_BYTES))
    except ValueError as error:
        raise InputError(f"{path}: not valid YAML ({error}); correct the file") from error


def read_packaged_yaml(name: str) -> Any:
    return parse_yaml((resources.files("skytally") / name).read_bytes())


def parse_yaml(text: str | bytes) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error)
        raise ValueError(f"line {mark.line + 1}: {problem}" if mark else problem) from error


def describe_invalid(error: ValidationError) -> str:
    """Describe pydantic's first error, with its place."""
    first = error.errors()[0]
    cause = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    place = ".".join(str(part) for part in first["loc"])
    return f"{place}: {cause}" if place else cause


@contextmanager
def replacing(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` once the block succeeds."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial{suffix}")
    prepare_folder(path.parent)
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise StorageError(
            f"{path}: can't be written ({error.strerror}); make room or choose another place"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def project_root() -> Path:
    """The real project, also when an experiment or a flow runs in a copy."""
    return Path(os.environ.get("SKYTALLY_PROJECT") or os.environ.get("DVC_ROOT", ".")).resolve()


def runs_folder() -> Path:
    """What DVC must not own."""
    return (project_root() / "runs").resolve()


def write_jpeg(image: "Image", path: Path, **options: int) -> None:
    """Encode in memory first, since Pillow's own writing misses a full disk's short write."""
    image.save(buffer := io.BytesIO(), "JPEG", **options)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getvalue())


def stamp_of(path: Path) -> tuple[int, int, int] | None:
    """What changes when a file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: can't be used as a folder ({error.strerror}); choose another place"
        ) from error


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if merged.setdefault(key, value) is not value and merged[key] != value:
            raise ValueError(f"{key!r} stands twice, with different values")
    return merged
