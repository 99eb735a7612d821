"""Which files are images."""

import os
from contextlib import suppress
from pathlib import Path

from skytally.errors import ImageError
from skytally.imagery.reading import PHOTO_SUFFIXES, RASTER_SUFFIXES, is_other_photo
from skytally.imagery.sidecars import is_sidecar_name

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
