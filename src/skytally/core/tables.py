"""Rows of cells as lines for the terminal, or as a CSV file."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from skytally.core.files import replacing

NO_FIGURE = "-"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right. An empty row is a blank line."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) if row else ""
        for row in rows
    ]


def write_table(header: Sequence[str], rows: Iterable[Iterable[object]], path: Path) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def printable(text: str) -> str:
    """With line breaks, control codes and halves of surrogate pairs written as escapes."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
