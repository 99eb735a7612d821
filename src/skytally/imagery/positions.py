"""An image's size and position without its pixels, which stay valid when its file has gone."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from skytally.core.errors import ImageError
from skytally.core.picture import Picture, Window
from skytally.imagery.raster import Raster, Samples
from skytally.imagery.sources import Source
from skytally.params.recognition import SceneParams

if TYPE_CHECKING:
    from pyproj import CRS

    from skytally.imagery.georeference import Georeference


class Position(Raster):
    """A raster for the code that places objects. It is black, unless it is lent `pixels`."""

    bands, is_8_bit = (1,), True

    def __init__(
        self, georeference: "Georeference", params: SceneParams, pixels: Raster | None = None
    ) -> None:
        super().__init__(params)
        self.georeference, self.size_wh = georeference, georeference.size_wh
        self._pixels = pixels

    @classmethod
    def of(cls, source: Source) -> Self | None:
        with suppress(ImageError):  # it failed, and its place is unknown
            if georeference := source.raster.georeference:
                return cls(georeference, source.params)
        return None

    def showing(self, pixels: Raster | None) -> Self:
        assert self.georeference is not None
        return type(self)(self.georeference, self.params, pixels)

    def read(self, window: Window, scale: int = 1) -> Picture:
        return self._pixels.read(window, scale) if self._pixels else super().read(window, scale)

    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        shape = window.shape_at(scale)
        return Samples(np.zeros((*shape, 1), np.uint8), np.ones(shape, bool))

    def __reduce__(self) -> tuple[Callable[..., "Position"], tuple[Any, ...]]:
        """A georeference holds functions, which can't be pickled."""
        grid = self.georeference
        assert grid is not None
        return position_at, (grid.crs, grid.profile, self.size_wh, self.params)


def position_at(
    crs: "CRS | None", profile: dict[str, Any], size_wh: tuple[int, int], params: SceneParams
) -> Position:
    """`profile` has a `transform` or `gcps`, as that of a `Georeference` does."""
    from skytally.imagery.georeference import Georeference, _affine, _fitted  # slow to import

    if "transform" in profile:
        mappings = _affine(profile["transform"])
    else:
        mappings = _fitted(profile["gcps"], bool(crs and crs.is_geographic))
    return Position(Georeference(crs, *mappings, size_wh, profile), params)
