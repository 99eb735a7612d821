"""Outlines without their pixel staircases and specks. All lengths are in pixels."""

import shapely
from shapely.geometry.base import BaseGeometry

from skytally.imagery.silhouettes import valid_polygons

_TOLERANCE = 0.98
"""With the gap that is left beside a neighbour, that is still within a pixel."""
_SPECK_PIXELS, _SPECK_SHARE = 25, 0.1


def simplified(polygons: BaseGeometry) -> shapely.MultiPolygon:
    """Douglas-Peucker, with less tolerance for a thin shape, which would become a triangle."""
    tolerance = min(_TOLERANCE, 2 * polygons.area / polygons.length)
    simple = valid_polygons(polygons.simplify(tolerance))
    # GEOS can exceed its tolerance where it removes a ring's first vertex.
    while simple.boundary.hausdorff_distance(polygons.boundary) > _TOLERANCE:
        tolerance /= 2
        simple = valid_polygons(polygons.simplify(tolerance))
    return simple


def without_specks(polygons: shapely.MultiPolygon) -> shapely.MultiPolygon:
    """Drop the crumbs, and fill the holes that are as small."""
    least, parts = _least_area(polygons), without_crumbs(polygons).geoms
    filled = [
        shapely.Polygon(
            part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= least]
        )
        for part in parts
    ]
    return valid_polygons(shapely.MultiPolygon(filled))


def without_crumbs(polygons: shapely.MultiPolygon) -> shapely.MultiPolygon:
    """Drop the parts that are tiny, and far smaller than the largest."""
    least = _least_area(polygons)
    return shapely.MultiPolygon([part for part in polygons.geoms if part.area >= least])


def _least_area(polygons: shapely.MultiPolygon) -> float:
    return min(_SPECK_PIXELS, _SPECK_SHARE * max(part.area for part in polygons.geoms))
