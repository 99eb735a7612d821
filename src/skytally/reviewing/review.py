"""A person's work on one result: the back end of the review page, and of `skytally.review`."""

import heapq
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from skytally.cache import ItemCache, digest
from skytally.core.arguments import checked
from skytally.core.errors import ImageError, InputError
from skytally.core.files import stamp_of
from skytally.core.labels import by_key, is_label, label_key
from skytally.core.results import FINDER_FILE, Mark, Result
from skytally.core.writing import Output
from skytally.imagery.silhouettes import hold_centres
from skytally.imagery.views import View
from skytally.integrations.audits import log_audit
from skytally.models.backends import Models
from skytally.outputs.folder import OBJECTS, STAGE, ZONES, result_output, write_outputs
from skytally.outputs.formats import FORMATS, checked_formats, write_exports
from skytally.outputs.journal import REVIEW, Action, Journal, of_corrections
from skytally.outputs.presenters import Attached, Detached, check_outline
from skytally.outputs.source_list import read_source_list
from skytally.recognition.engine import Engine
from skytally.recognition.finder import Finder, read_finder
from skytally.recognition.learning import check_finder
from skytally.recognition.marks import Marking, as_mark, rebuilt, shape_of
from skytally.recognition.planning import Plan
from skytally.recognition.sweeping import Tools, sweep
from skytally.recognition.teaching import Teacher
from skytally.reviewing import audit
from skytally.reviewing.locating import Located, Locator
from skytally.reviewing.plots import Draw, draw_plots, searched_parts
from skytally.reviewing.stored import Stored

_VIEWS_FOR_DOUBTS = 16
_TILES_TO_TIME, _SURELY_NOT_CACHED = 4, 2.0
"""The second is in seconds."""


class Review:
    """Corrects a result, and teaches its finder.

    Each action is in the folder's journal when its method returns. `save` and `learn` write the
    folder's other files again, as does the end of a `with` block. Several threads may call it.
    """

    result: Result
    """As corrected so far."""
    version = 0
    """Rises whenever the objects or the near misses change."""

    def __init__(self, stored: Stored, models: Models) -> None:
        self.stored, self.folder, self.plans = stored, stored.folder, stored.plans
        if Output(self.folder / OBJECTS, "").written_by == STAGE:
            raise InputError(
                f"{self.folder}: is DVC's, which would delete your marks; "
                f"run `skytally export {self.folder} --out DIR`, and work on that"
            )
        if (self.folder / ZONES).exists() and not stored.zones:
            raise InputError(
                f"{self.folder / ZONES}: the zones' shapes were not kept; "
                f"run `skytally export {self.folder} --zones FILE --out DIR`, and work on that"
            )
        check_outline(stored.result.params)
        self._tools = Tools(stored.result.params, models, ItemCache())
        self._state, self._models, self._files = (threading.RLock() for _ in range(3))
        self.locator = Locator([plan.scene for plan in self.plans], stored.zones)
        self._marking = Marking(stored.unmarked, self.locator.scenes)
        self._presenter = Attached.of(stored.sources, stored.zones)
        self._near_misses: dict[View, list[Mark]] = {}
        self._journal = Journal(self.folder, stored.result, stored.sources)
        self._fingerprints = read_source_list(self.folder).fingerprints or {}
        self._stamps, self._has_learned = self._stamps_now(), False
        self._draw = audit.read_draw(stored.result, stored.zones, self.folder)
        self._journal.append(
            *of_corrections(stored.unmarked), *self._journal.unrecorded(stored.result)
        )
        self._update()
        before, now = ((result.marks, result.estimates) for result in (stored.result, self.result))
        self._saved = self.result if before == now else stored.result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_saved:
            self.save()

    @property
    def objects(self) -> list[Mark]:
        """All that is counted now. Each has `image`, `label`, `box_xywh` and `score`."""
        images = (image for image in self.result.images if image.objects)
        return [as_mark(image, n) for image in images for n in range(len(image.objects or ()))]

    @checked
    def doubtful(self, count: int) -> list[Mark]:
        """The undecided masks that are nearest to the threshold, whether counted or not."""
        if self.can_learn:
            for view in self.views_for_doubts:
                self.look_for_near_misses(view)
        with self._state:
            return [
                self.find(x.id) if isinstance(x, Located) else x for x in self.known_doubts(count)
            ]

    @property
    def views_for_doubts(self) -> list[View]:
        return sorted(self.searched, key=lambda view: digest(view.id))[:_VIEWS_FOR_DOUBTS]

    def known_doubts(self, count: int) -> list[Located | Mark]:
        """As `doubtful`, but with no wait for a model. Those that are counted are `Located`."""
        with self._state:
            counted = (found for found in self.located if not found.is_marked)
            least = heapq.nsmallest(count, counted, key=lambda found: found.score)
            masks: list[Located | Mark] = [*self.near_misses, *least]
        odds = scipy.special.logit(np.clip([mask.score for mask in masks], 0, 1))
        margins = abs(odds - scipy.special.logit(self.result.params.match.vote_threshold))
        return [masks[index] for index in np.argsort(margins, kind="stable")[:count]]

    @property
    def near_misses(self) -> list[Mark]:
        """In the views that have been looked at."""
        with self._state:
            found = {(m.image, m.box): m for own in self._near_misses.values() for m in own}
            return self._marking.undecided(list(found.values()), self.result)

    def look_for_near_misses(self, view: View) -> None:
        with self._models:
            if view not in self._near_misses and view in self.searched:
                found = self._teacher.near_misses(view)
                with self._state:
                    self._near_misses[view] = found
                    self.version += 1

    @checked
    def accept(self, one: Mark, label: str | None = None, *, action: str | None = None) -> None:
        """Say that a mask is an object: of its label, or of this one.

        `action` is any id of the caller's. A second call with the same one does nothing.
        """
        name = self._spelled(one.label if label is None else label)
        self._record(action, marks=(replace(one, label=name, was=one.was or one.label, score=1),))

    def relabel(self, one: Mark, label: str) -> None:
        self.accept(one, label)

    @checked
    def reject(self, one: Mark, *, action: str | None = None) -> None:
        self._record(action, marks=(replace(one, label=None, was=one.label or one.was),))

    def add(self, image: str, where: Sequence[float], label: str) -> Mark:
        """Outline and add the object at (x, y), or in (x, y, width, height), in pixels."""
        images = {x.name: x for x in self.result.images if x.objects is not None}
        if not isinstance(image, str) or image not in images:
            raise InputError(
                f"{image!s:.200}: has no result here; name one of {', '.join(images):.200}"
            )
        corners = corners_of(where, image, images[image].size_wh or (0, 0))
        plan = self.plans[self.locator.number_of[image]]
        return self.add_in_scene(plan, plan.scene.points_to_grid(image, corners), label)

    def add_in_scene(
        self, plan: Plan, points_xy: np.ndarray, label: str, action: str | None = None
    ) -> Mark:
        name = self._spelled(label)
        with self._models:
            mark = self._teacher.outline(plan, np.sort(points_xy, axis=0), name)
        if self.result.images[self._names.index(mark.image)].objects is None:
            raise InputError(f"{mark.image}: failed, so nothing can be added; run `detect` again")
        centre = plan.scene.to_grid(mark.image, shape_of(mark)).centroid[None]
        if (
            plan.limits
            and (area := plan.limits.area) is not None
            and not hold_centres(area, centre)[0]
        ):
            raise InputError(
                f"{mark.image}: that lies outside the area of interest, and can't count"
            )
        self._record(action, marks=(mark,))
        return mark

    def prepare(self, view: View) -> None:
        with self._models:
            self._teacher.prepare(view)

    @property
    def last_action(self) -> Action | None:
        with self._state:
            return next((a for a in reversed(self._journal.standing) if a.marks or a.checks), None)

    @checked
    def undo(self, action: str | None = None) -> None:
        """Take back the last action, or the one with this id."""
        if undone := action or (self.last_action and self.last_action.id):
            self._record(f"undo {undone}", undoes=undone)

    def has_recorded(self, action: str) -> bool:
        return action in self._journal.actions

    def holding_still(self) -> AbstractContextManager[object]:
        return self._state

    def refresh(self) -> None:
        """Take in what another program has written to the folder."""
        if not self._files.acquire(blocking=False):  # it is being written here
            return
        try:
            with self._state:
                has_grown, stamps = self._journal.refresh(), self._stamps_now()
                if stamps[0] != self._stamps[0]:
                    self._reload()
                if stamps != self._stamps:
                    self._draw = audit.read_draw(self.result, self.stored.zones, self.folder)
                if has_grown or stamps != self._stamps:
                    self._update()
                self._stamps = stamps
        finally:
            self._files.release()

    @property
    def can_learn(self) -> bool:
        """Counts that were given, or that a language model made, leave nothing to a finder."""
        result = self.stored.result
        return bool(result.finder) and all(image.expected is None for image in result.images)

    def learn(
        self, first: View | None = None, on_first: Callable[[], None] = lambda: None
    ) -> Result:
        """Teach the finder all marks, search again, and save. `first` is searched before others."""
        if not self.can_learn:
            raise InputError(
                f"{self.folder}: has no {FINDER_FILE}, or its counts were not the finder's; "
                "run `detect` with the default method and no counts"
            )
        with self._models:
            check_finder(self._finder, (), self._tools)
            self._teacher.teach(self.result.marks, self._origin)
            with self._state:
                self._near_misses = {}
        if first in self.searched:
            self._search_one(first)
        on_first()
        return self._search(self.searched)

    @property
    def searched(self) -> set[View]:
        return {view for plan in self.plans for view in plan.views_to_search} - self.waiting

    @cached_property
    def waiting(self) -> set[View]:
        """The tiles that a trial left out."""
        return {
            view
            for plan in self.plans
            for position in plan.positions
            for view in plan.waiting_in(self._marking.unmarked.images[position])
        }

    @cached_property
    def searched_zones(self) -> set[int]:
        return {
            zone
            for scene, part in enumerate(searched_parts(self.result, self.locator.scenes))
            for zone, shape in self.locator.zones_on(scene).items()
            if (shape & part).area
        }

    def seconds_for_the_rest(self) -> float:
        """By one tile, whose search is then in the cache."""
        longest = 0.0
        for view in sorted(self.waiting, key=lambda view: digest(view.id))[:_TILES_TO_TIME]:
            with self._models:
                start = time.perf_counter()
                if cutout := self._plan_of(view).read(view):
                    sweep(cutout, self._finder, self._tools, None, lambda _: None)
            if (longest := max(longest, time.perf_counter() - start)) > _SURELY_NOT_CACHED:
                break
        return longest * len(self.waiting)

    def search_the_rest(self) -> Result:
        return self._search(self.searched | self.waiting)

    def draw(self, plots: int | None = None, seed: int | None = None) -> Draw:
        """Draw an audit's plots, or go on with those that were drawn."""
        audit.check_draw(plots, seed)
        self.refresh()
        with self._state:
            draw, current = self._draw, self.audit
            if draw and current and current.checked and seed not in (None, draw.seed):
                raise InputError(
                    f"{self.folder / audit.AUDIT}: has checked plots of seed {draw.seed}, and to "
                    "choose among draws would bias the estimate; leave --seed out"
                )
            if draw is None or seed not in (None, draw.seed):
                searched = searched_parts(self.result, self.locator.scenes)
                draw = draw_plots(
                    self.result, self.located, self.locator, searched, seed or 0, audit.MOST_PLOTS
                )
                draw.ground = audit.ground_of(self.result, self.stored.zones, self.folder)
                draw.wanted = audit.USUAL_PLOTS
            draw.wanted = min(plots or draw.wanted, draw.checkable)
            audit.write_draw(draw, self.folder)
            self._draw, self._stamps = draw, (self._stamps[0], self._stamps_now()[1])
            self._update()
            return draw

    @property
    def audit(self) -> audit.Audit | None:
        if self._draw is None:
            return None
        return audit.Audit.by_a_person(self._draw, self._journal, self.located)

    def in_plot(self, index: int) -> list[Located]:
        assert self._draw is not None
        plot, side = self._draw.plots[index], self._draw.side
        cell = plot.window.left // side, plot.window.top // side
        return [
            found
            for found in self.located
            if found.scene == plot.scene and tuple(max(0, x) // side for x in found.centre) == cell
        ]

    def check_plot(
        self, index: int, seen: Collection[tuple[str, ...]] | None = None, action: str | None = None
    ) -> None:
        """Declare a drawn plot right as it is now. `seen` has the ids and labels on show."""
        with self._state:
            if self._draw is None or not 0 <= index < self._draw.checkable:
                raise InputError(f"{self.folder}: has no plot {index + 1}; draw the plots first")
            inside = self.in_plot(index)
            if seen is not None and set(seen) != {(found.id, found.label) for found in inside}:
                raise InputError("this plot has changed since it was shown; look at it again")
            marks = (replace(self.find(x.id), score=1) for x in inside if not x.is_marked)
            self._record(action, marks=tuple(marks), checks=self._draw.key(index))

    def find(self, id: str) -> Mark:
        """The counted object that has this id."""
        with self._state:
            if (place := self._places.get(id)) is None:
                raise InputError("that object has changed or gone since it was shown; look again")
            number = int(self._starts.searchsorted(place, "right")) - 1
            return as_mark(self.result.images[number], place - int(self._starts[number]))

    @property
    def is_saved(self) -> bool:
        return self._saved is self.result

    @checked
    def save(self, formats: str | Sequence[str] = ()) -> Result:
        """Write the counts, the layers and the report again, and any of `export`'s formats."""
        with self._files:
            self.refresh()
            stored, folder, earlier = self.stored, self.folder, self._saved
            with self._state:
                # The layer is about to be replaced, and a GIS may have changed it meanwhile.
                if edits := self._journal.unrecorded(earlier):
                    self._journal.append(*edits)
                    self._update()
                result, draw = self.result, self._draw
            files, notes = Output(folder / OBJECTS, "").recorded
            forms = [form for form in FORMATS if any(name.startswith(f"{form}/") for name in files)]
            forms = checked_formats([*forms, *checked_formats(formats)])
            output = result_output(folder, "review", stored.sources, bool(stored.zones), forms)
            (folder / REVIEW).mkdir(exist_ok=True)
            with replace(output, notes=notes, kept_aside=f"{REVIEW}/replaced").staged() as staging:
                write_outputs(
                    result, stored.instruction, stored.sources, staging, folder, stored.zones
                )
                write_exports(result, stored.sources, forms, staging, **notes)
                presenter = Detached.of(result, stored.sources, stored.zones, staging)
            with self._state:
                if draw and draw is self._draw and self._stamps_now()[1] == self._stamps[1]:
                    audit.write_draw(
                        draw.model_copy(update={"estimates": result.estimates}), folder
                    )
                    self._stamps = self._stamps_now()
                self._saved, self._stamps = result, (self._stamps_now()[0], self._stamps[1])
                self._has_learned &= result.finder is not self.result.finder
                self._fingerprints = read_source_list(folder).fingerprints or {}
            if result.run and (result.estimates or earlier.estimates):
                log_audit(result.run, result.estimates, folder)
        return replace(result, presenter=presenter)

    def _stamps_now(self) -> tuple[object, object]:
        return stamp_of(self.folder / OBJECTS), stamp_of(self.folder / audit.AUDIT)

    def _reload(self) -> None:
        stored = self.stored.read_again()
        if stored is None:
            raise InputError(
                f"{self.folder}: has another result than when it was opened; start the review again"
            )
        self.stored, self._saved = stored, stored.result
        if not self._has_learned:
            self._replace_the_models(stored.unmarked)
            self._has_learned, self._near_misses = False, {}
            self.__dict__.pop("_teacher", None)

    def _record(self, id: str | None, **content: object) -> None:
        with self._state:
            self._journal.append(Action.model_validate(content | ({"id": id} if id else {})))
            self._update()

    def _update(self) -> None:
        self.version += 1
        self.result = replace(self._marking.applied(self._journal.marks), presenter=self._presenter)
        self.located = self.locator.locate(self.result)
        self._places = {found.id: place for place, found in enumerate(self.located)}
        self._starts = np.cumsum([0, *(len(image.objects or ()) for image in self.result.images)])
        if current := self.audit:
            self.result = replace(
                self.result, estimates=current.estimates if current.checked else ()
            )

    def _spelled(self, label: str | None) -> str:
        if not isinstance(label, str) or not is_label(label):
            raise InputError(f"{label!r:.60} can't be a class; name it in words")
        return by_key(self.result.labels).get(label_key(label), label.strip())

    @cached_property
    def _teacher(self) -> Teacher:
        finder = read_finder(self.folder) if self.stored.result.finder else None
        return Teacher(self._tools, self.plans, finder)

    @property
    def _finder(self) -> Finder:
        assert self._teacher.finder is not None
        return self._teacher.finder

    @cached_property
    def _names(self) -> list[str]:
        return [image.name for image in self.result.images]

    @cached_property
    def _origin(self) -> int:
        """Tells these images' marks from those that a finder brought with it."""
        # A trial and its whole scene differ in their digests, but not in their place.
        places = (
            (name, f.size_wh, f.corners or f.sha256) for name, f in self._fingerprints.items()
        )
        return int(digest(sorted(map(repr, places)))[:15], 16)

    def _plan_of(self, view: View) -> Plan:
        return next(plan for plan in self.plans if plan.name == view.scene)

    def _found(self, plans: Sequence[Plan], views: Collection[View]) -> Result:
        engine = Engine(*self._tools, quiet=True)
        engine.finder, engine.only = self._finder, views
        return engine.detect(plans, self.stored.instruction)

    def _search_one(self, view: View) -> None:
        """Put one view's new objects in place of its old ones, until its scene is merged anew."""
        plan, images = self._plan_of(view), list(self._marking.unmarked.images)
        with self._models:
            found = self._found([plan], {view})
        for position, new in zip(sorted(plan.positions), found.images, strict=True):
            if (old := images[position]).objects is not None and new.objects is not None:
                held = view.holds(plan.scene.boxes_to_grid(old.name, old.objects.boxes_xywh))
                added = [as_mark(new, index) for index in range(len(new.objects))]
                images[position] = rebuilt(old, np.flatnonzero(~held).tolist(), added)
        self._replace_the_models(replace(self._marking.unmarked, images=tuple(images)))

    def _search(self, views: Collection[View]) -> Result:
        finder, old = self._finder, self._marking.unmarked
        # A view at a time, into the cache, so that a click waits for only one of them.
        for view in sorted(views, key=lambda view: view.id):
            with self._models, suppress(ImageError):
                if (cutout := self._plan_of(view).read(view)) and not cutout.picture.is_blank:
                    sweep(cutout, finder, self._tools, None, lambda _: None)
        found = self._found(self.plans, views)  # this only reads the cache, so clicks go on
        for earlier, image in zip(old.images, found.images, strict=True):
            if earlier.error is None and (image.error or len(image.gaps) > len(earlier.gaps)):
                cause = image.error or next(tile.error for tile in image.tiles if tile.error)
                raise InputError(f"{image.name}: {cause}. The earlier objects are kept")
        # An image that failed has no fingerprint, so marks on it could not be checked.
        pairs = zip(old.images, found.images, strict=True)
        images = tuple(earlier if earlier.error else image for earlier, image in pairs)
        self._replace_the_models(replace(old, images=images, finder=found.finder))
        return self.save()

    def _replace_the_models(self, unmarked: Result) -> None:
        with self._state:
            self._marking, self._has_learned = Marking(unmarked, self.locator.scenes), True
            if any(
                a.tiles != b.tiles for a, b in zip(unmarked.images, self.result.images, strict=True)
            ):
                # An audit is of the ground that had been searched.
                self.__dict__.pop("waiting", None)
                self.__dict__.pop("searched_zones", None)
                if self._draw and self._draw.ground != audit.ground_of(
                    unmarked, self.stored.zones, self.folder
                ):
                    self._draw, self._marking.unmarked = None, replace(unmarked, estimates=())
            self._update()


def corners_of(where: Iterable[float], image: str, size_wh: Sequence[int]) -> np.ndarray:
    """A point, or a box's two corners."""
    try:
        numbers = np.array(list(where), float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape not in ((2,), (4,)) or not np.isfinite(numbers).all():
        raise InputError(f"{where!r:.60} is no place; give (x, y), or (x, y, width, height)")
    corners = numbers.reshape(-1, 2).cumsum(axis=0)
    if (corners[0] >= size_wh).any() or (corners[-1] < 0).any():
        raise InputError(f"{image}: {where!r:.60} lies outside it; give its pixels")
    corners = corners.clip(0, size_wh)
    if (np.diff(corners, axis=0) < 1).any():
        raise InputError(f"{image}: the box {where!r:.60} is under a pixel wide; draw a larger one")
    return corners
