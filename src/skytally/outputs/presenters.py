"""What a result in Python keeps of its inputs, for its frames and its picture."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

from skytally.core.errors import ImageError, InputError
from skytally.core.extras import require
from skytally.core.files import stamp_of
from skytally.core.results import Result
from skytally.imagery.positions import Position
from skytally.imagery.raster import Raster
from skytally.imagery.sources import Source
from skytally.outputs.folder import ZONES
from skytally.outputs.inline import Backdrop, as_html, read_backdrops
from skytally.params import Params
from skytally.params.layers import OUTLINES

if TYPE_CHECKING:  # GDAL and PROJ are slow to import, and pandas is an extra
    from geopandas import GeoDataFrame
    from pandas import DataFrame

    from skytally.imagery.areas import Areas

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Frames(ABC):
    positions: Mapping[str, Position]
    areas: "Areas | None"

    def objects(self, result: Result, outline: str | None, pixels: bool) -> "GeoDataFrame":
        require("geopandas")
        result = replace(result, params=with_outline(result.params, outline))
        if not result.was_searched:
            raise InputError("no image was searched, so no objects are known; see `failures`")
        if result.shortfall:
            logger.warning("%s, so objects may be missing; see `counts_frame()`", result.shortfall)
        frame = self._objects(result, pixels)
        frame.attrs["shortfall"] = result.shortfall
        return frame

    def counts(self, result: Result) -> "DataFrame":
        require("geopandas")
        from skytally.outputs.frames import counts_frame

        return counts_frame(result)

    def _objects(self, result: Result, pixels: bool) -> "GeoDataFrame":
        from skytally.outputs.frames import objects_frame

        rasters = self._rasters(result) if _is_squared(result.params) else {}
        return objects_frame(result, self.positions, rasters, self.areas, pixels)

    def _rasters(self, result: Result) -> dict[str, Raster]:
        """The pixels of the images with objects, to which squaring fits the walls."""
        names, rasters = [image.name for image in result.images if image.objects], {}
        for source in self._readable():
            with suppress(ImageError):
                rasters[source.name] = source.raster
        if missing := [name for name in names if name not in rasters]:
            logger.warning(
                "%s: its pixels are no longer at hand, so the outlines are fitted to the masks "
                'alone; for a closer fit, give outline="squared" to `detect` or `export`',
                missing[0],
            )
        return rasters

    @abstractmethod
    def _readable(self) -> Sequence[Source]: ...


@dataclass(frozen=True, eq=False)
class Detached(_Frames):
    """Holds no array, data set or secret, so the caller may close, change or delete its images."""

    backdrops: Mapping[str, Backdrop]
    zones_csv: bytes
    files: Mapping[Source, object]
    """The images that can be opened again, each with its stamp."""
    squared: "GeoDataFrame | None"
    """Made at once, if it needs pixels that will be gone."""

    @classmethod
    def of(
        cls,
        result: Result,
        sources: Sequence[Source],
        zones: "Areas | None" = None,
        written_to: Path | None = None,
    ) -> Self:
        files = {file: _stamp(file) for file in map(_reopened, sources) if file}
        squared, attached = None, Attached.of(sources, zones)
        if _is_squared(result.params) and result.was_searched and len(files) < len(sources):
            squared = attached._objects(result, pixels=False)
        table = _zones_csv(result, sources, zones, written_to) if zones else b""
        backdrops = read_backdrops(result, sources)
        return cls(attached.positions, zones, backdrops, table, files, squared)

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

    def _objects(self, result: Result, pixels: bool) -> "GeoDataFrame":
        is_made = _is_squared(result.params) and not (pixels and self.positions)
        if is_made and self.squared is not None:
            return self.squared.copy()
        return super()._objects(result, pixels)

    def _readable(self) -> list[Source]:
        return [file for file, stamp in self.files.items() if _stamp(file) == stamp]


@dataclass(frozen=True, eq=False)
class Attached(_Frames):
    """Reads the images when asked. It is for a review, whose result changes with each action."""

    sources: Sequence[Source]

    @classmethod
    def of(cls, sources: Sequence[Source], zones: "Areas | None") -> Self:
        positions = {source.name: found for source in sources if (found := Position.of(source))}
        return cls(positions, zones, sources)

    def zones(self, result: Result) -> "GeoDataFrame":
        return self.detached(result).zones(result)

    def html(self, result: Result) -> str:
        return as_html(result, read_backdrops(result, self.sources))

    def detached(self, result: Result) -> Detached:
        return Detached.of(result, self.sources, self.areas)

    def _readable(self) -> Sequence[Source]:
        return self.sources


def with_outline(params: Params, outline: str | None) -> Params:
    """Replace the setting `layers.outline`, if asked, and check that it can be drawn."""
    if outline is not None:
        if outline not in OUTLINES:
            choices = ", ".join(OUTLINES)
            raise InputError(f"{outline!r:.40} is not an outline; choose from {choices}")
        layers = params.layers.model_copy(update={"outline": outline})
        params = params.model_copy(update={"layers": layers})
    check_outline(params)
    return params


def check_outline(params: Params) -> None:
    """Refuse an outline whose library is missing before the work, and not when that is saved."""
    if _is_squared(params):
        require("buildingregulariser")


def _is_squared(params: Params) -> bool:
    return params.layers.outline == "squared"


def _reopened(source: Source) -> Source | None:
    """The source as a file or a public URL, if that shows the same."""
    if getattr(source.dataset, "mode", "r") != "r":
        return None
    if isinstance(source.content, Path):
        return replace(source, content=source.content.absolute(), dataset=None)
    is_public = isinstance(source.content, str) and source.content == source.place
    return replace(source, dataset=None) if is_public else None


def _stamp(source: Source) -> object:
    return stamp_of(source.content) if isinstance(source.content, Path) else None


def _zones_csv(
    result: Result, sources: Sequence[Source], zones: "Areas", written_to: Path | None
) -> bytes:
    """To count the zones means to read their tiles, unless a folder has them already."""
    if written_to is not None:
        return (written_to / ZONES).read_bytes()
    from skytally.outputs.layers import placed_images
    from skytally.outputs.zones import write_zones

    with TemporaryDirectory(prefix="skytally-") as folder:
        write_zones(zones, result, list(placed_images(result, sources)), Path(folder, ZONES))
        return Path(folder, ZONES).read_bytes()
