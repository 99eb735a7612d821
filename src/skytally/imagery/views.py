"""A scene's views: overlapping tiles in ever coarser passes, so that any object is whole in one."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.raster import Raster

MAX_TILES = 1_000_000
_COARSER = 4
_USUAL_SIZE = 1024

_Span = tuple[int, int, int, int]


@dataclass(frozen=True, slots=True)
class View:
    """A window of a scene at one scale, which a model sees in one piece. It holds no pixels."""

    scene: str
    window: Window
    scale: int = 1
    """How many of the raster's pixels, a side, make one of the tile's."""
    inner: Window | None = None
    """An object that is not within this may go on in the next tile. `None` if there is none."""
    least: int = 0
    """An object no longer than this, in the raster's pixels, is for a finer pass."""

    @property
    def id(self) -> str:
        """The scene's name, and for a tile its corner and scale."""
        if self.inner is None:
            return self.scene
        return f"{self.scene}/{self.inner.left}-{self.inner.top}-{self.scale}"

    def holds(self, boxes_xywh: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of these boxes, in the raster's pixels, are the tile's to report."""
        inner = self.inner or self.window
        # A coarse tile's last pixels can reach past the raster's edge.
        near = boxes_xywh[:, :2]
        far = np.minimum(near + boxes_xywh[:, 2:], self.window.xyxy[2:])
        whole = (near >= inner.xyxy[:2]).all(axis=1) & (far <= inner.xyxy[2:]).all(axis=1)
        held: NDArray[np.bool_] = whole & (boxes_xywh[:, 2:].max(axis=1) > self.least)
        return held


def tile_size(raster: Raster) -> int | None:
    """`None` for a raster that is seen whole."""
    size, resolution, longest = raster.params.tile_size, raster.resolution, max(raster.size_wh)
    if size is not None:
        return size if longest > size else None
    if resolution is None:
        return _USUAL_SIZE if longest > 2 * _USUAL_SIZE else None
    # SAM2 sees any tile at 1024 pixels: a drone's cars can shrink, and a satellite's must grow.
    size = 2 * _USUAL_SIZE if resolution < 0.1 else _USUAL_SIZE if resolution < 1.5 else 512
    return size if longest > 1.25 * size else None


def plan_views(scene: str, raster: Raster) -> list[View]:
    """One view of a small raster. Of a large one, tiles: the finest pass first, row by row."""
    if (size := tile_size(raster)) is None:
        return [View(scene, raster.extent)]
    overlap, margin = round(size * raster.params.overlap), ceil(size / 128)
    with_data = np.array(raster.data_windows)
    if (many := np.prod(with_data[:, 2:] / (size - overlap), axis=1).sum()) > MAX_TILES:
        raise ImageError(f"would take {many:,.0f} tiles, over {MAX_TILES:,}; raise --tile-size")
    longest, resolution = raster.params.max_size, raster.resolution
    # Twice, since the resolution is that of the centre.
    wanted = 2 * longest / resolution if longest and resolution else np.inf
    tiles, scale, least = list[View](), 1, 0
    while True:
        across, down = (_spans(side, size, overlap, margin, scale) for side in raster.size_wh)
        for row, column in _cells_reached(with_data, across, down):
            (top, bottom, upper, lower), (left, right, first, last) = down[row], across[column]
            window = Window(left, top, right - left, bottom - top)
            tiles.append(
                View(scene, window, scale, Window(first, upper, last - first, lower - upper), least)
            )
        # Whatever is no longer than this lies within some tile, wherever the seams fall.
        sure = (overlap - 2 * margin - 2) * scale
        if len(across) == len(down) == 1 or sure >= wanted:
            return tiles
        scale *= _COARSER
        least = max(0, sure - 2 * scale)


def _cells_reached(
    windows: NDArray[np.int64], across: Sequence[_Span], down: Sequence[_Span]
) -> list[tuple[int, int]]:
    """The row and column of each tile that meets a window. A mosaic's gaps get no tiles."""

    def reached(spans: Sequence[_Span], start: int, length: int) -> range:
        first = bisect_right(spans, start, key=lambda span: span[1])
        return range(first, bisect_left(spans, start + length, key=lambda span: span[0]))

    cells = set[tuple[int, int]]()
    for left, top, width, height in windows.tolist():
        cells.update(product(reached(down, top, height), reached(across, left, width)))
    return sorted(cells)


def _spans(side: int, size: int, overlap: int, margin: int, scale: int) -> list[_Span]:
    """Along one axis: where each tile starts and ends, and then where its inner part does."""
    room = max(0, ceil(side / scale) - size)
    starts = np.linspace(0, room, 1 + ceil(room / (size - overlap))).round().astype(int).tolist()
    return [
        (
            start * scale,
            min(side, (start + size) * scale),
            (start + margin) * scale if start else 0,
            (start + size - margin) * scale if start < room else side,
        )
        for start in starts
    ]
