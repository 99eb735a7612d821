"""A result as a notebook shows it: the totals, and a few images with their objects drawn."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from skytally.core.errors import ImageError
from skytally.core.picture import Picture, Window
from skytally.core.rendering import render
from skytally.core.results import ImageResult, Result
from skytally.imagery.sources import Source
from skytally.outputs.overlay import draw_overlay, label_colours
from skytally.outputs.report import greyed, say

_MOST_IMAGES, _MOST_LINES, _MOST_OBJECTS = 4, 20, 5000
_MOST_PIXELS, _DETAIL_SIDE = 25_000_000, 2048
"""Of a larger image, only a square of that side is read."""
_LONGEST_SIDE = 1024


class Backdrop(NamedTuple):
    """A window of an image as a JPEG, smaller by the factor `scale`."""

    window: Window
    scale: int
    jpeg: bytes


def read_backdrops(result: Result, sources: Sequence[Source]) -> dict[str, Backdrop]:
    """Read the first few images that were searched, those with objects first."""
    pairs = zip(result.images, sources, strict=True)
    searched = [pair for pair in pairs if pair[0].status in ("ok", "partial")]
    backdrops = {}
    for image, source in sorted(searched, key=lambda pair: not pair[0].objects)[:_MOST_IMAGES]:
        with suppress(ImageError):  # the page says how many images it shows
            window = _window_to_show(image, source.raster.extent)
            scale = -(-max(window.width, window.height) // _LONGEST_SIDE)
            pixels = greyed(source.raster.read(window, scale))
            backdrops[image.name] = Backdrop(window, scale, _as_jpeg(Image.fromarray(pixels)))
    return backdrops


def as_html(result: Result, backdrops: Mapping[str, Backdrop]) -> str:
    totals = result.totals if result.was_searched else {}
    colours = label_colours(sorted(totals, key=lambda label: -totals[label]))
    return render(
        "outputs/inline.html.jinja",
        result=result,
        totals=totals,
        colours=colours,
        estimates=[*islice(map(say, result.estimates), _MOST_LINES)],
        figures=[*_figures(result, backdrops, colours)],
        most=_MOST_LINES,
    )


def _window_to_show(image: ImageResult, extent: Window) -> Window:
    """All that was searched, or if that is large, the part where objects are densest."""
    done = [tile.window for tile in image.tiles if tile.scale == 1 and tile.status == "done"]
    edges = np.array([window.xyxy for window in done or [extent]])
    near, far = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
    searched = Window(*near.tolist(), *(far - near).tolist())
    if searched.width * searched.height <= _MOST_PIXELS:
        return searched
    corner = edges[0, :2]
    if image.objects:
        boxes = image.objects.boxes_xywh
        cells = (boxes[:, :2] + boxes[:, 2:] / 2 - near).clip(0, far - near - 1) // _DETAIL_SIDE
        cells, times = np.unique(cells.astype(int), axis=0, return_counts=True)
        corner = np.minimum(near + cells[times.argmax()] * _DETAIL_SIDE, far - _DETAIL_SIDE)
    left, top = corner.tolist()
    return Window(left, top, _DETAIL_SIDE, _DETAIL_SIDE).within(searched)


def _figures(
    result: Result, backdrops: Mapping[str, Backdrop], colours: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Yield each picture in base64, with its caption."""
    for image in result.images:
        if image.name not in backdrops or (objects := image.objects) is None:
            continue
        window, scale, jpeg = backdrops[image.name]
        near, sides = objects.boxes_xywh[:, :2], objects.boxes_xywh[:, 2:]
        seen = np.flatnonzero(((near < window.xyxy[2:]) & (near + sides > window[:2])).all(axis=1))
        drawn = seen[np.argsort(-objects.scores[seen], kind="stable")[:_MOST_OBJECTS]]
        picture = Picture(np.asarray(Image.open(io.BytesIO(jpeg))))
        overlay = draw_overlay(picture, objects.select(drawn), colours, scale, window[:2])
        caption = f"{image.name:.200}: {len(objects):,} found"
        if image.is_partial:
            caption += " in the tiles that were searched"
        if window[2:] != image.size_wh:
            caption += f". Only {window.width} x {window.height} pixels are shown, "
            caption += f"from {window.left}, {window.top}"
        if len(drawn) < len(seen):
            caption += f". The best {len(drawn):,} are drawn"
        yield base64.b64encode(_as_jpeg(overlay)).decode(), caption


def _as_jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
