"""An image of any size and kind, read a window at a time."""

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.errors import ImageError
from skytally.imagery.picture import Picture, Window
from skytally.imagery.stretch import Stretch, find_stretch
from skytally.params.scene import SceneParams
from skytally.storage import without_passwords

if TYPE_CHECKING:
    from skytally.imagery.georeference import Georeference

MAX_PIXELS = 64_000_000
"""Of an image that is held whole."""

_SAMPLE_SIDE, _FEWEST_SAMPLES = 1024, 10_000
# The readers warn of odd tags and missing georeferencing, and all threads share one filter.
_WARNINGS_LOCK = threading.RLock()


class Samples(NamedTuple):
    values: NDArray[Any]
    """As (height, width, 1 or 3)."""
    valid: NDArray[np.bool_]


class Raster(ABC):
    """Opening one reads no pixels. Whatever fails raises `ImageError`."""

    size_wh: tuple[int, int]
    bands: tuple[int, ...]
    """Those that are shown, counted from 1."""
    is_8_bit: bool

    def __init__(self, params: SceneParams) -> None:
        self.params = params

    @property
    def extent(self) -> Window:
        return Window(0, 0, *self.size_wh)

    @cached_property
    def georeference(self) -> "Georeference | None":
        return None

    @property
    def resolution(self) -> float | None:
        """Metres on the ground to a pixel."""
        return self.georeference.resolution if self.georeference else None

    def read(self, window: Window, scale: int = 1) -> Picture:
        """Each pixel of the picture stands for `scale` of the raster's a side."""
        values, valid = self._finite(window, scale, averaged=True)
        # 8-bit pixels stay as they are, nodata included: 255 often marks bright objects too.
        if not self.is_8_bit:
            values = self.stretch.apply(values, valid)
        pixels = np.ascontiguousarray(np.broadcast_to(values, (*valid.shape, 3)))
        return Picture(pixels, None if valid.all() else valid)

    def whole(self) -> Picture:
        if self.size_wh[0] * self.size_wh[1] > MAX_PIXELS:
            raise ImageError(
                f"is over the limit of {MAX_PIXELS // 10**6} megapixels for an image that is seen "
                "whole; cut it into tiles, or use `detect` with its own method and proposals"
            )
        return self.read(self.extent)

    @cached_property
    def stretch(self) -> Stretch:
        scale, samples = -(-max(self.size_wh) // _SAMPLE_SIDE), np.empty(0)
        with suppress(ImageError):
            values, valid = self._finite(self.extent, scale, averaged=False)
            samples = values[valid]
        if len(samples) < (_FEWEST_SAMPLES if scale > 1 else 1):
            # The data is a small patch that a coarse look can miss, or a part of it is damaged.
            samples = np.concatenate([np.empty((0, len(self.bands))), *self._samples_by_block()])
        return find_stretch(samples, self.params.stretch)

    @property
    def rendering(self) -> str:
        """For a person."""
        bands = f"Band{'s' * (len(self.bands) > 1)} {', '.join(map(str, self.bands))}"
        if self.is_8_bit:
            return f"{bands}, not stretched"
        return f"{bands}, stretched from {self.stretch.low:.6g} to {self.stretch.high:.6g}"

    @abstractmethod
    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples: ...

    def _finite(self, window: Window, scale: int, averaged: bool) -> Samples:
        with reading():
            values, valid = self._samples(window, scale, averaged)
        if values.dtype.kind == "f":
            valid = valid & np.isfinite(values).all(axis=2)
        return Samples(values, valid)

    def _samples_by_block(self) -> Iterator[NDArray[Any]]:
        blocks = list(self.extent.blocks(int(np.clip(max(self.size_wh) // 8, 128, _SAMPLE_SIDE))))
        most = max(_FEWEST_SAMPLES // 10, _SAMPLE_SIDE**2 // len(blocks))
        for block in blocks:
            with suppress(ImageError):  # its tiles will fail, and say why
                values, valid = self._finite(block, 1, averaged=False)
                yield values[valid][:: 1 + np.count_nonzero(valid) // most].copy()

    def _check(self, kind: str, band_count: int) -> None:
        """`kind` names the samples' type."""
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
    try:
        with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
            yield
    except FileNotFoundError as error:
        raise ImageError("no such file or folder; check the path") from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = without_passwords(str(error.__cause__ or error))
        raise ImageError(f"can't be read ({cause}); copy or export it again") from error
