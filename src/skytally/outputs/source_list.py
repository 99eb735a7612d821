"""`sources.json`: what a result was made from. Places are from the result's own folder."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ValidationError

from skytally.core.errors import ImageError, InputError
from skytally.core.files import read_json, replacing
from skytally.core.results import SOURCE_LIST, ImageResult, Result
from skytally.imagery.sources import Inputs, Source, find_sources
from skytally.outputs.fingerprint import Fingerprint, PixelIndex, fingerprint_of
from skytally.params.recognition import SceneParams

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas


class SourceList(BaseModel):
    """All but `zones` are by the images' names."""

    format_version: Literal[1]
    images: dict[str, str]
    pages: dict[str, int] = {}
    fingerprints: dict[str, Fingerprint] | None = None
    """`None` in a result of release 0.1."""
    zones: dict[str, Any] | None = None

    def source(self, name: str, folder: Path, scene: SceneParams) -> Source | None:
        if (place := self.images.get(name)) is None:
            return None
        content = place if "://" in place else folder / place
        return Source(name, content, scene, self.pages.get(name))

    def areas(self, folder: Path) -> "Areas | None":
        if self.zones is None:
            return None
        from skytally.imagery.areas import Areas  # GDAL and PROJ are slow to import

        return Areas.of_record(self.zones, folder / SOURCE_LIST)

    def sources_of(self, result: Result, folder: Path, moved: Inputs | None) -> list[Source]:
        """One for each of the result's images, which must be as they were unless they failed."""
        scene = result.params.scene
        given = {} if moved is None else {s.name: s for s in find_sources(moved, scene)}
        index, sources = PixelIndex(list(given.values())), []
        for image in result.images:
            source = given.get(image.name) or self.source(image.name, folder, scene)
            fingerprint = (self.fingerprints or {}).get(image.name)
            if image.error is None and (fault := _fault(source, image, fingerprint)):
                renamed = index.find(fingerprint) if fingerprint else None
                if renamed is None or _fault(renamed, image, fingerprint):
                    raise InputError(
                        f"{source.place if source else image.name}: {fault}; name the image "
                        "that was searched with --images, or run `skytally detect` again"
                    )
                source = replace(renamed, name=image.name)
            sources.append(source or Source(image.name, Path(), scene))
        return sources


def read_source_list(folder: Path) -> SourceList:
    """Empty if the folder holds no result."""
    if not (path := folder / SOURCE_LIST).exists():
        return SourceList(format_version=1, images={})
    try:
        return SourceList.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged; remove it, and name the images with --images"
        ) from error


def listed_places(folder: Path) -> dict[str, str]:
    places = read_source_list(folder).images
    return {
        name: place if "://" in place else str(folder / place) for name, place in places.items()
    }


def write_source_list(
    result: Result, sources: Sequence[Source], zones: "Areas | None", path: Path, folder: Path
) -> None:
    """`folder` is where the file will be read. A URL loses its query, which may be a key."""
    places = {
        source.name: os.path.relpath(source.content.resolve(), folder.resolve())
        if isinstance(source.content, Path)
        else source.place
        for source in sources
        if isinstance(source.content, Path | str)
    }
    fingerprints = {}
    for image, source in zip(result.images, sources, strict=True):
        with suppress(ImageError):  # it went during the run, which leaves its result intact
            if image.error is None:
                fingerprints[image.name] = fingerprint_of(source, image)
    listed = SourceList(
        format_version=1,
        images=places,
        pages={source.name: source.page for source in sources if source.page},
        fingerprints=fingerprints,
        zones=zones.as_record() if zones else None,
    )
    with replacing(path) as partial:
        partial.write_text(json.dumps(listed.model_dump(exclude_defaults=True)) + "\n", "ascii")


def _fault(
    source: Source | None, image: ImageResult, fingerprint: Fingerprint | None
) -> str | None:
    """Why the source can't be taken for the image."""
    if source is None:
        return "its place is not known"
    try:
        if source.raster.size_wh != image.size_wh:
            return "it has another size now"
        if fingerprint and not PixelIndex([source]).find(fingerprint):
            return "it has other pixels than those that were searched"
        if fingerprint and not fingerprint.lies_as(source.raster):
            return "it has another place on the ground than when it was searched"
    except ImageError as error:
        return str(error)
    return None
