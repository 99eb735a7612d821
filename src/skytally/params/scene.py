"""How a raster is read, and cut into tiles."""

import sys
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from skytally.params.section import Section

LARGEST_TILE = 8000
_Percent = Annotated[float, Field(ge=0, le=100)]


class SceneParams(Section):
    bands: tuple[PositiveInt] | tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    stretch: tuple[_Percent, _Percent] = (0.1, 99.9)
    crs: str | None = None
    max_pixels: PositiveInt = 100_000**2
    tile_size: int | None = Field(default=None, ge=64, le=LARGEST_TILE)
    overlap: float = Field(default=0.25, ge=0.125, le=0.5)
    min_size: PositiveFloat | None = None
    max_size: PositiveFloat | None = None

    @field_validator("bands", mode="before")
    @classmethod
    def _as_typed(cls, bands: object) -> object:
        if isinstance(bands, str | int):
            bands = str(bands).replace(",", " ").replace(";", " ").split()
        if isinstance(bands, list | tuple) and len(bands) not in (1, 3):
            raise ValueError("give one band, or three as red, green and blue, counted from 1")
        return bands

    @field_validator("crs", mode="before")
    @classmethod
    def _known_crs(cls, crs: object) -> object:
        if crs is None:
            return None
        from pyproj import CRS
        from pyproj.exceptions import CRSError

        try:
            CRS(str(crs))
        except CRSError:
            raise ValueError("not a CRS; give one such as EPSG:32633") from None
        return str(crs)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.stretch[0] >= self.stretch[1]:
            raise ValueError("scene.stretch is a lower and then a higher percentile")
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise ValueError("scene.min_size is over scene.max_size")
        return self

    @property
    def untiled(self) -> Self:
        """For what can only be applied to a whole image."""
        return self.model_copy(update={"tile_size": sys.maxsize})
