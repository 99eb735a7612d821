"""Scenes of coloured rectangles on the ground, and the layers that come of them."""

import json
import warnings

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.transform import from_origin

import skytally
from tests.fakes import COLOURS

UTM = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_000_000, 0.5, 0.5)}
SEPARATE = skytally.load_params(overrides={"scene.sheets": "separate"})
"""For rasters that lie on the same ground, and are not sheets of one scene."""


def painted(size_wh, boxes):
    """Each box is a colour, and then x, y, width and height."""
    pixels = np.zeros((size_wh[1], size_wh[0], 3), np.uint8)
    for colour, x, y, width, height in boxes:
        pixels[y : y + height, x : x + width] = COLOURS[colour]
    return pixels


def write_scene(path, values, **options):
    height, width, count = values.shape
    shape = {"width": width, "height": height, "count": count, "dtype": values.dtype}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", **shape, **options) as file,
    ):
        file.write(np.moveaxis(values, -1, 0))
    return path


def write_sheets(folder, values, cuts, **options):
    """Cut a raster in UTM into `0.tif`, `1.tif` and so on. Each cut is x, y, width and height."""
    return [
        write_scene(
            folder / f"{number}.tif",
            values[y : y + height, x : x + width],
            **UTM | {"transform": UTM["transform"] @ rasterio.Affine.translation(x, y)} | options,
        )
        for number, (x, y, width, height) in enumerate(cuts)
    ]


def textured(size_wh, low, high, dtype):
    """Noise in three bands, which hardly compresses."""
    return np.random.default_rng(0).uniform(low, high, (*size_wh[::-1], 3)).astype(dtype)


def write_sparse(path, side, values, corner_xy, **options):
    """A huge raster of which only one patch is stored."""
    layout = {"tiled": True, "sparse_ok": True, "compress": "zstd", "photometric": "rgb", **UTM}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, dtype=values.dtype, **layout | options
    ) as file:
        window = rasterio.windows.Window(*corner_xy, values.shape[1], values.shape[0])
        file.write(np.moveaxis(values, -1, 0), window=window)
    return path


def on_the_ground(x, y, right, bottom):
    return shapely.box(*UTM["transform"] @ (x, y), *UTM["transform"] @ (right, bottom))


def write_polygons(path, shapes, crs, **fields):
    columns = [np.array(values, object) for values in fields.values()]
    with warnings.catch_warnings(action="ignore"):
        kind = shapes[0].geom_type
        pyogrio.raw.write(
            path, shapely.to_wkb(shapes), columns, [*fields], geometry_type=kind, crs=crs
        )
    return path


def features(path, layer=0):
    """Each one's fields, with its polygons as `shape`."""
    meta, _, shapes, columns = pyogrio.raw.read(path, layer=layer)
    rows = zip(shapely.from_wkb(shapes), *columns, strict=True)
    return [dict(zip(("shape", *meta["fields"]), row, strict=True)) for row in rows]


def geojson(folder):
    return json.loads((folder / "objects.geojson").read_bytes())["features"]


def found(image):
    """As the boxes of `painted`."""
    boxes = image.objects.boxes_xywh.astype(int).tolist()
    return sorted((label, *box) for label, box in zip(image.objects.labels, boxes, strict=True))
