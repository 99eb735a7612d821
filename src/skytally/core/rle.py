"""From COCO's three ways to write a mask to checked run lengths.

pycocotools trusts what it is given: runs that don't add up to the image make it read past its
buffers or loop for ever. So every mask from a file comes through here.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from pydantic import Discriminator, Field, Tag
from typing_extensions import TypedDict

from skytally.core.instances import Rle

MAX_MASK_PIXELS = 500_000_000  # pycocotools overflows on a run of over six characters

_ZERO, _DIGIT_BITS, _MAX_DIGITS = ord("0"), 5, 6
_VALUE, _NEGATIVE, _MORE = 0x1F, 0x10, 0x20
_DAMAGED = "a mask's runs are damaged, or don't add up to its size"


class Runs(TypedDict):
    size: tuple[int, int]
    counts: str | list[Annotated[int, Field(ge=0, le=MAX_MASK_PIXELS)]]


def _form(segmentation: Any) -> str:
    if not isinstance(segmentation, list):
        return "rle"
    return "polygons" if all(isinstance(part, list) for part in segmentation[:1]) else "polygon"


Segmentation = Annotated[
    Annotated[Runs, Tag("rle")]
    | Annotated[list[list[float]], Tag("polygons")]
    | Annotated[list[float], Tag("polygon")],
    Discriminator(_form),
]


def checked_masks(
    segmentations: Sequence[Segmentation], size_wh: tuple[int, int]
) -> tuple[Rle, ...]:
    """Convert one image's masks to compressed RLE. Raises `ValueError` if one doesn't fit."""
    if not segmentations:
        return ()
    width, height = size_wh
    if width * height > MAX_MASK_PIXELS:
        raise ValueError(f"masks are limited to {MAX_MASK_PIXELS // 10**6} megapixels")
    texts = [_counts_string(mask, width, height) for mask in segmentations]
    runs, starts = _decoded(texts)
    if (runs < 0).any() or (np.add.reduceat(runs, starts) != width * height).any():
        raise ValueError(_DAMAGED)
    if np.count_nonzero(runs == 0) > np.count_nonzero(runs[starts] == 0):
        texts = [compress_runs(mask, width, height) for mask in np.split(runs, starts[1:])]
    return tuple(Rle(size=[height, width], counts=text) for text in texts)


def run_lengths(mask: Rle) -> NDArray[np.int64]:
    """Return the runs down the columns, outside and inside by turns. Raises `ValueError`."""
    runs, _ = _decoded([mask["counts"]])
    if runs.min() < 0 or runs.sum() != mask["size"][0] * mask["size"][1]:
        raise ValueError(_DAMAGED)
    return runs


def _counts_string(segmentation: Segmentation, width: int, height: int) -> str:
    if isinstance(segmentation, list):
        return _rasterized(segmentation, width, height)
    down, across = segmentation["size"]
    if (across, down) != (width, height):
        raise ValueError(f"a mask is {across}x{down}, and the image {width}x{height}")
    counts = segmentation["counts"]
    if isinstance(counts, str):
        return counts
    if sum(counts) != width * height:
        raise ValueError(_DAMAGED)
    return compress_runs(np.array(counts), width, height)


def _rasterized(outlines: list[Any], width: int, height: int) -> str:
    polygons = outlines if _form(outlines) == "polygons" else [outlines]
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an x without its y")
    # Two points enclose nothing, and pycocotools would take them for a box.
    polygons = [polygon for polygon in polygons if len(polygon) >= 6]
    if not polygons:
        return compress_runs(np.array([width * height]), width, height)
    side = max(width, height)
    if any(min(polygon) < -side or max(polygon) > 2 * side for polygon in polygons):
        raise ValueError(f"a polygon lies far outside the image of {width}x{height}")
    return str(coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))["counts"], "ascii")


def compress_runs(runs: NDArray[np.int64], width: int, height: int) -> str:
    """Return COCO's `counts`. Empty runs are merged: pycocotools has room for one run a pixel."""
    edges, repeats = np.unique(runs.cumsum(), return_counts=True)
    changes = edges[(repeats % 2 == 1) & (edges < width * height)]
    counts = np.diff(changes, prepend=0, append=width * height).tolist()
    rle = coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return str(rle["counts"], "ascii")


def _decoded(texts: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Return the runs of all masks, concatenated, and the index at which each mask starts."""
    joined = "".join(texts)
    if not all(texts) or not joined.isascii():
        raise ValueError(_DAMAGED)
    codes = np.frombuffer(joined.encode(), np.uint8) - np.uint8(_ZERO)
    text_ends = np.cumsum([len(text) for text in texts])
    if codes.max() >= 2 * _MORE or (codes[text_ends - 1] & _MORE).any():
        raise ValueError(_DAMAGED)

    # A number is written with its lowest five bits first, and its last digit has the sign.
    last_digits = np.flatnonzero(codes < _MORE)
    digits = np.diff(last_digits, prepend=-1)
    if digits.max() > _MAX_DIGITS:
        raise ValueError(_DAMAGED)
    first_digits = last_digits - digits + 1
    places = np.arange(len(codes)) - np.repeat(first_digits, digits)
    numbers = np.add.reduceat((codes & _VALUE) << (_DIGIT_BITS * places), first_digits)
    numbers -= (codes[last_digits] >= _NEGATIVE) << (_DIGIT_BITS * digits)

    # From a mask's fourth run on, the number is the difference from the run two places back.
    bounds = np.searchsorted(last_digits, np.append(0, text_ends))
    for start, end in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        for chain in (numbers[start + 1 : end : 2], numbers[start + 2 : end : 2]):
            np.add.accumulate(chain, out=chain)
    return numbers, bounds[:-1]
