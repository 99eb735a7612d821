"""Whatever rasterio opens, from a disk, over https or from S3."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError

from skytally.core.errors import ImageError
from skytally.core.picture import Window
from skytally.imagery.gdal_files import TiledCopy, is_sequential, opened, page_name
from skytally.imagery.georeference import Georeference, find_georeference
from skytally.imagery.raster import Raster, Samples
from skytally.imagery.sampling import scattered_sample
from skytally.imagery.sidecars import sidecars_of
from skytally.imagery.tiling import tile_size
from skytally.imagery.urls import public_url
from skytally.params.recognition import SceneParams

_PART_SIDE = 1024
_MOST_PIXELS_SCANNED = 128_000_000
"""Of a local raster that is read from end to end for its stretch."""


class GdalRaster(Raster):
    """It opens its file anew for each window, so that it holds no memory and no handle."""

    def __init__(self, place: Path | str, params: SceneParams, page: int | None = None) -> None:
        super().__init__(params)
        self._place, self._name = place, page_name(place, page)
        with opened(self._name, place) as file:
            if not file.count:
                raise ImageError("has no bands of its own; export one subdataset as a GeoTIFF")
            roles = [role.name for role in file.colorinterp]
            self.size_wh, self.bands = (file.width, file.height), params.bands or _shown(roles)
            kinds = [file.dtypes[band - 1] for band in self.bands if band <= file.count]
            self._check(min(kinds, default="uint8"), file.count)
            self._palette = _palette(file, self.bands, roles)
            self.is_8_bit = self._palette is not None or set(kinds) == {"uint8"}
            self._kind = np.result_type(*kinds)
            self._alpha = [n for n, role in enumerate(roles, 1) if role == "alpha"]
            # GDAL tags any fourth band of 8 bits as alpha, also one of near infrared.
            if set(self._alpha) & set(self.bands) or not all(
                _is_opacity(file, n) for n in self._alpha
            ):
                self._alpha = []
            flags = [set(file.mask_flag_enums[band - 1]) for band in self.bands]
            self._masked = not any(one & {MaskFlags.all_valid, MaskFlags.alpha} for one in flags)
            if self._palette is None and all(MaskFlags.nodata in one for one in flags):
                tagged = {file.nodatavals[band - 1] for band in self.bands}
                # White and black in 8 bits, and white in 16, are colours of real objects too.
                if len(tagged) == 1 and (self.is_8_bit or tagged == {65535}):
                    self.nodata, self._masked = tagged.pop(), False
            self._is_sequential = is_sequential(file)

    @property
    def has_mask(self) -> bool:
        """Apart from an alpha band."""
        return self._masked or self.nodata is not None

    @cached_property
    def georeference(self) -> Georeference | None:
        local = sidecars_of(self._place) if isinstance(self._place, Path) else []
        projection = next((path for path in local if path.suffix.lower() == ".prj"), None)
        place = public_url(self._place) if isinstance(self._place, str) else str(self._place)
        with opened(self._name, self._place) as file:
            return find_georeference(file, place, projection, self.params.crs)

    def _sample(self) -> NDArray[Any]:
        is_remote = isinstance(self._place, str)
        is_large = self.size_wh[0] * self.size_wh[1] > _MOST_PIXELS_SCANNED
        if self._is_sequential or not (tile_size(self) if is_remote else is_large):
            return super()._sample()
        with opened(self._name, self._place) as file:
            if file.overviews(self.bands[0]):
                return super()._sample()
            return scattered_sample(file, self.bands[0], self._valid_values, is_remote)

    def _valid_values(self, window: Window) -> NDArray[Any]:
        with suppress(ImageError):  # its tiles will fail, and say why
            values, valid = self.read_stored(window, 1, averaged=False)
            kept: NDArray[Any] = values[valid]
            return kept
        return np.empty((0, len(self.bands)), self._kind)

    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        shape = window.shape_at(scale)
        smooth = averaged and self._palette is None
        resampling = Resampling.average if smooth else Resampling.nearest
        values, valid = np.empty((*shape, len(self.bands)), self._kind), np.ones(shape, bool)
        name, place = self._name, self._place
        needs_copy = self._is_sequential and (window != self.extent or scale > 1)
        if needs_copy and max(self.size_wh) > _PART_SIDE and (copy := _tiled_copy(self).path):
            name, place = str(copy), copy
        with opened(name, place) as file:
            for part in _parts(file, window, scale):
                top, left = (part.top - window.top) // scale, (part.left - window.left) // scale
                slices = Window(left, top, *part.shape_at(scale)[::-1]).slices
                source, out = rasterio.windows.Window(*part), np.moveaxis(values[slices], 2, 0)
                file.read(list(self.bands), out, source, resampling=resampling)
                valid[slices] = self._valid(file, source, part.shape_at(scale))
        if self._palette is None:
            return Samples(values, valid)
        colours = np.take(self._palette, values[:, :, 0], axis=0, mode="clip")
        return Samples(colours[:, :, :3], valid & (colours[:, :, 3] > 0))

    def _valid(self, file: Any, source: Any, shape: tuple[int, int]) -> NDArray[np.bool_]:
        part, valid = {"window": source, "out_shape": shape}, np.ones(shape, bool)
        if self._masked:
            masks = [file.read_masks(band, **part) for band in self.bands]
            # Pure red has a nodata value of 0 in two bands. Others are far outside the data.
            is_extreme = not self.is_8_bit and file.nodata != 0
            valid &= (np.all if is_extreme else np.any)(masks, axis=0)
        for band in self._alpha:
            valid &= file.read(band, **part) > 0
        return valid


# The cache bounds the room on disk in a long batch.
@lru_cache(maxsize=2)
def _tiled_copy(raster: GdalRaster) -> TiledCopy:
    with opened(raster._name, raster._place) as file:
        return TiledCopy(file)


def _parts(file: Any, window: Window, scale: int) -> Iterator[Window]:
    """GDAL shrinks a line at a time, and decodes every block again for each line unless a row of
    them fits its cache. So a coarse view is read in squares, or in bands from a file of strips.
    """
    width = _PART_SIDE if file.block_shapes[0][1] < file.width else file.width
    across = _cuts(window.left, window.right, width, scale)
    down = _cuts(window.top, window.bottom, _PART_SIDE**2 // width, scale)
    for (top, bottom), (left, right) in product(pairwise(down), pairwise(across)):
        yield Window(left, top, right - left, bottom - top)


def _cuts(start: int, end: int, length: int, scale: int) -> list[int]:
    """What is left of a last coarse pixel is a part too, or GDAL would stretch the others."""
    step = scale * max(1, length // scale) if scale > 1 else end
    return sorted({*range(start, end, step), end - (end - start) % scale, end})


def _shown(roles: list[str]) -> tuple[int, ...]:
    if {"red", "green", "blue"} <= set(roles):
        return tuple(roles.index(colour) + 1 for colour in ("red", "green", "blue"))
    bands = tuple(number for number, role in enumerate(roles, 1) if role != "alpha")
    if len(bands) not in (1, 3):
        raise ImageError(
            f"has {len(bands)} bands, and none is tagged red, green and blue; "
            "pick three or one, as in --bands 3,2,1"
        )
    return bands


def _is_opacity(file: Any, band: int) -> bool:
    """An alpha band has hardly any value but its two extremes."""
    side = min(256, file.width, file.height)
    middle = rasterio.windows.Window(
        (file.width - side) // 2, (file.height - side) // 2, side, side
    )
    with suppress(RasterioError):  # the tiles there will fail, and say why
        values = file.read(band, window=middle)
        return bool(np.mean((values == 0) | (values == values.max())) > 0.5)
    return True


def _palette(file: Any, bands: tuple[int, ...], roles: list[str]) -> Any:
    if len(bands) > 1 or roles[bands[0] - 1] != "palette":
        return None
    colours = file.colormap(bands[0])
    return np.array([colours[index] for index in range(len(colours))], np.uint8)
