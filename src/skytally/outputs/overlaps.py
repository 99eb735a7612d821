"""Divide the ground among overlapping outlines, so that each keeps some. Lengths are in pixels."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.imagery.silhouettes import valid_polygons
from skytally.outputs.simplifying import without_crumbs

GAP = 0.01
"""Left between neighbours, since rounding in another CRS would turn a shared edge into slivers."""
_LEAST_SHARE = 0.2


def without_overlaps(
    shapes: Sequence[shapely.MultiPolygon], scores: Sequence[float]
) -> list[shapely.MultiPolygon]:
    """Give each overlap to the higher score, unless that leaves the other shape next to nothing.

    Of equal scores, the larger shape wins. A shape that meets no other is returned as it is.
    """
    kept, tree = list(shapes), shapely.STRtree(shapes)
    is_settled = np.zeros(len(kept), bool)
    for index in np.lexsort((-shapely.area(tree.geometries), np.negative(scores))).tolist():
        shape = shapes[index]
        near = np.sort(tree.query(shape, "dwithin", GAP))
        if near := near[is_settled[near]].tolist():
            rest = _cleared(shape, [kept[other] for other in near], GAP)
            if rest.area < _LEAST_SHARE * shape.area:
                holder = max(near, key=lambda other: (kept[other] & shape).area)
                kept[holder], taken = _divided(kept[holder], shape)
                rest = _cleared(shape, [kept[other] for other in near], GAP) or taken
            kept[index] = without_crumbs(rest)
        is_settled[index] = True
    return kept


def _divided(
    holder: shapely.MultiPolygon, claim: shapely.MultiPolygon
) -> tuple[shapely.MultiPolygon, shapely.MultiPolygon]:
    """Return what the holder keeps, and what it gives up: the overlap, or part if that is most."""
    if not (taken := valid_polygons(holder & claim)).area:  # the claim lies wholly in a gap
        return holder, claim
    while taken.area > 0.6 * holder.area:
        taken = _half(taken)
    gap = 2 * GAP
    while not (rest := _cleared(holder, [taken], gap)):  # many duplicates of a pixel
        gap /= 10
    return without_crumbs(rest), taken


def _half(shape: shapely.MultiPolygon) -> shapely.MultiPolygon:
    """Cut across the longer side, through the centroid."""
    (left, top, right, bottom), middle = shape.bounds, shape.centroid
    end = (middle.x, bottom) if right - left > bottom - top else (right, middle.y)
    return valid_polygons(shape & shapely.box(left, top, *end))


def _cleared(
    shape: BaseGeometry, others: Sequence[BaseGeometry], gap: float
) -> shapely.MultiPolygon:
    # Only what is near: a neighbour can be far larger, and have thousands of other neighbours.
    around = shapely.box(*np.add(shape.bounds, (-1, -1, 1, 1)))
    taken = valid_polygons(shapely.union_all(shapely.intersection(others, around)))
    rest = valid_polygons(shape - taken.buffer(gap, join_style="mitre", mitre_limit=2))
    # Mitres add the fewest vertices, but GEOS can leave one out at a needle's tip.
    return valid_polygons(rest - taken.buffer(gap, 2)) if rest.dwithin(taken, gap / 2) else rest
