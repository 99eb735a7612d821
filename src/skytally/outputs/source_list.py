"""`sources.json`: where a result's images are, their fingerprints, and its zones."""

import datetime
import hashlib
import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skytally.core.errors import ImageError, InputError
from skytally.core.files import read_json, replacing
from skytally.core.picture import Window
from skytally.core.results import SOURCE_LIST, ImageResult, Result
from skytally.imagery.raster import Raster
from skytally.imagery.sources import Inputs, Source, find_sources
from skytally.params.recognition import SceneParams

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

_MOST_WINDOWS = 64
_BLOCK = 2048


class Fingerprint(BaseModel):
    """What tells an image from its namesakes: a digest of its pixels, and its position.

    It is stored with results and corrections, so an image's digest must never change.
    """

    model_config = ConfigDict(frozen=True)

    size_wh: tuple[int, int]
    bands: tuple[int, ...] | None
    """The bands that the user chose, if any."""
    windows: tuple[Window, ...] = Field(max_length=_MOST_WINDOWS)
    sha256: str
    """The digest of the samples in those windows, before any stretch."""
    crs: str | None
    corners: tuple[tuple[float, float], ...] | None
    """Upper left, upper right and lower left, in the CRS."""

    def has_position_of(self, raster: Raster) -> bool:
        """Whether the raster has this position, to a tenth of a pixel. True if none is stored."""
        if self.corners is None:
            return True
        if (georeference := raster.georeference) is None:
            return False
        if self.crs and not (georeference.crs and georeference.crs.equals(self.crs, True)):
            return False
        pixel = math.dist(self.corners[0], self.corners[1]) / self.size_wh[0]
        return np.allclose(_corners(raster) or (), self.corners, rtol=0, atol=pixel / 10)


def fingerprint_of(source: Source, image: ImageResult) -> Fingerprint:
    """Fingerprint an image by what the search has read, since it may be vast or remote."""
    raster = source.raster
    if image.tiles:
        windows = list[Window]()
        for status in ("done", "empty"):
            tiles = [t.window for t in image.tiles if t.scale == 1 and t.status == status]
            if tiles and (room := _MOST_WINDOWS - len(windows)):
                windows += tiles[:: -(-len(tiles) // room)]
    else:
        windows = [] if image.is_outside else [raster.extent]
    crs = raster.georeference and raster.georeference.crs
    return Fingerprint(
        size_wh=raster.size_wh,
        bands=source.params.bands,
        windows=tuple(windows),
        sha256=_digest(source, source.params.bands, tuple(windows)),
        crs=crs.to_string() if crs else None,
        corners=_corners(raster),
    )


class PixelIndex:
    """Finds an image by its pixels, whatever it is called now."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._digest = sources, cache(_digest)

    def find(self, wanted: Fingerprint) -> Source | None:
        for source in self._sources:
            with suppress(ImageError):
                if source.raster.size_wh == wanted.size_wh and wanted.sha256 == self._digest(
                    source, wanted.bands, wanted.windows
                ):
                    return source
        return None


def _digest(source: Source, bands: tuple[int, ...] | None, windows: tuple[Window, ...]) -> str:
    if bands != source.params.bands:
        source = replace(source, params=source.params.model_copy(update={"bands": bands}))
    digest, raster = hashlib.sha256(), source.raster
    for window in windows:
        for block in window.within(raster.extent).blocks(_BLOCK):
            samples = raster.read_stored(block, 1, averaged=False).values
            # Readers differ in whether they give grey as one band or as three.
            digest.update(np.broadcast_to(samples, (*samples.shape[:2], 3)).tobytes())
    return digest.hexdigest()


def _corners(raster: Raster) -> tuple[tuple[float, float], ...] | None:
    if raster.georeference is None:
        return None
    width, height = raster.size_wh
    corners = raster.georeference.to_crs(np.array([[0, 0], [width, 0], [0, height]], float))
    return tuple((x, y) for x, y in corners.tolist())


class SourceList(BaseModel):
    """The content of `sources.json`. Its mappings, but for `zones`, are by the images' names."""

    format_version: Literal[1]
    images: dict[str, str]
    pages: dict[str, int] = {}
    dates: dict[str, datetime.date] = {}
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
        """Find each of a result's images, and check that those that were searched are unchanged."""
        scene = result.params.scene
        given = {} if moved is None else {s.name: s for s in find_sources(moved, scene)}
        index, sources = PixelIndex(list(given.values())), []
        for image in result.images:
            source = given.get(image.name) or self.source(image.name, folder, scene)
            fingerprint = (self.fingerprints or {}).get(image.name)
            if image.error is None and (mismatch := _mismatch(source, image, fingerprint)):
                renamed = index.find(fingerprint) if fingerprint else None
                if renamed is None or _mismatch(renamed, image, fingerprint):
                    raise InputError(
                        f"{source.place if source else image.name}: {mismatch}; name the image "
                        "that was searched with --images, or run `skytally detect` again"
                    )
                source = replace(renamed, name=image.name)
            source = source or Source(image.name, Path(), scene)
            date = self.dates.get(image.name)
            sources.append(replace(source, date=date) if date else source)
        return sources


def read_source_list(folder: Path) -> SourceList:
    """Read a folder's `sources.json`. The list is empty if the folder holds no result."""
    if not (path := folder / SOURCE_LIST).exists():
        return SourceList(format_version=1, images={})
    try:
        return SourceList.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged; remove it, and name the images with --images"
        ) from error


def listed_places(folder: Path) -> dict[str, str]:
    """Return the path or URL of each of a result's images, by name."""
    places = read_source_list(folder).images
    return {
        name: place if "://" in place else str(folder / place) for name, place in places.items()
    }


def write_source_list(
    result: Result, sources: Sequence[Source], zones: "Areas | None", path: Path, folder: Path
) -> None:
    """Write `path`, with paths relative to `folder`. A URL loses its query, which may be a key."""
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
        dates={source.name: source.date for source in sources if source.date},
        fingerprints=fingerprints,
        zones=zones.as_record() if zones else None,
    )
    with replacing(path) as partial:
        record = listed.model_dump(mode="json", exclude_defaults=True)
        partial.write_text(json.dumps(record) + "\n", "ascii")


def _mismatch(
    source: Source | None, image: ImageResult, fingerprint: Fingerprint | None
) -> str | None:
    """Return why the source is not the image that was searched, or `None` if it is."""
    if source is None:
        return "its place is not known"
    try:
        if source.raster.size_wh != image.size_wh:
            return "it has another size now"
        if fingerprint and not PixelIndex([source]).find(fingerprint):
            return "it has other pixels than those that were searched"
        if fingerprint and not fingerprint.has_position_of(source.raster):
            return "it has another place on the ground than when it was searched"
    except ImageError as error:
        return str(error)
    return None
