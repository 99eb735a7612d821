"""`sources.json`: where a result's images are, from the result's own folder."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from skytally.errors import ImageError, InputError
from skytally.files import read_json, replacing
from skytally.imagery.sources import Inputs, Source, find_sources
from skytally.results import Result

SOURCE_LIST = "sources.json"


class _Listed(BaseModel):
    format_version: Literal[1]
    images: dict[str, str]


def write_source_list(sources: Sequence[Source], folder: Path) -> None:
    """An array has no place. A URL loses its query, which may be a key."""
    places = {
        source.name: os.path.relpath(source.content.resolve(), folder.resolve())
        if isinstance(source.content, Path)
        else source.place
        for source in sources
        if isinstance(source.content, Path | str)
    }
    with replacing(folder / SOURCE_LIST) as partial:
        text = json.dumps({"format_version": 1, "images": places}, indent=1)
        partial.write_text(text + "\n", encoding="ascii")


def sources_of(result: Result, folder: Path, moved: Inputs | None) -> list[Source]:
    """One for each of the result's images, which must be as they were unless they failed."""
    scene = result.params.scene
    if moved is not None:
        found = {source.name: source for source in find_sources(moved, scene)}
    else:
        places = listed_places(folder).items()
        found = {name: find_sources({name: one}, scene)[0] for name, one in places}
    sources = [found.get(one.name) or Source(one.name, Path(), scene) for one in result.images]
    for image, source in zip(result.images, sources, strict=True):
        try:
            if image.error is None and image.name not in found:
                raise ImageError("its place is not known")
            if image.error is None and source.raster.size_wh != image.size_wh:
                raise ImageError("it has another size now")
        except ImageError as error:
            place = source.place if image.name in found else image.name
            raise InputError(f"{place}: {error}; say where it is with --images") from error
    return sources


def listed_places(folder: Path) -> dict[str, str]:
    """By the images' names. Empty if the folder holds no result."""
    if not (path := folder / SOURCE_LIST).exists():
        return {}
    try:
        places = _Listed.model_validate(read_json(path)).images
    except ValidationError as error:
        raise InputError(f"{path}: damaged; name the images with --images") from error
    return {name: one if "://" in one else str(folder / one) for name, one in places.items()}
