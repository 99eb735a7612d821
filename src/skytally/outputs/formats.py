"""A result in the forms that are made on request."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from skytally.core.errors import ImageError, InputError

if TYPE_CHECKING:
    from skytally.core.results import Result
    from skytally.imagery.sources import Source

FORMATS = ("classes", "coco", "yolo", "yolo-obb", "yolo-seg")
TRAINING_TILE = 1024


def checked_formats(formats: str | Collection[str]) -> list[str]:
    listed = [formats] if isinstance(formats, str) else formats
    named = [name for text in listed for name in re.findall(r"[^\s,;]+", text.lower())]
    if unknown := [name for name in named if name not in FORMATS]:
        raise InputError(f"{unknown[0]!r:.40} is not a format; choose from {', '.join(FORMATS)}")
    return list(dict.fromkeys(named))


def files_of(form: str) -> list[str]:
    """Return glob patterns for a format's files, without what a trainer adds beside them."""
    # A GIS would show an old raster's overviews or mask in place of the new one's.
    own = {
        "classes": ["classes.csv", "*.tif", "*.tif.ovr", "*.tif.msk"],
        "coco": ["images/*", "annotations.json", "train.json", "val.json"],
    }.get(form, ["images/*", "labels/*.txt", "data.yaml"])
    return [f"{form}/{pattern}" for pattern in own]


def write_exports(
    result: "Result",
    sources: Sequence["Source"],
    formats: Sequence[str],
    folder: Path,
    tile_size: int = TRAINING_TILE,
    seed: int = 0,
) -> None:
    """Write each format into a subfolder of its name."""
    if not formats:
        return
    from skytally.core.tables import as_text, write_table
    from skytally.imagery.scenes import with_neighbours_objects
    from skytally.outputs.class_raster import write_class_raster
    from skytally.outputs.training import split_tiles, write_training_set

    done = {
        stem_of(number, image.name): (image, source.raster)
        for number, (image, source) in enumerate(zip(result.images, sources, strict=True), 1)
        if image.error is None
    }
    labels = result.labels
    try:
        # An object that another sheet reports would otherwise be background in this one.
        done = dict(zip(done, with_neighbours_objects([*done.values()]), strict=True))
        if "classes" in formats:
            legend = enumerate(map(as_text, labels), 1)
            write_table(("value", "label"), legend, folder / "classes/classes.csv")
            for stem, (image, raster) in done.items():
                write_class_raster(image, raster, labels, folder / f"classes/{stem}.tif")
        if training := [form for form in formats if form != "classes"]:
            tiles = split_tiles(done, tile_size, seed)
            for form in training:
                write_training_set(tiles, labels, form, folder / form)
    except ImageError as error:
        raise InputError(f"{folder}: not written, since an image {error}") from error


def stem_of(number: int, name: str) -> str:
    """Return a stem that is safe in a file name and a URL, and unique among a run's images."""
    return f"{number:04d}-{re.sub(r'[^A-Za-z0-9_-]+', '_', PurePosixPath(name).stem)[:80]}"
