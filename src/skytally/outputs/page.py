"""`report.html`, with its overlays, scripts and data."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from skytally.core.errors import ImageError
from skytally.core.files import replacing, write_jpeg
from skytally.core.instances import Instances
from skytally.core.rendering import render
from skytally.core.results import ImageResult, Result
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import Source
from skytally.outputs.formats import stem_of
from skytally.outputs.overlay import draw_overlay, label_colours
from skytally.outputs.pyramid import Pyramid, Square
from skytally.outputs.source_list import read_source_list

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
    page = render(
        "outputs/report.html.jinja", result=result, asked=asked, colours=colours, shown=shown
    )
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


FOLDER = "report-files"
_OWN_SCRIPTS = ("report-map.js", "report-review.js")
_TOLERANCE = 0.75


def write_viewer(
    result: Result, pyramids: Sequence[Any], colours: Mapping[str, str], folder: Path
) -> None:
    """The data is a script, because a page that is opened from disk can't fetch a file."""
    for script in (_bokeh(), *map(Path(__file__).with_name, _OWN_SCRIPTS)):
        with replacing(folder / FOLDER / script.name) as partial:
            shutil.copyfile(script, partial)
    images = [
        {"name": image.name, "size": image.size_wh, "gaps": image.gaps, **pyramid}
        if pyramid
        else None
        for image, pyramid in zip(result.images, pyramids, strict=True)
    ]
    numbers = {label: number for number, label in enumerate(colours)}
    head = {
        "images": images,
        "labels": list(colours),
        "colours": list(colours.values()),
        "corrections": [asdict(correction) for correction in result.corrections],
        # A saved correction names its pixels, so that it is never applied to others.
        "fingerprints": read_source_list(folder).model_dump(mode="json")["fingerprints"] or {},
    }
    with replacing(folder / FOLDER / "objects.js") as partial, partial.open("w") as file:
        file.write(f"const RESULT = {json.dumps(head)};\nRESULT.objects = [\n")
        for number, image in enumerate(result.images):
            for label, *rest in _objects(image.objects) if image.objects and images[number] else ():
                file.write(
                    json.dumps([number, numbers[label], *rest], separators=(",", ":")) + ",\n"
                )
        file.write("];\n")


def _objects(objects: Instances) -> Iterator[tuple[str, float, list[float], list[Any]]]:
    for index, label in enumerate(objects.labels):
        shape = Silhouette.of(objects, index)
        outline = shape.polygon().simplify(max(_TOLERANCE, max(shape.box[2:]) / 400))
        corner = objects.boxes_xywh[index, :2].round()
        rings = [
            (shapely.get_coordinates(part.exterior) - corner).astype(int).ravel().tolist()
            for part in shapely.get_parts(outline)
        ]
        yield label, float(objects.scores[index]), objects.boxes_xywh[index].tolist(), rings


def _bokeh() -> Path:
    """Its JavaScript is all that is needed of it."""
    return Path(str(distribution("bokeh").locate_file("bokeh/server/static/js/bokeh.min.js")))
