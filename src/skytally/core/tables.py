"""Rows of cells as lines for the terminal, or as a CSV file."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from skytally.core.files import replacing

NO_FIGURE = "-"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a table's lines, right-aligned but for the first column. An empty row is blank."""
    from tabulate import tabulate  # slow to import, and most commands print no table

    table = tabulate(
        [[*map(printable, row)] for row in rows],
        tablefmt="plain",
        colglobalalign="right",
        colalign=["left"],
        disable_numparse=True,  # a label such as 007 stays text, and numbers come formatted
        preserve_whitespace=True,
    )
    return table.split("\n")


def write_table(header: Sequence[str], rows: Iterable[Iterable[object]], path: Path) -> None:
    """Write a CSV file. Pass cells that hold a user's text through `as_text`."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def printable(text: str) -> str:
    """Write line breaks, control codes and halves of surrogate pairs as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
