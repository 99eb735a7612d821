"""The steps, mapped over the views of a run. Every way in goes through here.

    scenes -> plan -> views -> count -> learn -> propose -> embed -> match -> merge -> result

Only the default method learns. It scouts a few views, and its finder then guides `propose`.

`detect` runs them all. A DVC stage runs one, on the stored values of those before it. Dask and a
dry run take one as jobs. A failure costs only its own view or scene.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.progress import OnProgress, Progress, progress_over
from skytally.core.results import NOWHERE, ImageResult, Mark, Result
from skytally.datasets.counts import GivenCounts
from skytally.imagery.views import View
from skytally.models.backends import Models, UsedModels
from skytally.models.chat.cached import ask_each
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.params.section import is_plugin
from skytally.recognition.baselines import choose_baseline
from skytally.recognition.candidates import Candidates
from skytally.recognition.counting import (
    Counted,
    Counting,
    count_view,
    given_counts,
    warn_of_idle_settings,
    with_one_spelling,
)
from skytally.recognition.embedding import embed_each, embed_masks
from skytally.recognition.examples import ExampleFile, Examples, check_use, embed_examples
from skytally.recognition.finder import Finder
from skytally.recognition.instruction import Instruction
from skytally.recognition.learning import Lesson, check_finder, choose_scouts
from skytally.recognition.marks import Marking
from skytally.recognition.matching import GridMatcher, LearnedMatcher, Matcher, SceneMatching
from skytally.recognition.merging import Matched, SceneMerger
from skytally.recognition.planning import Cutout, Pace, Plan
from skytally.recognition.proposals import GivenMasks, propose_masks, usable_masks
from skytally.recognition.sweeping import Tools, sweep
from skytally.recognition.teaching import taught_by_examples
from skytally.recognition.values import ViewValues
from skytally.recognition.vote import candidate_labels

Step = Literal["count", "propose", "embed"]
"""The steps that call a model for each view."""

logger = logging.getLogger(__name__)


class Job(NamedTuple):
    """Model calls that any machine can make. All that comes of them is in the cache."""

    name: str
    work: Callable[[Params, Models, ItemCache], object]


class Engine:
    """One run.

    The three `_from` functions take the place of those steps' models, and `spread` has their
    calls made elsewhere beforehand. If `quiet`, the caller reports each scene's outcome.
    """

    def __init__(
        self,
        params: Params,
        models: Models,
        cache: ItemCache,
        *,
        show_progress: bool = False,
        quiet: bool = False,
        spread: Callable[[Iterable[Job]], None] | None = None,
    ) -> None:
        self.params, self.models, self.cache = params, UsedModels(models), cache
        self.masks_from: Callable[[View], Instances] | None = None
        self.candidates_from: Callable[[View], Candidates] | None = None
        self.embeddings_from: Callable[[View], Vectors] | None = None
        self.finder: Finder | str | None = None
        """Given, or learned by `learn`; or why none could be. `None` if none is needed."""
        self.marks: Sequence[Mark] = ()
        """The examples that lie in the run's own images, as `learn` outlined them."""
        self.only: Collection[View] | None = None
        """If set, all other tiles are left waiting."""
        self._show_progress, self._quiet, self._spread = show_progress, quiet, spread
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """Spent on each image."""
        self.solver_seconds = 0.0
        self._tools, self._sweeps = Tools(params, self.models, cache), params.learns
        self._pace: Pace | None = None

    def detect(
        self,
        plans: Sequence[Plan],
        instruction: Instruction,
        counts: GivenCounts | Counting | None = None,
        examples: ExampleFile | None = None,
    ) -> Result:
        """Run all steps. Counting comes first, so that a wrong key or a bad file shows at once."""
        params, models, cache = self.params, self.models, self.cache
        if not (self._quiet or self._spread):
            logger.info("Device: %s, in %s.", models.device, models.precision)
        if self._finder:
            check_finder(self._finder, (), self._tools)  # before a counter is paid
        baseline = choose_baseline(params, instruction, [p.name for p in plans], models, cache)
        counting = (
            counts if isinstance(counts, Counting) else self.count(plans, instruction, counts)
        )
        matcher: Matcher
        if params.learns:
            if not self.candidates_from:
                self.learn(plans, instruction, counting, examples)
            matcher = LearnedMatcher(counting.candidates, params, self._finder)
        else:
            shown = self._embed_examples(examples, instruction, counting)
            matcher = GridMatcher(counting.candidates, params, models, cache, shown)
        if self._spread and params.baseline.uses_masks and not self.masks_from:
            if not params.learns:
                self._spread(jobs("embed" if params.baseline.uses_embeddings else "propose", plans))
            elif self._finder and not is_plugin(params.propose.backend):
                self._spread(sweep_jobs(plans, counting, self._finder))
        images = []
        for plan, progress in self._each_scene(plans, "Detecting"):
            search = SceneMatching(plan, counting, matcher, baseline)
            image = self._merge(plan, progress, search.match, search.finish)
            images.append(search.completed(replace(image, classes=instruction.categories)))
            self._report(plan, images[-1])
        self.solver_seconds += matcher.solver_seconds
        finder = self._finder.to_bytes() if self._finder else None
        result = replace(self._result(plans, images), finder=finder)
        if self.marks:
            return Marking(result, [plan.scene for plan in plans]).applied(self.marks)
        return result

    def lesson(
        self,
        plans: Sequence[Plan],
        instruction: Instruction,
        counting: Counting,
        examples: ExampleFile | None = None,
    ) -> Lesson | None:
        """Choose the views to scout. `None` if no view can have objects."""
        shown = self._embed_examples(examples, instruction, counting)
        views = [
            (p, view) for p in plans for view in p.views_to_search if counting.has_objects(view)
        ]
        scouts = choose_scouts(views, self.params.learn.views, self._given_masks)
        if not scouts:
            return None
        return Lesson(counting.labels, shown, *zip(*scouts, strict=True))

    def learn(
        self,
        plans: Sequence[Plan],
        instruction: Instruction,
        counting: Counting,
        examples: ExampleFile | None = None,
    ) -> None:
        """Learn a finder, unless one was given. If that fails, so will each view that needs it."""
        if self._finder:
            check_finder(self._finder, counting.labels, self._tools)
        elif lesson := self.lesson(plans, instruction, counting, examples):
            if self._spread and not self.masks_from:
                self._spread([learning_job(lesson)])
            try:
                with progress_over(1, "Scouting", self._show_progress) as progress:
                    self.finder = lesson.learn(self._tools, progress.part(0, 1))
                if examples:
                    taught = taught_by_examples(examples, plans, self.finder, self._tools)
                    self.finder, self.marks = taught
            except ImageError as error:
                self.finder = str(error)
        if self._finder and not self._quiet:
            self._pace = Pace(plans, self._finder.scale.describe, self._finder.scouted)

    def propose(self, plans: Sequence[Plan]) -> Result:
        """Merge each scene's proposals, with no labels: the grid's, unless others were stored."""
        self._sweeps = self.candidates_from is not None

        def whole_masks(plan: Plan, values: ViewValues) -> Matched:
            assert plan.limits is not None
            whole = plan.limits.admit(values.proposals, values.view)
            return Matched(values.proposals.select(whole))

        images = []
        for plan, progress in self._each_scene(plans, "Proposing"):
            images.append(image := self._merge(plan, progress, partial(whole_masks, plan)))
            self._report(plan, image, f"{len(image.objects or ())} masks")
        return self._result(plans, images)

    def count(
        self, plans: Sequence[Plan], instruction: Instruction, given: GivenCounts | None
    ) -> Counting:
        params = self.params
        if not self._quiet:
            warn_of_idle_settings(params, counts_are_given=given is not None)
        if not params.baseline.uses_counts:
            if given is not None:
                logger.warning("the %s baseline ignores counts", params.baseline.method)
            return Counting((), {})
        if given is not None:
            if instruction.rules:
                logger.warning("rules guide a counter, so they change nothing with given counts")
            return Counting((), with_one_spelling(given_counts(plans, instruction, given)))
        if params.count.counter == "vote":
            return Counting(tuple(candidate_labels(instruction, params.count.vocabulary)), {})
        return Counting((), with_one_spelling(dict(self._ask_counter(plans, instruction))))

    def each_view(self, plans: Sequence[Plan], title: str) -> Iterator[ViewValues]:
        """Each readable view's values, for a stage that stores one of them."""
        for plan, progress in self._each_scene(plans, title):
            views = len(plan.views_to_search)
            for number, cutout in enumerate(plan.cutouts()):
                yield self._values(cutout, progress.step(number, views))

    def _ask_counter(
        self, plans: Sequence[Plan], instruction: Instruction
    ) -> Iterator[tuple[str, Counted]]:
        """Count all views of all scenes, as many at once as the model allows."""
        model = self.models.counter

        def ask(task: tuple[Plan, View]) -> tuple[Counted | None, float]:
            (plan, view), start, counted = task, time.perf_counter(), None
            try:
                if cutout := plan.read(view):
                    counted = count_view(cutout, instruction, self.params.count, model, self.cache)
            except ImageError as error:
                counted = Counted(error=str(error))
            return counted, time.perf_counter() - start

        tasks = [(plan, view) for plan in plans for view in plan.views_to_search]
        with progress_over(len(tasks), "Counting", self._show_progress) as progress:
            for (plan, view), (counted, seconds) in zip(
                tasks, ask_each(model, ask, tasks), strict=True
            ):
                self._spend(plan, seconds)
                progress.finish_image()
                if counted is not None:
                    yield view.id, counted

    def _values(self, cutout: Cutout, progress: Progress) -> ViewValues:
        sweeper = self._sweep if self._sweeps else None
        return ViewValues(cutout, self._propose, self._embed, sweeper, progress)

    @property
    def _finder(self) -> Finder | None:
        return self.finder if isinstance(self.finder, Finder) else None

    def _embed_examples(
        self, examples: ExampleFile | None, instruction: Instruction, counting: Counting
    ) -> Examples | None:
        if examples is None:
            return None
        check_use(examples, instruction, counting)
        return embed_examples(examples, counting.labels, self.params, self.models, self.cache)

    def _given_masks(self, cutout: Cutout) -> Instances | None:
        are_given = self.masks_from or is_plugin(self.params.propose.backend)
        return self._propose(cutout, lambda _: None) if are_given else None

    def _sweep(self, cutout: Cutout, on_progress: OnProgress) -> Candidates:
        if self.candidates_from:
            return self.candidates_from(cutout.view)
        if cutout.picture.is_blank:
            return Candidates.none()
        given, start = self._given_masks(cutout), time.perf_counter()
        if not isinstance(self.finder, Finder):
            raise ImageError(self.finder or "could not be scouted; run again")
        candidates = sweep(cutout, self.finder, self._tools, given, on_progress)
        if self._pace:
            self._pace.note(cutout, time.perf_counter() - start)
        return candidates

    def _propose(self, cutout: Cutout, on_progress: OnProgress) -> Instances:
        if cutout.picture.is_blank:
            return Instances.empty()
        if self.masks_from:
            masks = self.masks_from(cutout.view)
        else:
            masks = propose_masks(cutout, self.models.proposer, self.cache, on_progress)
        return usable_masks(masks, cutout, self.params.propose.max_masks)

    def _embed(self, cutout: Cutout, masks: Instances, on_progress: OnProgress) -> Vectors:
        if self.embeddings_from:
            return self.embeddings_from(cutout.view)
        params, embedder = self.params.embed, self.models.embedder
        if self._sweeps:
            return embed_each(cutout.picture, masks, params, embedder, self.cache)
        return embed_masks(cutout.picture, masks, params, embedder, self.cache, on_progress)

    def _merge(
        self,
        plan: Plan,
        progress: Progress,
        match: Callable[[ViewValues], Matched],
        finish: Callable[[SceneMerger], Instances] = lambda merger: merger.merged().objects,
    ) -> ImageResult:
        """Map `match` over a scene's views, and merge what it finds."""
        image = ImageResult(name=plan.name, error=plan.error)
        with suppress(ImageError):
            image = replace(image, size_wh=plan.scene.source.raster.size_wh)
        if plan.limits is None or image.size_wh is None:
            return image
        merger = SceneMerger(image.size_wh, views := len(plan.views))
        for number, view in enumerate(plan.views):
            try:
                if not plan.limits.reach(view):
                    merger.skip(view, "outside")
                elif views > 1 and self.only is not None and view not in self.only:
                    merger.skip(view, "waiting")
                elif (cutout := plan.read(view)) is None:
                    merger.skip(view, "empty")
                else:
                    values = self._values(cutout, progress.step(number, views))
                    merger.add(view, cutout.view, match(values))
                    if views > 1 and not self._quiet:
                        logger.info("%s: tile %d of %d", plan.name, number + 1, views)
            except ImageError as error:
                merger.skip(view, "failed", str(error))
        area, tiles = plan.limits.area, tuple(merger.tiles) if views > 1 else ()
        image = replace(image, tiles=tiles, area_wkt=None if area is None else area.wkt)
        try:
            # With no imagery nothing was searched, and that is no count of zero.
            if {t.status for t in merger.tiles} <= {"empty", "outside"} and not plan.has_data():
                image = replace(image, area_wkt=image.area_wkt if image.is_outside else NOWHERE)
            objects = finish(merger)
        except ImageError as error:
            return replace(image, error=str(error))
        if isinstance(self.masks_from, GivenMasks):
            objects = self.masks_from.restored(plan.name, objects)
        return replace(image, objects=objects)

    def _each_scene(self, plans: Sequence[Plan], title: str) -> Iterator[tuple[Plan, Progress]]:
        """The scenes in turn, with the bar moving and the clock running."""
        with progress_over(len(plans), title, self._show_progress) as progress:
            for plan in plans:
                start = time.perf_counter()
                yield plan, progress
                self._spend(plan, time.perf_counter() - start)
                progress.finish_image()

    def _spend(self, plan: Plan, seconds: float) -> None:
        for sheet in plan.scene.sheets:
            self.seconds[sheet.name] += seconds / len(plan.scene.sheets)

    def _result(self, plans: Sequence[Plan], images: Sequence[ImageResult]) -> Result:
        """Each scene's result goes to its sheets, in the order of the input."""
        by_position = {
            position: part
            for plan, image in zip(plans, images, strict=True)
            for position, part in zip(plan.positions, plan.scene.split(image), strict=True)
        }
        fingerprints = dict(sorted(self.models.fingerprints.items()))
        resolved = {"precision": self.models.precision} if fingerprints else {}
        return Result(
            images=tuple(by_position[position] for position in sorted(by_position)),
            params=self.params.model_copy(update=resolved),
            fingerprints=fingerprints,
        )

    def _report(self, plan: Plan, image: ImageResult, summary: str | None = None) -> None:
        if self._quiet:
            return
        place, counts = plan.scene.source.place, image.counts or {}
        if image.error is not None:
            logger.error("%s: %s", place, image.error)
            return
        found = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        none = "no imagery to search" if image.is_outside else "nothing found"
        logger.info("%s: %s", image.name, summary or found or none)
        for label in dict.fromkeys(miss.label for miss in image.near_misses):
            near = [miss for miss in image.near_misses if miss.label == label]
            logger.info(
                "%s: no %s, but %d came close, the best at %d, %d with %.2f; the report shows them",
                *(image.name, label, len(near), *near[0].box[:2], near[0].score),
            )
        if failed := [tile for tile in image.tiles if tile.status == "failed"]:
            logger.error(
                "%s: %d of %d tiles failed, so objects may be missing. The first, at %d, %d: %s",
                *(place, len(failed), len(image.tiles), *failed[0].window[:2], failed[0].error),
            )
        expected, placed = sum((image.expected or {}).values()), sum(counts.values())
        if placed < expected and self.params.baseline.method is None:
            logger.warning(
                "%s: %d objects were counted, but there were masks for only %d",
                *(place, expected, placed),
            )


def jobs(
    step: Step, plans: Sequence[Plan], instruction: Instruction | None = None
) -> Iterator[Job]:
    """One step on each view, with the pixels that it needs. Counting needs the instruction."""
    for plan in plans:
        for cutout in plan.cutouts():
            yield Job(cutout.place, partial(_run_step, step, cutout, instruction))


def learning_job(lesson: Lesson) -> Job:
    return Job("scouting", partial(_run_lesson, lesson))


def sweep_jobs(plans: Sequence[Plan], counting: Counting, finder: Finder) -> Iterator[Job]:
    """The default method's `propose`, which also embeds all that `embed` will need."""
    for plan in plans:
        for cutout in plan.cutouts():
            if counting.has_objects(cutout.view) and not cutout.picture.is_blank:
                yield Job(cutout.place, partial(_run_sweep, cutout, finder))


def _run_lesson(lesson: Lesson, params: Params, models: Models, cache: ItemCache) -> Finder:
    return lesson.learn(Tools(params, models, cache))


def _run_sweep(
    cutout: Cutout, finder: Finder, params: Params, models: Models, cache: ItemCache
) -> Candidates:
    return sweep(cutout, finder, Tools(params, models, cache), None, lambda _: None)


def _run_step(
    step: Step,
    cutout: Cutout,
    instruction: Instruction | None,
    params: Params,
    models: Models,
    cache: ItemCache,
) -> object:
    if step == "count":
        assert instruction is not None
        return count_view(cutout, instruction, params.count, models.counter, cache)
    with progress_over(1, step, show=False) as progress:
        values = Engine(params, models, cache)._values(cutout, progress)
        return values.proposals if step == "propose" else values.proposal_embeddings
