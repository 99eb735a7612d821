"""Which of the user's rules a date's counts meet. A count that may be too low never does."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import shapely

from skytally.core.errors import InputError
from skytally.imagery.vectors import name_key
from skytally.params.project import Rule
from skytally.pipeline.layout import PARAMS
from skytally.pipeline.watch.series import Point
from skytally.recognition.vocabulary import class_named

_COMPARABLE_SHARE = 0.9
"""Of the ground that was searched on the other date."""
_DATES_THAT_ARE_USUAL = 30
_TYPED_FRACTION = 0.004
"""A fall by exactly a third meets 0.33, and 0.334 too."""


@dataclass(frozen=True)
class Alert:
    point: Point
    condition: str
    reason: str

    @property
    def key(self) -> str:
        return f"{self.point.date} {self.point.label} {self.point.zone} {self.condition}"

    @property
    def text(self) -> str:
        point = self.point
        where = f" in {point.zone}" if point.zone else ""
        return f"{point.label}{where} on {point.date}: {point.count}, {self.reason}"


def resolved(rules: Sequence[Rule], classes: Sequence[str], zones: Sequence[str]) -> list[Rule]:
    """Spell each rule's names as the counts do. A rule that could never be met is refused."""
    by_key, found = {name_key(zone): zone for zone in zones}, []
    for rule in rules:
        label = class_named(rule.label, classes) if classes else rule.label
        zone = by_key.get(name_key(rule.zone)) if rule.zone else None
        if label is None:
            raise InputError(
                f"{PARAMS}: alerts.rules names {rule.label!r}, which is not counted; "
                f"choose from {', '.join(classes):.200}"
            )
        if rule.zone and zone is None:
            remedy = f"choose from {', '.join(zones):.200}" if zones else "set zones.path"
            raise InputError(
                f"{PARAMS}: alerts.rules names the unknown zone {rule.zone!r}; {remedy}"
            )
        found.append(rule.model_copy(update={"label": label, "zone": zone}))
    return found


def apply_rules(
    rules: Sequence[Rule], points: Sequence[Point], dates: Collection[datetime.date]
) -> tuple[list[Alert], list[str]]:
    """Return the alerts of these dates, and a line for each count that could not be compared."""
    by_line, alerts, unchecked = defaultdict(list), list[Alert](), list[str]()
    for point in points:
        if point.count is not None:
            by_line[point.label, point.zone].append(point)
    labels = [*dict.fromkeys(label for label, _ in by_line)]
    for rule in rules:
        line = by_line[class_named(rule.label, labels) or rule.label, rule.zone]
        for index, point in enumerate(line):
            if point.date in dates:
                for alert, is_sound in _met(rule, point, line[:index]):
                    if is_sound:
                        alerts.append(alert)
                    else:
                        unchecked.append(f"{alert.text}, but the imagery can't be compared")
    return alerts, unchecked


def _met(rule: Rule, point: Point, earlier: Sequence[Point]) -> Iterator[tuple[Alert, bool]]:
    """Yield each condition that the figures meet, and whether the imagery bears that out."""
    count = point.count or 0
    if rule.above is not None and count > rule.above:
        yield Alert(point, f"above {rule.above}", f"more than {rule.above}"), True
    if rule.below is not None and count < rule.below:
        usual = earlier[-_DATES_THAT_ARE_USUAL:]
        is_sound = 2 * sum(_covers(point, other) for other in usual) > len(usual)
        is_sound |= point.status == "ok" and (point.zone is not None or not usual)
        alert = Alert(point, f"below {rule.below}", f"fewer than {rule.below}")
        yield alert, is_sound and not point.unlike
    # A cloudy or half-flown night in between must not hide a change.
    alike = [other for other in reversed(earlier) if not other.unlike]
    if not alike:
        return
    before = next((other for other in alike if _covers(other, point)), alike[0])
    was, since = before.count or 0, f"from {before.count} on {before.date}"
    if rule.up_by and count > was and count >= was * (1 + rule.up_by - _TYPED_FRACTION):
        is_sound = _covers(before, point) and not point.unlike
        yield Alert(point, f"up_by {rule.up_by}", f"up {since}"), is_sound
    if rule.down_by and count < was and count <= was * (1 - rule.down_by + _TYPED_FRACTION):
        is_sound = _covers(point, before) and not point.unlike
        yield Alert(point, f"down_by {rule.down_by}", f"down {since}"), is_sound


def _covers(point: Point, other: Point) -> bool:
    """Whether nearly all the ground that was searched on the other date was on this one."""
    if point.searched < _COMPARABLE_SHARE * other.searched:
        return False
    if (point.zone is not None and point.status == "ok") or not (point.bounds and other.bounds):
        return True
    own, theirs = (shapely.union_all([shapely.box(*b) for b in p.bounds]) for p in (point, other))
    return (own & theirs).area >= _COMPARABLE_SHARE * theirs.area
