"""Which reader opens what."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from skytally.errors import ImageError
from skytally.imagery.in_memory import ArrayRaster, PhotoRaster
from skytally.imagery.picture import Picture
from skytally.imagery.raster import Raster, reading
from skytally.params.scene import SceneParams

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".gif")
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")


def read_picture(source: Path | NDArray[Any]) -> Picture:
    return open_raster(source, SceneParams()).whole()


def open_raster(source: Path | str | NDArray[Any], params: SceneParams) -> Raster:
    """A string is a URL."""
    if isinstance(source, np.ndarray):
        return ArrayRaster(source, params)
    is_photo = isinstance(source, Path) and source.suffix.lower() not in (*RASTER_SUFFIXES, ".vrt")
    photo = _as_photo(Path(source), params) if is_photo else None
    if photo and not photo.georeference:
        return photo
    from skytally.imagery.gdal import GdalRaster  # slow to import, and most runs have no raster

    raster = GdalRaster(source, params)
    # Pillow knows nothing of a nodata value or a mask band.
    return photo if photo and not raster.has_mask else raster


def _as_photo(path: Path, params: SceneParams) -> Raster | None:
    """`None` for one that GDAL reads better."""
    with reading():
        try:
            image = Image.open(path)
        except Image.DecompressionBombError:
            return None
        except UnidentifiedImageError as error:
            raise ImageError(
                "not an image that can be read; save it as PNG, JPEG or TIFF"
            ) from error
        with image:
            # Pillow would keep the top 8 bits of colour, which for most sensors is nearly black.
            deep = image.format == "PNG" and ";16" in str(image.tile[0].args)
            return None if deep else PhotoRaster(path, image, params)
