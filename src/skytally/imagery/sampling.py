"""A sample of a raster that has no overviews, from a few of its blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytally.core.picture import Window

_BLOCKS_WANTED, _MOST_TRIED, _FEWEST_TRIED = 64, 1024, 4
_REMOTE_SHARE = 16
_SAMPLES_A_BLOCK = 16_384
# Steps of the R2 sequence, whose first points cover a square evenly however few are taken.
_STEPS = (0.7548776662466927, 0.5698402909980532)


def scattered_sample(
    file: Any, band: int, read: Callable[[Window], NDArray[Any]], is_remote: bool
) -> NDArray[Any]:
    """`read` gives a window's valid pixels as (pixels, bands), and so does this."""
    height, width = file.block_shapes[band - 1]
    grid = (-(-file.height // height), -(-file.width // width))
    order = _block_order(file, band, grid)
    most = max(_FEWEST_TRIED, grid[0] * grid[1] // _REMOTE_SHARE) if is_remote else _MOST_TRIED
    samples, varied = [], 0
    for row, column in order[: min(most, _MOST_TRIED)].tolist():
        block = Window(column * width, row * height, width, height)
        values = read(block.within(Window(0, 0, file.width, file.height)))
        samples.append(values[:: 1 + width * height // _SAMPLES_A_BLOCK | 1].copy())
        varied += bool((values != values[:1]).any())
        if varied == _BLOCKS_WANTED:
            break
    return np.concatenate(samples)


def _block_order(file: Any, band: int, grid: tuple[int, int]) -> NDArray[np.intp]:
    """Rows and columns of blocks, spread over the parts of the raster that hold imagery.

    A TIFF's index gives each block's size, and its empty blocks all have the smallest. One of them
    comes first, so that the sample shows what they are filled with.
    """
    points = (0.5 + np.outer(np.arange(4 * _MOST_TRIED), _STEPS)) % 1
    sizes = np.zeros(grid, np.int64)
    if file.driver == "GTiff":
        for row, column in np.ndindex(grid):
            sizes[row, column] = file.get_tag_item(f"BLOCK_SIZE_{column}_{row}", "TIFF", band) or 0
    # The last row and column can be smaller for being cut short.
    inner = sizes[: max(1, grid[0] - 1), : max(1, grid[1] - 1)]
    if len(filled := np.argwhere(sizes > inner.min())):
        emptiest = np.argwhere(inner == inner.min())[:1]
        blocks = np.concatenate([emptiest, filled[(points[:, 0] * len(filled)).astype(np.intp)]])
    else:
        blocks = (points * grid).astype(np.intp)
    order: NDArray[np.intp] = blocks[np.sort(np.unique(blocks, axis=0, return_index=True)[1])]
    return order
