"""Outlining what a person points at, and teaching a finder with their marks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from pycocotools import mask as coco_mask

from skytally.core.errors import InputError
from skytally.core.instances import Instances, encode_mask
from skytally.core.picture import Window
from skytally.core.results import Mark
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.views import View
from skytally.models.protocols import Outlines
from skytally.recognition.candidates import Candidates
from skytally.recognition.embedding import embed_each
from skytally.recognition.examples import ExampleFile
from skytally.recognition.finder import Finder, Judged
from skytally.recognition.footprints import Floats
from skytally.recognition.heat import Head, Samples
from skytally.recognition.marks import mark_of, shape_of
from skytally.recognition.planning import Plan, plan_scenes
from skytally.recognition.scale import Scale
from skytally.recognition.sweeping import Search, Tools, sweep
from skytally.recognition.taught import Rows, Taught, solve
from skytally.recognition.vocabulary import class_named
from skytally.recognition.vote import NESTED, SAME, vote

_VIEWS_IN_MEMORY = 8
_FITS_THE_BOX = 0.6
_LIKENESS_IN_A_CLICK = 4.0
_DUPLICATE = 0.8
_DRAWN_QUALITY = 0.85
_CELL_WEIGHT = 3
"""Of a marked object's cells, against those that the scouts chose."""
_RIVALS, _RIVAL_WEIGHT = 2, 1.0
"""The likeliest parts and groups of a marked object are taught as mistakes, with this weight."""
_NEAR = 1.5
"""A near miss falls short of the threshold by under these log-odds."""


class _Lesson(NamedTuple):
    shape: Silhouette
    """In the scene's pixels."""
    column: int | None
    refuted: int | None


class Teacher:
    """Works on the views of some scenes, and keeps the last few in memory."""

    def __init__(self, tools: Tools, plans: Sequence[Plan], finder: Finder | None) -> None:
        self._tools, self.finder = tools, finder
        self._plans = {sheet.name: plan for plan in plans for sheet in plan.scene.sheets}
        self._by_scene = {plan.name: plan for plan in plans}
        self._search = lru_cache(_VIEWS_IN_MEMORY)(self._new_search)
        self._swept = lru_cache(_VIEWS_IN_MEMORY)(self._new_sweep)

    def prepare(self, view: View) -> None:
        """Load the model and the view's features, so that the next click there need not wait."""
        search = self._search(view)
        search.outline(np.array([search.cutout.picture.size_wh]) / 2)

    def outline(
        self, plan: Plan, points_xy: Floats, label: str, needs_a_shape: bool = True
    ) -> Mark:
        """Mark the object at one point of a scene, or in the box that has two corners.

        Where no mask fits, a box is its own shape. So is a point, unless it `needs_a_shape`.
        """
        search = self._search(view_at(plan, points_xy))
        view, extent = search.cutout.view, plan.scene.source.raster.extent
        own = (points_xy - view.window[:2]) / view.scale
        size_wh = np.array(search.cutout.picture.size_wh)
        outlines = search.outline(own.clip(0, size_wh - 0.5))
        masks, fits = outlines.masks, np.empty(0)
        if masks and len(own) == 1:
            fits = self._fits_of_a_click(search, outlines, own[0], label)
        elif masks:
            ious = coco_mask.iou(masks.boxes_xywh, [[*own[0], *(own[1] - own[0])]], [0])[:, 0]
            fits = np.where(ious > _FITS_THE_BOX, ious + masks.scores / 2, -np.inf)
        if np.isfinite(fits).any():
            shape = Silhouette.of(masks, int(fits.argmax())).placed(view.window, view.scale)
        elif len(own) == 1 and needs_a_shape:
            x, y = points_xy[0]
            raise InputError(
                f"{plan.name}: nothing could be outlined at {x:.0f}, {y:.0f}; draw a box around it"
            )
        else:
            near = points_xy[0].astype(int)
            far = np.maximum(points_xy[-1].round().astype(int), near + 1)
            shape = Silhouette.of_box(Window(*near.tolist(), *(far - near).tolist()).within(extent))
        return mark_of(*plan.scene.to_sheet(shape), label)

    def teach(self, marks: Sequence[Mark], origin: int = 0) -> Finder:
        """Replace what the finder was taught by the review `origin` with these marks."""
        finder, lessons = self.finder, defaultdict(list)
        assert finder is not None
        for mark in marks:
            column, refuted = (self._column(label) for label in (mark.label, mark.was))
            if column is not None or refuted is not None:
                plan = self._plans[mark.image]
                shape = plan.scene.to_grid(mark.image, shape_of(mark))
                view = view_at(plan, np.reshape(shape.box.xyxy, (2, 2)))
                lessons[view].append(_Lesson(shape, column, refuted))
        old = finder.taught
        others = old.cell_origins != origin
        kept = Samples(old.cells.features[others], old.cells.weights[others])
        marked = {view: self._marked(view, own) for view, own in lessons.items()}
        cells = Samples.joined([kept, *(samples for _, samples in marked.values())])
        fresh = np.full(len(cells.features) - len(kept.features), origin, np.int64)
        head = Head.fit(Samples.joined([finder.samples, cells])) if cells.weights.any() else None
        blank = finder.untaught.taught
        taught = Taught(
            old.rows.select(old.rows.origins != origin),
            blank.weights,
            cells,
            np.append(old.cell_origins[others], fresh),
            head or finder.head,
        )
        rows = Rows.joined(
            [
                taught.rows,
                *(
                    self._rows(view, lessons[view], masks, taught.head, origin)
                    for view, (masks, _) in marked.items()
                ),
            ]
        )
        taught = replace(taught, rows=rows, weights=solve(rows))
        self.finder = replace(finder, taught=taught if taught else blank)
        return self.finder

    def near_misses(self, view: View) -> list[Mark]:
        """The view's masks that came close to being counted."""
        plan, search, finder = self._by_scene[view.scene], self._search(view), self.finder
        assert finder is not None
        assert plan.limits is not None
        found = sweep(search.cutout, finder, self._tools, None, lambda _: None)
        if not found.masks:
            return []
        odds, own = self._judge(search, found, finder).odds, search.cutout.view
        least = scipy.special.logit(self._tools.params.match.vote_threshold)
        chosen, misses = vote(odds, found.footprints, least - _NEAR), []
        for row in plan.limits.admit(found.masks.select(chosen.masks), own).tolist():
            mask, column = chosen.masks[row], chosen.labels[row]
            if odds[mask, column] <= least:
                shape = Silhouette.of(found.masks, mask).placed(own.window, own.scale)
                label, score = finder.labels[column], scipy.special.expit(odds[mask, column])
                miss = mark_of(*plan.scene.to_sheet(shape), label, label)
                misses.append(replace(miss, score=round(float(score), 6)))
        return misses

    def _fits_of_a_click(
        self, search: Search, outlines: Outlines, point_xy: Floats, label: str
    ) -> Floats:
        """A point is on a part, an object and a group. The class's other objects say which."""
        x, y = point_xy.astype(int).tolist()
        spot = Silhouette.of_box(Window(x - 1, y - 1, 3, 3))
        masks, finder, column = outlines.masks, self.finder, self._column(label)
        holds = [spot.shared_with(Silhouette.of(masks, row)) > 0 for row in range(len(masks))]
        fits = masks.scores * outlines.stabilities
        if finder and column is not None:
            head = finder.taught.head if finder.taught else finder.head
            view = search.measured(outlines, head.heat(search.features))
            likeness = finder.exemplars.plus(finder.taught.exemplars).likeness(
                view, len(finder.labels)
            )
            fits = fits + _LIKENESS_IN_A_CLICK * likeness[:, column] - view.heat_around[:, column]
        return np.where(holds, fits, -np.inf)

    def _marked(self, view: View, lessons: Sequence[_Lesson]) -> tuple[Outlines, Samples]:
        """The marks as masks of the view, and the cells of those that are objects."""
        assert self.finder is not None
        search, sure = self._search(view), np.full(len(lessons), _DRAWN_QUALITY)
        own = search.cutout.view
        dense = (lesson.shape.dense(own.window, own.scale) for lesson in lessons)
        # A mark that lies wholly on nodata still needs a pixel.
        masks = [encode_mask(x if x.any() else np.eye(*x.shape) > 0) for x in dense]
        outlines = Outlines(Instances.from_masks(masks, sure.tolist()), sure, np.empty(0))
        cover = search.measured(outlines, np.zeros((len(search.features), 1))).footprints.cover
        objects = np.array(
            [[x.column == k for k in range(len(self.finder.labels))] for x in lessons]
        )
        cells = Samples.of_view(search.features, cover, objects, objects, np.empty(0, np.intp))
        return outlines, replace(cells, weights=cells.weights * np.float16(_CELL_WEIGHT))

    def _rows(
        self, view: View, lessons: Sequence[_Lesson], marked: Outlines, head: Head, origin: int
    ) -> Rows:
        assert self.finder is not None
        search, swept = self._search(view), self._swept(view)
        found = search.extend(swept, head, marked)
        odds, _, terms = self._judge(search, found, self.finder.untaught)
        targets = np.zeros_like(odds)
        for drawn, (_, column, refuted) in enumerate(lessons, len(swept.masks)):
            others, ious, shares = found.footprints.overlaps(drawn)
            is_swept = others < len(swept.masks)
            # Where the sweep has this mask, its own quality is known.
            same = others[is_swept & (ious > _DUPLICATE)]
            mask = same[odds[same].max(axis=1).argmax()] if len(same) else drawn
            if refuted is not None:
                targets[mask, refuted] = -1
            if column is not None:
                rivals = others[is_swept & (ious < SAME) & (shares > NESTED)]
                rivals = rivals[np.argsort(-odds[rivals, column], kind="stable")[:_RIVALS]]
                targets[rivals[targets[rivals, column] == 0], column] = -_RIVAL_WEIGHT
                targets[mask] = np.where(np.arange(odds.shape[1]) == column, 1, -1)
        origins = np.full(len(odds), origin, np.int64)
        rows = Rows(found.looks, found.footprints.elongations, terms, targets, origins)
        return rows.select(abs(targets).sum(axis=1) > 0)

    def _judge(self, search: Search, view: Candidates, finder: Finder) -> Judged:
        (params, models, cache), cutout = self._tools, search.cutout
        vectors = np.empty((0, 0), np.float32)
        if asked := view.masks.select(np.flatnonzero(view.asked)):
            vectors = embed_each(cutout.picture, asked, params.embed, models.embedder, cache)
        return finder.judge(view, vectors, cutout.view.scale > 1)

    def _column(self, label: str | None) -> int | None:
        labels = self.finder.labels if self.finder else ()
        return labels.index(name) if label and (name := class_named(label, labels)) else None

    def _new_search(self, view: View) -> Search:
        plan = self._by_scene[view.scene]
        if (cutout := plan.read(view)) is None:
            raise InputError(
                f"{plan.name}: has no imagery at {view.window.left}, {view.window.top}"
            )
        return Search(cutout, self.finder.scale if self.finder else Scale(), self._tools, None)

    def _new_sweep(self, view: View) -> Candidates:
        assert self.finder is not None
        cutout = self._search(view).cutout
        return sweep(cutout, self.finder.untaught, self._tools, None, lambda _: None)


def taught_by_examples(
    file: ExampleFile, plans: Sequence[Plan], finder: Finder, tools: Tools
) -> tuple[Finder, list[Mark]]:
    """Return the finder, and the examples that lie in these scenes as marks.

    Of those in other images, only points are taught here: a shape has spoken through the words.
    """
    own = {sheet: plan for plan in plans for sheet in plan.scene.sheets}
    elsewhere = {x.source for x in file.examples if x.is_point} - own.keys()
    apart = {
        source: plan_scenes([replace(source, name=f"{file.path.name}: {source.name}")])[0]
        for source in sorted(elsewhere, key=lambda source: source.name)
    }
    teacher, marks = Teacher(tools, [*plans, *apart.values()], finder), []
    for example in file.examples:
        plan = own.get(example.source) or (apart[example.source] if example.is_point else None)
        label = example.label and class_named(example.label, finder.labels)
        if plan is None or plan.error or not (label or example.refutes):
            continue
        if label and (example.is_point or not example.shape.masks):
            near, sides = example.shape.boxes_xywh.reshape(2, 2)
            corners = np.array([near] if example.is_point else [near, near + sides])
            corners = plan.scene.points_to_grid(example.source.name, corners)
            mark = teacher.outline(plan, np.sort(corners, axis=0), label, needs_a_shape=False)
        else:
            mark = mark_of(example.source.name, Silhouette.of(example.shape, 0), label)
        shape = mark.mask if label else None
        marks.append(replace(mark, mask=shape, was=example.refutes))
    names = {sheet.name for sheet in own}
    return teacher.teach(marks), [mark for mark in marks if mark.image in names]


def view_at(plan: Plan, points_xy: Floats) -> View:
    """The finest view that holds these points, and of those the one that has them most inside."""
    if plan.error:
        raise InputError(f"{plan.name}: {plan.error}")
    points_xy = points_xy.clip(0, plan.scene.source.raster.size_wh)
    windows = np.array([view.window.xyxy for view in plan.views])
    margins = np.hstack([points_xy.min(0) - windows[:, :2], windows[:, 2:] - points_xy.max(0)])
    scales, margins = [view.scale for view in plan.views], margins.min(axis=1)
    return plan.views[int(np.lexsort((-margins, scales, -margins.clip(max=0)))[0])]
