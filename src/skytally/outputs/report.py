"""`report.html`, with its overlays, map squares, scripts and data."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.files import replacing, write_jpeg
from skytally.core.instances import Instances
from skytally.core.picture import Picture, Pixels, Window, squares_reached
from skytally.core.rendering import render
from skytally.core.results import Estimate, ImageResult, NearMiss, Result, object_id
from skytally.core.tables import NO_FIGURE
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import Source
from skytally.outputs.formats import stem_of
from skytally.outputs.overlay import draw_overlay, label_colours

if TYPE_CHECKING:
    from skytally.outputs.zones import ZoneCount

_OVERLAY_FOLDER = "overlays"
_SUFFIX = ".overlay.jpg"
_VIEWER_FOLDER = "report-files"
_TOLERANCE = 0.75
_LARGEST_OVERVIEW, _SIDE, _COARSER = 2048, 1024, 4
_MOST_WITHOUT_OBJECTS = 64
_NO_DATA = 40
_MARGIN = 128
_MOST_ZONES, _MOST_CLASSES = 200, 8

_Boxes = NDArray[np.float64]


class Square(NamedTuple):
    """One picture's scale, and the part of the raster that it shows."""

    scale: int
    left: int
    top: int
    width: int
    height: int


class Pyramid:
    """A raster as JPEG squares at several scales, for the report's map and gallery.

    The coarsest scale is one picture. A fine scale of a large raster has only the squares with
    boxes in them, since the rest would fill a disk.
    Given an `area` in pixels, only its surroundings and the boxes are read and drawn.
    """

    def __init__(
        self, raster: Raster, boxes_xywh: _Boxes, has_gaps: bool, area: BaseGeometry | None = None
    ) -> None:
        self._raster, self._boxes, self._has_gaps = raster, boxes_xywh, has_gaps
        self._drawn = (
            shapely.box(*raster.extent.xyxy) if area is None else _around(area, boxes_xywh)
        )
        shapely.prepare(self._drawn)
        self.bounds, self.coarsest = _bounds(self._drawn, raster.extent, 1), 1
        while max(self.bounds[2:]) > _LARGEST_OVERVIEW * self.coarsest:
            self.coarsest *= 2

    @cached_property
    def overview(self) -> Picture:
        scale = self.coarsest
        pixels = np.full((*self.bounds.shape_at(scale), 3), _NO_DATA, np.uint8)
        # In parts, so that a damaged one leaves only a hole.
        side = max(scale, min(4096, 128 * scale if self._has_gaps else 4096))
        for window in self._windows(side, scale):
            with suppress(*[ImageError] * self._has_gaps):
                part = greyed(self._raster.read(window, scale))
                left, top = (offset // scale for offset in window.seen_from(self.bounds)[:2])
                pixels[top : top + part.shape[0], left : left + part.shape[1]] = part
        return Picture(pixels)

    def write(self, folder: Path, number: int) -> list[Square]:
        """Write the JPEGs of the report's image `number`. Return their squares, overview first."""
        written = [Square(self.coarsest, *self.bounds)]
        _save(self.overview.pixels, folder, number, written[0])
        scales = [_COARSER**power for power in range(16) if _COARSER**power < self.coarsest]
        for scale in reversed(scales):
            for window in self._worth_drawing(scale):
                with suppress(ImageError):
                    if (picture := self._raster.read(window, scale)).has_data:
                        written.append(Square(scale, *window))
                        _save(greyed(picture), folder, number, written[-1])
        return written

    def _windows(self, side: int, scale: int) -> list[Window]:
        """Blocks of the bounds, each cut down to what is drawn of it."""
        blocks = ((block, shapely.box(*block.xyxy)) for block in self.bounds.blocks(side))
        parts = ((block, box & self._drawn) for block, box in blocks if self._drawn.intersects(box))
        return [_bounds(part, block, scale) for block, part in parts if part.area]

    def _worth_drawing(self, scale: int) -> list[Window]:
        windows = self._windows(side := _SIDE * scale, scale)
        if len(windows) <= _MOST_WITHOUT_OBJECTS:
            return windows
        boxes = self._boxes - [self.bounds.left, self.bounds.top, 0, 0]
        # An object that is larger than a square is looked at from further off.
        reached = squares_reached(boxes[boxes[:, 2:].max(axis=1, initial=0) < side], side)
        corners = (window.seen_from(self.bounds)[:2] for window in windows)
        return [
            window
            for window, (left, top) in zip(windows, corners, strict=True)
            if (left // side, top // side) in reached
        ]


def _around(area: BaseGeometry, boxes_xywh: _Boxes) -> BaseGeometry:
    """The area with a margin, and the boxes that reach beyond that."""
    around = area.simplify(_MARGIN / 8).buffer(_MARGIN, join_style="mitre", mitre_limit=2)
    left, top, width, height = boxes_xywh.T
    boxes = shapely.box(left, top, left + width, top + height)
    shapely.prepare(around)
    return shapely.union_all([around, *boxes[~shapely.covers(around, boxes)]])


def _bounds(shape: BaseGeometry, frame: Window, scale: int) -> Window:
    """The smallest part of the frame that holds the shape, on the frame's grid at this scale."""
    corner, bounds = np.array(frame[:2]), np.array(shape.bounds)
    near = np.floor((bounds[:2] - corner) / scale).astype(int) * scale + corner
    far = np.ceil((bounds[2:] - corner) / scale).astype(int) * scale + corner
    return Window(*near.tolist(), *(far - near).tolist()).within(frame)


def greyed(picture: Picture) -> Pixels:
    if picture.valid is None:
        return picture.pixels
    return np.where(picture.valid[:, :, None], picture.pixels, np.uint8(_NO_DATA))


def _save(pixels: Pixels, folder: Path, number: int, square: Square) -> None:
    name = f"{number}-{square.scale}-{square.left}-{square.top}.jpg"
    write_jpeg(Image.fromarray(pixels), folder / name, quality=85)


class _Shown(NamedTuple):
    """An image in the report: its overlay's path, how it was read, and its map squares."""

    overlay: str
    reading: str
    pictures: list[Square]
    resolution: float | None


def write_report(
    result: Result,
    asked: str,
    sources: Sequence[Source],
    path: Path,
    zones: "Sequence[ZoneCount]" = (),
) -> None:
    totals, folder = result.totals, path.parent
    colours = label_colours(sorted(totals, key=lambda label: -totals[label]))
    shown = [
        _show(image, source, number, colours, folder)
        for number, (image, source) in enumerate(zip(result.images, sources, strict=True), 1)
    ]
    _write_viewer(result, shown, colours, folder)
    page = render(
        "outputs/report.html.jinja",
        result=result,
        asked=asked,
        colours=colours,
        shown=shown,
        near_misses=_near_misses,
        say=say,
        zones=zones[:_MOST_ZONES],
        zones_left_out=len(zones[_MOST_ZONES:]),
        zone_labels=[*colours][:_MOST_CLASSES] if len(colours) > 1 else [],
        figure=_figure,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _figure(value: float | None) -> str:
    """A count as it is, and a measure to three digits or to a whole number."""
    if value is None:
        return NO_FIGURE
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _near_misses(image: ImageResult) -> list[NearMiss]:
    """Those of the classes that the image still lacks. A correction can have given it one."""
    counts = image.counts or {}
    return [miss for miss in image.near_misses if counts.get(miss.label) == 0]


def _show(
    image: ImageResult, source: Source, number: int, colours: Mapping[str, str], folder: Path
) -> _Shown | None:
    if (objects := image.objects) is None or image.is_outside:
        return None
    # An image that was seen whole is drawn whole.
    area = shapely.from_wkt(image.area_wkt) if image.area_wkt and image.tiles else None
    misses = _near_misses(image)
    boxes = np.vstack([objects.boxes_xywh, *(miss.box for miss in misses)])
    try:
        pyramid = Pyramid(source.raster, boxes, bool(image.gaps), area)
        pictures = pyramid.write(folder / _VIEWER_FOLDER, number)
        reading = source.raster.rendering
    except ImageError:
        return None  # it was moved or changed during the run, which leaves its result intact
    if resolution := source.raster.resolution:
        reading += f". {resolution:.3g} m a pixel"
    if (bounds := pyramid.bounds) != source.raster.extent:
        reading += (
            f". The picture shows {bounds.width} x {bounds.height} around the area of interest"
        )
    name = f"{_OVERLAY_FOLDER}/{stem_of(number, source.name)}{_SUFFIX}"
    overlay = draw_overlay(pyramid.overview, objects, colours, pyramid.coarsest, bounds[:2], misses)
    write_jpeg(overlay, folder / name, quality=88, subsampling=0)
    return _Shown(name, reading, pictures, resolution)


def _write_viewer(
    result: Result, shown: Sequence[_Shown | None], colours: Mapping[str, str], folder: Path
) -> None:
    """Write the map's scripts. Its data is one too, since a page on disk can't fetch files."""
    for script in (*shared_scripts(), Path(__file__).with_name("report.js")):
        with replacing(folder / _VIEWER_FOLDER / script.name) as partial:
            shutil.copyfile(script, partial)
    images = [
        {
            "name": image.name,
            "resolution": drawn.resolution,
            "gaps": image.gaps,
            "pictures": drawn.pictures,
            "nearMisses": [[colours[miss.label], *miss.box] for miss in _near_misses(image)],
        }
        if drawn
        else None
        for image, drawn in zip(result.images, shown, strict=True)
    ]
    numbers = {label: number for number, label in enumerate(colours)}
    head = {
        "images": images,
        "labels": list(colours),
        "colours": list(colours.values()),
    }
    with replacing(folder / _VIEWER_FOLDER / "objects.js") as partial, partial.open("w") as file:
        file.write(f"const RESULT = {json.dumps(head)};\nRESULT.objects = [\n")
        for number, image in enumerate(result.images):
            for label, *rest in _objects(image) if images[number] else ():
                file.write(
                    json.dumps([number, numbers[label], *rest], separators=(",", ":")) + ",\n"
                )
        file.write("];\n")


def _objects(image: ImageResult) -> Iterator[list[Any]]:
    objects = image.objects or Instances.empty()
    for index, box in enumerate(objects.boxes_xywh.tolist()):
        rings = rings_of(Silhouette.of(objects, index), box[:2])
        marked, score = int(index in image.marked), float(objects.scores[index])
        yield [objects.labels[index], score, box, rings, object_id(image.name, box), marked]


def rings_of(shape: Silhouette, corner_xy: Sequence[float]) -> list[list[int]]:
    """An outline as the map takes it."""
    outline = shape.polygon().simplify(max(_TOLERANCE, max(shape.box[2:]) / 400))
    return [
        (shapely.get_coordinates(part.exterior) - np.round(corner_xy)).astype(int).ravel().tolist()
        for part in shapely.get_parts(outline)
    ]


def say(row: Estimate) -> str:
    name = row.label if row.zone is None else f"{row.label} in {row.zone}"
    name += ", in the part that was searched" * row.is_partial
    plots = f"{row.checked} of {row.plots} plots checked"
    if row.low is None:
        return f"{name}: no interval yet ({plots})"
    if row.checked == row.plots:
        return f"{name}: exactly {row.estimate:,.0f} ({plots})"
    return f"{name}: about {row.estimate:,.0f}, between {row.low:,} and {row.high:,} ({plots})"


def shared_scripts() -> list[Path]:
    """Those of both pages. BokehJS is all that we use of Bokeh."""
    bokeh = Path(str(distribution("skytally").locate_file("skytally/static/bokeh.min.js")))
    return [bokeh, *map(Path(__file__).with_name, ("page-map.js", "page-panel.js"))]
