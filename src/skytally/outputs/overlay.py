"""An image with its objects' masks, or else their boxes, drawn on it."""

import colorsys
from collections.abc import Iterable, Mapping

from PIL import Image, ImageColor, ImageDraw, ImageFilter, ImageOps

from skytally.core.instances import Instances
from skytally.core.picture import Picture, Window
from skytally.imagery.silhouettes import Silhouette

_SMALLEST_SIDE, _LARGEST_SIDE = 900, 2048
_FILL_OPACITY = 70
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
    return canvas


def _fill_and_outline(mask: Image.Image) -> Image.Image:
    opacity = mask.filter(ImageFilter.MaxFilter(3))
    opacity.paste(_FILL_OPACITY, mask=mask.filter(ImageFilter.MinFilter(3)))
    return opacity


def _colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    channels = colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, 0.7, 1)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
