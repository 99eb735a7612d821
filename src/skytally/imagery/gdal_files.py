"""Opening files with GDAL: from a disk, over https or from S3, and by page."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioError
from rasterio.session import DummySession, Session

from skytally.core.errors import ImageError
from skytally.imagery.locations import without_query
from skytally.imagery.raster import reading

# GDAL's own default is a twentieth of the machine's memory, which a large scene would fill.
_BLOCK_CACHE_BYTES = 16 << 20
_TALLEST_STRIP, _COPY_BLOCK = 1024, 256
# The subdatasets of other formats, such as netCDF, are bands or variables of one scene.
_PAGED_DRIVERS = ("GTiff", "GPKG", "NITF")
_SEQUENTIAL_DRIVERS = ("PNG", "JPEG", "GIF", "BIGGIF")
_ERRORS = (RasterioError, rasterio._err.CPLE_BaseError)


def local_env(cache_bytes: int = _BLOCK_CACHE_BYTES) -> Any:
    """Return GDAL's settings for local files. rasterio's default would start a boto3 session."""
    return rasterio.Env(session=DummySession(), GDAL_CACHEMAX=cache_bytes)


@contextmanager
def opened(name: str, place: Path | str) -> Iterator[Any]:
    """Open the data set that GDAL calls `name`, which is the file at `place` or a page of it."""
    with reading():
        try:
            if isinstance(place, Path):
                place.stat()
            with (
                local_env() if isinstance(place, Path) else _remote_env(place),
                rasterio.open(name) as file,
            ):
                yield file
        except _ERRORS as error:
            cause = str(error.__cause__ or error)
            raise OSError(
                cause if isinstance(place, Path) else without_query(cause, place)
            ) from None


def page_names(place: Path | str) -> list[str]:
    """GDAL's names for the images in a file. Overviews and masks are not among them."""
    with opened(name := _gdal_name(place), place) as file:
        listed = file.tags(ns="SUBDATASETS") if file.driver in _PAGED_DRIVERS else {}
        names = [listed[f"SUBDATASET_{number}_NAME"] for number in range(1, len(listed) // 2 + 1)]
        # Under the file's own name, the first page keeps its sidecars.
        return [name, *names[1:]] if file.count or not names else names


def page_name(place: Path | str, page: int | None) -> str:
    names = page_names(place)
    if page is not None and not 1 <= page <= len(names):
        raise ImageError(f"has no page {page}, only {len(names)}; check that it is the same file")
    return names[(page or 1) - 1]


def driver_of(path: Path, excluded: Sequence[str]) -> tuple[str, int] | None:
    """The driver that reads the file, and its pixels' bytes. `None` if no driver knows it."""
    with reading(), local_env() as env:
        drivers = [driver for driver in env.drivers() if driver not in excluded]
        try:
            with rasterio.DatasetReader(path.absolute(), driver=drivers) as file:
                depth = sum(np.dtype(kind.replace("_int16", "64")).itemsize for kind in file.dtypes)
                return file.driver, file.width * file.height * depth
        except _ERRORS as error:
            if "not recognized as" in str(error):
                return None
            raise OSError from error


def is_sequential(file: Any) -> bool:
    """Whether reading a window means decoding much of the file before it."""
    if file.driver != "GTiff" or file.compression is None:
        return file.driver in _SEQUENTIAL_DRIVERS
    rows, columns = file.block_shapes[0]
    if columns != file.width or rows > 1:
        return bool(columns == file.width and rows > _TALLEST_STRIP)
    # GDAL presents a tall 8-bit strip as blocks of one row, of which only the first has an offset.
    first, second, last = (
        file.get_tag_item(f"BLOCK_OFFSET_0_{row}", "TIFF", 1) for row in (0, 1, file.height - 1)
    )
    return bool(first and not second and not last)


class TiledCopy:
    """A temporary copy that can be read a window at a time. It is deleted with this object."""

    def __init__(self, file: Any) -> None:
        self._folder = TemporaryDirectory(prefix="skytally-")
        self.path: Path | None = None
        """`None` if the file is damaged or the disk is full."""
        path = Path(self._folder.name, "tiled.tif")
        # GDAL must hold a block of the source and a row of tiles, or it decodes them repeatedly.
        rows = file.block_shapes[0][0] + 4 * _COPY_BLOCK
        row_bytes = file.width * file.count * np.dtype(file.dtypes[0]).itemsize
        interleave = "BAND" if file.profile.get("interleave") == "band" else "PIXEL"
        layout = {"tiled": True, "interleave": interleave, "bigtiff": "YES"}
        with suppress(*_ERRORS), local_env(_BLOCK_CACHE_BYTES + rows * row_bytes):
            rasterio.shutil.copy(file, path, "GTiff", compress="zstd", zstd_level=1, **layout)
            self.path = path
        if self.path is None:
            self._folder.cleanup()


def _gdal_name(place: Path | str) -> str:
    if isinstance(place, Path):
        # Not resolved, since a link's world file is beside the link.
        return str(place.absolute())
    url = urlsplit(place)._replace(fragment="")
    if url.scheme == "s3":
        return "/vsis3/" + url.geturl().removeprefix("s3://")
    return f"/vsicurl/{url.geturl()}"


@contextmanager
def _remote_env(url: str) -> Iterator[None]:
    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = without_query(record.getMessage(), url), ()
        return True

    session = Session.from_path(url) if urlsplit(url).scheme == "s3" else DummySession()
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("rasterio._env", "rasterio._err")):
            logger.addFilter(redact)
            stack.callback(logger.removeFilter, redact)
        with rasterio.Env(session=session, GDAL_CACHEMAX=_BLOCK_CACHE_BYTES, **_remote_options()):
            yield


def _remote_options() -> dict[str, str]:
    options = {"GDAL_DISABLE_READDIR_ON_OPEN": "YES", "GDAL_HTTP_MAX_RETRY": "3"}
    options |= {"GDAL_HTTP_RETRY_DELAY": "1", "GDAL_HTTP_TIMEOUT": "120"}
    # Tiles overlap, and the outputs read them again. Parallel ranges would bypass the cache.
    options |= {"CPL_VSIL_CURL_CACHE_SIZE": str(128 << 20), "GDAL_HTTP_MULTIRANGE": "SERIAL"}
    # GDAL has names of its own for what the cache and DVC take from this variable.
    if (endpoint := urlsplit(os.environ.get("AWS_ENDPOINT_URL", ""))).netloc:
        options |= {"AWS_S3_ENDPOINT": endpoint.netloc, "AWS_VIRTUAL_HOSTING": "FALSE"}
        options["AWS_HTTPS"] = "YES" if endpoint.scheme == "https" else "NO"
    return {name: value for name, value in options.items() if name not in os.environ}
