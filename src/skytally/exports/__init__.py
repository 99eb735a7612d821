"""A result in the forms that are made on request."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from skytally.errors import InputError

if TYPE_CHECKING:
    from skytally.imagery.sources import Source
    from skytally.results import Result

FORMATS = ("classes", "coco", "yolo", "yolo-obb", "yolo-seg")
TRAINING_TILE = 1024

logger = logging.getLogger(__name__)


def checked_formats(formats: str | Collection[str]) -> list[str]:
    listed = [formats] if isinstance(formats, str) else formats
    named = [name for text in listed for name in re.findall(r"[^\s,;]+", text.lower())]
    if unknown := [name for name in named if name not in FORMATS]:
        raise InputError(f"{unknown[0]!r:.40} is not a format; choose from {', '.join(FORMATS)}")
    return list(dict.fromkeys(named))


def write_exports(
    result: "Result", sources: Sequence["Source"], formats: Sequence[str], side: int, folder: Path
) -> None:
    """Each format gets a folder of its name."""
    if not formats:
        return
    from skytally.exports.class_raster import write_class_raster
    from skytally.exports.folders import refilled
    from skytally.exports.training import write_training_set
    from skytally.reports.grids import write_table
    from skytally.reports.table import as_text

    done = {
        stem_of(number, image.name): (image, source.raster)
        for number, (image, source) in enumerate(zip(result.images, sources, strict=True), 1)
        if image.error is None
    }
    labels = result.labels
    for name in formats:
        with refilled(folder / name) as new:
            if name == "classes":
                legend = enumerate(map(as_text, labels), 1)
                write_table(("value", "label"), legend, new / "classes.csv")
                for stem, (image, raster) in done.items():
                    write_class_raster(image, raster, labels, new / f"{stem}.tif")
            else:
                write_training_set(done, labels, name, side, new)
        logger.info("Wrote %s", folder / name)


def stem_of(number: int, name: str) -> str:
    """Safe in a file's name and in a URL, and different for each of a run's images."""
    return f"{number:04d}-{re.sub(r'[^A-Za-z0-9_-]+', '_', PurePosixPath(name).stem)[:80]}"
