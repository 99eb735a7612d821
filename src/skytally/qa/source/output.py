"""Keeping the output apart from the source, and from whatever else is the user's."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from skytally.datasets.folders import files_under
from skytally.errors import InputError
from skytally.files import prepare_folder
from skytally.qa.folder import QAFolder
from skytally.qa.records import ListedImage
from skytally.qa.rows import read_rows, write_rows
from skytally.qa.source.facts import ImageFacts


def source_files(root: Path, folder: QAFolder) -> list[Path]:
    """All under `root`, less the images of any set that was generated into it."""
    files = files_under(root)
    near = (QAFolder(file.parent.parent) for file in files if file.name == folder.image_list.name)
    generated = {one.images for one in near if one.root != root and one.image_list.exists()}
    files = [file for file in files if file.parent not in generated]
    out, images = folder.home.resolve(), QAFolder(folder.home).images.resolve()
    if out == root.resolve() or any(file.resolve().is_relative_to(images) for file in files):
        raise InputError(
            f"{folder.home}: the output would mix with the source, {root}; "
            "give --out a folder of its own"
        )
    return files


@contextmanager
def waiting_folder(folder: QAFolder) -> Iterator[Path]:
    """For images that have yet to pass the gate. It is hidden, so no listing sees it."""
    prepare_folder(folder.root)
    try:
        with TemporaryDirectory(prefix=".waiting-", dir=folder.root) as waiting:
            yield Path(waiting)
    except OSError as error:
        raise InputError(
            f"{folder.root}: can't be written ({error.strerror}); make room or choose another place"
        ) from error


def publish(
    listed: Sequence[ListedImage], facts: Sequence[ImageFacts], waiting: Path, folder: QAFolder
) -> None:
    """In such an order that, wherever it is stopped, each image of ours is in the list."""
    earlier = _written_earlier(folder)
    for path in (folder.root / image.image for image in listed):
        if os.path.lexists(path) and path not in earlier:
            raise InputError(
                f"{path}: would be overwritten, and is not as an earlier run left it; "
                "move it away, or choose another --out"
            )
    prepare_folder(folder.images)
    for path in earlier:
        path.unlink()
    write_rows(folder.image_list, listed)
    write_rows(folder.labels, facts)
    for image in listed:
        shutil.move(waiting / image.image, folder.root / image.image)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _written_earlier(folder: QAFolder) -> set[Path]:
    """A file that was changed since is the user's."""
    rows = read_rows(folder.image_list, ListedImage) if folder.image_list.exists() else ()
    hashes = {folder.images / Path(row.image).name: row.sha256 for row in rows}
    return {path for path, sha256 in hashes.items() if path.is_file() and sha256_of(path) == sha256}
