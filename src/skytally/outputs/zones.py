"""How many objects have their centroid in each of the user's polygons, and `zones.csv`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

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
from skytally.outputs.coverage import Placed
from skytally.outputs.ground_area import ground_km2
from skytally.outputs.layers import ObjectKey

ALL_BUT_ROUNDING = 0.999
_SLIVER_PIXELS = 0.5

Status = Literal["ok", "partial", "outside", "failed"]

logger = logging.getLogger(__name__)


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    parts: list[BaseGeometry] = field(default_factory=list)
    """What each raster searched of the zone, in the zones' own CRS."""
    members: list[ObjectKey] = field(default_factory=list)
    was_searched: bool = False
    meets_a_failure: bool = False


@dataclass(frozen=True)
class ZoneCount:
    """One zone's outcome."""

    zone: str
    feature: int
    status: Status
    searched: float
    """The share of its area."""
    area_km2: float | None
    searched_km2: float | None
    counts: Counter[str] | None
    """`None` if none of it was searched."""
    members: Sequence[ObjectKey]

    def count(self, label: str | None = None) -> int | None:
        """Of one class, or of all."""
        if self.counts is None:
            return None
        return self.counts.total() if label is None else self.counts[label]

    def per_km2(self, label: str | None = None) -> float | None:
        """Over the part that was searched."""
        if (count := self.count(label)) is None or not self.searched_km2:
            return None
        return count / self.searched_km2


class ZoneRow(NamedTuple):
    """A row of `zones.csv`, with its text unescaped and its numbers unrounded."""

    zone: str
    label: str
    count: int | None  # type: ignore[assignment]  # hides `tuple.count`
    status: Status
    feature: int
    searched: float
    area_km2: float | None
    per_km2: float | None


def tally_zones(zones: Areas, placed: Sequence[Placed]) -> tuple[defaultdict[int, Tally], set[str]]:
    """Return the tallies of the zones near these images, by index, and the images that counted."""
    tallies, counted = defaultdict[int, Tally](Tally), set()
    for raster in placed:
        with suppress(ImageError):  # it has no CRS, or none with a link to the zones'
            _add(raster, zones, tallies)
            counted.add(raster.image.name)
    return tallies, counted


def count_zones(zones: Areas, result: Result, placed: Sequence[Placed]) -> list[ZoneCount]:
    """In the order of the zones' file."""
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

    def outcome(index: int) -> ZoneCount:
        tally, shape = tallies[index], zones.shapes[index]
        name, number, area = zones.names[index], zones.numbers[index], ground_km2(shape, zones.crs)
        status: Status
        if not tally.was_searched:
            status = "failed" if tally.meets_a_failure or is_lost else "outside"
            return ZoneCount(name, number, status, 0.0, area, 0.0, None, ())
        part = shapely.union_all(tally.parts)
        is_whole = (share := part.area / shape.area) >= ALL_BUT_ROUNDING
        share, part_km2 = (1.0, area) if is_whole else (share, ground_km2(part, zones.crs))
        status = "partial" if not is_whole or tally.meets_a_failure or unplaced else "ok"
        return ZoneCount(name, number, status, share, area, part_km2, tally.counts, tally.members)

    return [outcome(index) for index in range(len(zones.names))]


def zone_rows(zones: Areas, result: Result, placed: Sequence[Placed]) -> Iterator[ZoneRow]:
    """Yield the rows of `zones.csv`. `placed` is from `layers.placed_images`."""
    return _rows(count_zones(zones, result, placed), result.labels)


def write_zones(
    zones: Areas, result: Result, placed: Sequence[Placed], path: Path
) -> list[ZoneCount]:
    """Write `zones.csv`, and return what it was made from."""
    counted = count_zones(zones, result, placed)
    cells = (
        (
            *(as_text(row.zone), as_text(row.label), row.count, row.status, row.feature),
            *(_rounded(row.searched, 3), _rounded(row.area_km2, 6), _rounded(row.per_km2, 6)),
        )
        for row in _rows(counted, result.labels)
    )
    write_table(ZoneRow._fields, cells, path)
    return counted


def zone_names(counted: Iterable[ZoneCount]) -> dict[ObjectKey, str]:
    """Each object's zone. Where zones overlap, all their names, since it counts in all."""
    names = defaultdict(list)
    for zone in counted:
        for member in zone.members:
            names[member].append(zone.zone)
    return {member: "; ".join(dict.fromkeys(own)) for member, own in names.items()}


def _rows(counted: Iterable[ZoneCount], labels: Sequence[str]) -> Iterator[ZoneRow]:
    for zone in counted:
        for label in labels or [""]:
            yield ZoneRow(
                *(zone.zone, label, zone.count(label), zone.status, zone.feature),
                *(zone.searched, zone.area_km2, zone.per_km2(label)),
            )


def _rounded(value: float | None, digits: int) -> str | None:
    if value is None:
        return None
    return np.format_float_positional(value, digits, fractional=False, trim="-")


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
        tally.members += [(image.name, number) for number in inside.tolist()]
        if searched.area:
            tally.parts.append(zones.part_of(index, searched, georeference))
        tally.was_searched |= len(inside) > 0 or _is_over_a_sliver(searched, shape)
        tally.meets_a_failure |= _is_over_a_sliver(coverage.failed_part(shape), shape)


def _is_over_a_sliver(part: BaseGeometry, zone: BaseGeometry) -> bool:
    """Whether a part is more than the rounding error of a zone that ends at the image's edge."""
    return part.area > min(_SLIVER_PIXELS * part.length / 2, zone.area / 2)
