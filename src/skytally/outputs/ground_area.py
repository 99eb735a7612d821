"""The area of polygons on the WGS 84 ellipsoid, whatever their CRS."""

import numpy as np
import shapely
from pyproj import CRS, Geod
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from skytally.imagery.georeference import WGS84, between

_EQUAL_AREA = CRS("+proj=cea +datum=WGS84")
_EARTH = Geod(ellps="WGS84")
_SEGMENTS = 100


def ground_km2(polygons: BaseGeometry, crs: CRS) -> float | None:
    """`None` where the CRS gives no scale, or can't place the polygons."""
    if not polygons.area:
        return 0.0
    # An edge that is straight in its own CRS is bent in any other.
    cut_up = shapely.segmentize(polygons, polygons.length / _SEGMENTS)
    try:
        if crs.is_geographic:  # geodesics would take the short way round a very large zone
            area = shapely.transform(cut_up, between(crs, _EQUAL_AREA, force_over=True)).area
        else:  # which may hold a pole, or lie across the antimeridian
            degrees = shapely.transform(shapely.orient_polygons(cut_up), between(crs, WGS84))
            area = abs(_EARTH.geometry_area_perimeter(degrees)[0])
    except ProjError:  # a site's own grid, or another planet
        if crs.is_geographic or not crs.axis_info:
            return None
        area = polygons.area * crs.axis_info[0].unit_conversion_factor ** 2
    return float(area) / 1e6 if np.isfinite(area) else None
