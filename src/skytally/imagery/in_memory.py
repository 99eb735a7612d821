"""Arrays and photographs, whose pixels are all in memory while they are read."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.locations import sidecars_of
from skytally.imagery.raster import Raster, Samples
from skytally.params.recognition import SceneParams

if TYPE_CHECKING:
    from skytally.imagery.georeference import Georeference

_ON_ITS_SIDE = (5, 6, 7, 8)


class ArrayRaster(Raster):
    def __init__(self, array: NDArray[Any], params: SceneParams) -> None:
        super().__init__(params)
        values = array[:, :, None] if array.ndim == 2 else array
        if (
            values.ndim != 3
            or not values.size
            or not (params.bands or values.shape[2] in (1, 3, 4))
        ):
            raise ImageError(
                f"an array of shape {array.shape} is not an image; "
                "give (height, width), or (height, width, 3) in RGB order"
            )
        self._values, self.size_wh = np.asarray(values), (values.shape[1], values.shape[0])
        self.bands = params.bands or (1, 2, 3)[: values.shape[2]]
        self.is_8_bit = values.dtype == np.uint8
        self._check(values.dtype.name, values.shape[2])
        self._valid: Any = np.broadcast_to(True, values.shape[:2])
        if np.ma.is_masked(values):
            # In 8 bits, one band at the nodata value is merely a pure colour.
            masked = np.ma.getmaskarray(values)[:, :, np.subtract(self.bands, 1)]
            self._valid = ~(masked.all(axis=2) if self.is_8_bit else masked.any(axis=2))

    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        return _part(Samples(self._values, self._valid), self.bands, window, scale, averaged)


class PhotoRaster(Raster):
    def __init__(self, path: Path, image: Image.Image, params: SceneParams) -> None:
        """`image` is the open file, at the frame that is meant."""
        super().__init__(params)
        self.frame = image.tell()
        self.path, self.is_8_bit = path, not image.mode.startswith(("I", "F"))
        # A world file speaks of the pixels as they are stored.
        turn = image.getexif().get(ExifTags.Base.Orientation, 1)
        self.turned = turn != 1 and not self.georeference
        self.size_wh = image.size[::-1] if self.turned and turn in _ON_ITS_SIDE else image.size
        self.bands = params.bands or ((1, 2, 3) if self.is_8_bit else (1,))
        self._check("uint", (3 + image.has_transparency_data) if self.is_8_bit else 1)

    @cached_property
    def georeference(self) -> "Georeference | None":
        if not sidecars_of(self.path):
            return None
        from skytally.imagery.gdal import GdalRaster

        return GdalRaster(self.path, self.params).georeference

    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        # An image that is read whole is read once, and need not be held on to.
        decode = _decoded.__wrapped__ if window == self.extent else _decoded
        return _part(decode(self), self.bands, window, scale, averaged)


@lru_cache(maxsize=1)
def _decoded(photo: PhotoRaster) -> Samples:
    with Image.open(photo.path) as stored:
        if photo.frame != stored.tell():
            stored.seek(photo.frame)
        image = ImageOps.exif_transpose(stored) if photo.turned else stored
        if image.size != photo.size_wh:
            raise ImageError("changed while it was being read; run again")
        everywhere = np.broadcast_to(True, image.size[::-1])
        if not photo.is_8_bit:
            return Samples(np.asarray(image)[:, :, None], everywhere)
        values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    is_alpha = values.shape[2] == 4 and 4 not in photo.bands
    return Samples(values, values[:, :, 3] > 0 if is_alpha else everywhere)


def _part(
    whole: Samples, bands: tuple[int, ...], window: Window, scale: int, averaged: bool
) -> Samples:
    """Cut a window and the shown bands out of a decoded image, and shrink it by `scale`."""
    values, valid = whole.values[window.slices], whole.valid[window.slices][::scale, ::scale]
    if scale > 1 and averaged:
        kind = "uint8" if values.dtype == np.uint8 else "float32"
        images = (Image.fromarray(values[:, :, band - 1].astype(kind)) for band in bands)
        return Samples(np.dstack([np.asarray(image.reduce(scale)) for image in images]), valid)
    if bands == (1, 2, 3):
        return Samples(values[::scale, ::scale, :3], valid)
    return Samples(values[::scale, ::scale, [band - 1 for band in bands]], valid)
