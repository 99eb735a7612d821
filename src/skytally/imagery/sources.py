"""From what the user named to a list of images, each with a name of its own."""

import datetime
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import ImageError, InputError
from skytally.core.picture import Picture
from skytally.core.redaction import URL_START
from skytally.imagery.files import count_pages, is_image_file, is_left_out, open_raster
from skytally.imagery.files import is_image_name as is_image_name
from skytally.imagery.locations import checked_url, public_url, url_path, url_tags
from skytally.imagery.open_datasets import Dataset, file_of, why_unreadable
from skytally.imagery.raster import Raster
from skytally.imagery.views import tile_size
from skytally.params.recognition import SceneParams

Input = str | os.PathLike[str] | NDArray[Any] | Dataset
Inputs = Input | Iterable[Input] | Mapping[str, Input]
Content = Path | str | NDArray[Any] | Dataset
"""A string is a URL."""

_PAGE_NAME = re.compile(r"(.+)#([1-9]\d*)", re.DOTALL)
_MOST_NAMED = 8

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Source:
    """An input image that has not been read yet. `name` stands for it in outputs."""

    name: str
    content: "Content | Picture | Raster | tuple[Source, ...]"
    """Several sources are the sheets of a mosaic."""
    params: SceneParams = field(default_factory=SceneParams)
    page: int | None = None
    """Which of the file's images this is, from 1. `None` if the file holds only one."""
    date: datetime.date | None = None
    """Set where a place is watched over time. Rasters of two dates are never one scene."""
    dataset: Dataset | None = None
    """The file that is `content`, as the caller holds it open. It is what is read."""

    @property
    def place(self) -> str:
        """The file's path, or its URL with no password or query. A file's pages share it."""
        if isinstance(self.content, str):
            return public_url(self.content)
        return _printable(str(self.content)) if isinstance(self.content, Path) else self.name

    @cached_property
    def raster(self) -> Raster:
        if isinstance(self.content, Raster):
            return self.content
        if isinstance(self.content, tuple):
            from skytally.imagery.mosaic import Mosaic  # GDAL and PROJ are slow to import

            return Mosaic({sheet.name: sheet.raster for sheet in self.content}, self.params)
        content = self.content.pixels if isinstance(self.content, Picture) else self.content
        if isinstance(content, Dataset):
            return self._open_dataset(content, None)
        if self.dataset is not None and isinstance(content, Path | str):
            return self._open_dataset(self.dataset, content)
        return open_raster(content, self.params, self.page)

    def _open_dataset(self, dataset: Dataset, file: Path | str | None) -> Raster:
        from skytally.imagery.gdal import DatasetRaster

        return DatasetRaster(dataset, self.name, file, self.params)

    @property
    def is_tiled(self) -> bool:
        with suppress(ImageError):  # reading it will say why
            return tile_size(self.raster) is not None
        return False

    @property
    def is_georeferenced(self) -> bool:
        with suppress(ImageError):  # reading it will say why
            return self.raster.georeference is not None
        return False

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the open raster, which can't be pickled. Another process opens its own."""
        return {name: value for name, value in vars(self).items() if name != "raster"}

    def read(self) -> Picture:
        return self.content if isinstance(self.content, Picture) else self.raster.whole()


def find_sources(inputs: Inputs, params: SceneParams | None = None) -> list[Source]:
    """List the inputs' images, named by their files and as much of the path as tells them apart.

    A file's first page has the file's name, and the later ones are `NAME#2`, `NAME#3` and so on.
    In a mapping, such a name stands for that page alone.
    """
    if isinstance(inputs, Mapping):
        named = {name: _content(given) for name, given in inputs.items()}
    else:
        several = (
            [inputs] if isinstance(inputs, str | os.PathLike | np.ndarray | Dataset) else inputs
        )
        named = _named(_images_in([_content(given) for given in several]))
    if not named:
        raise InputError("no images were given; name at least one image or folder")
    sources: dict[str, Source] = {}
    for name, content in named.items():
        for source in _pages(name, content, params or SceneParams()):
            earlier = sources.setdefault(source.name, source)
            if (earlier.place, earlier.page) != (source.place, source.page):
                raise InputError(
                    f"{earlier.place} and {source.place} both give an image the name "
                    f"{source.name}; rename one"
                )
    return list(sources.values())


def source_in(
    folder: Path, name: str, params: SceneParams, date: datetime.date | None = None
) -> Source:
    """The image or page to which `find_sources(folder)` gives this name. Nothing is opened."""
    if (paged := _PAGE_NAME.fullmatch(name)) and not os.path.lexists(folder / name):
        return Source(name, folder / paged[1], params, int(paged[2]), date)
    return Source(name, folder / name, params, date=date)


def _pages(name: str, content: Content, params: SceneParams) -> list[Source]:
    if isinstance(content, Dataset):
        if cause := why_unreadable(content):
            raise InputError(f"{name}: {cause}")
        file = file_of(content)
        return [
            Source(name, file, params, dataset=content) if file else Source(name, content, params)
        ]
    if isinstance(content, np.ndarray) or (count := count_pages(content)) == 1:
        return [Source(name, content, params)]
    is_own_name = isinstance(content, Path) and os.path.basename(name) == content.name
    if (paged := _PAGE_NAME.fullmatch(name)) and not is_own_name:
        return [Source(name, content, params, int(paged[2]))]
    return [
        Source(f"{name}#{page}" if page > 1 else name, content, params, page)
        for page in range(1, count + 1)
    ]


def _content(given: Input) -> Content:
    if isinstance(given, np.ndarray | Dataset):
        return given
    if os.path.lexists(text := os.fspath(given)):
        return Path(text)
    if URL_START.search(text):
        return checked_url(text)
    if "?" in text:  # a URL without its scheme, whose query must not become an image's name
        raise InputError(
            f"{text.partition('?')[0]}: no such file; check the path, or begin a URL with https://"
        )
    return Path(text)


def _images_in(contents: list[Content]) -> list[Content]:
    """The contents, with each folder replaced by its images."""
    paths = {os.path.abspath(content) for content in contents if isinstance(content, Path)}
    images: list[Content] = []
    for content in contents:
        is_folder = isinstance(content, Path) and os.path.isdir(content)
        images += _listed(Path(str(content)), paths) if is_folder else [content]
    return images


def _listed(folder: Path, also_given: set[str]) -> list[Path]:
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; check the folder") from error
    images = [path for path in entries if is_image_file(path)]
    left_out = [
        _printable(path.name) + "/" * os.path.isdir(path)
        for path in entries
        if is_left_out(path) and os.path.abspath(path) not in also_given
    ]
    names = ", ".join(left_out[:_MOST_NAMED])
    if len(left_out) > _MOST_NAMED:
        names += f" and {len(left_out) - _MOST_NAMED} more"
    if not images:
        remedy = f"name {names} to search those" if left_out else "name a folder that has some"
        raise InputError(
            f"{folder}: no images in this folder, and subfolders and VRTs are left out; {remedy}"
        )
    if left_out:
        logger.warning("%s: left out %s; name them to search them", folder, names)
    return images


def _named(contents: list[Content]) -> dict[str, Content]:
    """Name each image by its file, with as much of the path as tells it from its namesakes."""
    unique = _by_full_name(contents)
    namesakes = Counter(os.path.basename(path) for path in unique)
    clashing = [p for p in unique if os.path.isabs(p) and namesakes[os.path.basename(p)] > 1]
    root = os.path.commonpath(clashing) if clashing else ""
    longer = {path: Path(path).relative_to(root).as_posix() for path in clashing}
    return {
        _printable(longer.get(path, os.path.basename(path))): content
        for path, content in unique.items()
    }


def _by_full_name(contents: list[Content]) -> dict[str, Content]:
    """Drop repeats. URLs that share a host and a path get a tag before their suffix."""
    by_path: defaultdict[str, dict[str, Content]] = defaultdict(dict)
    places = [file_of(c) if isinstance(c, Dataset) else c for c in contents]
    keys = [_path_and_key(place) if isinstance(place, Path | str) else None for place in places]
    times = Counter(keys)
    for index, (content, key) in enumerate(zip(contents, keys, strict=True)):
        # An open data set is no repeat of its file, from which it can differ.
        if isinstance(content, Dataset) and (key is None or times[key] > 1):
            key = (f"dataset-{index}",) * 2
        path, full = key or (f"array-{index}",) * 2
        by_path[path][full] = content
    unique: dict[str, Content] = {}
    for path, sharing in by_path.items():
        stem, suffix = os.path.splitext(path)
        tags = [f"-{tag}" for tag in url_tags([*sharing])] if len(sharing) > 1 else [""]
        unique |= zip((stem + tag + suffix for tag in tags), sharing.values(), strict=True)
    return unique


def _path_and_key(place: Path | str) -> tuple[str, str]:
    if isinstance(place, str):
        return url_path(place), f"{public_url(place)}?{urlsplit(place).query}"
    return (os.path.abspath(place),) * 2


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
