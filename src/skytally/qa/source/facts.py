"""What the labels say of one image or tile: all that the label track needs."""

from skytally.core.labels import Counts
from skytally.qa.records import Row, StoredRow

GRID = 20
MARKED, EMPTY = "#", "."


class Footprint(Row):
    """Where a class lies."""

    label: str
    cells: tuple[str, ...]
    """The rows of a `GRID` by `GRID` map, `MARKED` where the class reaches into a cell."""
    pixels: int | None
    """`None` if its objects have only boxes."""


class ImageFacts(StoredRow):
    id: str
    counts: Counts
    """Of every class of the data set."""
    size_wh: tuple[int, int]
    no_data_pixels: int = 0
    footprints: tuple[Footprint, ...]
    """Of the classes that can be seen."""
    unsure: tuple[str, ...] = ()
    """Classes with a crowd region, or that can be seen though their count is 0."""
