"""A folder that is ours alone, and is replaced as a whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skytally.errors import ImageError, InputError
from skytally.files import prepare_folder
from skytally.storage import storage_errors

_MANIFEST = ".skytally-export"


def refuse_if_theirs(folder: Path) -> None:
    """What a person or a trainer has added or changed there must not be lost."""
    if not os.path.lexists(folder):
        return
    manifest = folder / _MANIFEST
    written = manifest.read_text(encoding="utf-8").splitlines() if manifest.is_file() else []
    if not folder.is_dir() or not set(_listing(folder)) <= set(written):
        raise InputError(f"{folder}: has files that are not SkyTally's; move it, or change --out")


@contextmanager
def refilled(folder: Path) -> Iterator[Path]:
    refuse_if_theirs(folder)
    prepare_folder(new := folder.with_name(f".{uuid.uuid4().hex}.partial"))
    try:
        with storage_errors(folder, "can't be written", "make room or choose another place"):
            yield new
            (new / _MANIFEST).write_text("\n".join(_listing(new)), encoding="utf-8")
            shutil.rmtree(folder, ignore_errors=True)
            new.rename(folder)
    except ImageError as error:
        raise InputError(f"{folder}: not written, since an image {error}") from error
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _listing(folder: Path) -> list[str]:
    files = (
        path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != _MANIFEST
    )
    return [f"{path.stat().st_size} {path.relative_to(folder).as_posix()!a}" for path in files]
