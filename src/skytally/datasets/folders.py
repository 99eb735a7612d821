"""The files of a data set, in whatever folders it came in, and the image that a label means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NoReturn

from skytally.core.errors import InputError
from skytally.core.results import SOURCE_LIST
from skytally.datasets.drawings import read_text
from skytally.imagery.files import is_image_file, is_image_name

# NWPU numbers its empty scenes from 001, like the labelled ones, and no label means them.
_NEVER_LABELLED = "negative image set"


def files_under(folder: Path) -> list[Path]:
    """In order of name, through links, and less what is hidden."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def outside_results(files: Sequence[Path], root: Path) -> list[Path]:
    """Leave out the subfolders that `detect` wrote, whose exports would pass for labels."""
    results = {file.parent for file in files if file.name == SOURCE_LIST} - {root}
    results = {folder for folder in results if (folder / "objects.json").exists()}
    return [file for file in files if not results or results.isdisjoint(file.parents)]


def is_image(path: Path) -> bool:
    # Label files come in thousands, and are not worth offering to GDAL.
    return path.suffix.lower() != ".txt" and is_image_file(path)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/")).casefold()


def folders_of(path: Path) -> set[str]:
    return {folded(part).replace("_", " ") for part in Path(os.path.abspath(path)).parent.parts}


class ImageFinder:
    """Joins labels to images by stem. Of namesakes, the one nearest to the label file is meant."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem = defaultdict(list)
        for image in images:
            self._by_stem[folded(image.stem)].append(image)

    def has(self, stem: str) -> bool:
        return folded(stem) in self._by_stem

    def find(self, name: str, label_file: Path) -> Path | None:
        """`name` is an image's path as the labels give it, or the label file's own name."""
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
    wanted, actual = PurePosixPath(folded(name)).parts, PurePosixPath(folded(str(image))).parts
    return (
        sum(wanted[-depth:] == actual[-depth:] for depth in range(1, len(wanted) + 1)),
        len(folders_of(image) & folders_of(label_file)),
        # Masks and previews lie in folders of their own, under the names of the images.
        "image" in folded(image.parent.name),
        name.endswith(image.name),
    )


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"{error.filename}: {error.strerror}; name a folder that can be read")


_SPLIT_NAMES = {
    **{"train": "train", "training": "train", "trainval": "trainval"},
    **{"val": "val", "valid": "val", "validation": "val", "test": "test", "testing": "test"},
}


@dataclass(frozen=True)
class Split:
    """The images in a list, or those in a folder or COCO file of some name, or else all."""

    root: Path
    stems: frozenset[str] | None = None
    folder: str | None = None

    def holds(self, stem: str, *files: Path | None) -> bool:
        """`files` are the image and its label file, as far as they exist."""
        if self.stems is not None:
            return folded(stem) in self.stems
        # The folders above the set don't count: /home/test/set is not all test images.
        inside = [Path(os.path.relpath(file, self.root)) for file in files if file]
        names = {part for path in inside for part in path.parent.parts}
        names |= {path.stem for path in inside if path.suffix == ".json" and path.stem != stem}
        return self.folder is None or _usual_name(self.folder) in map(_usual_name, names)


def find_split(name: str | None, root: Path, files: Sequence[Path]) -> Split:
    """`name` is a list of images, the stem of one among `files`, or the name of a folder."""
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


def _usual_name(split: str) -> str:
    return _SPLIT_NAMES.get(folded(split), folded(split))


def stem_of(image: str) -> str:
    """Of an image's name or path, which may lack its suffix."""
    path = Path(folded(image))
    return path.stem if is_image_name(path.name) else path.name


def split_of(file: Path, root: Path) -> str | None:
    """As the nearest of its folders under `root` says: `Val`, `train2017`, `JPEGImages-test`."""
    words = re.findall(r"[a-z]+", folded(os.path.relpath(file.parent, root)))
    return next((_SPLIT_NAMES[word] for word in reversed(words) if word in _SPLIT_NAMES), None)
