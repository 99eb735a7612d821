"""Sizes and overlaps of masks by their convex hulls, which turn with an object as a box does not.

An upright box around a diagonal ship is mostly water, and holds the boats beside it.
"""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from skytally.core.instances import Instances
from skytally.imagery.silhouettes import Silhouette

Polygons = NDArray[Any]


def hulls_of(masks: Instances) -> Polygons:
    return np.array([Silhouette.of(masks, index).hull() for index in range(len(masks))], object)


def length(hull: shapely.Polygon) -> float:
    """Return the longer side of the smallest rotated box that holds the hull."""
    points = shapely.get_coordinates(hull)
    edges = np.diff(points, axis=0)
    edges /= np.linalg.norm(edges, axis=1, keepdims=True)
    # The smallest box has a side along one of the hull's edges.
    sides = np.ptp(np.stack([edges, edges[:, ::-1] * (1, -1)]) @ points.T, axis=2).round(9)
    # Of boxes that tie, as a triangle's do, the longest, so that the edges' order doesn't decide.
    areas = sides.prod(axis=0)
    return float(sides[:, areas <= areas.min() * (1 + 1e-6)].max())


def suppress_hulls(hulls: Polygons, priority: NDArray[np.float64], threshold: float) -> list[int]:
    """Greedy non-maximum suppression by the hulls' IoU. Ties go to the earlier hull."""
    boxes, areas = shapely.bounds(hulls), shapely.area(hulls)
    waiting, kept = np.argsort(-priority, kind="stable"), []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        needed = threshold / (1 + threshold) * (areas[best] + areas[waiting])
        # Boxes and areas bound what two hulls share, which spares most of the intersections.
        far = np.minimum(boxes[best, 2:], boxes[waiting, 2:])
        near = np.maximum(boxes[best, :2], boxes[waiting, :2])
        shared = np.minimum((far - near).clip(min=0).prod(1), areas[waiting].clip(max=areas[best]))
        unsure = shared > needed
        shared[unsure] = shapely.area(shapely.intersection(hulls[best], hulls[waiting[unsure]]))
        waiting = waiting[shared <= needed]
    return kept
