"""A GeoPackage's layers, written a batch of features at a time."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from skytally.core.storage import storage_errors
from skytally.core.tables import printable

Row = tuple[BaseGeometry, Mapping[str, object]]

_ROWS_AT_ONCE = 500
_DTYPES = {str: object, float: np.float64, int: np.int32}
# Older GDAL, as in a long-term QGIS, warns of later versions.
_VERSION = {"VERSION": "1.2"}


class Table(NamedTuple):
    """The arguments of `write_layer`."""

    layer: str
    crs: CRS | None
    fields: Mapping[str, type]
    rows: Iterable[Row]


def write_layer(
    path: Path,
    layer: str,
    crs: CRS | None,
    fields: Mapping[str, type],
    rows: Iterable[Row],
    geometry_type: str = "MultiPolygon",
) -> None:
    """Write a layer with a fixed date, so that its bytes repeat. A value of `None` is null."""
    remaining, is_new, count = iter(rows), True, 0
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        while (batch := list(islice(remaining, _ROWS_AT_ONCE))) or is_new:
            columns = [
                np.array([_cell(values[name]) for _, values in batch], _DTYPES[kind])
                for name, kind in fields.items()
            ]
            nulls = [np.array([row[name] is None for _, row in batch], bool) for name in fields]
            with _writing(path):
                pyogrio.raw.write(
                    path.absolute(),
                    shapely.to_wkb([shape for shape, _ in batch]),
                    columns,
                    list(fields),
                    field_mask=nulls,
                    layer=layer,
                    driver="GPKG",
                    geometry_type=geometry_type,
                    crs=crs and crs.to_wkt(),
                    append=not is_new,
                    dataset_options=_VERSION if is_new else None,
                )
            is_new, count = False, count + len(batch)
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})
    # GDAL finishes a layer as it closes the file, and pyogrio reports no failure of that.
    with _writing(path):
        info = pyogrio.read_info(path.absolute(), layer=layer)
        if info["features"] != count or not info["capabilities"]["fast_spatial_filter"]:
            raise OSError(f"its layer {layer} was cut short")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    with (
        storage_errors(path.parent, "can't be written", "make room or choose another place"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _cell(value: object) -> object:
    """A null's place is held by 0, which a column of any type takes."""
    return printable(value) if isinstance(value, str) else value or 0
