"""What a label file says about its one image, and how that becomes `Instances`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytally.core.errors import InputError
from skytally.core.files import read_bytes
from skytally.core.instances import Instances
from skytally.core.labels import is_label
from skytally.core.rle import MAX_MASK_PIXELS, checked_masks
from skytally.datasets.coco import MAX_SIDE
from skytally.datasets.outlines import enclosing_box

MAX_LABEL_FILE_BYTES = 16 << 20

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Figure:
    """One object. `xy` is x1, y1, x2, y2 for a plain box, and goes on for an outline."""

    label: str
    xy: tuple[float, ...]

    def __post_init__(self) -> None:
        if not is_label(self.label):
            raise ValueError(f"{self.label!r:.60} is not the name of a class")

    @property
    def is_outline(self) -> bool:
        return len(self.xy) > 4


@dataclass(frozen=True)
class Drawing:
    """`size_wh` is there if the format states the image's size."""

    figures: tuple[Figure, ...]
    size_wh: tuple[int, int] | None = None


def coordinates(texts: Iterable[str]) -> tuple[float, ...]:
    numbers = []
    for text in texts:
        if not _NUMBER.fullmatch(text.strip()) or abs(float(text)) > MAX_SIDE:
            raise ValueError(f"{text!r:.40} is not a number in the expected range")
        numbers.append(float(text))
    return tuple(numbers)


def read_lines(path: Path, parse: Callable[[str], Figure | None], example: str) -> Drawing:
    """A text file with a figure to a line. `parse` gives None for a header."""
    figures = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip(" \t,;") and (figure := parse(line.strip())):
                figures.append(figure)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: {error}; write one object a line, as in `{example}`"
            ) from error
    return Drawing(tuple(figures))


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_LABEL_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def drawn_objects(
    drawing: Drawing, size_wh: tuple[int, int], respelled: Mapping[str, str]
) -> Instances:
    """With masks if there is any outline. Raises `ValueError` for one far outside the image."""
    figures = drawing.figures
    fits = size_wh[0] * size_wh[1] <= MAX_MASK_PIXELS
    outlined = fits and any(figure.is_outline for figure in figures)
    return Instances(
        np.array([_box_xywh(figure, size_wh) for figure in figures], float).reshape(-1, 4),
        checked_masks([_outline(figure) for figure in figures], size_wh) if outlined else (),
        tuple(respelled[figure.label] for figure in figures),
        np.ones(len(figures)),
    )


def _outline(figure: Figure) -> list[float]:
    if figure.is_outline:
        return list(figure.xy)
    left, top, right, bottom = figure.xy
    return [left, top, right, top, right, bottom, left, bottom]


def _box_xywh(figure: Figure, size_wh: tuple[int, int]) -> list[float]:
    if figure.is_outline:
        return enclosing_box(figure.xy, size_wh)
    left, top, right, bottom = figure.xy
    return [left, top, right - left, bottom - top]
