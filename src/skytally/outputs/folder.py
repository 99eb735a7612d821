"""The files that a detection run leaves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.core.errors import InputError
from skytally.core.results import FINDER_FILE, SOURCE_LIST, Result
from skytally.core.tables import as_text, write_table
from skytally.core.writing import Output, sha256_of
from skytally.imagery.sources import Source
from skytally.outputs.formats import FORMATS, files_of
from skytally.outputs.objects import write_objects
from skytally.outputs.report import write_report
from skytally.outputs.source_list import read_source_list, write_source_list
from skytally.recognition.instruction import Instruction

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas
    from skytally.outputs.zones import ZoneCount

OBJECTS, COUNTS, ZONES = "objects.json", "counts.csv", "zones.csv"
STAGE = "stage match"
"""The command that writes the pipeline's result."""
_ALWAYS = (COUNTS, SOURCE_LIST, "report.html", "overlays/*.overlay.jpg", "report-files/*")
_LAYERS = ("objects.gpkg", "objects.geojson")
_EXPORT_MARK = ".skytally-export"
"""Release 0.1 left this in each format's folder."""


def result_output(
    folder: Path,
    command: str,
    sources: Sequence[Source],
    has_zones: bool = False,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    inputs: Sequence[object] = (),
) -> Output:
    """Declare the files that a run will write. `zones.csv` is among them only with zones."""
    files = [*_ALWAYS, FINDER_FILE, *(name for form in formats for name in files_of(form))]
    if any(source.is_georeferenced for source in sources):
        files += _LAYERS
    if has_zones:
        files.append(ZONES)
    if _holds_an_unrecorded_result(folder):
        # What is left of it would pass for the new run's.
        files += [*_LAYERS, ZONES]
        for form in FORMATS:
            if (folder / form / _EXPORT_MARK).exists():
                files += [*files_of(form), f"{form}/{_EXPORT_MARK}"]
    read = [*inputs, *(source.content for source in sources)]
    return Output(folder / OBJECTS, command, files, overwrite, read)


def write_outputs(
    result: Result,
    asked: Instruction,
    sources: Sequence[Source],
    staging: Path,
    folder: Path,
    zones: "Areas | None" = None,
) -> None:
    """Write into `staging` the files that will be in `folder`."""
    write_objects(result, asked.as_record(), staging / OBJECTS)
    columns = ("image", "label", "count", "status", "marked")[: 5 if result.marks else 4]
    write_table(columns, (row[: len(columns)] for row in _count_rows(result)), staging / COUNTS)
    if result.finder:
        (staging / FINDER_FILE).write_bytes(result.finder)
    write_source_list(result, sources, zones, staging / SOURCE_LIST, folder)
    counted = write_layers_of(result, sources, staging, zones)
    write_report(result, asked.summary, sources, staging / "report.html", counted)


def write_layers_of(
    result: Result, sources: Sequence[Source], folder: Path, zones: "Areas | None" = None
) -> "list[ZoneCount]":
    """Write the layers and `zones.csv`, if any image is georeferenced. Return the zones' counts."""
    if not any(source.is_georeferenced for source in sources):
        return []
    # GDAL and PROJ are slow to import.
    from skytally.outputs.layers import placed_images, write_layers
    from skytally.outputs.zone_layer import zone_table
    from skytally.outputs.zones import write_zones, zone_names

    placed, counted, table = list(placed_images(result, sources)), [], None
    if zones is not None:
        counted = write_zones(zones, result, placed, folder / ZONES)
        table = zone_table(zones, counted, result.labels)
    write_layers(placed, folder, result.params.layers.outline, zone_names(counted), table)
    return counted


def run_of(folder: Path, result: Result) -> str | None:
    """What names the pipeline's run that a result is from, if it is from one."""
    is_a_stages = Output(folder / OBJECTS, "").written_by == STAGE
    return sha256_of(folder / OBJECTS) if is_a_stages else result.run


def _holds_an_unrecorded_result(folder: Path) -> bool:
    """Whether the folder has a result of release 0.1, which kept no record of its files."""
    if not Output(folder / OBJECTS, "").is_recorded:
        with suppress(InputError, OSError):
            return (folder / SOURCE_LIST).exists() and bool(read_source_list(folder))
    return False


def _count_rows(result: Result) -> Iterator[tuple[object, ...]]:
    """Yield the rows of `counts.csv`. An image with no labels still gets one."""
    for image in result.images:
        if image.counts is None or image.is_outside:
            status = "outside" if image.is_outside else "failed"
            for label in image.classes or [""]:
                yield as_text(image.name), as_text(label), None, status, None
        else:
            assert image.objects is not None
            marked = Counter(image.objects.labels[index] for index in image.marked)
            status = "partial" if image.is_partial else "ok"
            for label, count in (image.counts or {"": 0}).items():
                yield as_text(image.name), as_text(label), count, status, marked[label]
