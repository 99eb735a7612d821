"""A GeoTIFF on the input's grid, in which each pixel is the number of its object's class."""

import warnings
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import ImageColor
from rasterio.errors import RasterioError

from skytally.core.errors import StorageError
from skytally.core.results import ImageResult
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette
from skytally.outputs.blocks import Block, Blocks
from skytally.outputs.overlay import label_colours, largest_first

_BLOCK = 1024


def write_class_raster(
    image: ImageResult, raster: Raster, labels: Sequence[str], path: Path
) -> None:
    """Write each pixel's class, from 1. 0 is no object, and what was not searched is nodata."""
    kind, nodata = ("uint8", 255) if len(labels) < 255 else ("uint16", 65535)
    width, height = raster.size_wh
    numbers = {label: number for number, label in enumerate(labels, 1)}
    colours = {
        numbers[label]: ImageColor.getrgb(colour) for label, colour in label_colours(labels).items()
    }
    profile = raster.georeference.profile if raster.georeference else {}
    layout = {"tiled": True, "compress": "deflate", "sparse_ok": True, "bigtiff": "IF_SAFER"}
    blocks, checksums = Blocks(image, raster, _BLOCK), {}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.Env(GDAL_CACHEMAX=16 << 20),
        suppress(RasterioError),
    ):
        with rasterio.open(
            path, "w", "GTiff", width, height, 1, dtype=kind, nodata=nodata, **profile, **layout
        ) as file:
            file.write_colormap(1, {0: (0, 0, 0), **colours})
            file.update_tags(1, **{f"CLASS_{number}": label for label, number in numbers.items()})
            for block in filter(None, map(blocks.read, blocks.windows)):
                classes = _classes(block, numbers, np.dtype(kind).type(nodata))
                file.write(classes, 1, window=(window := rasterio.windows.Window(*block.window)))
                checksums[window] = zlib.crc32(classes.tobytes())
        # GDAL writes most blocks as the file closes, when rasterio no longer reports an error.
        with rasterio.open(path) as file:
            read = {window: zlib.crc32(file.read(1, window=window)) for window in checksums}
            if read == checksums and file.tags(1).keys() >= {f"CLASS_{n}" for n in colours}:
                return
    raise StorageError(f"{path}: can't be written whole; make room or choose another place")


def _classes(block: Block, numbers: Mapping[str, int], nodata: np.generic) -> NDArray[Any]:
    classes = np.where(block.searched, 0, nodata).astype(nodata.dtype)
    for index in largest_first(block.objects):
        shape = Silhouette.of(block.objects, index)
        part = shape.box.within(block.window)
        number = numbers[block.objects.labels[index]]
        classes[part.seen_from(block.window).slices][shape.dense(part)] = number
    return classes
