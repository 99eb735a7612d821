"""Finding a data set's files, the image that each label file means, and the images of a split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NoReturn

from skytally.core.errors import InputError
from skytally.core.results import SOURCE_LIST
from skytally.datasets.annotations import read_text
from skytally.datasets.names import folded
from skytally.imagery.files import is_image_file, is_image_name

# NWPU numbers its empty images from 001, like the labelled ones, and no label means them.
_NEVER_LABELLED = "negative image set"

_SPLIT_NAMES = {
    **{"train": "train", "training": "train", "trainval": "trainval"},
    **{"val": "val", "valid": "val", "validation": "val", "test": "test", "testing": "test"},
}


def files_under(folder: Path) -> list[Path]:
    """List the files at any depth, sorted, following links and skipping hidden ones."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=_raise_unreadable, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def _raise_unreadable(error: OSError) -> NoReturn:
    raise InputError(f"{error.filename}: {error.strerror}; name a folder that can be read")


def without_result_folders(files: Sequence[Path], root: Path) -> list[Path]:
    """Leave out the subfolders that `detect` wrote, whose exports would pass for labels."""
    results = {file.parent for file in files if file.name == SOURCE_LIST} - {root}
    results = {folder for folder in results if (folder / "objects.json").exists()}
    return [file for file in files if not results or results.isdisjoint(file.parents)]


def is_image(path: Path) -> bool:
    # Label files come in thousands, and are not worth offering to GDAL.
    return path.suffix.lower() != ".txt" and is_image_file(path)


def stem_of(image: str) -> str:
    """Return the folded stem of an image's name or path, which may lack its suffix."""
    path = Path(folded(image))
    return path.stem if is_image_name(path.name) else path.name


def folders_of(path: Path) -> set[str]:
    """Return the folded names of all folders above a file."""
    return {folded(part).replace("_", " ") for part in Path(os.path.abspath(path)).parent.parts}


class ImageFinder:
    """Joins labels to images by stem. Of several with one stem, it takes the nearest."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem = defaultdict(list)
        for image in images:
            self._by_stem[folded(image.stem)].append(image)

    def has(self, stem: str) -> bool:
        return folded(stem) in self._by_stem

    def find(self, name: str, label_file: Path) -> Path | None:
        """Return the image for `name`: its path as the labels give it, or the label file's name."""
        wanted = PurePosixPath(folded(name))
        ranked = defaultdict(list)
        for image in self._by_stem.get(wanted.stem) or self._by_stem.get(wanted.name, []):
            folder = folded(image.parent.name).replace("_", " ")
            if folder != _NEVER_LABELLED or folder in str(wanted).replace("_", " "):
                ranked[_nearness(image, name, label_file)].append(image)
        best, *others = ranked[max(ranked)] if ranked else [None]
        if others:
            raise InputError(
                f"{label_file}: {name} could mean {best} or {others[0]}; "
                "import a folder that holds only one of them"
            )
        return best


def _nearness(image: Path, name: str, label_file: Path) -> tuple[int, ...]:
    """Return a sort key that is higher for an image that the label file more likely means."""
    wanted, actual = PurePosixPath(folded(name)).parts, PurePosixPath(folded(str(image))).parts
    return (
        sum(wanted[-depth:] == actual[-depth:] for depth in range(1, len(wanted) + 1)),
        len(folders_of(image) & folders_of(label_file)),
        # Masks and previews lie in folders of their own, under the names of the images.
        "image" in folded(image.parent.name),
        name.endswith(image.name),
    )


@dataclass(frozen=True)
class Split:
    """The images with these `stems`, or under a `folder` or COCO file of that name, or else all."""

    root: Path
    stems: frozenset[str] | None = None
    folder: str | None = None

    def holds(self, stem: str, *files: Path | None) -> bool:
        """Return whether an image is in the split. `files` are it and its label file, if any."""
        if self.stems is not None:
            return folded(stem) in self.stems
        # The folders above the set don't count: /home/test/set is not all test images.
        inside = [Path(os.path.relpath(file, self.root)) for file in files if file]
        names = {part for path in inside for part in path.parent.parts}
        names |= {path.stem for path in inside if path.suffix == ".json" and path.stem != stem}
        return self.folder is None or _canonical_split(self.folder) in map(_canonical_split, names)


def find_split(name: str | None, root: Path, files: Sequence[Path]) -> Split:
    """Resolve `--split`: a list of images, the stem of such a list in `files`, or a folder."""
    if name is None:
        return Split(root)
    lists = [file for file in files if folded(file.name) == f"{folded(name)}.txt"]
    # VOC has lists of the same names for its other tasks.
    lists = [file for file in lists if folded(file.parent.name) == "main"] or lists
    if os.path.isfile(name):
        lists = [Path(name)]
    if len(lists) > 1:
        raise InputError(f"--split {name} could mean {lists[0]} or {lists[1]}; give its path")
    if lists:
        lines = read_text(lists[0]).splitlines()
        return Split(root, stems=frozenset(stem_of(line) for line in lines if line.strip()))
    return Split(root, folder=folded(name).strip("/"))


def split_of(file: Path, root: Path) -> str | None:
    """Return the split that the nearest folder names: `Val`, `train2017`, `JPEGImages-test`."""
    words = re.findall(r"[a-z]+", folded(os.path.relpath(file.parent, root)))
    return next((_SPLIT_NAMES[word] for word in reversed(words) if word in _SPLIT_NAMES), None)


def _canonical_split(split: str) -> str:
    return _SPLIT_NAMES.get(folded(split), folded(split))
