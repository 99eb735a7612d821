"""Counts that the user already has: a folder of JSON files, a COCO file, or a mapping."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.core.files import MAX_SMALL_FILE_BYTES, read_json
from skytally.core.labels import Counts, tally
from skytally.datasets.coco import read_coco_counts
from skytally.datasets.names import NameIndex


class GivenCounts:
    """Looks up given counts by image. `images` has the names of all images of the run."""

    def __init__(
        self, given: str | os.PathLike[str] | Mapping[str, Mapping[str, int]], images: Sequence[str]
    ) -> None:
        self._entries: Sequence[tuple[str, object]]
        self.place = "counts" if isinstance(given, Mapping) else str(Path(given))
        self._is_folder = not isinstance(given, Mapping) and os.path.isdir(self.place)
        if isinstance(given, Mapping):
            self._entries = list(given.items())
        elif self._is_folder:
            self._entries = _folder_entries(Path(given))
        else:
            self._entries = _file_entries(Path(given), images)
        self.index = NameIndex((name for name, _ in self._entries), images, self.place)

    def of(self, image: str) -> Counts:
        """Return an image's counts. Raises `ImageError` if they are missing or invalid."""
        _, entry = self._entries[self.index.position(image)]
        try:
            # A file is read only when its image comes up, since a folder may cover many others.
            if self._is_folder and isinstance(entry, Path):
                return _validated(read_json(entry, MAX_SMALL_FILE_BYTES), str(entry))
            return _validated(entry, self.place)
        except InputError as error:
            raise ImageError(str(error)) from error


def _folder_entries(folder: Path) -> list[tuple[str, Path]]:
    files = sorted(folder.rglob("*.[jJ][sS][oO][nN]"))
    if not files:
        raise InputError(f"{folder}: no counts here; add an <image stem>.json for each image")
    return [(file.relative_to(folder).as_posix(), file) for file in files]


def _file_entries(path: Path, images: Sequence[str]) -> Sequence[tuple[str, object]]:
    content = read_json(path)
    if isinstance(content, dict) and "images" in content:
        return read_coco_counts(content, path)
    if isinstance(content, dict) and len(images) == 1:
        return [(images[0], content)]
    raise InputError(
        f"{path}: not a COCO data set, as it has no `images`; "
        "give one, or a folder with an <image stem>.json for each image"
    )


def _validated(content: object, place: str) -> Counts:
    try:
        if not isinstance(content, Mapping):
            raise ValueError("this is not an object of labels and counts")
        return tally(content.items())
    except ValueError as error:
        raise InputError(f'{place}: {error}; write counts as in {{"ship": 3}}') from error
