"""`report.html`, and the overlays in a folder beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import shapely

from skytally.errors import ImageError
from skytally.exports import stem_of
from skytally.files import replacing, write_jpeg
from skytally.imagery.sources import Source
from skytally.reports.overlay import draw_overlay, label_colours
from skytally.reports.pyramid import Pyramid, Square
from skytally.reports.templates import render
from skytally.reports.viewer import FOLDER, write_viewer
from skytally.results import ImageResult, Result

_FOLDER = "overlays"
_SUFFIX = ".overlay.jpg"


class _Shown(NamedTuple):
    overlay: str
    reading: str
    pictures: list[Square]


def write_report(result: Result, asked: str, sources: Sequence[Source], path: Path) -> None:
    totals, folder = result.totals, path.parent
    colours = label_colours(sorted(totals, key=lambda label: -totals[label]))
    shown = [
        _show(image, source, number, colours, folder)
        for number, (image, source) in enumerate(zip(result.images, sources, strict=True), 1)
    ]
    pyramids = [{"pictures": image.pictures} if image else None for image in shown]
    write_viewer(result, pyramids, colours, folder)
    page = render("report.html.jinja", result=result, asked=asked, colours=colours, shown=shown)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _show(
    image: ImageResult, source: Source, number: int, colours: Mapping[str, str], folder: Path
) -> _Shown | None:
    if (objects := image.objects) is None or image.is_outside:
        return None
    # An image that was seen whole is drawn whole.
    area = shapely.from_wkt(image.area_wkt) if image.area_wkt and image.tiles else None
    try:
        pyramid = Pyramid(source.raster, objects, bool(image.gaps), area)
        pictures = pyramid.write(folder / FOLDER, number)
        reading = source.raster.rendering
    except ImageError:
        return None  # it was moved or changed during the run, which leaves its result intact
    if resolution := source.raster.resolution:
        reading += f". {resolution:.3g} m a pixel"
    if (bounds := pyramid.bounds) != source.raster.extent:
        reading += (
            f". The picture shows {bounds.width} x {bounds.height} around the area of interest"
        )
    name = f"{_FOLDER}/{stem_of(number, source.name)}{_SUFFIX}"
    overlay = draw_overlay(pyramid.overview, objects, colours, pyramid.coarsest, bounds[:2])
    write_jpeg(overlay, folder / name, quality=88, subsampling=0)
    return _Shown(name, reading, pictures)
