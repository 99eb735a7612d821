"""One layer of a vector file, as GIS programs and Google Earth save it."""

import codecs
import logging
import os
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from pyproj.exceptions import CRSError
from shapely.errors import GEOSException
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import InputError
from skytally.core.redaction import URL_START, without_passwords

MAX_FEATURES = 1_000_000

_KML = (".kml", ".kmz")
_IN_A_ZIP = (*_KML, ".shp", ".gpkg", ".geojson", ".json", ".gml", ".fgb", ".tab", ".mif", ".gdb")
_MOST_LISTED = 10
_UNREADABLE = (
    DataSourceError,
    DataLayerError,
    GEOSException,
    CRSError,
    zipfile.BadZipFile,
    OSError,
    ValueError,
)

logger = logging.getLogger(__name__)


class Layer(NamedTuple):
    """The features that have a geometry. All lists are aligned, and a missing value is `None`."""

    crs: CRS
    shapes: list[BaseGeometry]
    fields: dict[str, list[Any]]
    numbers: list[int]
    """Each feature's number in the file, from 1."""


class _Table(NamedTuple):
    """A layer as GDAL lists it. Each folder of a KML file is one."""

    name: str
    dataset: str
    position: int
    geometry_type: str

    @property
    def is_folder(self) -> bool:
        return self.dataset.lower().endswith(_KML)


def read_layer(
    place: str | Path,
    layer: str | None = None,
    *,
    option: str,
    limit: int = MAX_FEATURES,
    default_crs: CRS | None = None,
) -> Layer:
    """Read the file's only layer, or the named one. Errors tell the user to add `option`."""
    path = _local_path(place)
    try:
        with warnings.catch_warnings(action="ignore"):
            tables = _choose(_list_tables(path), layer, path, option)
            crs, shapes, fields = _read_tables(tables, path, limit)
    except _UNREADABLE as error:
        cause = without_passwords(str(error)).split("; It might help")[0]
        raise InputError(
            f"{path}: can't be read as a vector layer ({cause:.200}); "
            "save it as GeoPackage, GeoJSON or Shapefile"
        ) from error
    if (crs := crs or default_crs) is None:
        raise InputError(f"{path}: has no CRS; save it with one, or add its .prj file")
    return checked_layer(crs, shapes, fields, path)


def checked_layer(crs: CRS, shapes: Any, fields: dict[str, list[Any]], path: Path | str) -> Layer:
    """Check an array of shapes, and leave out the missing ones. `path` is for messages."""
    present = shapely.is_geometry(shapes) & ~shapely.is_empty(shapes)
    _check_coordinates(shapes, crs, path)
    if missing := (np.flatnonzero(~present) + 1).tolist():
        logger.warning("%s: left out, with no geometry: %s", path, list_features(missing))
    kept = np.flatnonzero(present).tolist()
    fields = {name: [values[index] for index in kept] for name, values in fields.items()}
    return Layer(crs, list(shapes[kept]), fields, [index + 1 for index in kept])


def list_features(numbers: Sequence[int]) -> str:
    """Name features in a message, as in "features 2, 5"."""
    listed, rest = ", ".join(map(str, numbers[:_MOST_LISTED])), len(numbers) - _MOST_LISTED
    return f"feature{'s' * (len(numbers) > 1)} {listed}" + f" and {rest:,} more" * (rest > 0)


def name_key(name: str) -> str:
    """Normalise a name, so that letter case and macOS's way with accents don't matter."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _local_path(place: str | Path) -> Path:
    if os.path.exists(place):
        return Path(place)
    if URL_START.search(text := str(place)):
        raise InputError(
            f"{without_passwords(text.replace(' ', '%20'))}: a vector file is not read from a URL; "
            "download it, and give its path"
        )
    raise InputError(f"{without_passwords(text)}: no such file; check the path")


def _list_tables(path: Path) -> list[_Table]:
    found = []
    for member, dataset in _datasets(path):
        try:
            listed = pyogrio.list_layers(dataset)
        except DataSourceError:
            if not member.lower().endswith(".json"):  # which may be only metadata
                raise
            continue
        for position, (name, geometry_type) in enumerate(listed):
            if geometry_type:
                found.append((member, _Table(_zip_name(name), dataset, position, geometry_type)))
    return _told_apart(found)


def _told_apart(found: list[tuple[str, _Table]]) -> list[_Table]:
    """Rename a zip's layers that share a name by their file's path, as in `2024/wards.shp`."""
    namesakes = Counter(name_key(table.name) for _, table in found)
    in_file = Counter(member for member, _ in found)
    return [
        table._replace(name=_zip_name(member) + f":{table.name}" * (in_file[member] > 1))
        if member and namesakes[name_key(table.name)] > 1
        else table
        for member, table in found
    ]


def _datasets(path: Path) -> list[tuple[str, str]]:
    """What GDAL should open, each with its name in the zip file, if this is one."""
    if path.suffix.lower() != ".zip":
        return [("", str(path.absolute()))]
    root = f"/vsizip/{{{path.absolute()}}}"
    try:
        entries = sorted(pyogrio.vsi_listtree(root))
    except OSError:  # GDAL takes a zip of one file for that file
        with zipfile.ZipFile(path) as archive:
            entries = archive.namelist()
    members = [PurePosixPath(entry.removeprefix(root).strip("/")) for entry in entries]
    return [
        (str(member), f"{root}/{member}")
        for member in members
        if member.suffix.lower() in _IN_A_ZIP
        and "__MACOSX" not in member.parts
        and not member.name.startswith(".")
    ] or [("", str(path.absolute()))]


def _zip_name(name: str) -> str:
    """Repair a name that macOS zipped as UTF-8, and that GDAL then read as code page 437."""
    with suppress(UnicodeError):
        return name.encode("cp437").decode()
    return name


def _choose(tables: list[_Table], layer: str | None, path: Path, option: str) -> list[_Table]:
    if not tables:
        raise InputError(
            f"{path}: has no vector layer; save one as GeoPackage, GeoJSON or Shapefile"
        )
    if layer is not None:
        chosen = [table for table in tables if table.name == layer]
        chosen = chosen or [table for table in tables if name_key(table.name) == name_key(layer)]
        if len(chosen) != 1:
            raise InputError(
                f"{path}: has no layer {layer!r}; give {option} one of {_names(tables)}"
            )
        return chosen
    # A layer of the generic type may hold polygons too.
    chosen = [table for table in tables if not re.search("Point|Line", table.geometry_type)]
    chosen = chosen or tables
    if len({table.dataset if table.is_folder else table for table in chosen}) > 1:
        raise InputError(f"{path}: has several layers ({_names(chosen)}); name one with {option}")
    if len(chosen) < len(tables):
        logger.warning("%s: reading %s, its only layer of polygons", path, _names(chosen))
    return chosen


def _names(tables: list[_Table]) -> str:
    return ", ".join(table.name for table in tables)


def _read_tables(
    tables: list[_Table], path: Path, limit: int
) -> tuple[CRS | None, Any, dict[str, list[Any]]]:
    geometries: list[bytes | None] = []
    fields: dict[str, list[Any]] = {}
    for table in tables:
        meta, _, wkb, columns = pyogrio.raw.read(
            table.dataset,
            layer=table.position,
            force_2d=True,
            max_features=limit + 1,
            datetime_as_string=True,
        )
        if len(geometries) + len(wkb) > limit:
            raise InputError(f"{path}: has over {limit:,} features; split or trim it")
        own = dict(zip(meta["fields"], map(_values, columns, meta["dtypes"]), strict=True))
        if table.dataset.lower().endswith((".shp", ".dbf", ".shx")) or path.is_dir():
            own = _recoded(own, meta["encoding"], path)
        for name in fields | own:
            values = fields.setdefault(name, [None] * len(geometries))
            values += own.get(name, [None] * len(wkb))
        geometries += list(wkb)
    shapes = shapely.from_wkb(np.array(geometries, object), on_invalid="fix")
    return CRS(meta["crs"]) if meta["crs"] else None, shapes, fields


def _values(column: Any, dtype: str) -> list[Any]:
    """Return a field's values. pyogrio gives integers with gaps as floats, with NaN."""
    if column.dtype.kind != "f":
        return list(column.tolist())
    kind = {"i": int, "b": bool}.get(np.dtype(dtype).kind, float)
    return [None if np.isnan(value) else kind(value) for value in column.tolist()]


def _recoded(fields: dict[str, list[Any]], encoding: str, path: Path) -> dict[str, list[Any]]:
    """Decode a shapefile's text as UTF-8 or Windows-1252, where GDAL has assumed Latin-1."""
    cells = (value for values in (fields, *fields.values()) for value in values)
    texts = {cell for cell in cells if isinstance(cell, str) and not cell.isascii()}
    try:
        stored = {t: t.encode("latin-1" if max(t) <= "\xff" else "cp1252") for t in texts}
    except UnicodeEncodeError:  # so GDAL knew its encoding
        return fields
    right: dict[str, str] = {}
    with suppress(UnicodeDecodeError):
        # Not final, since a field's width can cut the last character in two.
        right = {text: codecs.utf_8_decode(raw, None, False)[0] for text, raw in stored.items()}
    if stored and all(map(str.isascii, right.values())):
        right = {text: raw.decode("cp1252", "replace") for text, raw in stored.items()}
        if encoding != "UTF-8":
            logger.warning(
                "%s: names no encoding, so it is read as Windows-1252; if its names look wrong, "
                "add a .cpg file that holds its code page, such as 1251",
                path,
            )
    return {
        right.get(name, name): [right.get(v, v) if isinstance(v, str) else v for v in values]
        for name, values in fields.items()
    }


def _check_coordinates(shapes: Any, crs: CRS, path: Path | str) -> None:
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    if len(broken := owners[~np.isfinite(points).all(axis=1)]):
        raise InputError(
            f"{path}: feature {broken[0] + 1} has a coordinate that is no number; redraw it"
        )
    if crs.is_geographic and (abs(points[:, 1]) > 90).any():
        raise InputError(
            f"{path}: has latitudes beyond 90; give longitude first, or save it with its true CRS"
        )
