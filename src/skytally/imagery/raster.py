"""An image of any size and kind, read a window at a time and stretched to 8 bits."""

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import ImageError
from skytally.core.picture import Picture, Pixels, Window, squares_reached
from skytally.imagery.nodata import (
    Fills,
    find_fills,
    holding,
    large_patches,
    patch_side,
    surroundings,
    without_partial_fills,
)
from skytally.params.recognition import SceneParams

if TYPE_CHECKING:
    from skytally.imagery.georeference import Georeference

_SHARE_OF_A_BACKGROUND = 0.2


class Stretch(NamedTuple):
    """The values that become black and white."""

    low: float
    high: float

    def apply(self, values: NDArray[Any], valid: NDArray[np.bool_]) -> Pixels:
        scaled = values.astype(np.result_type(values.dtype, np.float32))
        scaled[~valid] = self.low
        scaled -= self.low
        with np.errstate(over="ignore"):  # a fill near the largest float, which is clipped below
            scaled *= 255 / ((self.high - self.low) or 1)
        pixels: Pixels = scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
        return pixels


def find_stretch(samples: NDArray[Any], percentiles: tuple[float, float]) -> Stretch:
    """Choose the values for black and white from valid pixels, given as (pixels, bands)."""
    if not len(samples):
        return Stretch(0, 0)
    samples = samples.astype(np.result_type(samples.dtype, np.float32))
    # A plain background is one value, and would take the range that the imagery needs.
    colours, times = np.unique(samples[:: 1 + len(samples) // 10_000], axis=0, return_counts=True)
    imagery = samples
    if times.max() > _SHARE_OF_A_BACKGROUND * times.sum():
        imagery = samples[(samples != colours[times.argmax()]).any(axis=1)]
    low, high = np.percentile(imagery, percentiles).tolist() if len(imagery) else (0, 0)
    return Stretch(low, high) if low < high else Stretch(float(samples.min()), float(samples.max()))


MAX_PIXELS = 64_000_000
"""The most pixels of an image that is held in memory whole."""

_SAMPLE_SIDE, _FEWEST_SAMPLES = 1024, 10_000
# The readers warn of odd tags and missing georeferencing, and all threads share one filter.
_WARNINGS_LOCK = threading.RLock()


class Samples(NamedTuple):
    """Pixel values as stored, and where they are valid."""

    values: NDArray[Any]
    """As (height, width, 1 or 3)."""
    valid: NDArray[np.bool_]


class Raster(ABC):
    """The base of all image readers. Opening reads no pixels, and failures raise `ImageError`."""

    size_wh: tuple[int, int]
    bands: tuple[int, ...]
    """The bands that are shown, counted from 1."""
    is_8_bit: bool
    nodata: float | None = None
    """A tagged value that real pixels can have too, and that `_samples` leaves valid."""

    def __init__(self, params: SceneParams) -> None:
        self.params = params

    @property
    def extent(self) -> Window:
        return Window(0, 0, *self.size_wh)

    @property
    def data_windows(self) -> list[Window]:
        """Windows that hold all of the data. A mosaic has gaps between them."""
        return [self.extent]

    @cached_property
    def georeference(self) -> "Georeference | None":
        return None

    @property
    def resolution(self) -> float | None:
        """Metres on the ground to a pixel: as the file states it, or else as the user does."""
        return (self.georeference and self.georeference.resolution) or self.params.resolution

    def read(self, window: Window, scale: int = 1) -> Picture:
        """Read a window as 8-bit RGB, shrunk by `scale` on each side."""
        values, valid = self._without_certain_fills(window, scale)
        if (possible := holding(values, self._fills.in_patches)).any():
            valid = valid & ~self._patches(possible, window, scale)
        if not self.is_8_bit:
            stretch = self.stretch
            if stretch.low == stretch.high:  # the sample missed whatever imagery there is
                stretch = find_stretch(values[valid], self.params.stretch)
            values = stretch.apply(values, valid)
        pixels = np.ascontiguousarray(np.broadcast_to(values, (*valid.shape, 3)))
        return Picture(pixels, None if valid.all() else valid)

    def whole(self) -> Picture:
        if self.size_wh[0] * self.size_wh[1] > MAX_PIXELS:
            raise ImageError(
                f"is over the limit of {MAX_PIXELS // 10**6} megapixels for an image that is seen "
                "whole; cut it into tiles, or use `detect` with its own method and proposals"
            )
        return self.read(self.extent)

    @property
    def stretch(self) -> Stretch:
        return self._survey[0]

    @property
    def rendering(self) -> str:
        """The bands and the stretch, in words for the report."""
        bands = f"Band{'s' * (len(self.bands) > 1)} {', '.join(map(str, self.bands))}"
        if self.is_8_bit:
            return f"{bands}, not stretched"
        if self.stretch.low == self.stretch.high:
            return f"{bands}, stretched tile by tile"
        return f"{bands}, stretched from {self.stretch.low:.6g} to {self.stretch.high:.6g}"

    @abstractmethod
    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        """Read the shown bands. A coarse pixel is the mean if `averaged`, else the nearest."""

    @property
    def _fills(self) -> Fills:
        if self.is_8_bit:
            return Fills(in_patches=() if self.nodata is None else (self.nodata,))
        return self._survey[1]

    @cached_property
    def _survey(self) -> tuple[Stretch, Fills]:
        """The stretch and the fill values, from a sample of the whole raster."""
        samples = self._sample()
        if self.nodata is not None:
            samples = samples[(samples != self.nodata).all(axis=1)]
        fills = find_fills(samples := without_partial_fills(samples))
        is_fill = holding(samples, fills.certain + fills.in_patches)
        stretch = find_stretch(samples[~is_fill], self.params.stretch)
        if self.nodata is not None and stretch.low < stretch.high < self.nodata / 2:
            fills = fills._replace(certain=(*fills.certain, self.nodata))
        elif self.nodata is not None:
            fills = fills._replace(in_patches=(*fills.in_patches, self.nodata))
        return stretch, fills

    def _sample(self) -> NDArray[Any]:
        """Valid pixels from all over the raster, as (pixels, bands)."""
        scale, samples = -(-max(self.size_wh) // _SAMPLE_SIDE), np.empty(0)
        with suppress(ImageError):
            values, valid = self.read_stored(self.extent, scale, averaged=False)
            samples = values[valid]
        if len(samples) < (_FEWEST_SAMPLES if scale > 1 else 1):
            # The data is a small patch that a coarse look can miss, or a part of it is damaged.
            samples = np.concatenate([np.empty((0, len(self.bands))), *self._samples_by_block()])
        return samples

    def _without_certain_fills(self, window: Window, scale: int) -> Samples:
        values, valid = self.read_stored(window, scale, averaged=True)
        fills = self._fills
        if fills.is_seen and scale > 1:
            from scipy import ndimage

            # The readers average an untagged fill into its neighbours, so take those unmixed.
            nearest, valid_nearest = self.read_stored(window, scale, averaged=False)
            is_fill = holding(nearest, fills.certain + fills.in_patches)
            mixed = ndimage.maximum_filter(is_fill, 3) | (valid_nearest & ~valid)
            values = np.where(mixed[:, :, None], nearest, values)
            valid = np.where(mixed, valid_nearest, valid)
        return Samples(values, valid & ~holding(values, fills.certain) if fills.certain else valid)

    def _patches(
        self, possible: NDArray[np.bool_], window: Window, scale: int
    ) -> NDArray[np.bool_]:
        """Return which `possible` fills are collars or holes, the same through any window."""
        side = patch_side(self.resolution)
        patches, is_settled = large_patches(possible, window, scale, self.extent, side)
        if is_settled:
            return patches
        around = surroundings(window, scale, self.extent, side)
        with suppress(ImageError):  # damage next door is not this window's fault
            values = self._without_certain_fills(around, scale).values
            possible = holding(values, self._fills.in_patches)
            left, top = (offset // scale for offset in window.seen_from(around)[:2])
            part = Window(left, top, *patches.shape[::-1])
            patches = large_patches(possible, around, scale, self.extent, side)[0][part.slices]
        return patches

    def read_stored(self, window: Window, scale: int, averaged: bool) -> Samples:
        """Read the shown bands with no stretch. Untagged fills and `nodata` are left valid."""
        with reading():
            values, valid = self._samples(window, scale, averaged)
        if values.dtype.kind == "f":
            valid = valid & np.isfinite(values).all(axis=2)
        return Samples(values, valid)

    def _samples_by_block(self) -> Iterator[NDArray[Any]]:
        side = int(np.clip(max(self.size_wh) // 8, 128, _SAMPLE_SIDE))
        squares = squares_reached(np.array(self.data_windows, float), side)
        blocks = [
            Window(column * side, row * side, side, side).within(self.extent)
            for row, column in sorted(square[::-1] for square in squares)
        ]
        most = max(_FEWEST_SAMPLES // 10, _SAMPLE_SIDE**2 // len(blocks))
        for block in blocks:
            with suppress(ImageError):  # its tiles will fail, and say why
                values, valid = self.read_stored(block, 1, averaged=False)
                yield values[valid][:: 1 + np.count_nonzero(valid) // most].copy()

    def _check(self, kind: str, band_count: int) -> None:
        """Refuse a raster that is too large, lacks a band, or has complex samples by `kind`."""
        width, height = self.size_wh
        if width * height > self.params.max_pixels:
            raise ImageError(
                f"has {width}x{height} pixels, over the limit of {self.params.max_pixels:,}; "
                f"if that is meant, add --set scene.max_pixels={width * height}"
            )
        if not kind.startswith(("bool", "uint", "int", "float")):
            raise ImageError(f"has {kind} samples; convert them to real numbers first")
        if max(self.bands) > band_count:
            raise ImageError(f"has no band {max(self.bands)}, only {band_count}; correct --bands")


@contextmanager
def reading() -> Iterator[None]:
    """Silence the readers' warnings, and turn their errors into `ImageError`."""
    try:
        with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
            yield
    except FileNotFoundError as error:
        raise ImageError("no such file or folder; check the path") from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = error.__cause__ or error
        raise ImageError(f"can't be read ({cause}); copy or export it again") from error
