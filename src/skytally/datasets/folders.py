"""The files of a data set, in whatever folders it came in, and the image that a label means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NoReturn

from skytally.datasets.source_list import SOURCE_LIST
from skytally.errors import InputError
from skytally.imagery.formats import is_image_file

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
