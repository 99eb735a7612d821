"""Which pixel values mean "no data", where no tag says so or where real pixels share the value."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.core.picture import Window

Mask = NDArray[np.bool_]

_NEGATIVE_FILLS = (-9999, -32767, -32768, float(np.finfo(np.float32).min))
_POSITIVE_FILLS = (9999, 32767, 65535)
_MOST_SAMPLES = 100_000
_FEWEST_LEVELS = 32
_PATCH_PIXELS, _PATCH_METRES, _LARGEST_PATCH = 64, 7, 256
_PATCH_REACH = 4
_JPEG_NOISE = 4


class Fills(NamedTuple):
    """The values that stand for missing data in one raster."""

    certain: tuple[float, ...] = ()
    """No real pixel has these."""
    in_patches: tuple[float, ...] = ()
    """Saturated or shadowed pixels can have these too, so they count only in large patches."""
    is_seen: bool = False
    """Whether the sample held any of them."""


def without_partial_fills(samples: NDArray[Any]) -> NDArray[Any]:
    """Drop samples with a far-off fill in only some bands, as where the bands' collars differ."""
    top = samples.max(initial=0)
    if top not in _POSITIVE_FILLS and top <= max(_POSITIVE_FILLS):
        return samples
    filled = samples == top
    is_touched = filled.any(axis=1)
    others = samples[~is_touched]
    is_far_off = len(others) and 0 < 4 * float(others.max()) < top
    return samples[~is_touched | filled.all(axis=1)] if is_far_off else samples


def find_fills(samples: NDArray[Any]) -> Fills:
    """Find untagged fills among `samples`, which are valid pixels as (pixels, bands).

    A fill is one repeated value that lies apart from the range of the imagery.
    """
    everything = rest = samples[:: 1 + len(samples) // _MOST_SAMPLES].astype(np.float64)
    found: dict[float, bool] = {}
    # Three rounds, since one fill can lie beyond another, or hide in the range that it widens.
    for _ in range(3):
        for value in _repeated_extremes(rest):
            filled = holding(rest, (value,))
            share = np.count_nonzero(filled) / len(everything)
            if (is_certain := _is_certain(value, share, rest[~filled])) is not None:
                found[value], rest = is_certain, rest[~filled]
    is_seen = bool(found)
    # The sample of a large raster can miss a fill, so the usual ones hold wherever they fit.
    for value in (*_NEGATIVE_FILLS, 0, 65535):
        if value not in found and (is_certain := _is_certain(value, 0, rest)) is not None:
            found[value] = is_certain and value < 0
    certain = tuple(value for value in found if found[value])
    return Fills(certain, tuple(value for value in found if not found[value]), is_seen)


def looks_like_fill(values: NDArray[Any], nodata: float | None) -> Mask:
    """Return where a raster has its `nodata` value or a usual fill, which may also be imagery."""
    tagged = () if nodata is None else (nodata,)
    if values.dtype != np.uint8:
        return holding(values, (0, *_NEGATIVE_FILLS, *_POSITIVE_FILLS, *tagged))
    bands = np.moveaxis(values, -1, 0)
    is_black = reduce(np.maximum, bands) <= _JPEG_NOISE
    is_white = reduce(np.minimum, bands) >= 255 - _JPEG_NOISE
    is_fill: Mask = is_black | is_white | holding(values, tagged)
    return is_fill


def patch_side(resolution: float | None) -> int:
    """The side, in pixels, of a square that is too large to be a white or a black vehicle."""
    return int(np.clip(_PATCH_METRES / (resolution or 1), _PATCH_PIXELS, _LARGEST_PATCH))


def surroundings(window: Window, scale: int, extent: Window, side: int) -> Window:
    """Return a window with enough margin to judge its patches, on the same coarse grid."""
    margin = scale * -(-_PATCH_REACH * side // scale)
    left, top = (max(edge - margin, edge % scale) for edge in window[:2])
    right, bottom = window.right + margin, window.bottom + margin
    return Window(left, top, right - left, bottom - top).within(extent)


def large_patches(
    possible: Mask, window: Window, scale: int, extent: Window, side: int
) -> tuple[Mask, bool]:
    """The connected patches that are collars or holes, and whether the window settles them all.

    Such a patch has the area of a square of `side`, or is four times as long. At the raster's edge
    it need be only `side` long, or reach two edges. No rule looks beyond the `surroundings`.
    """
    from scipy import ndimage  # slow to import, and most images have no nodata

    if possible.all() and window.width * window.height >= side**2:
        return possible, True
    labels, count = ndimage.label(possible, np.ones((3, 3)))
    areas = np.bincount(labels[possible], minlength=count + 1)
    lengths = np.zeros(count + 1, np.int64)
    lengths[1:] = [
        scale * max(rows.stop - rows.start, columns.stop - columns.start)
        for rows, columns in ndimage.find_objects(labels)
    ]
    borders = (
        (labels[:, 0], window.left < scale),
        (labels[0], window.top < scale),
        (labels[:, -1], window.right == extent.right),
        (labels[-1], window.bottom == extent.bottom),
    )
    edges, is_cut = np.zeros(count + 1, np.int64), np.zeros(count + 1, bool)
    for border, is_edge in borders:
        edges[np.unique(border)] += is_edge
        is_cut[border] |= not is_edge
    is_large = (areas * scale**2 >= side**2) | (lengths >= _PATCH_REACH * side)
    is_large |= (edges > 1) | ((edges > 0) & (lengths >= side))
    is_large[0] = is_cut[0] = False
    return is_large[labels], not (is_cut & ~is_large).any()


def holding(values: NDArray[Any], fills: tuple[float, ...]) -> Mask:
    """Return the pixels with a negative fill in any band, or another fill in all bands.

    Pure colours have 0 or the maximum in some bands.
    """
    held = np.zeros(values.shape[:-1], bool)
    limits = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(np.float64)
    for fill in fills:
        if limits.min <= fill <= limits.max:
            # Band by band, which is several times faster than reducing the short last axis.
            typed = int(fill) if values.dtype.kind in "iu" else fill
            bands = [band == typed for band in np.moveaxis(values, -1, 0)]
            held |= (np.any if fill < 0 else np.all)(bands, axis=0)
    return held


def _repeated_extremes(samples: NDArray[np.float64]) -> list[float]:
    """Return the candidates for a fill: the lowest and highest repeated values, and zero."""
    greys = samples[(samples == samples[:, :1]).all(axis=1), 0]
    values, counts = np.unique(np.append(greys, samples[samples < 0]), return_counts=True)
    repeated = values[counts > len(samples) / 2000].tolist()
    return sorted({*repeated[:1], *repeated[-1:], *{0.0} & set(repeated)}, key=abs, reverse=True)


def _is_certain(value: float, share: float, rest: NDArray[np.float64]) -> bool | None:
    """Whether a fill is certain, or holds only in patches. `None` if the value is no fill."""
    if not len(rest):
        return True if value <= -999 else False if value in _POSITIVE_FILLS else None
    low, high = np.percentile(rest, (0.1, 99.9), method="nearest").tolist()
    if low == high:
        low, high = float(rest.min()), float(rest.max())
    span, gap = high - low, max(low - value, value - high)
    is_apart = gap > span / 10
    if is_apart and (value <= -999 or value > max(65535, 100 * abs(high))):
        return True
    if value in _POSITIVE_FILLS and value > high:
        return bool(span and share >= 0.01 and value > 4 * high)
    # Most of a drawing or a mask is one value too, but the rest of it has few levels.
    if not span or (share > 0.5 and len(np.unique(rest)) < _FEWEST_LEVELS):
        return None
    if value == 0:
        return is_apart if (rest == 0).any(axis=1).mean() < 0.1 else None
    if value < 0:
        return True if is_apart else None
    return False if gap > span and share <= 0.5 else None
