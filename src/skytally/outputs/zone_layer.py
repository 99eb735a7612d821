"""The layer `zones` of `objects.gpkg`: a feature for each zone, and two fields for each class."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import count

from skytally.imagery.areas import Areas
from skytally.outputs.geopackage import Row, Table
from skytally.outputs.zones import ZoneCount

_FIELDS = {"zone": str, "status": str, "feature": int, "searched": float, "area_km2": float}
_MOST_CLASSES = 900
"""SQLite allows a table 2,000 columns."""
_LONGEST_SUFFIX = 40

logger = logging.getLogger(__name__)


def zone_table(zones: Areas, counted: Sequence[ZoneCount], labels: Sequence[str]) -> Table:
    if len(labels) > _MOST_CLASSES:
        logger.warning("the layer of zones has only %d classes; zones.csv has all", _MOST_CLASSES)
    suffixes: dict[str | None, str] = {None: ""}
    suffixes.update(_suffixes(labels[:_MOST_CLASSES]).items())
    fields = dict(_FIELDS)
    for suffix in suffixes.values():
        fields |= {f"count{suffix}": int, f"per_km2{suffix}": float}

    def rows() -> Iterator[Row]:
        for shape, zone in zip(zones.shapes, counted, strict=True):
            values = {name: getattr(zone, name) for name in _FIELDS}
            for label, suffix in suffixes.items():
                values[f"count{suffix}"] = zone.count(label)
                values[f"per_km2{suffix}"] = zone.per_km2(label)
            yield shape, values

    return Table("zones", zones.crs, fields, rows())


def _suffixes(labels: Sequence[str]) -> dict[str, str]:
    """Name each class in a way that needs no quotes in SQL, and that no other class has."""
    labels_by_suffix: dict[str, str] = {}
    for label in labels:
        stem = "_" + ("_".join(re.findall(r"\w+", label.casefold()))[:_LONGEST_SUFFIX] or "class")
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        labels_by_suffix[next(name for name in names if name not in labels_by_suffix)] = label
    return {label: suffix for suffix, label in labels_by_suffix.items()}
