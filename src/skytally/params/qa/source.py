"""The settings of reading labels."""

from typing import Literal

from pydantic import Field

from skytally.params.section import Section


class SourceParams(Section):
    connectivity: Literal[4, 8] = 8
    min_area: int = Field(default=1, ge=1)
    tile_size: int | None = Field(default=None, ge=32)
    iscrowd: Literal["objects", "crowds"] | None = None
    seed: int = Field(default=0, ge=0)
