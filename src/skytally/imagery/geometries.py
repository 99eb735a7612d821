"""Shapely geometries and GeoPandas frames, given in place of a vector file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from skytally.core.errors import InputError
from skytally.imagery.georeference import Georeference
from skytally.imagery.sources import Source
from skytally.imagery.vectors import MAX_FEATURES, Layer, checked_layer


def layer_of(given: Any, name: str, sources: Sequence[Source], limit: int = MAX_FEATURES) -> Layer:
    """Check the shapes as a file's are checked. `name` is the argument's, for messages."""
    if hasattr(given, "to_crs"):
        shapes, crs, fields = _of_frame(given, name)
    else:
        shapes = np.array([given] if isinstance(given, shapely.Geometry) else [*given], object)
        crs, fields = _crs_of_rasters(shapes, name, sources), {}
    if len(shapes) > limit:
        raise InputError(f"{name}: has over {limit:,} features; split or trim it")
    return checked_layer(crs, shapely.force_2d(shapes), fields, name)


@contextmanager
def as_file(given: Any, name: str, sources: Sequence[Source]) -> Iterator[Path]:
    """Write the shapes to a temporary file, for the readers of labels. Errors show `name`."""
    layer = layer_of(given, name, sources)
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {field: values[row] for field, values in layer.fields.items()},
        }
        for row, shape in enumerate(layer.shapes)
    ]
    crs = {"type": "name", "properties": {"name": layer.crs.to_wkt()}}
    content = {"type": "FeatureCollection", "crs": crs, "features": features}
    with TemporaryDirectory(prefix="skytally-") as folder:
        path = Path(folder, f"{name}.geojson")
        path.write_text(json.dumps(content, default=str), "ascii")
        try:
            yield path
        except InputError as error:
            raise type(error)(str(error).replace(str(path), name)) from None


def _of_frame(given: Any, name: str) -> tuple[Any, CRS, dict[str, list[Any]]]:
    import geopandas  # an extra, which bare geometries don't need
    import pandas

    if not isinstance(given, pandas.DataFrame):
        given = geopandas.GeoDataFrame(geometry=geopandas.GeoSeries(given))
    if given.active_geometry_name not in given.columns:
        raise InputError(f"{name}: has no active geometry column; choose one with set_geometry")
    if given.crs is None:
        raise InputError(f"{name}: has no CRS; say which it is in with set_crs")
    # After `dissolve` or `set_index`, the index holds the names.
    index, columns = given.index, dict(given.select_dtypes(exclude="geometry").items())
    if any(index.names) or index.inferred_type == "string":
        levels = enumerate(index.names)
        columns = {key or "name": index.get_level_values(n) for n, key in levels} | columns
    fields = {
        str(key): [None if pandas.isna(value) is True else value for value in column.tolist()]
        for key, column in columns.items()
    }
    return given.geometry.to_numpy(), given.crs, fields


def _crs_of_rasters(shapes: Any, name: str, sources: Sequence[Source]) -> CRS:
    """A bare geometry has no CRS, so it is taken to be in that of the imagery."""
    remedy = "give a GeoSeries or GeoDataFrame with its CRS"
    grids = [s.raster.georeference for s in sources if s.is_georeferenced]
    placed = [(grid, grid.crs) for grid in grids if grid and grid.crs]
    if not placed:
        raise InputError(
            f"{name}: can't be placed, as no image that can be read has a CRS; "
            "give georeferenced rasters, or if they have world files, set scene.crs"
        )
    crs = placed[0][1]
    if any(not crs.equals(other, ignore_axis_order=True) for _, other in placed):
        raise InputError(f"{name}: a bare geometry has no CRS, and the rasters' differ; {remedy}")
    points = abs(shapely.get_coordinates(shapes))
    if not len(points) or not np.isfinite(points).all():
        return crs  # the checks of a layer say what is wrong
    are_degrees = bool((points <= (360, 90)).all())
    # Longitudes repeat, so in degrees only the placing itself can tell what is near.
    if are_degrees if crs.is_geographic else any(_is_near(shapes, grid) for grid, _ in placed):
        return crs
    if are_degrees:
        hint = "Its coordinates look like degrees or pixels"
    else:
        hint = "Its coordinates are not degrees" if crs.is_geographic else "It may be in another"
    raise InputError(
        f"{name}: lies outside the imagery, as a bare geometry is read in the imagery's CRS, "
        f"{crs.name}. {hint}; {remedy}, as in geopandas.GeoSeries(shapes, crs=...)"
    )


def _is_near(shapes: Any, grid: Georeference) -> bool:
    edge = shapely.box(0, 0, *grid.size_wh).segmentize(256)
    extent = shapely.transform(edge, grid.to_crs).envelope
    return bool(shapely.intersects(shapely.envelope(shapes), extent).any())
