"""Which files are images, and which reader opens each."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from skytally.core.errors import ImageError
from skytally.core.picture import Picture
from skytally.imagery.in_memory import ArrayRaster, PhotoRaster
from skytally.imagery.locations import is_sidecar_name
from skytally.imagery.raster import Raster, reading
from skytally.params.recognition import SceneParams

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".gif", ".avif"),
    *(".heic", ".heif", ".jxl"),
)
RASTER_SUFFIXES = (
    *(".tif", ".tiff", ".gtif", ".gtiff", ".btf", ".jp2", ".j2k", ".jpx", ".img", ".ntf", ".nitf"),
    *(".bil", ".bip", ".bsq", ".ecw", ".sid"),
)
"""Files with these suffixes are images even where no reader opens them, and then fail."""

_PHOTO_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "AVIF")
# Pillow reads these only where GDAL does not. Its other formats are icons, documents or stubs.
_OTHER_FORMATS = ("PPM", "PCX", "PSD", "QOI", "SGI", "SUN", "TGA", "DDS", "DIB", "IM")
# A JPEG's further frames are previews, and a PSD's are layers.
_PAGED_FORMATS = ("PNG", "WEBP", "GIF", "AVIF")


def read_picture(source: Path | NDArray[Any]) -> Picture:
    """Read the whole of an image, or of a file's first page."""
    return open_raster(source, SceneParams()).whole()


def open_raster(
    source: Path | str | NDArray[Any], params: SceneParams, page: int | None = None
) -> Raster:
    """Open an image with the reader that suits it. A string is a URL, and pages count from 1."""
    if isinstance(source, np.ndarray):
        return ArrayRaster(source, params)
    photo = _as_photo(Path(source), params, page, _PHOTO_FORMATS) if _may_be_photo(source) else None
    if photo and ((page or 1) > 1 or not photo.georeference):
        return photo
    from skytally.imagery.gdal import GdalRaster  # slow to import, and most runs have no raster

    try:
        raster = GdalRaster(source, params, page)
    except ImageError as error:
        if isinstance(source, str) or "not recognized as" not in str(error):
            raise
        if other := _as_photo(source, params, page, _OTHER_FORMATS):
            return other
        raise ImageError("not an image that can be read; save it as PNG, JPEG or TIFF") from error
    # Pillow knows nothing of a nodata value or a mask band.
    return photo if photo and not raster.has_mask else raster


def count_pages(source: Path | str) -> int:
    """How many images a file holds. One that can't be opened counts as one, and fails later."""
    with suppress(ImageError):
        with reading():
            if _may_be_photo(source) and (image := _open_photo(Path(source), _PHOTO_FORMATS)):
                with image:
                    return _frames(image)
        from skytally.imagery.gdal_files import page_names

        return len(page_names(source))
    return 1


def is_other_photo(path: Path) -> bool:
    """Whether Pillow knows the file, whatever its suffix."""
    with suppress(ImageError), reading():
        if image := _open_photo(path, _PHOTO_FORMATS + _OTHER_FORMATS):
            image.close()
            return True
    return False


def _may_be_photo(source: Path | str) -> bool:
    return isinstance(source, Path) and source.suffix.lower() not in (*RASTER_SUFFIXES, ".vrt")


def _open_photo(path: Path, formats: tuple[str, ...]) -> ImageFile.ImageFile | None:
    with suppress(Image.DecompressionBombError, UnidentifiedImageError):
        return Image.open(path, formats=formats)
    return None


def _frames(image: Image.Image) -> int:
    return getattr(image, "n_frames", 1) if image.format in _PAGED_FORMATS else 1


def _as_photo(
    path: Path, params: SceneParams, page: int | None, formats: tuple[str, ...]
) -> Raster | None:
    """Open a file with Pillow. Return `None` if it can't, or if GDAL reads the file better."""
    with reading():
        if (image := _open_photo(path, formats)) is None:
            return None
        with image:
            # Pillow would keep the top 8 bits of colour, which for most sensors is nearly black.
            is_deep = image.format == "PNG" and ";16" in str(image.tile[0].args)
            if is_deep or not 1 <= (page or 1) <= _frames(image):
                return None
            if page is not None:
                image.seek(page - 1)
            return PhotoRaster(path, image, params)


# The first bytes of TIFF, BigTIFF, PNG, JPEG, JPEG 2000, NITF and ERDAS files.
_SIGNATURES = (
    *(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8\xff", b"\0\0\0\x0cjP  "),
    *(b"NITF0", b"EHFA_HEADER_TAG"),
)
# Mosaics and camera raw files stand beside images of the same ground, which would count twice.
_REPEATS = (".vrt", ".gti", ".gti.gpkg", ".til", ".dng", ".cr2", ".nef", ".arw")
# Labels and notes come in thousands, and are not worth opening.
_TEXT = (".json", ".jsonl", ".geojson", ".xml", ".csv", ".yaml", ".yml", ".md", ".html")
# These read tables of points, or files that only point to other files or to servers.
_OTHER_DRIVERS = (
    *("XYZ", "PDF", "VRT", "GTI", "TIL", "DIMAP", "MAP", "KMLSUPEROVERLAY", "STACIT", "STACTA"),
    *("WMS", "WMTS", "WCS", "HTTP", "DAAS", "EEDAI", "PLMOSAIC", "OGCAPI"),
)
_HEADER_DRIVERS = ("ENVI", "EHdr", "GenBin", "PAux")


def is_image_name(name: str) -> bool:
    """Whether the suffix alone marks an image. With the file at hand, use `is_image_file`."""
    return name.lower().endswith(PHOTO_SUFFIXES + RASTER_SUFFIXES)


def is_image_file(path: Path) -> bool:
    """Whether a file in a folder is an image. A damaged one is, so that it fails visibly."""
    name = path.name.lower()
    if is_left_out(path) or is_sidecar_name(name) or name.endswith(_TEXT):
        return False
    if is_image_name(name):
        return True
    if not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        if file.read(16).startswith(_SIGNATURES):
            return True
    return _gdal_reads(path) or is_other_photo(path)


def is_left_out(path: Path) -> bool:
    """Whether this may hold imagery that is searched only when it is named itself."""
    return os.path.isdir(path) or path.name.lower().endswith(_REPEATS)


def _gdal_reads(path: Path) -> bool:
    from skytally.imagery.gdal_files import driver_of  # slow to import

    try:
        driver, pixel_bytes = driver_of(path, _OTHER_DRIVERS) or (None, 0)
    except ImageError:
        return path.suffix.lower() in (".gpkg", ".mbtiles")
    # A header lends its layout to any file of the same stem, such as a note or statistics.
    return path.stat().st_size >= pixel_bytes if driver in _HEADER_DRIVERS else driver is not None
