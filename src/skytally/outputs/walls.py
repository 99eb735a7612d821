"""A ring with only right angles, as its walls' offsets in a frame that is turned to fit it.

Walls alternate: an even one stands at an x, and an odd one at a y. Each runs from the offset
before it to the one after it. Lengths are in pixels.
"""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skytally.imagery.georeference import Points
from skytally.imagery.silhouettes import valid_polygons

Walls = NDArray[np.float64]
Colours = Callable[[Points], NDArray[np.float64]]
"""The image's bands at points, as (point, band)."""

SNAP_REACH = 4
_ACROSS = np.linspace(-SNAP_REACH, SNAP_REACH, 8 * SNAP_REACH + 1)
_NEARNESS = np.exp(-((_ACROSS / 2) ** 2) / 2)
_SAMPLES_ALONG, _SHORTEST_SNAPPED = 16, 4


def walls_of(ring: Points) -> Walls:
    """Make one wall of each run of edges that are nearer to one axis than to the other."""
    edges, middles = np.abs(np.diff(ring, axis=0)), (ring[1:] + ring[:-1]) / 2
    is_upright = edges[:, 0] < edges[:, 1]
    starts = is_upright != np.roll(is_upright, 1)
    if not (count := starts.sum()):
        return np.empty(0)
    first = (starts & is_upright).argmax()
    wall = (starts.cumsum() - starts.cumsum()[first]) % count
    lengths, offsets = edges.max(axis=1), np.where(is_upright, *middles.T)
    return np.bincount(wall, lengths * offsets) / np.bincount(wall, lengths)


def polygon_of(walls: Walls) -> shapely.MultiPolygon:
    xs, ys = np.repeat(walls[::2], 2), np.roll(np.repeat(walls[1::2], 2), 1)
    return valid_polygons(shapely.Polygon(np.column_stack([xs, ys])))


def without_steps(walls: Walls, least_area: float) -> Walls:
    """Remove the steps and bumps of under this area, smallest first."""
    while len(walls) > 4:
        lengths = np.roll(walls, -1) - np.roll(walls, 1)
        before, after = np.roll(lengths, 1), np.roll(lengths, -1)
        areas = np.abs(lengths) * np.minimum(np.abs(before), np.abs(after))
        if areas[index := int(areas.argmin())] >= least_area:
            break
        first, second, following = abs(before[index]), abs(after[index]), (index + 1) % len(walls)
        # The walls beside a step meet in between. Those beside a bump become the longer one.
        is_step = before[index] * after[index] > 0
        weight = first / (first + second) if is_step else float(first > second)
        walls = walls.copy()
        walls[index - 1] = weight * walls[index - 1] + (1 - weight) * walls[following]
        walls = np.roll(np.delete(walls, [index, following]), following == 0)
    return walls


def fitted(walls: Walls, mask: BaseGeometry, reach: float) -> Walls:
    """Move each wall until it leaves out as much of the mask beside it as it adds."""
    starts, ends = np.roll(walls, 1), np.roll(walls, -1)
    near = _as_xy(walls - reach, starts)
    strips = shapely.box(*near.T, *_as_xy(walls + reach, ends).T)
    wanted, held = (
        shapely.area(shapely.intersection(strips, shape)) for shape in (mask, polygon_of(walls))
    )
    # A wall's signed length and the ring's sense say which way is out.
    outwards = (ends - starts) * np.resize([1, -1], len(walls))
    outwards *= np.sign(walls[::2] @ outwards[::2])
    moves = np.divide(wanted - held, outwards, np.zeros(len(walls)), where=abs(outwards) > 1e-6)
    moved: Walls = walls + moves
    return moved


def snapped(walls: Walls, colours: Colours) -> Walls:
    """Move each wall toward the image's strongest edge near it. A mask is coarser than that."""
    starts, ends = np.roll(walls, 1), np.roll(walls, -1)
    inset = np.sign(ends - starts)
    along = np.linspace(starts + inset, ends - inset, _SAMPLES_ALONG, axis=1)
    points = _as_xy(*np.broadcast_arrays(walls[:, None, None] + _ACROSS, along[:, :, None]))
    # In logarithms, an edge in shade is as strong as one in the sun.
    values = np.log(colours(points.reshape(-1, 2)) + 10).reshape(*points.shape[:3], -1)
    contrast = np.linalg.norm(np.gradient(values, axis=2), axis=3).mean(axis=1)
    weights = (contrast * _NEARNESS) ** 2
    moves = weights @ _ACROSS / (weights.sum(axis=1) + 1e-12)
    return np.where(abs(ends - starts) < _SHORTEST_SNAPPED, walls, walls + moves)


def _as_xy(across: NDArray[np.float64], along: NDArray[np.float64]) -> Points:
    """Both have a row for each wall."""
    points = np.stack([across, along], axis=-1)
    points[1::2] = points[1::2, ..., ::-1].copy()
    return points
