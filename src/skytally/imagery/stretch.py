"""From samples of any depth to 8 bits, by one straight line for all bands and all tiles."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.imagery.picture import Pixels

_SHARE_OF_A_BACKGROUND = 0.2


class Stretch(NamedTuple):
    """The values that become black and white."""

    low: float
    high: float

    def apply(self, values: NDArray[Any], valid: NDArray[np.bool_]) -> Pixels:
        scaled = values.astype(np.result_type(values.dtype, np.float32))
        scaled[~valid] = self.low
        scaled -= self.low
        scaled *= 255 / ((self.high - self.low) or 1)
        pixels: Pixels = scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
        return pixels


def find_stretch(samples: NDArray[Any], percentiles: tuple[float, float]) -> Stretch:
    """`samples` are valid pixels, as (pixels, bands)."""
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
