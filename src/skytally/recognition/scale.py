"""How much a view is enlarged or shrunk for the encoders, so that objects have a size that suits.

A zoom is the encoders' pixels to one of the picture's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skytally.models.protocols import CELL
from skytally.recognition.footprints import Floats
from skytally.recognition.planning import Cutout

_USUAL_SIDE, _FIRST_ZOOMS = 1024, (0.5, 1.6)
"""Until objects are known, a view is fitted to SAM2's usual input, but within these zooms."""
_LARGEST_SIDE, _LARGEST_ZOOM = 2560, 6.0
"""The side bounds the memory. Beyond the zoom there is only blur."""
_BEST_LENGTH, _LONGEST = 64, 140
_BEST_WIDTH, _NARROWEST = 42, 24
"""In the encoders' pixels. A width here is the square root of an area."""


@dataclass(frozen=True)
class Scale:
    factor: float = 1.0
    """On each view's first zoom."""
    pixels_a_metre: float = 0.0
    """If not 0, this takes the factor's place where the resolution is known."""

    @classmethod
    def for_objects(cls, metres: float) -> Self:
        return cls(pixels_a_metre=_BEST_LENGTH / metres)

    def times(self, factor: float, cutouts: Sequence[Cutout]) -> Self:
        """This scale, changed by a factor and tied to the ground where these views allow."""
        known = [self.zoom(c) / c.resolution for c in cutouts if c.resolution and c.view.scale == 1]
        return type(self)(self.factor * factor, float(np.median(known or [0])) * factor)

    def scene_zoom(self, cutout: Cutout) -> float:
        """The zoom of the finest pass over this view's scene."""
        zoom = self.factor * float(np.clip(_USUAL_SIDE / cutout.side, *_FIRST_ZOOMS))
        if self.pixels_a_metre and cutout.resolution:
            zoom = self.pixels_a_metre * cutout.resolution / cutout.view.scale
        return min(zoom, _LARGEST_ZOOM, _LARGEST_SIDE / cutout.side)

    def zoom(self, cutout: Cutout) -> float:
        """A coarser pass is for objects too long for a tile, which need no enlarging."""
        zoom, scale = self.scene_zoom(cutout), cutout.view.scale
        return zoom if scale == 1 else min(zoom * scale, _USUAL_SIDE / cutout.side, 1)

    def describe(self, cutout: Cutout) -> str:
        zoom = self.scene_zoom(cutout)
        metres = cutout.resolution and cutout.resolution / cutout.view.scale / zoom
        return f"at a zoom of {zoom:.2g}" + (f", or {metres:.2g} m a pixel" if metres else "")

    def shape(self, cutout: Cutout) -> tuple[int, int]:
        """The view's rows and columns of cells."""
        pairs = np.array(cutout.picture.size_wh) * self.zoom(cutout) / (2 * CELL)
        across, down = (2 * pairs.round().clip(min=1).astype(int)).tolist()
        return down, across


def better_factor(widths: Sequence[Floats], lengths: Sequence[Floats], cells: float) -> float:
    """By what to change the zoom, given the sizes of each class's objects, and a view's cells.

    The smallest class decides. Another scale costs another round of scouting, so a size that
    will do is left alone, unless the views are small.
    """
    smallest = int(np.argmin([*map(np.median, widths)]))
    small, usual = np.percentile(widths[smallest], (25, 50))
    room = _LONGEST / np.median(lengths[smallest])
    shortest = min(map(np.median, lengths))
    if usual < _NARROWEST:
        wanted = max(1, min(_BEST_WIDTH / usual, room))
    elif shortest > _LONGEST:
        wanted = 1.5 * _BEST_LENGTH / shortest
    else:  # there may be smaller ones, which were not seen
        wanted = max(1, min(_BEST_WIDTH / small, room, _USUAL_SIDE / CELL / np.sqrt(cells)))
    return float(2 ** (round(2 * np.log2(wanted)) / 2))
