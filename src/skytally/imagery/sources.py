"""From what the user named to a list of images, each with a name of its own."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytally.errors import InputError
from skytally.imagery.reading import PHOTO_SUFFIXES, RASTER_SUFFIXES, Picture, read_picture

Input = str | os.PathLike[str] | NDArray[Any]
Inputs = Input | Iterable[Input] | Mapping[str, Input]

_SUFFIXES = PHOTO_SUFFIXES + RASTER_SUFFIXES
_SIDECAR_SUFFIXES = (".aux.xml", ".msk", ".ovr", ".prj", ".wld", ".tfw", ".jgw", ".pgw", ".j2w")


@dataclass(frozen=True, eq=False)
class Source:
    """An image that has not been read yet. `name` stands for it in every output."""

    name: str
    content: Path | NDArray[Any]

    @property
    def place(self) -> str:
        """What a message should call it."""
        return _printable(str(self.content)) if isinstance(self.content, Path) else self.name

    def read(self) -> Picture:
        return read_picture(self.content)


def find_sources(inputs: Inputs) -> list[Source]:
    """Files go by their names, with as much of the path as tells namesakes apart."""
    if isinstance(inputs, Mapping):
        sources = [Source(name, _content(one)) for name, one in inputs.items()]
    else:
        several = [inputs] if isinstance(inputs, str | os.PathLike | np.ndarray) else inputs
        sources = _named([image for one in several for image in _images_in(_content(one))])
    if not sources:
        raise InputError("no images were given; name at least one image or folder")
    return sources


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_sidecar_name(name: str) -> bool:
    """Of a file that GDAL reads beside an image, such as its world file."""
    return name.lower().endswith(_SIDECAR_SUFFIXES)


def sidecars_of(image: Path) -> list[Path]:
    names = [f"{start}{end}" for start in (image.name, image.stem) for end in _SIDECAR_SUFFIXES]
    return [path for name in names if (path := image.with_name(name)).is_file()]


def _content(one: Input) -> Path | NDArray[Any]:
    return one if isinstance(one, np.ndarray) else Path(one)


def _images_in(content: Path | NDArray[Any]) -> list[Path | NDArray[Any]]:
    if not isinstance(content, Path) or not os.path.isdir(content):
        return [content]
    try:
        entries = sorted(path for path in content.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{content}: {error.strerror}; check the folder") from error
    images = [path for path in entries if is_image_name(path.name) and not path.is_dir()]
    if not images:
        raise InputError(
            f"{content}: no images in this folder, and its subfolders are not searched; "
            f"name a folder that has {', '.join(_SUFFIXES)} files"
        )
    return list(images)


def _named(contents: list[Path | NDArray[Any]]) -> list[Source]:
    unique = {
        os.path.abspath(content) if isinstance(content, Path) else f"array-{index}": content
        for index, content in enumerate(contents)
    }
    namesakes = Counter(os.path.basename(path) for path in unique)
    clashing = [p for p in unique if os.path.isabs(p) and namesakes[os.path.basename(p)] > 1]
    root = os.path.commonpath(clashing) if clashing else ""
    longer = {path: Path(path).relative_to(root).as_posix() for path in clashing}
    return [
        Source(_printable(longer.get(path, os.path.basename(path))), content)
        for path, content in unique.items()
    ]


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
