"""`counts.csv`: one row per image and label."""

import csv
from collections.abc import Iterator
from pathlib import Path

from skytally.files import replacing
from skytally.results import ImageResult, Result

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_counts(result: Result, path: Path) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "count", "status"])
        for image in result.images:
            for label, count, status in _rows(image):
                writer.writerow([as_text(image.name), as_text(label), count, status])


def _rows(image: ImageResult) -> Iterator[tuple[str, int | None, str]]:
    """An image with no labels to its name still gets a row, so that none goes missing."""
    if image.counts is None or image.is_outside:
        status = "outside" if image.is_outside else "failed"
        yield from ((label, None, status) for label in image.classes or [""])
    else:
        status = "partial" if image.gaps else "ok"
        yield from ((label, count, status) for label, count in (image.counts or {"": 0}).items())


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
