"""What is said, and what is refused, before any model runs."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import shapely

from skytally.core.errors import ImageError, InputError
from skytally.imagery.sources import Source
from skytally.imagery.tiling import plan_tiles, tile_size
from skytally.recognition.limits import Limits

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

logger = logging.getLogger(__name__)


def announce(sources: Sequence[Source], aoi: "Areas | None", zones: "Areas | None") -> None:
    """Says how many tiles there are. An image that can't be opened fails in its turn."""
    check_placing(sources, aoi)
    check_placing(sources, zones)
    for source in sources:
        with suppress(ImageError):
            raster = source.raster
            if source.is_tiled or raster.georeference:
                tiles = list(filter(Limits(raster, aoi).reach, plan_tiles(raster)))
                size, coarse = tile_size(raster), sum(tile.scale > 1 for tile in tiles)
                logger.info(
                    "%s: %dx%d pixels%s, in %d %s%s",
                    *(source.name, *raster.size_wh),
                    f" of {raster.resolution:.3g} m" if raster.resolution else "",
                    *(len(tiles), "tile" if len(tiles) == 1 else "tiles"),
                    f" of {size} pixels, {coarse} of them coarser" if size else "",
                )


def check_placing(sources: Sequence[Source], areas: "Areas | None") -> None:
    """Polygons that are nowhere near would give zeros, and most likely have the wrong CRS."""
    if areas is None:
        return
    causes = []
    for source in sources:
        try:
            extent = shapely.box(*source.raster.extent.xyxy)
            if any(
                shape.intersection(extent).area for shape in areas.on(source.raster.georeference)
            ):
                return
            causes.append(f"{areas.path}: lies outside the imagery; check its CRS")
        except ImageError as error:
            causes.append(f"{source.place}: {error}")
    raise InputError(causes[0])
