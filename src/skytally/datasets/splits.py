"""One part of a data set, such as its validation images."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skytally.datasets.drawings import read_text
from skytally.datasets.folders import folded
from skytally.errors import InputError
from skytally.imagery.formats import is_image_name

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
