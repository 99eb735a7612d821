"""Counts that the user already has: a folder of JSON files, a COCO file, or a mapping."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.core.files import MAX_SMALL_FILE_BYTES, read_json
from skytally.core.labels import Counts, tally
from skytally.datasets.coco import read_coco_labels
from skytally.datasets.names import NameIndex

# An entry is read only when its image comes up, since a folder may cover many others.
_Entry = tuple[str, Callable[[], Counts]]


class GivenCounts:
    """Looks up given counts by image. `images` has the names of all images of the run."""

    def __init__(
        self, given: str | os.PathLike[str] | Mapping[str, Mapping[str, int]], images: Sequence[str]
    ) -> None:
        if isinstance(given, Mapping):
            self.place = "counts"
            self._entries: list[_Entry] = [
                (image, partial(_validated, counts, self.place)) for image, counts in given.items()
            ]
        else:
            path = Path(given)
            self.place = str(path)
            self._entries = (
                _folder_entries(path) if os.path.isdir(path) else _file_entries(path, images)
            )
        self.index = NameIndex((name for name, _ in self._entries), images, self.place)

    def of(self, image: str) -> Counts:
        """Return an image's counts. Raises `ImageError` if they are missing or invalid."""
        _, read = self._entries[self.index.position(image)]
        try:
            return read()
        except InputError as error:
            raise ImageError(str(error)) from error


def _folder_entries(folder: Path) -> list[_Entry]:
    files = sorted(folder.rglob("*.[jJ][sS][oO][nN]"))
    if not files:
        raise InputError(f"{folder}: no counts here; add an <image stem>.json for each image")
    return [(file.relative_to(folder).as_posix(), partial(_read_file, file)) for file in files]


def _file_entries(path: Path, images: Sequence[str]) -> list[_Entry]:
    content = read_json(path)
    if isinstance(content, dict) and "images" in content:
        names, labelled = read_coco_labels(content, path)
        zeros = dict.fromkeys(names, 0)
        return [
            (image, partial(_validated, zeros | Counter(labels), str(path)))
            for image, labels in labelled
        ]
    if isinstance(content, dict) and len(images) == 1:
        return [(images[0], partial(_validated, content, str(path)))]
    raise InputError(
        f"{path}: not a COCO data set, as it has no `images`; "
        "give one, or a folder with an <image stem>.json for each image"
    )


def _read_file(path: Path) -> Counts:
    return _validated(read_json(path, MAX_SMALL_FILE_BYTES), str(path))


def _validated(content: object, place: str) -> Counts:
    try:
        if not isinstance(content, Mapping):
            raise ValueError("this is not an object of labels and counts")
        return tally(content.items())
    except ValueError as error:
        raise InputError(f'{place}: {error}; write counts as in {{"ship": 3}}') from error
