"""An image with its objects' masks, or else their boxes, drawn on it."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence

from PIL import Image, ImageColor, ImageDraw, ImageFilter, ImageOps

from skytally.core.instances import Instances
from skytally.core.picture import Picture, Window
from skytally.core.results import NearMiss
from skytally.imagery.silhouettes import Silhouette

_SMALLEST_SIDE, _LARGEST_SIDE = 900, 2048
_FILL_OPACITY = 70
_DASH, _DASHED_MARGIN = 7, 8
"""The margin leaves the object in sight, and makes the box of a tiny one large enough to see."""
# Bright, and far from the greens, browns and greys of the ground.
_COLOURS = (
    *("#ffe119", "#00e5ff", "#ff3dd8", "#ff7a00", "#4d79ff", "#ff2b2b"),
    *("#a6ff00", "#b36bff", "#ffffff", "#00ffa6", "#ffb3c7", "#0aa0a0"),
)
_GOLDEN_RATIO = 0.618


def label_colours(labels: Iterable[str]) -> dict[str, str]:
    return {label: _colour(index) for index, label in enumerate(labels)}


def largest_first(objects: Instances) -> list[int]:
    """The order to draw in, so that no object hides a smaller one."""
    areas = objects.boxes_xywh[:, 2:].prod(axis=1)
    return sorted(range(len(objects)), key=lambda index: -areas[index])


def draw_overlay(
    picture: Picture,
    objects: Instances,
    colours: Mapping[str, str],
    shrunk: int = 1,
    corner_xy: tuple[int, int] = (0, 0),
    near_misses: Sequence[NearMiss] = (),
) -> Image.Image:
    """Draw objects on a picture that starts at `corner_xy` and is smaller by `shrunk`."""
    longest = max(picture.size_wh)
    scale = min(max(longest, _SMALLEST_SIDE), _LARGEST_SIDE) / longest
    width, height = (max(1, round(side * scale)) for side in picture.size_wh)
    canvas = Image.fromarray(picture.pixels).resize((width, height))
    for index in largest_first(objects):
        colour = ImageColor.getrgb(colours[objects.labels[index]])
        if not objects.masks:
            box = objects.boxes_xywh[index] - [*corner_xy, 0, 0]
            x, y, across, down = (box * scale / shrunk).tolist()
            ImageDraw.Draw(canvas).rectangle((x, y, x + across, y + down), outline=colour, width=2)
            continue
        shape = Silhouette.of(objects, index)
        edges = shape.box.seen_from(Window(*corner_xy, 0, 0)).xyxy
        left, top, right, bottom = (round(edge * scale / shrunk) for edge in edges)
        size = (max(1, right - left), max(1, bottom - top))
        mask = Image.fromarray(shape.dense(shape.box, shrunk)).resize(size).convert("L")
        canvas.paste(colour, (left - 2, top - 2), _fill_and_outline(ImageOps.expand(mask, 2)))
    for miss in near_misses:
        edges = miss.box.seen_from(Window(*corner_xy, 0, 0)).xyxy
        _draw_dashed(canvas, [round(edge * scale / shrunk) for edge in edges], colours[miss.label])
    return canvas


def _draw_dashed(canvas: Image.Image, xyxy: Sequence[int], colour: str) -> None:
    """Dashes of colour on a black line, which show on any ground."""
    left, top = (max(1, edge - _DASHED_MARGIN) for edge in xyxy[:2])
    right = max(left, min(canvas.width - 2, xyxy[2] + _DASHED_MARGIN))
    bottom = max(top, min(canvas.height - 2, xyxy[3] + _DASHED_MARGIN))
    draw = ImageDraw.Draw(canvas)
    draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="black", width=3)
    for x in range(left, right, 2 * _DASH):
        for y in (top, bottom):
            draw.line((x, y, min(x + _DASH, right), y), colour, 3)
    for y in range(top, bottom, 2 * _DASH):
        for x in (left, right):
            draw.line((x, y, x, min(y + _DASH, bottom)), colour, 3)


def _fill_and_outline(mask: Image.Image) -> Image.Image:
    opacity = mask.filter(ImageFilter.MaxFilter(3))
    opacity.paste(_FILL_OPACITY, mask=mask.filter(ImageFilter.MinFilter(3)))
    return opacity


def _colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    channels = colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, 0.7, 1)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
