"""What tells an image from its namesakes: a digest of its pixels, and its place on the ground."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.core.results import ImageResult
from skytally.imagery.raster import Raster
from skytally.imagery.sources import Source

_MOST_WINDOWS = 64
_BLOCK = 2048


class Fingerprint(BaseModel):
    """Stored with results and corrections, so the digest must never change for one image."""

    model_config = ConfigDict(frozen=True)

    size_wh: tuple[int, int]
    bands: tuple[int, ...] | None
    """As the user chose them."""
    windows: tuple[Window, ...] = Field(max_length=_MOST_WINDOWS)
    sha256: str
    """Of the samples in those windows, before any stretch."""
    crs: str | None
    corners: tuple[tuple[float, float], ...] | None
    """Upper left, upper right and lower left, in the CRS."""

    def lies_as(self, raster: Raster) -> bool:
        """Whether the raster has the same place, to a tenth of a pixel. Or this has none."""
        if self.corners is None:
            return True
        if (georeference := raster.georeference) is None:
            return False
        if self.crs and not (georeference.crs and georeference.crs.equals(self.crs, True)):
            return False
        pixel = math.dist(self.corners[0], self.corners[1]) / self.size_wh[0]
        return np.allclose(_corners(raster) or (), self.corners, rtol=0, atol=pixel / 10)


def fingerprint_of(source: Source, image: ImageResult) -> Fingerprint:
    """It reads only what the search has read, since a scene may be vast, or far away."""
    raster = source.raster
    if image.tiles:
        searched = [tile for tile in image.tiles if tile.scale == 1 and tile.status == "done"]
        windows = [tile.window for tile in searched[:: -(-len(searched) // _MOST_WINDOWS) or 1]]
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
            samples = raster.samples(block)
            # Readers differ in whether they give grey as one band or as three.
            digest.update(np.broadcast_to(samples, (*samples.shape[:2], 3)).tobytes())
    return digest.hexdigest()


def _corners(raster: Raster) -> tuple[tuple[float, float], ...] | None:
    if raster.georeference is None:
        return None
    width, height = raster.size_wh
    corners = raster.georeference.to_crs(np.array([[0, 0], [width, 0], [0, height]], float))
    return tuple((x, y) for x, y in corners.tolist())
