"""A layer of polygons in a GeoPackage."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyproj import CRS

from skytally.reports.grids import printable
from skytally.storage import storage_errors

Row = tuple[shapely.MultiPolygon, Mapping[str, object]]

_ROWS_AT_ONCE = 500
_DTYPES = {str: object, float: np.float64, int: np.int32}
# Older GDAL, as in a long-term QGIS, warns of later versions.
_VERSION = {"VERSION": "1.2"}


def write_layer(
    path: Path, layer: str, crs: CRS | None, fields: Mapping[str, type], rows: Iterable[Row]
) -> None:
    """A fixed date stands for the time of writing, so that one result gives the same bytes."""
    remaining, is_new, count = iter(rows), True, 0
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        while (batch := list(islice(remaining, _ROWS_AT_ONCE))) or is_new:
            columns = [
                np.array([_cell(values[name]) for _, values in batch], _DTYPES[kind])
                for name, kind in fields.items()
            ]
            with _writing(path):
                pyogrio.raw.write(
                    path.absolute(),
                    shapely.to_wkb([shape for shape, _ in batch]),
                    columns,
                    list(fields),
                    layer=layer,
                    driver="GPKG",
                    geometry_type="MultiPolygon",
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
    return printable(value) if isinstance(value, str) else value
