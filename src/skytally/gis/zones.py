"""`zones.csv`: how many objects have their centre in each of the user's polygons."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from skytally.gis.features import Placed, searched_tiles
from skytally.imagery.areas import Areas
from skytally.imagery.silhouettes import Silhouette, hold_centres
from skytally.instances import Instances
from skytally.reports.grids import write_table
from skytally.reports.table import as_text

_ALL_BUT_ROUNDING = 0.999


def write_zones(zones: Areas, placed: Sequence[Placed], labels: Sequence[str], path: Path) -> None:
    counts = [Counter[str]() for _ in zones.names]
    searched, failed = np.zeros(len(counts)), np.zeros(len(counts), bool)
    for image, georeference in placed:
        if georeference.crs is None:
            continue
        tiles = searched_tiles(image, georeference.size_wh)
        gaps = [tile for tile in tiles if tile.status == "failed" or image.error is not None]
        gap = shapely.union_all([shapely.box(*tile.window.xyxy) for tile in gaps])
        seen = shapely.from_wkt(image.area_wkt or shapely.box(0, 0, *georeference.size_wh).wkt)
        objects = image.objects or Instances.empty()
        shapes = (Silhouette.of(objects, one) for one in range(len(objects)))
        centres = np.reshape([shape.centroid for shape in shapes], (-1, 2))
        index = shapely.STRtree(np.asarray(shapely.points(centres)))
        for number, (shape, share) in enumerate(zones.with_shares(georeference)):
            if shape.area:
                failed[number] |= shape.intersection(gap).area > 0
                if image.error is None:
                    searched[number] += share * shape.intersection(seen).area / shape.area
                near = index.query(shapely.box(*shape.bounds).buffer(1))
                inside = near[hold_centres(shape, centres[near])]
                counts[number].update(objects.labels[one] for one in inside)

    def rows() -> Iterator[tuple[object, ...]]:
        for number, name in enumerate(zones.names):
            status = _status(searched[number], failed[number])
            for label in labels or [""]:
                count = counts[number][label] if searched[number] else None
                yield as_text(name), as_text(label), count, status, number + 1

    write_table(("zone", "label", "count", "status", "feature"), rows(), path)


def _status(searched: float, failed: bool) -> str:
    if not searched:
        return "failed" if failed else "outside"
    return "ok" if searched >= _ALL_BUT_ROUNDING and not failed else "partial"
