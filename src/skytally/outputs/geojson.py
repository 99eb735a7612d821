"""GeoJSON as RFC 7946 has it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.core.files import replacing
from skytally.imagery.georeference import Points
from skytally.imagery.silhouettes import valid_polygons

_WORLD = shapely.box(-180, -90, 180, 90)


@contextmanager
def writing_geojson(
    path: Path,
) -> Iterator[Callable[[shapely.MultiPolygon, Mapping[str, object]], None]]:
    """Gives the function that adds a feature."""
    with replacing(path) as partial, partial.open("w", encoding="ascii") as file:
        start = file.write('{"type": "FeatureCollection", "features": [')

        def add(shape: shapely.MultiPolygon, values: Mapping[str, object]) -> None:
            geometry = shapely.to_geojson(shapely.orient_polygons(shape))
            known = json.dumps({name: one if one == one else None for name, one in values.items()})
            file.write("," * (file.tell() > start))
            file.write(f'\n{{"type": "Feature", "properties": {known}, "geometry": {geometry}}}')

        yield add
        file.write("\n]}\n")


def cut_at_antimeridian(shape: BaseGeometry) -> shapely.MultiPolygon:
    """`shape` is in degrees, and has short edges, so a long one is a jump across 180 degrees."""
    west, _, east, _ = shape.bounds
    if east - west < 180 and west >= -180 and east <= 180:
        return valid_polygons(shape)
    polygons = [
        shapely.Polygon(
            shell := _continuous(part.exterior), [_beside(shell, one) for one in part.interiors]
        )
        for part in shapely.get_parts(shape)
    ]
    whole = valid_polygons(shapely.MultiPolygon(polygons))
    turns = [shapely.transform(whole, np.array([turn, 0]).__add__) for turn in (-360, 0, 360)]
    return valid_polygons(shapely.union_all([valid_polygons(one) & _WORLD for one in turns]))


def _continuous(ring: shapely.LinearRing) -> Points:
    points = shapely.get_coordinates(ring)
    points[:, 0] = np.unwrap(points[:, 0], period=360)
    return points


def _beside(shell: Points, hole: shapely.LinearRing) -> Points:
    points = _continuous(hole)
    points[:, 0] -= 360 * np.floor((points[0, 0] - shell[:, 0].min()) / 360)
    return points
