"""From what the user named to a list of images, each with a name of its own."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from numpy.typing import NDArray

from skytally.errors import ImageError, InputError
from skytally.imagery.picture import Picture
from skytally.imagery.raster import Raster
from skytally.imagery.reading import PHOTO_SUFFIXES, RASTER_SUFFIXES, open_raster
from skytally.imagery.tiling import tile_size
from skytally.params.scene import SceneParams
from skytally.storage import without_passwords

Input = str | os.PathLike[str] | NDArray[Any]
Inputs = Input | Iterable[Input] | Mapping[str, Input]
Content = Path | str | NDArray[Any]
"""A string is a URL."""

# Not a VRT: in a folder it stands beside its own parts, which would be counted twice.
_SUFFIXES = PHOTO_SUFFIXES + RASTER_SUFFIXES
_URL = re.compile(r"(https?|s3)://", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Source:
    """An image that has not been read yet, or a tile that has. `name` stands for it in outputs."""

    name: str
    content: Content | Picture
    params: SceneParams = field(default_factory=SceneParams)
    page: int | None = None
    """Which of the file's images this is, from 1. `None` if the file holds only one."""

    @property
    def place(self) -> str:
        """What a message should call it."""
        if isinstance(self.content, str):
            return without_passwords(self.content)
        return _printable(str(self.content)) if isinstance(self.content, Path) else self.name

    @cached_property
    def raster(self) -> Raster:
        content = self.content.pixels if isinstance(self.content, Picture) else self.content
        return open_raster(content, self.params)

    @property
    def is_tiled(self) -> bool:
        with suppress(ImageError):  # reading it will say why
            return tile_size(self.raster) is not None
        return False

    def read(self) -> Picture:
        return self.content if isinstance(self.content, Picture) else self.raster.whole()


def find_sources(inputs: Inputs, params: SceneParams | None = None) -> list[Source]:
    """Files go by their names, with as much of the path as tells namesakes apart."""
    if isinstance(inputs, Mapping):
        named = {name: _content(one) for name, one in inputs.items()}
    else:
        several = [inputs] if isinstance(inputs, str | os.PathLike | np.ndarray) else inputs
        named = _named([image for one in several for image in _images_in(_content(one))])
    if not named:
        raise InputError("no images were given; name at least one image or folder")
    return [Source(name, content, params or SceneParams()) for name, content in named.items()]


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _content(one: Input) -> Content:
    is_url = isinstance(one, str) and _URL.match(one)
    return one if isinstance(one, np.ndarray) else str(one) if is_url else Path(one)


def _images_in(content: Content) -> list[Content]:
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


def _named(contents: list[Content]) -> dict[str, Content]:
    unique = {_full_name(content, index): content for index, content in enumerate(contents)}
    namesakes = Counter(os.path.basename(path) for path in unique)
    clashing = [p for p in unique if os.path.isabs(p) and namesakes[os.path.basename(p)] > 1]
    root = os.path.commonpath(clashing) if clashing else ""
    longer = {path: Path(path).relative_to(root).as_posix() for path in clashing}
    return {
        _printable(longer.get(path, os.path.basename(path))): one for path, one in unique.items()
    }


def _full_name(content: Content, index: int) -> str:
    if isinstance(content, str):
        url = urlsplit(content)
        return os.path.normpath(f"/{url.hostname}/{unquote(url.path)}")
    return os.path.abspath(content) if isinstance(content, Path) else f"array-{index}"


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
