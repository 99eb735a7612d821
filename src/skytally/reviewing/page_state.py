"""What the review page shows, sent as the changes to what it has."""

import threading
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from skytally.core.errors import InputError
from skytally.core.picture import Window
from skytally.core.results import Mark, object_id
from skytally.outputs.journal import Action
from skytally.outputs.overlay import label_colours
from skytally.outputs.report import rings_of, say
from skytally.recognition.marks import shape_of
from skytally.reviewing.audit import Audit
from skytally.reviewing.review import Review

_COUNTED, _MARKED, _NEAR, _REJECTED = range(4)
_STATES_KEPT, _DOUBTS, _STEPS = 4, 50, 40

_Row = tuple[str, int, str, float, Sequence[float], int]
"""An object's id, scene, label, score, box and kind."""


class PageState:
    def __init__(self, review: Review) -> None:
        self._review, self._lock = review, threading.RLock()
        self.busy, self.percent = "", 10.0
        self.trouble: str | None = None
        self.seconds: float | None = None
        """What the waiting tiles will take."""
        self._rows: dict[str, dict[str, _Row]] = {}
        self._uncounted: dict[str, Mark] = {}
        self._summary: dict[str, Any] = {}
        self._made_of: object = None
        self._extents = {
            x.name: Window(0, 0, *x.size_wh) for x in review.result.images if x.size_wh
        }

    def since(self, token: str) -> dict[str, Any]:
        with self._lock:
            now = self._update()
            if token == now:
                return {"token": now}
            rows, old = self._rows[now], self._rows.get(token, {})
            return self._summary | {
                "token": now,
                "isWhole": token not in self._rows,
                "rows": [row for id, row in rows.items() if old.get(id) != row],
                "removed": list(old.keys() - rows.keys()),
            }

    def as_seen(self, id: str, seen: Sequence[object]) -> Mark:
        """The object, if it still has the label and the kind with which the page showed it."""
        with self._lock:
            now = self._update()
            row = self._rows[now].get(id)
            if row is None or [row[2], row[5]] != list(seen):
                raise InputError("that object has changed since it was shown; look at it again")
            return self._uncounted.get(id) or self._review.find(id)

    def rings(self, id: str) -> list[list[int]] | None:
        try:
            mark = self._uncounted.get(id) or self._review.find(id)
        except InputError:
            return None
        scene = self._review.locator.scenes[self._review.locator.number_of[mark.image]]
        shape = scene.to_grid(mark.image, shape_of(mark))
        return rings_of(shape, shape.box[:2])

    def id_of(self, mark: Mark) -> str:
        return object_id(mark.image, shape_of(mark).cut_to(self._extents[mark.image]).box)

    def _update(self) -> str:
        review = self._review
        status = self.busy, self.trouble, self.seconds, self.percent, review.is_saved
        if self._made_of == (made_of := (review.version, *status)):
            return next(reversed(self._rows))
        with review.holding_still():
            rows = self._all_rows()
            last, labels = review.last_action, review.result.labels
            known = review.known_doubts(_DOUBTS)
            doubts = [self.id_of(x) if isinstance(x, Mark) else x.id for x in known]
            scenes = {plan.name: number for number, plan in enumerate(review.plans)}
            self._summary = {
                "colours": list(label_colours(labels).items()),
                "zones": self._zones(labels),
                "doubts": doubts,
                "last": last and {"id": last.id, "text": _described(last)},
                "audit": review.audit and self._audit(review.audit),
                "waiting": [(scenes[v.scene], *v.window) for v in review.waiting if v.scale == 1],
                "canLearn": review.can_learn,
                **dict(
                    zip(("busy", "trouble", "seconds", "percent", "isSaved"), status, strict=True)
                ),
            }
        self._made_of, token = made_of, uuid.uuid4().hex
        self._rows = dict([*self._rows.items(), (token, rows)][-_STATES_KEPT:])
        return token

    def _all_rows(self) -> dict[str, _Row]:
        review, locator = self._review, self._review.locator
        rows: dict[str, _Row] = {
            x.id: (
                x.id,
                x.scene,
                x.label,
                x.score,
                x.box_xywh,
                _MARKED if x.is_marked else _COUNTED,
            )
            for x in review.located
        }
        rejected = [mark for mark in review.result.marks if mark.label is None]
        uncounted = {self.id_of(mark): mark for mark in (*review.near_misses, *rejected)}
        self._uncounted = {id: mark for id, mark in uncounted.items() if id not in rows}
        for id, mark in self._uncounted.items():
            scene = locator.number_of[mark.image]
            (box,) = locator.scenes[scene].boxes_to_grid(mark.image, np.array([mark.box], float))
            kind = _NEAR if mark.label else _REJECTED
            rows[id] = id, scene, mark.label or mark.was or "", mark.score, box.tolist(), kind
        return rows

    def _zones(self, labels: Sequence[str]) -> list[tuple[str, list[int | None]]]:
        """A zone that meets no searched scene has no count."""
        review, locator = self._review, self._review.locator
        counts = Counter((zone, x.label) for x in review.located for zone in x.zones)
        return [
            (
                name,
                [
                    counts[zone, label] if zone in review.searched_zones else None
                    for label in labels
                ],
            )
            for zone, name in enumerate(locator.zone_names)
        ]

    def _audit(self, audit: Audit) -> dict[str, Any]:
        checked, draw, histories = audit.checked, audit.draw, []
        for label in draw.labels:
            sizes = np.unique(np.linspace(0, checked, _STEPS).astype(int)).tolist()
            steps = [(n, *audit.estimate(label, 0, n)[2:5]) for n in sizes]
            if steps := [step for step in steps if step[2] is not None]:
                more = audit.plots_for(label, self.percent / 100)
                histories.append({"label": label, "steps": steps, "more": more})
        plot = draw.plots[checked] if checked < draw.wanted else None
        return {
            "checked": checked,
            "wanted": max(checked, draw.wanted),
            "plots": draw.scopes[0].plots,
            "next": plot and {"index": checked, "scene": plot.scene, "window": plot.window},
            "estimates": [*map(say, audit.estimates)] if checked else [],
            "histories": histories,
            "percent": self.percent,
        }


def describe_scenes(review: Review) -> list[dict[str, Any]]:
    """A scene with no result has no size."""
    described = []
    for number, plan in enumerate(review.plans):
        images = [review.result.images[position] for position in plan.positions]
        is_shown = any(image.objects is not None for image in images) and not plan.error
        gaps = {
            Window(*box)
            for image in images
            if is_shown and image.gaps
            for box in plan.scene.boxes_to_grid(image.name, np.array(image.gaps, float))
            .astype(int)
            .tolist()
        }
        zones = review.locator.zones_on(number).values()
        described.append(
            {
                "name": plan.name,
                "sheets": len(images),
                "size": plan.scene.source.raster.size_wh if is_shown else None,
                "resolution": plan.scene.source.raster.resolution if is_shown else None,
                "gaps": sorted(gaps),
                "failures": [f"{image.name}: {image.error}" for image in images if image.error],
                "zones": [
                    [
                        shapely.get_coordinates(ring).round(1).ravel().tolist()
                        for ring in shapely.get_rings(shapely.get_parts(zone.simplify(0.5)))
                    ]
                    for zone in zones
                ],
            }
        )
    return described


def _described(action: Action) -> str:
    if action.checks or len(action.marks) != 1:
        return "checked a plot" if action.checks else f"took over {len(action.marks)} marks"
    (mark,) = action.marks
    verb = (
        "added" if mark.was is None else "accepted" if mark.was == mark.label else "relabelled as"
    )
    return f"{verb} {mark.label}" if mark.label else f"rejected {mark.was}"
