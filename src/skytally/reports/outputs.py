"""The files that a detection run leaves."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.datasets.objects import write_objects
from skytally.datasets.source_list import write_source_list
from skytally.errors import ImageError
from skytally.imagery.sources import Source
from skytally.recognition.instruction import Instruction
from skytally.reports.page import write_report
from skytally.reports.table import write_counts
from skytally.results import Result

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

OBJECTS = "objects.json"


def write_outputs(
    result: Result,
    asked: Instruction,
    sources: Sequence[Source],
    folder: Path,
    zones: "Areas | None" = None,
) -> None:
    write_objects(result, asked.as_record(), folder / OBJECTS)
    write_counts(result, folder / "counts.csv")
    write_source_list(sources, folder)
    # An earlier run's would pass for this one's.
    for name in ("objects.gpkg", "objects.geojson", "zones.csv"):
        (folder / name).unlink(missing_ok=True)
    if any(map(_is_georeferenced, sources)):
        from skytally.gis.features import placed_images  # GDAL and PROJ are slow to import
        from skytally.gis.layers import write_layers
        from skytally.gis.zones import write_zones

        write_layers(placed := list(placed_images(result, sources)), folder)
        if zones is not None:
            write_zones(zones, result, placed, folder / "zones.csv")
    write_report(result, asked.summary, sources, folder / "report.html")


def _is_georeferenced(source: Source) -> bool:
    with suppress(ImageError):
        return source.raster.georeference is not None
    return False
