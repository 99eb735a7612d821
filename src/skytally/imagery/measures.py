"""An object's size and direction on the ground."""

from typing import NamedTuple

import numpy as np
import shapely

from skytally.imagery.georeference import Georeference
from skytally.imagery.silhouettes import Silhouette


class Measures(NamedTuple):
    """Of the smallest box, at any angle, that holds the object. NaN if there is no CRS."""

    area_m2: float
    length_m: float
    width_m: float
    heading_deg: float
    """Of the long side, clockwise from true north, from 0 to under 180."""


def measure(shape: Silhouette, georeference: Georeference) -> Measures:
    centre = shape.centroid
    steps = georeference.ground_steps(centre[None])[0]
    if not np.isfinite(steps).all():
        return Measures(*[np.nan] * 4)
    # The hull is taken in whole pixels, and the box here: GEOS's own can collapse where rounding
    # has left points nearly in line.
    hull = shapely.get_coordinates(shapely.convex_hull(shapely.linestrings(shape.corners)))
    on_ground = (hull - centre) @ steps.T
    edges = np.diff(on_ground, axis=0)
    edges /= np.linalg.norm(edges, axis=1, keepdims=True)
    axes = np.stack([edges, edges[:, ::-1] * (1, -1)], axis=1)
    sides = np.ptp(axes @ on_ground.T, axis=2)
    best = sides.prod(axis=1).round(9).argmin()
    east, north = axes[best, sides[best].argmax()]
    return Measures(
        round(shape.area * abs(float(np.linalg.det(steps))), 6),
        round(float(sides[best].max()), 4),
        round(float(sides[best].min()), 4),
        round(float(np.degrees(np.arctan2(east, north))) % 180, 2) % 180,
    )
