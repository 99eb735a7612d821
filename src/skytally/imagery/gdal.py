"""The reader for whatever rasterio opens, from a disk, over https or from S3."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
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
from skytally.imagery.gdal_files import TiledCopy, is_sequential, local_env, opened, page_name
from skytally.imagery.georeference import Georeference, find_georeference
from skytally.imagery.locations import public_url, sidecars_of
from skytally.imagery.open_datasets import Dataset, why_unreadable
from skytally.imagery.raster import Raster, Samples, reading
from skytally.imagery.views import tile_size
from skytally.params.recognition import SceneParams

_PART_SIDE = 1024
_MOST_PIXELS_SCANNED = 128_000_000
"""The size up to which a local raster is read from end to end for its stretch."""
_BLOCKS_WANTED, _MOST_TRIED, _FEWEST_TRIED = 64, 1024, 4
_REMOTE_SHARE = 16
_SAMPLES_A_BLOCK = 16_384
# Steps of the R2 sequence, whose first points cover a square evenly however few are taken.
_STEPS = (0.7548776662466927, 0.5698402909980532)


class GdalRaster(Raster):
    """A file that is opened anew for each window, so that it holds no memory and no handle."""

    def __init__(self, place: Path | str, params: SceneParams, page: int | None = None) -> None:
        super().__init__(params)
        self._place, self._name = place, page_name(place, page)
        self._read_header()

    def _opened(self) -> AbstractContextManager[Any]:
        return opened(self._name, self._place)

    def _read_header(self) -> None:
        with self._opened() as file:
            if not file.count:
                raise ImageError("has no bands of its own; export one subdataset as a GeoTIFF")
            roles = [role.name for role in file.colorinterp]
            self.size_wh, self.bands = (file.width, file.height), self.params.bands or _shown(roles)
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
            self._masked = not any(band & {MaskFlags.all_valid, MaskFlags.alpha} for band in flags)
            if self._palette is None and all(MaskFlags.nodata in band for band in flags):
                tagged = {file.nodatavals[band - 1] for band in self.bands}
                # White and black in 8 bits, and white in 16, are colours of real objects too.
                if len(tagged) == 1 and (self.is_8_bit or tagged == {65535}):
                    self.nodata, self._masked = tagged.pop(), False
            self._is_sequential = is_sequential(file)

    @property
    def has_mask(self) -> bool:
        """Whether it has a nodata value or a mask band. An alpha band does not count."""
        return self._masked or self.nodata is not None

    @cached_property
    def georeference(self) -> Georeference | None:
        projection = next(
            (path for path in self._sidecars() if path.suffix.lower() == ".prj"), None
        )
        place = public_url(self._place) if isinstance(self._place, str) else str(self._place)
        with self._opened() as file:
            return find_georeference(file, place, projection, self.params.crs)

    def _sidecars(self) -> list[Path]:
        return sidecars_of(self._place) if isinstance(self._place, Path) else []

    def _sample(self) -> NDArray[Any]:
        is_remote = isinstance(self._place, str)
        is_large = self.size_wh[0] * self.size_wh[1] > _MOST_PIXELS_SCANNED
        if self._is_sequential or not (tile_size(self) if is_remote else is_large):
            return super()._sample()
        with self._opened() as file:
            if file.overviews(self.bands[0]):
                return super()._sample()
            return self._scattered_sample(file, is_remote)

    def _scattered_sample(self, file: Any, is_remote: bool) -> NDArray[Any]:
        """Sample a few blocks of a raster that has no overviews, and return (pixels, bands)."""
        height, width = file.block_shapes[self.bands[0] - 1]
        grid = (-(-file.height // height), -(-file.width // width))
        order = _block_order(file, self.bands[0], grid)
        most = max(_FEWEST_TRIED, grid[0] * grid[1] // _REMOTE_SHARE) if is_remote else _MOST_TRIED
        samples, varied = [np.empty((0, len(self.bands)), self._kind)], 0
        for row, column in order[: min(most, _MOST_TRIED)].tolist():
            block = Window(column * width, row * height, width, height).within(self.extent)
            with suppress(ImageError):  # its tiles will fail, and say why
                stored = self.read_stored(block, 1, averaged=False)
                values = stored.values[stored.valid]
                samples.append(values[:: 1 + width * height // _SAMPLES_A_BLOCK | 1].copy())
                varied += bool((values != values[:1]).any())
            if varied == _BLOCKS_WANTED:
                break
        return np.concatenate(samples)

    def _samples(self, window: Window, scale: int, averaged: bool) -> Samples:
        shape = window.shape_at(scale)
        smooth = averaged and self._palette is None
        resampling = Resampling.average if smooth else Resampling.nearest
        values, valid = np.empty((*shape, len(self.bands)), self._kind), np.ones(shape, bool)
        needs_copy = self._is_sequential and (window != self.extent or scale > 1)
        copy = _tiled_copy(self).path if needs_copy and max(self.size_wh) > _PART_SIDE else None
        with opened(str(copy), copy) if copy else self._opened() as file:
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


class DatasetRaster(GdalRaster):
    """The caller's open data set. It is read itself, as its file may show other pixels."""

    def __init__(
        self, dataset: Dataset, name: str, file: Path | str | None, params: SceneParams
    ) -> None:
        Raster.__init__(self, params)
        self._dataset, self._place, self._has_file = dataset, file or Path(name), bool(file)
        self._read_header()

    def _sidecars(self) -> list[Path]:
        return super()._sidecars() if self._has_file else []

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # `reading` holds a lock, which matters: a data set can't be read by two threads at once.
        with reading(), local_env():
            if cause := why_unreadable(self._dataset):
                raise ImageError(cause)
            try:
                yield self._dataset
            except (RasterioError, rasterio._err.CPLE_BaseError) as error:
                raise OSError(str(error.__cause__ or error)) from None


# The cache bounds the room on disk in a long batch.
@lru_cache(maxsize=2)
def _tiled_copy(raster: GdalRaster) -> TiledCopy:
    with raster._opened() as file:
        return TiledCopy(file)


def _parts(file: Any, window: Window, scale: int) -> Iterator[Window]:
    """Divide a coarse read into squares, or into bands for a file of strips.

    GDAL shrinks a line at a time, and decodes every block again for each line unless a row of
    blocks fits its cache.
    """
    width = _PART_SIDE if file.block_shapes[0][1] < file.width else file.width
    across = _cuts(window.left, window.right, width, scale)
    down = _cuts(window.top, window.bottom, _PART_SIDE**2 // width, scale)
    for (top, bottom), (left, right) in product(pairwise(down), pairwise(across)):
        yield Window(left, top, right - left, bottom - top)


def _cuts(start: int, end: int, length: int, scale: int) -> list[int]:
    """Return the parts' edges. A partial last pixel is a part, or GDAL would stretch the rest."""
    step = scale * max(1, length // scale) if scale > 1 else end
    return sorted({*range(start, end, step), end - (end - start) % scale, end})


def _shown(roles: list[str]) -> tuple[int, ...]:
    """Choose the bands to show from their colour tags."""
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
    """Whether a band is really alpha, which has hardly any value but its two extremes."""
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


def _block_order(file: Any, band: int, grid: tuple[int, int]) -> NDArray[np.intp]:
    """Rows and columns of blocks, spread over the parts of the raster that hold imagery.

    A TIFF's index gives each block's size, and its empty blocks all have the smallest. One of them
    comes first, so that the sample shows what they are filled with.
    """
    points = (0.5 + np.outer(np.arange(4 * _MOST_TRIED), _STEPS)) % 1
    sizes = np.zeros(grid, np.int64)
    if file.driver == "GTiff":
        for row, column in np.ndindex(grid):
            sizes[row, column] = file.get_tag_item(f"BLOCK_SIZE_{column}_{row}", "TIFF", band) or 0
    # The last row and column can be smaller for being cut short.
    inner = sizes[: max(1, grid[0] - 1), : max(1, grid[1] - 1)]
    if len(filled := np.argwhere(sizes > inner.min())):
        emptiest = np.argwhere(inner == inner.min())[:1]
        blocks = np.concatenate([emptiest, filled[(points[:, 0] * len(filled)).astype(np.intp)]])
    else:
        blocks = (points * grid).astype(np.intp)
    order: NDArray[np.intp] = blocks[np.sort(np.unique(blocks, axis=0, return_index=True)[1])]
    return order
