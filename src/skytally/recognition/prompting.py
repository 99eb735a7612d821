"""Where to prompt SAM2 in a view: at cells that are unlike each other, and at hot ones."""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.models.protocols import Outliner, Outlines, Vectors
from skytally.recognition.footprints import Floats, Footprints

_USUAL_CELLS = 64
"""A side. The numbers of prompts here are for a view of that size, and grow with the area."""
_BLIND_PROMPTS, _HOT_PROMPTS, _WAVES = 400, 480, 4
_WINDOWS = (12, 28, 80)
"""In cells a side. A prompt whose mask runs off one window is tried in the next, at more cost."""
_WIDER_PROMPTS = (48, 8)
_WORTH_WIDENING = 0.4
_HOT, _WARM, _WARMEST_SHARE = 0.15, 0.02, 0.06
_GOOD_QUALITY = 0.55
_SKETCH_CHANNELS, _POSITION_WEIGHT = 128, 2.0


def distinct_cells(features: Vectors, shape: tuple[int, int]) -> NDArray[np.intp]:
    """Farthest-point sampling, in features and in position. A rare object's cells come early."""
    # A random projection keeps the distances, and blocks keep the time linear.
    sketch = features @ np.random.default_rng(0).standard_normal(
        (features.shape[1], _SKETCH_CHANNELS), np.float32
    )
    cells, chosen = np.arange(len(features)).reshape(shape), []
    down, across = (max(1, round(side / _USUAL_CELLS)) for side in shape)
    for band in np.array_split(cells, down):
        for block in (part.ravel() for part in np.array_split(band, across, axis=1)):
            looks = sketch[block] / np.sqrt(sketch[block].var(axis=0).sum() + 1e-9)
            places = np.column_stack(np.divmod(block, shape[1])) * _POSITION_WEIGHT / _USUAL_CELLS
            count = _BLIND_PROMPTS * np.sqrt(len(block)) / _USUAL_CELLS
            chosen += block[farthest_points(np.hstack([looks, places]), round(count))].tolist()
    return np.array(chosen, np.intp)


def farthest_points(points: NDArray[np.floating], count: int) -> list[int]:
    """Start with the point farthest from the mean, and then take the farthest from those taken."""
    points = (points - points.mean(axis=0)).astype(np.float32)
    squares, chosen = np.square(points).sum(axis=1), list[int]()
    nearest = squares.copy()
    for _ in range(min(count, len(points))):
        chosen.append(last := int(nearest.argmax()))
        distances = squares + squares[last] - 2 * points @ points[last]
        nearest = np.minimum(nearest, distances) if len(chosen) > 1 else distances
        nearest[last] = -np.inf
    return chosen


class Prompter:
    """Prompts one view. No cell is prompted twice in a window of one size."""

    def __init__(
        self, outliner: Callable[[], Outliner], size_wh: tuple[int, int], shape: tuple[int, int]
    ) -> None:
        self._outliner, self._size_wh, self._shape = outliner, size_wh, shape
        self._area = max(1, shape[0] * shape[1] / _USUAL_CELLS**2)
        self._overflows = np.full((len(_WINDOWS), shape[0] * shape[1]), np.nan)
        self._covered = np.zeros(shape[0] * shape[1])

    def at(self, cells: NDArray[np.intp]) -> Outlines:
        return Outlines.joined([self._prompt(cells, 0), *self._widen(cells)])

    def where_hot(self, heat: Floats) -> Outlines:
        """In waves, so that cells in or beside a good mask can wait until the others are done."""
        # An object that had no mask was taught as ground, but is still warmer than true ground.
        is_hot, found = heat > np.clip(np.quantile(heat, 1 - _WARMEST_SHARE), _WARM, _HOT), []
        priority = heat + scipy.ndimage.gaussian_filter(heat.reshape(self._shape), 0.8).ravel()
        for _ in range(_WAVES):
            done = ~np.isnan(self._overflows[0])
            beside = scipy.ndimage.uniform_filter(done.reshape(self._shape) * 9.0, 3).ravel()
            waits = 0.3 * beside + 0.7 * self._covered
            waiting = np.flatnonzero(is_hot & ~done & (waits < 1.9))
            order = waiting[np.argsort((waits - priority)[waiting], kind="stable")]
            cells = self._spaced(order, 1, round(_HOT_PROMPTS * self._area / _WAVES))
            if not len(cells):
                break
            found.append(wave := self._prompt(cells, 0))
            good = np.flatnonzero(wave.masks.scores * wave.stabilities > _GOOD_QUALITY)
            cover = Footprints(wave.masks.select(good), self._size_wh, self._shape).cover
            self._covered[cover.indices[cover.data > 0.4]] += 1
        return Outlines.joined([*found, *self._widen(np.flatnonzero(is_hot))])

    def _widen(self, cells: NDArray[np.intp]) -> list[Outlines]:
        found = []
        for level, most in enumerate(_WIDER_PROMPTS, 1):
            overflows = self._overflows[level - 1, cells]
            order = np.argsort(-overflows, kind="stable")
            wanted = cells[order[overflows[order] > _WORTH_WIDENING]]
            cells = self._spaced(wanted, _WINDOWS[level] // 9, round(most * self._area))
            found.append(self._prompt(cells, level))
        return found

    def _spaced(self, cells: NDArray[np.intp], gap: int, most: int) -> NDArray[np.intp]:
        """The first of these cells that have over `gap` cells between their centres."""
        taken, near = list[int](), np.zeros(self._shape, bool)
        for cell in cells.tolist():
            row, column = divmod(cell, self._shape[1])
            if len(taken) < most and not near[row, column]:
                taken.append(cell)
                near[max(0, row - gap) : row + gap + 1, max(0, column - gap) : column + gap + 1] = 1
        return np.array(taken, np.intp)

    def _prompt(self, cells: NDArray[np.intp], level: int) -> Outlines:
        if not len(cells := cells[np.isnan(self._overflows[level, cells])]):
            return Outlines.joined([])
        outlines = self._outliner()(cells, _WINDOWS[level])
        self._overflows[level, cells] = outlines.overflows
        return outlines
