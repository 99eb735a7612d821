"""The boxes and outlines of one image's label file, and their conversion to `Instances`."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytally.core.errors import InputError
from skytally.core.files import read_bytes
from skytally.core.instances import Instances
from skytally.core.labels import is_label
from skytally.core.rle import MAX_MASK_PIXELS, checked_masks

MAX_LABEL_FILE_BYTES = 16 << 20
MAX_SIDE = 1_000_000

DECIMALS = 2
"""Kept of a computed pixel position. The rest is noise from rounded angles and fractions."""


_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Annotation:
    """One object, in pixels. `xy` is x1, y1, x2, y2 for a box, or all points of an outline."""

    label: str
    xy: tuple[float, ...]

    def __post_init__(self) -> None:
        if not is_label(self.label):
            raise ValueError(f"{self.label!r:.60} is not the name of a class")

    @property
    def is_outline(self) -> bool:
        return len(self.xy) > 4


@dataclass(frozen=True)
class ImageAnnotations:
    """One image's objects, and its size if the format states it."""

    objects: tuple[Annotation, ...]
    size_wh: tuple[int, int] | None = None


def parse_numbers(texts: Iterable[str]) -> tuple[float, ...]:
    """Parse plain decimal numbers. Raises `ValueError` for other text, or one over `MAX_SIDE`."""
    numbers = []
    for text in texts:
        if not _NUMBER.fullmatch(text.strip()) or abs(float(text)) > MAX_SIDE:
            raise ValueError(f"{text!r:.40} is not a number in the expected range")
        numbers.append(float(text))
    return tuple(numbers)


def read_annotation_lines(
    path: Path, parse: Callable[[str], Annotation | None], example: str
) -> ImageAnnotations:
    """Read a text file with one object a line. `parse` returns None for a header line."""
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip(" \t,;") and (annotation := parse(line.strip())):
                objects.append(annotation)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: {error}; write one object a line, as in `{example}`"
            ) from error
    return ImageAnnotations(tuple(objects))


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_LABEL_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def to_instances(
    objects: Sequence[Annotation], size_wh: tuple[int, int], spellings: Mapping[str, str]
) -> Instances:
    """Convert to `Instances`, with masks if there is any outline, and labels from `spellings`.

    Raises `ValueError` for an outline far outside the image.
    """
    fits = size_wh[0] * size_wh[1] <= MAX_MASK_PIXELS
    outlined = fits and any(annotation.is_outline for annotation in objects)
    return Instances(
        np.array([_box_xywh(annotation, size_wh) for annotation in objects], float).reshape(-1, 4),
        checked_masks([_outline(annotation) for annotation in objects], size_wh)
        if outlined
        else (),
        tuple(spellings[annotation.label] for annotation in objects),
        np.ones(len(objects)),
    )


def _outline(annotation: Annotation) -> list[float]:
    if annotation.is_outline:
        return list(annotation.xy)
    left, top, right, bottom = annotation.xy
    return [left, top, right, top, right, bottom, left, bottom]


def _box_xywh(annotation: Annotation, size_wh: tuple[int, int]) -> list[float]:
    if annotation.is_outline:
        return enclosing_box(annotation.xy, size_wh)
    left, top, right, bottom = annotation.xy
    return [left, top, right - left, bottom - top]


def rotated_corners(
    centre_x: float, centre_y: float, width: float, height: float, radians: float
) -> tuple[float, ...]:
    """Return the corners of a box turned about its centre, clockwise as seen in the image."""
    cos, sin = math.cos(radians), math.sin(radians)
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    corners = offsets @ np.array([[cos, sin], [-sin, cos]]) + (centre_x, centre_y)
    return tuple(corners.round(DECIMALS).ravel().tolist())


def enclosing_box(xy: Sequence[float], size_wh: tuple[int, int]) -> list[float]:
    """Return the upright box round an outline, as x, y, width and height, clipped to the image."""
    points = np.reshape(xy, (-1, 2))
    corners = np.array([points.min(axis=0), points.max(axis=0)])
    inside = corners.clip(0, size_wh)
    # One that is wholly outside stays as it is, for the gate to name.
    near, far = inside if (inside[1] > inside[0]).all() else corners
    return [*near, *(far - near)]


def joined_rings(rings: Sequence[Sequence[Sequence[float]]]) -> tuple[float, ...]:
    """Join rings into one outline that returns to its start after each, so holes stay empty."""
    path = (point for ring in rings for point in (*ring, ring[0], rings[0][0]))
    return tuple(number for point in path for number in point)
