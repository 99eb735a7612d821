"""A ledger as counts by date, class and zone: the table and its plot."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import shapely
from shapely.geometry.base import BaseGeometry

from skytally.core.labels import Counts
from skytally.core.rendering import drawing
from skytally.core.tables import as_text, write_table
from skytally.imagery.areas import Areas
from skytally.outputs.layers import Placed
from skytally.outputs.zones import ALL_BUT_ROUNDING, tally_zones
from skytally.pipeline.watch.ledger import Image, InZone

MOST_LABELS_SHOWN, MOST_ZONES_SHOWN = 6, 8
EVERYWHERE = "all"

Line = tuple[str, str | None]
"""A label, and a zone or `None` for all that was searched."""


@dataclass(frozen=True)
class Point:
    date: datetime.date
    zone: str | None
    label: str
    count: int | None
    status: Literal["ok", "partial", "failed"]
    searched: float
    """The share of the zone, or else the images' area."""
    unlike: tuple[str, ...] = ()
    bounds: tuple[tuple[float, float, float, float], ...] = ()
    """Of each of its images that has a place."""


def in_zones(zones: Areas, sheets: Sequence[Placed]) -> dict[str, dict[str, InZone]]:
    """A scene's counts by sheet, and then by zone. Polygons that share a name are one zone."""
    found: dict[str, dict[str, InZone]] = {}
    searched = defaultdict[int, BaseGeometry](shapely.Polygon)
    for sheet in sheets:
        tallies, counted = tally_zones(zones, [sheet])
        found |= {name: {} for name in counted}
        for index, tally in tallies.items():
            if tally.was_searched or tally.meets_a_failure:
                own = found[sheet.image.name].setdefault(zones.names[index], InZone())
                own.counts = dict(Counter(own.counts) + tally.counts)
                own.meets_a_failure |= tally.meets_a_failure
                before = searched[index].area
                searched[index] = shapely.union_all([searched[index], *tally.parts])
                own.searched += (searched[index].area - before) / zones.areas[zones.names[index]]
    return found


def points_of(images: Iterable[Image]) -> list[Point]:
    """By date. A zone that no image of a date reached has no point there."""
    by_date, labels = defaultdict(list), dict[str, None]()
    for image in images:
        by_date[image.date].append(image)
        labels |= dict.fromkeys(image.counts or ())
    return [
        point for date in sorted(by_date) for point in _of_a_date(by_date[date], [*labels] or [""])
    ]


def _of_a_date(images: Sequence[Image], labels: Sequence[str]) -> Iterator[Point]:
    date, counted = images[0].date, [image for image in images if image.counts is not None]
    by_zone = defaultdict(list)
    for image in counted:
        for zone, part in (image.zones or {}).items():
            by_zone[zone].append((image, part))

    def points(
        zone: str | None, parts: Sequence[tuple[Image, Counts]], is_whole: bool, searched: float
    ) -> Iterator[Point]:
        total = sum((Counter(counts) for _, counts in parts), Counter[str]())
        unlike = tuple(sorted({how for image, _ in parts for how in image.unlike}))
        bounds = tuple(image.bounds for image, _ in parts if image.bounds)
        status: Literal["ok", "partial"] = "ok" if is_whole else "partial"
        for label in labels:
            if searched or total:
                yield Point(date, zone, label, total[label], status, searched, unlike, bounds)
            else:
                yield Point(date, zone, label, None, "failed", 0)

    is_whole = len(counted) == len(images) and not any(image.is_partial for image in images)
    area = sum(image.area for image in counted)
    yield from points(None, [(image, image.counts or {}) for image in counted], is_whole, area)
    for zone, parts in sorted(by_zone.items()):
        share = min(1.0, sum(part.searched for _, part in parts))
        is_whole = share >= ALL_BUT_ROUNDING and not any(p.meets_a_failure for _, p in parts)
        yield from points(zone, [(image, part.counts) for image, part in parts], is_whole, share)


def write_series(points: Iterable[Point], path: Path) -> None:
    rows = (
        (
            *(point.date, as_text(point.zone or ""), as_text(point.label), point.count),
            *(point.status, f"{point.searched:.3g}" if point.zone else "", "; ".join(point.unlike)),
        )
        for point in points
    )
    write_table(("date", "zone", "label", "count", "status", "searched", "unlike"), rows, path)


def lines_to_show(points: Iterable[Point], first: Sequence[Line] = ()) -> list[Line]:
    """The fullest labels and zones, after those that are wanted `first`, label by label."""
    labels, zones = Counter[str](), Counter[str]()
    for point in points:
        labels[point.label] += point.count or 0
        if point.zone is not None:
            zones[point.zone] += point.count or 0
    shown_labels = dict.fromkeys([*(label for label, _ in first), *dict(labels.most_common())])
    shown_zones = dict.fromkeys([*(zone for _, zone in first if zone), *dict(zones.most_common())])
    return [
        (label, zone)
        for label in [*shown_labels][:MOST_LABELS_SHOWN]
        for zone in (None, *sorted([*shown_zones][:MOST_ZONES_SHOWN]))
    ]


def plot_series(points: Sequence[Point], lines: Sequence[Line], path: Path) -> None:
    """A panel for each label, and a line for each zone."""
    from matplotlib import ticker

    by_line, labels = defaultdict(list), [*dict.fromkeys(label for label, _ in lines)]
    for point in points:
        by_line[point.label, point.zone].append(point)
    days = sorted({point.date for point in points})
    room = datetime.timedelta(days=1) + (days[-1] - days[0]) / 30
    with drawing(path, (8, 1 + 2.2 * len(labels))) as figure:
        panels = figure.subplots(len(labels), squeeze=False, sharex=True)[:, 0]
        for label, axes in zip(labels, panels, strict=True):
            drawn = {}
            for zone in (zone for own, zone in lines if own == label):
                own = [point for point in by_line[label, zone] if point.count is not None]
                style = {"color": "black"} if zone is None else {}
                xy = [point.date for point in own], [point.count for point in own]
                (line,) = axes.plot(*xy, marker="o", markersize=5, **style)
                drawn[line] = (zone or EVERYWHERE)[:30]
                doubtful = [point for point in own if point.status != "ok" or point.unlike]
                xy = [point.date for point in doubtful], [point.count for point in doubtful]
                axes.plot(*xy, "o", color=line.get_color(), mfc="white", ms=7)
            axes.set(title=label[:60], ylabel="Count", xlim=(days[0] - room, days[-1] + room))
            top = 1.05 * max(1, axes.get_ylim()[1])
            axes.set_ylim(-0.04 * top, top)
            axes.yaxis.set_major_locator(ticker.MaxNLocator(integer=True, nbins=5))
            axes.legend(drawn.keys(), drawn.values(), loc="upper left", bbox_to_anchor=(1, 1))
        span = (days[-1] - days[0]).days
        ticks = [days[0] + datetime.timedelta(n) for n in range(0, span + 1, 1 + span // 6)]
        axes.set_xticks(ticks, [*map(str, ticks)])
        figure.supxlabel("Hollow: searched in part, or in unlike imagery", fontsize="small")
