"""Pixels as a model sees them, and the parts of a raster that they come from."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]


class Window(NamedTuple):
    """A rectangle of an image, in pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def xyxy(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.right, self.bottom

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def shape_at(self, scale: int) -> tuple[int, int]:
        """Return its rows and columns when reduced by the factor `scale`, rounded up."""
        return -(-self.height // scale), -(-self.width // scale)

    def within(self, other: "Window") -> Self:
        """Return its intersection with `other`, whose width or height is 0 if they are apart."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return type(self)(left, top, max(0, right - left), max(0, bottom - top))

    def seen_from(self, other: "Window") -> Self:
        """Return this window in coordinates whose origin is the corner of `other`."""
        return type(self)(self.left - other.left, self.top - other.top, self.width, self.height)

    def blocks(self, side: int) -> Iterator["Window"]:
        """Cut it into squares, row by row, with no overlap."""
        for top in range(self.top, self.bottom, side):
            for left in range(self.left, self.right, side):
                yield Window(left, top, side, side).within(self)


def squares_reached(boxes_xywh: NDArray[np.float64], side: int) -> dict[tuple[int, int], list[int]]:
    """Map the column and row of each square of `Window.blocks` to the boxes that overlap it."""
    reached: dict[tuple[int, int], list[int]] = {}
    for index, (x, y, width, height) in enumerate(boxes_xywh):
        for column in range(int(x // side), int((x + max(0, width - 1)) // side) + 1):
            for row in range(int(y // side), int((y + max(0, height - 1)) // side) + 1):
                reached.setdefault((column, row), []).append(index)
    return reached


@dataclass(frozen=True, eq=False)
class Picture:
    """RGB pixels of shape (height, width, 3), with their valid-data mask."""

    pixels: Pixels
    valid: NDArray[np.bool_] | None = None
    """Where there is data. `None` if that is everywhere."""

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def resized(self, size_wh: tuple[int, int]) -> "Picture":
        """Return the pixels alone at another size."""
        return Picture(np.asarray(Image.fromarray(self.pixels).resize(size_wh)))

    @property
    def has_data(self) -> bool:
        return self.valid is None or bool(self.valid.any())

    @cached_property
    def is_blank(self) -> bool:
        """Whether all valid pixels have one colour. SAM2 would still return masks for those."""
        seen = self.pixels.reshape(-1, 3) if self.valid is None else self.pixels[self.valid]
        return all(channel.min() == channel.max() for channel in seen.T) if len(seen) else True

    @cached_property
    def digest(self) -> str:
        """A hash of the pixels, so a renamed or retagged file still finds its cache entries."""
        content = hashlib.sha256(np.ascontiguousarray(self.pixels).data)
        return f"{self.size_wh}:{content.hexdigest()}"

    @property
    def valid_digest(self) -> str | None:
        return None if self.valid is None else hashlib.sha256(self.valid.tobytes()).hexdigest()
