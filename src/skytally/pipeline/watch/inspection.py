"""A new file's images, read from end to end: whether they are whole, their dates and looks."""

import datetime
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from skytally.cache import digest
from skytally.core.errors import ImageError
from skytally.core.writing import sha256_of
from skytally.imagery.dates import date_in_name, date_in_tags
from skytally.imagery.files import is_image_file
from skytally.imagery.gdal_files import opened
from skytally.imagery.locations import sidecars_of
from skytally.imagery.sources import Source, find_sources
from skytally.params.recognition import SceneParams
from skytally.pipeline.watch.ledger import Image, Look

_BLOCK = 2048
_MARGIN_PIXELS = 2


def inspect(path: Path, name_in_source: str, scene: SceneParams) -> Iterator[Image]:
    """Yield each of the file's images, or none if it is no image. An undated one is of today."""
    if not is_image_file(path):
        return
    sidecars = digest([*map(sha256_of, sidecars_of(path))])
    content = {"sha256": sha256_of(path), "size": path.stat().st_size, "sidecars": sidecars}
    for source in find_sources(path, scene):
        image = by_name(path.name, name_in_source).model_copy(
            update=content | {"name": source.name}
        )
        with suppress(ImageError), opened(str(path), path) as file:  # GDAL may not know the format
            tags = file.tags() | file.tags(ns="EXIF") | file.tags(ns="IMAGERY")
            if date := date_in_tags(tags):
                image.date, image.dated_by = date, "tags"
        try:
            image.look = look_of(source)
            width, height = source.raster.size_wh
            valid = width * height * (1 - image.look.missing)
            image.area, image.bounds = valid * (image.look.resolution or 1) ** 2, _bounds(source)
        except ImageError as error:
            image.error = str(error).replace(str(path), name_in_source)  # the copy will be gone
        yield image


def by_name(file: str, name_in_source: str, error: str | None = None) -> Image:
    """What is known of an image before it is opened."""
    date = date_in_name(name_in_source)
    return Image(
        name=file,
        file=file,
        date=date or today(),
        dated_by="name" if date else "first seen",
        error=error,
    )


def completes(path: Path, part: Image) -> bool:
    """Whether the file begins with all that had been uploaded of it."""
    hashed, left = hashlib.sha256(), part.size
    with path.open("rb") as file:
        while left and (chunk := file.read(min(left, 1 << 24))):
            hashed.update(chunk)
            left -= len(chunk)
    return not part.size or hashed.hexdigest() == part.sha256


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def look_of(source: Source) -> Look:
    """Read every pixel, since a half-uploaded raster opens and fails only further in."""
    raster, valid, light, has_colour = source.raster, 0, 0.0, False
    blocks = raster.extent.blocks(_BLOCK)
    for picture in map(raster.read, blocks) if source.is_tiled else [source.read()]:
        pixels = picture.pixels if picture.valid is None else picture.pixels[picture.valid]
        valid, light = valid + pixels.size // 3, light + float(pixels.sum(dtype=np.uint64)) / 3
        has_colour = has_colour or bool((pixels != pixels[..., :1]).any())
    return Look(
        resolution=raster.resolution,
        bands=_bands(Path(str(source.content))) + ("" if has_colour else ", grey"),
        brightness=light / max(valid, 1),
        missing=1 - valid / (raster.size_wh[0] * raster.size_wh[1]),
    )


def _bands(path: Path) -> str:
    with suppress(ImageError), opened(str(path), path) as file:
        roles = [role.name for role in file.colorinterp if role.name != "alpha"]
        if roles and roles != ["palette"]:
            return f"{len(roles)} of {file.dtypes[0]}"
    return "3 of uint8"


def _bounds(source: Source) -> tuple[float, float, float, float] | None:
    if (grid := source.raster.georeference) is None:
        return None
    edge = shapely.box(*source.raster.extent.xyxy).buffer(_MARGIN_PIXELS, join_style="mitre")
    pixels = shapely.get_coordinates(edge.segmentize(edge.length / 16))
    points = grid.to_lonlat(pixels) if grid.is_on_earth else grid.to_crs(pixels)
    if not len(points := points[np.isfinite(points).all(axis=1)]):
        raise ImageError("lies nowhere on Earth; correct its CRS or its coordinates")
    return shapely.MultiPoint(points).bounds
