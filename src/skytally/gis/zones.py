"""`zones.csv`: how many objects have their centre in each of the user's polygons."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skytally.gis.features import Placed, searched_tiles
from skytally.imagery.areas import Areas
from skytally.imagery.silhouettes import Silhouette, hold_centres
from skytally.instances import Instances
from skytally.reports.grids import write_table
from skytally.reports.table import as_text
from skytally.results import Result

_ALL_BUT_ROUNDING = 0.999


@dataclass
class _Zone:
    counts: Counter[str] = field(default_factory=Counter)
    searched: list[BaseGeometry] = field(default_factory=list)
    """Its parts that were, in the zones' own CRS."""
    meets_a_failure: bool = False


def write_zones(zones: Areas, result: Result, placed: Sequence[Placed], path: Path) -> None:
    tallies = [_Zone() for _ in zones.names]
    placed = [one for one in placed if one.georeference.crs is not None]
    for one in placed:
        _add(one, zones, tallies)
    # An image that can't be opened could lie anywhere.
    lost = {image.name for image in result.failures} - {one.image.name for one in placed}

    def rows() -> Iterator[tuple[object, ...]]:
        for number, (name, zone) in enumerate(zip(zones.names, tallies, strict=True)):
            share = shapely.union_all(zone.searched).area / zones.shapes[number].area
            if share:
                status = (
                    "ok" if share >= _ALL_BUT_ROUNDING and not zone.meets_a_failure else "partial"
                )
            else:
                status = "failed" if zone.meets_a_failure or lost else "outside"
            for label in result.labels or [""]:
                count = zone.counts[label] if share else None
                yield as_text(name), as_text(label), count, status, zones.numbers[number]

    write_table(("zone", "label", "count", "status", "feature"), rows(), path)


def _add(placed: Placed, zones: Areas, tallies: Sequence[_Zone]) -> None:
    image, georeference = placed
    tiles = searched_tiles(image, georeference.size_wh)
    boxes = [(tile, shapely.box(*tile.window.xyxy)) for tile in tiles]
    failed = shapely.union_all(
        [box for tile, box in boxes if tile.status == "failed" or image.error]
    )
    fine = [box for tile, box in boxes if tile.scale == 1 and tile.status in ("done", "empty")]
    seen = shapely.union_all([] if image.error else fine)
    if image.area_wkt:
        seen = seen.intersection(shapely.from_wkt(image.area_wkt))
    objects = image.objects or Instances.empty()
    shapes = (Silhouette.of(objects, one) for one in range(len(objects)))
    centres = np.reshape([shape.centroid for shape in shapes], (-1, 2))
    index = shapely.STRtree(np.asarray(shapely.points(centres)))
    for number, shape in zones.by_index_on(georeference).items():
        zone = tallies[number]
        if shape.area:
            zone.meets_a_failure |= shape.intersection(failed).area > 0
            zone.searched.append(zones.part_of(number, shape.intersection(seen), georeference))
            near = index.query(shapely.box(*shape.bounds).buffer(1))
            inside = near[hold_centres(shape, centres[near])]
            zone.counts.update(objects.labels[one] for one in inside)
