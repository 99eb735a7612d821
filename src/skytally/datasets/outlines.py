"""Boxes and outlines as flat lists of x and y, in pixels."""

import math
from collections.abc import Sequence

import numpy as np

DECIMALS = 2
"""Kept of a computed pixel position. The rest is noise from rounded angles and fractions."""


def rotated_corners(
    centre_x: float, centre_y: float, width: float, height: float, radians: float
) -> tuple[float, ...]:
    """The corners of a box that is turned clockwise, as seen in the image, about its centre."""
    cos, sin = math.cos(radians), math.sin(radians)
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    corners = offsets @ np.array([[cos, sin], [-sin, cos]]) + (centre_x, centre_y)
    return tuple(corners.round(DECIMALS).ravel().tolist())


def enclosing_box(xy: Sequence[float], size_wh: tuple[int, int]) -> list[float]:
    """The upright box round an outline, as x, y, width and height, cut off at the image's edge."""
    points = np.reshape(xy, (-1, 2))
    corners = np.array([points.min(axis=0), points.max(axis=0)])
    inside = corners.clip(0, size_wh)
    # One that is wholly outside stays as it is, for the gate to name.
    near, far = inside if (inside[1] > inside[0]).all() else corners
    return [*near, *(far - near)]


def joined_rings(rings: Sequence[Sequence[Sequence[float]]]) -> tuple[float, ...]:
    """All rings as one path that returns to its start after each, so that holes stay empty."""
    path = (point for ring in rings for point in (*ring, ring[0], rings[0][0]))
    return tuple(number for point in path for number in point)
