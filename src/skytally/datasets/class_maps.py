"""Labels stored as mask images: a class, and perhaps an instance id, for each pixel."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skytally.core.errors import ImageError
from skytally.imagery.raster import MAX_PIXELS

BACKGROUND, NO_DATA, _UNKNOWN = -1, -2, -3


@dataclass(frozen=True, eq=False)
class ClassMap:
    """`classes` holds an index into the format's classes, `BACKGROUND` or `NO_DATA`."""

    classes: NDArray[np.int8]
    instances: NDArray[np.uint32] | None = None


@dataclass(frozen=True, kw_only=True)
class MaskFormat:
    """A data set's masks. `read` takes one image's files by ending, and raises `ImageError`."""

    classes: Sequence[str]
    read: Callable[[Mapping[str, Path]], ClassMap]
    usual_place: str
    endings: Sequence[str] = ("",)
    """What a mask's stem adds to its image's stem. If nothing, masks are known by their folder."""
    land_cover: Sequence[str] = ()
    """The classes that are areas, and are not counted as objects."""


def read_numbers(path: Path, *, through_palette: bool = False) -> NDArray[Any]:
    """Read a mask with one number a pixel, also if it was saved as grey in three bands."""
    values = _read_pixels(path, through_palette)
    if values.ndim == 2:
        return values
    if values.shape[2] >= 3:
        coloured = (values[..., 0] != values[..., 1]) | (values[..., 0] != values[..., 2])
        if coloured.any():
            colour = tuple(values[first_pixel(coloured)][:3].tolist())
            raise ImageError(f"{path.name} has the unknown colour {colour}")
    return values[..., 0]


def read_colours(path: Path) -> NDArray[np.uint32]:
    """Read a colour mask, with each pixel packed as R + 256 G + 65536 B."""
    values = _read_pixels(path, through_palette=True)
    if values.ndim == 2 or values.shape[2] < 3:
        raise ImageError(f"{path.name} is grey, where colours are expected")
    colours = values[..., 2].astype(np.uint32)
    for band in (1, 0):
        colours <<= 8
        colours |= values[..., band]
    return colours


def classify_pixels(
    values: NDArray[Any], meanings: Mapping[int, int], path: Path, describe: Callable[[Any], str]
) -> NDArray[np.int8]:
    """Map pixel values to classes. `describe` words an unknown value for the error."""
    classes = np.full(values.shape, _UNKNOWN, np.int8)
    for value, meaning in meanings.items():
        classes[values == value] = meaning
    if classes.min() == _UNKNOWN:
        y, x = first_pixel(classes == _UNKNOWN)
        raise ImageError(
            f"{path.name} has the unknown {describe(values[y, x].item())} at x={x}, y={y}"
        )
    return classes


def first_pixel(mask: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the row and column of the first true pixel."""
    return divmod(int(mask.argmax()), int(mask.shape[1]))


def _read_pixels(path: Path, through_palette: bool) -> NDArray[Any]:
    """Read with Pillow, since rasterio would swap white and black in a WhiteIsZero TIFF."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageError(
                    f"{path.name} is over the limit of {MAX_PIXELS // 10**6} megapixels"
                )
            return np.asarray(
                image.convert("RGB") if through_palette and image.mode == "P" else image
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ImageError(f"{path.name} can't be read ({error})") from error
