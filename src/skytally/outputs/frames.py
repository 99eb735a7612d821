"""A result's objects, counts and zones as data frames."""

import io
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import pandas
import shapely
from geopandas import GeoDataFrame
from rasterio import Affine

from skytally.core.results import ImageResult, Result
from skytally.core.tables import printable
from skytally.imagery.areas import Areas
from skytally.imagery.positions import Position, position_at
from skytally.imagery.raster import Raster
from skytally.imagery.sources import Source
from skytally.outputs import layers
from skytally.outputs.folder import write_layers_of

logger = logging.getLogger(__name__)


def objects_frame(
    result: Result,
    positions: Mapping[str, Position],
    rasters: Mapping[str, Raster],
    zones: Areas | None,
    pixels: bool,
) -> GeoDataFrame:
    """`rasters` has the pixels that squared outlines are fitted to."""
    searched = [image for image in result.images if image.status in ("ok", "partial")]
    if not pixels and any(image.name in positions for image in searched):
        return _with_unplaced(_layer(result, positions, rasters, zones), result, rasters)
    frame = _in_pixels(result, searched, rasters)
    if zones is not None and positions:
        placed = _layer(result, positions, {}, zones).drop_duplicates("object")
        frame["zone"] = frame["object"].map(placed.set_index("object")["zone"])
    return frame


def counts_frame(result: Result) -> pandas.DataFrame:
    rows: list[tuple[str, str, int | None, str, int | None]] = []
    for image in result.images:
        if image.objects is None or image.is_outside:
            rows += [(image.name, x, None, image.status, None) for x in image.classes or [""]]
            continue
        marked = [image.objects.labels[index] for index in image.marked]
        for label, count in (image.counts or {"": 0}).items():
            rows.append((image.name, label, count, image.status, marked.count(label)))
    frame = pandas.DataFrame(rows, columns=["image", "label", "count", "status", "marked"])
    frame = frame.astype({"count": "Int64", "marked": "Int64"})
    return frame if result.marks else frame.drop(columns="marked")


def zones_frame(zones_csv: bytes, zones: Areas, labels: Sequence[str]) -> GeoDataFrame:
    kinds = {"count": "Int64", "searched": "float", "area_km2": "float", "per_km2": "float"}
    table = pandas.read_csv(io.BytesIO(zones_csv), dtype=kinds)
    # The file has each class of each zone in turn, with their names escaped for a spreadsheet.
    labels = labels or [""]
    table["zone"] = [name for name in zones.names for _ in labels]
    table["label"] = [*labels] * len(zones.names)
    shapes = [shape for shape in zones.shapes for _ in labels]
    return GeoDataFrame(table, geometry=shapes, crs=zones.crs)


def _layer(
    result: Result,
    positions: Mapping[str, Position],
    rasters: Mapping[str, Raster],
    zones: Areas | None,
) -> GeoDataFrame:
    """Write the layer and read it back, so that the frame can never differ from the file."""
    images = tuple(image for image in result.images if image.name in positions)
    sources = [
        Source(x.name, positions[x.name].showing(rasters.get(x.name)), result.params.scene)
        for x in images
    ]
    with TemporaryDirectory(prefix="skytally-") as folder, _silenced(layers.logger):
        write_layers_of(replace(result, images=images), sources, Path(folder), zones)
        return geopandas.read_file(Path(folder, layers.GEOPACKAGE), layer="objects")


def _in_pixels(
    result: Result, images: Sequence[ImageResult], rasters: Mapping[str, Raster]
) -> GeoDataFrame:
    # Side by side, with room for what reaches beyond them, so that no two seem to overlap.
    step = 3 * max(max(image.size_wh or (1, 1)) for image in images)
    lefts = {image.name: number * step for number, image in enumerate(images)}
    positions = {
        image.name: position_at(
            None,
            {"transform": Affine.translation(lefts[image.name], 0), "crs": None},
            image.size_wh or (1, 1),
            result.params.scene,
        )
        for image in images
    }
    apart = replace(result, images=tuple(replace(image, scene=None) for image in images))
    frame = _layer(apart, positions, rasters, None)
    left = frame["image"].map({printable(name): x for name, x in lefts.items()}).to_numpy(float)
    shapes = frame.geometry.to_numpy().copy()
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    points[:, 0] -= left[owners]
    frame["geometry"] = geopandas.GeoSeries(shapely.set_coordinates(shapes, points))
    frame["centroid_x"] -= left
    return frame


def _with_unplaced(
    frame: GeoDataFrame, result: Result, rasters: Mapping[str, Raster]
) -> GeoDataFrame:
    """Add the objects that the layer leaves out, so that the rows still add up to the counts."""
    placed = set(frame["image"])
    lost = [x for x in result.images if x.objects and printable(x.name) not in placed]
    if not lost:
        return frame
    logger.warning(
        "%s%s: can't be placed with the other images, so the objects there have no geometry; "
        "`to_geopandas(pixels=True)` gives all objects in pixels",
        lost[0].name,
        f" and {len(lost) - 1} more" if len(lost) > 1 else "",
    )
    rest = _in_pixels(result, lost, rasters).assign(centroid_x=np.nan, centroid_y=np.nan)
    rest = rest.set_geometry(geopandas.GeoSeries(np.full(len(rest), None), crs=frame.crs))
    return GeoDataFrame(pandas.concat([frame, rest], ignore_index=True))


@contextmanager
def _silenced(noisy: logging.Logger) -> Iterator[None]:
    """Its warnings are about files, of which the caller gets none."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno > logging.WARNING

    noisy.addFilter(is_error)
    try:
        yield
    finally:
        noisy.removeFilter(is_error)
