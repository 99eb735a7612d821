"""What a result in Python keeps of its inputs, for its frames and its picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

from skytally.core.errors import InputError
from skytally.core.extras import require
from skytally.core.results import Result
from skytally.imagery.positions import Position
from skytally.imagery.sources import Source
from skytally.outputs.folder import ZONES
from skytally.outputs.inline import Backdrop, as_html, read_backdrops
from skytally.params import Params
from skytally.params.layers import OUTLINES

if TYPE_CHECKING:  # GDAL, PROJ and pandas are slow to import, so each method imports its own
    from geopandas import GeoDataFrame
    from pandas import DataFrame

    from skytally.imagery.areas import Areas


@dataclass(frozen=True, eq=False)
class _Frames:
    """The frames that need no pixels."""

    positions: Mapping[str, Position]
    areas: "Areas | None"

    def objects(self, result: Result, outline: str | None, pixels: bool) -> "GeoDataFrame":
        require("geopandas")
        from skytally.outputs.frames import objects_frame

        result = replace(result, params=with_outline(result.params, outline))
        return objects_frame(result, self.positions, self.areas, pixels)

    def counts(self, result: Result) -> "DataFrame":
        require("geopandas")
        from skytally.outputs.frames import counts_frame

        return counts_frame(result)


@dataclass(frozen=True, eq=False)
class Detached(_Frames):
    """Holds no image, file or URL, so the caller may close, change or delete those."""

    backdrops: Mapping[str, Backdrop]
    zones_csv: bytes

    @classmethod
    def of(
        cls,
        result: Result,
        sources: Sequence[Source],
        zones: "Areas | None" = None,
        written_to: Path | None = None,
    ) -> Self:
        """To count the zones means to read their tiles, unless a folder has them already."""
        table = b""
        if zones is not None and written_to is not None:
            table = (written_to / ZONES).read_bytes()
        elif zones is not None:
            from skytally.outputs.layers import placed_images
            from skytally.outputs.zones import write_zones

            with TemporaryDirectory(prefix="skytally-") as folder:
                path = Path(folder, ZONES)
                write_zones(zones, result, list(placed_images(result, sources)), path)
                table = path.read_bytes()
        return cls(_positions(sources), zones, read_backdrops(result, sources), table)

    def zones(self, result: Result) -> "GeoDataFrame":
        if self.areas is None:
            raise InputError("this result has no zones; give `zones` to `detect` or `export`")
        require("geopandas")
        from skytally.outputs.frames import zones_frame

        return zones_frame(self.zones_csv, self.areas, result.labels)

    def html(self, result: Result) -> str:
        return as_html(result, self.backdrops)

    def detached(self, result: Result) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Attached(_Frames):
    """Reads the images when asked. It is for a review, whose result changes with each action."""

    sources: Sequence[Source]

    @classmethod
    def of(cls, sources: Sequence[Source], zones: "Areas | None") -> Self:
        return cls(_positions(sources), zones, sources)

    def zones(self, result: Result) -> "GeoDataFrame":
        return self.detached(result).zones(result)

    def html(self, result: Result) -> str:
        return as_html(result, read_backdrops(result, self.sources))

    def detached(self, result: Result) -> Detached:
        return Detached.of(result, self.sources, self.areas)


def with_outline(params: Params, outline: str | None) -> Params:
    """Replace the setting `layers.outline`, unless `outline` is `None`."""
    if outline is None:
        return params
    if outline not in OUTLINES:
        raise InputError(f"{outline!r:.40} is not an outline; choose from {', '.join(OUTLINES)}")
    return params.model_copy(
        update={"layers": params.layers.model_copy(update={"outline": outline})}
    )


def _positions(sources: Sequence[Source]) -> dict[str, Position]:
    return {source.name: position for source in sources if (position := Position.of(source))}
