"""A GeoTIFF on the input's grid, in which each pixel is the number of its object's class."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from PIL import ImageColor

from skytally.exports.blocks import blocks_of
from skytally.files import replacing
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette
from skytally.reports.overlay import label_colours, largest_first
from skytally.results import ImageResult

_BLOCK = 1024


def write_class_raster(
    image: ImageResult, raster: Raster, labels: Sequence[str], path: Path
) -> None:
    """0 is no object. What was not searched is nodata."""
    kind, nodata = ("uint8", 255) if len(labels) < 255 else ("uint16", 65535)
    width, height = raster.size_wh
    numbers = {label: number for number, label in enumerate(labels, 1)}
    colours = {numbers[k]: ImageColor.getrgb(one) for k, one in label_colours(labels).items()}
    profile = raster.georeference.profile if raster.georeference else {}
    layout = {"tiled": True, "compress": "deflate", "sparse_ok": True, "bigtiff": "IF_SAFER"}
    with (
        replacing(path) as partial,
        warnings.catch_warnings(action="ignore"),
        rasterio.Env(GDAL_CACHEMAX=16 << 20),
        rasterio.open(
            partial, "w", "GTiff", width, height, 1, dtype=kind, nodata=nodata, **profile, **layout
        ) as file,
    ):
        file.write_colormap(1, {0: (0, 0, 0), **colours})
        file.update_tags(1, **{f"CLASS_{number}": label for label, number in numbers.items()})
        for window, _, searched, objects in blocks_of(image, raster, _BLOCK, with_empty=True):
            classes = np.where(searched, 0, nodata).astype(kind)
            for index in largest_first(objects):
                shape = Silhouette.of(objects, index)
                part = shape.box.within(window)
                classes[part.seen_from(window).slices][shape.dense(part)] = numbers[
                    objects.labels[index]
                ]
            file.write(classes, 1, window=rasterio.windows.Window(*window))
