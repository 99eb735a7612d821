"""`zones.csv`: how many objects have their centre in each of the user's polygons."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.results import Result
from skytally.core.tables import as_text, write_table
from skytally.imagery.areas import Areas
from skytally.imagery.scenes import whole_shape
from skytally.imagery.silhouettes import hold_centres
from skytally.outputs.layers import Placed

_HEADER = ("zone", "label", "count", "status", "feature", "searched")
ALL_BUT_ROUNDING = 0.999
_SLIVER_PIXELS = 0.5

logger = logging.getLogger(__name__)


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    parts: list[BaseGeometry] = field(default_factory=list)
    """What each raster searched of the zone, in the zones' own CRS."""
    was_searched: bool = False
    meets_a_failure: bool = False

    @property
    def area(self) -> float:
        return float(shapely.union_all(self.parts).area)


def tally_zones(zones: Areas, placed: Sequence[Placed]) -> tuple[defaultdict[int, Tally], set[str]]:
    """Return the tallies of the zones near these images, by index, and the images that counted."""
    tallies, counted = defaultdict[int, Tally](Tally), set()
    for raster in placed:
        with suppress(ImageError):  # it has no CRS, or none with a link to the zones'
            _add(raster, zones, tallies)
            counted.add(raster.image.name)
    return tallies, counted


def write_zones(zones: Areas, result: Result, placed: Sequence[Placed], path: Path) -> None:
    tallies, counted = tally_zones(zones, placed)
    unplaced = {image.name: image for image in result.images if image.name not in counted}
    if unplaced:
        logger.warning(
            "%s%s: no position is known, so objects there are in no zone, and counts are partial",
            next(iter(unplaced)),
            f" and {len(unplaced) - 1} more" if len(unplaced) > 1 else "",
        )
    # A failed image with no position could be the one that covers any zone.
    is_lost = any(image.error is not None for image in unplaced.values())
    labels = result.labels or [""]

    def rows() -> Iterator[tuple[object, ...]]:
        for index in range(len(zones.names)):
            tally = tallies[index]
            share, status = 0.0, "failed" if tally.meets_a_failure or is_lost else "outside"
            if tally.was_searched:
                share = tally.area / zones.shapes[index].area
                share = 1 if share >= ALL_BUT_ROUNDING else share
                status = "partial" if share < 1 or tally.meets_a_failure or unplaced else "ok"
            name, number = as_text(zones.names[index]), zones.numbers[index]
            searched = np.format_float_positional(share, 3, fractional=False, trim="-")
            for label in labels:
                count = tally.counts[label] if tally.was_searched else None
                yield name, as_text(label), count, status, number, searched

    write_table(_HEADER, rows(), path)


def _add(placed: Placed, zones: Areas, tallies: defaultdict[int, Tally]) -> None:
    """Add one image's objects and searched area to the tallies of the zones near it."""
    image, georeference, coverage = placed
    if not (near := zones.by_index_on(georeference)):
        return
    objects = image.objects or Instances.empty()
    silhouettes = (whole_shape(image, index) for index in range(len(objects)))
    centres = np.reshape([silhouette.centroid for silhouette in silhouettes], (-1, 2))
    tree = shapely.STRtree(np.asarray(shapely.points(centres)))
    for index, shape in near.items():
        tally, searched = tallies[index], coverage.searched_part(shape)
        close = tree.query(shapely.box(*np.add(shape.bounds, (-1, -1, 1, 1))))
        inside = close[hold_centres(shape, centres[close])]
        tally.counts.update(objects.labels[number] for number in inside)
        if searched.area:
            tally.parts.append(zones.part_of(index, searched, georeference))
        tally.was_searched |= len(inside) > 0 or _is_over_a_sliver(searched, shape)
        tally.meets_a_failure |= _is_over_a_sliver(coverage.failed_part(shape), shape)


def _is_over_a_sliver(part: BaseGeometry, zone: BaseGeometry) -> bool:
    """Whether a part is more than the rounding error of a zone that ends at the image's edge."""
    return part.area > min(_SLIVER_PIXELS * part.length / 2, zone.area / 2)
