"""One night of a watched source: before the stages, its batch and finder; after, its counts."""

import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skytally.cache import digest
from skytally.core.errors import ImageError, InputError
from skytally.core.files import replacing
from skytally.core.results import FINDER_FILE
from skytally.datasets.data_folder import BENCHMARK, IMAGES, LABELS
from skytally.outputs.layers import placed_images
from skytally.outputs.objects import read_objects
from skytally.outputs.source_list import read_source_list
from skytally.params import Params
from skytally.pipeline import layout
from skytally.pipeline.data_gate import read_benchmark
from skytally.pipeline.stages import instruction_of
from skytally.pipeline.sync import Mirror
from skytally.pipeline.watch.alerts import Alert, apply_rules, resolved
from skytally.pipeline.watch.drift import check_drift, extremes
from skytally.pipeline.watch.inspection import look_of
from skytally.pipeline.watch.intake import Intake
from skytally.pipeline.watch.ledger import Image, Ledger, Look, Pin, Series, Watch
from skytally.pipeline.watch.series import Point, in_zones, points_of
from skytally.recognition.finder import Finder, read_finder
from skytally.recognition.planning import scene_params

_COUNTING = {"instruction", "scene", "count", "learn", "propose", "embed", "match", "baseline"}
_KEPT_FINDER = "kept-finder.npz"
_MOST_LOOKED_AT = 24

logger = logging.getLogger(__name__)


class Night:
    """Fills the workspace with tonight's batch. `params` are those for its stages.

    Nothing but the days on which files were first seen is stored before `close`.
    """

    def __init__(
        self, mirror: Mirror, params: Params, folder: Path, given: Path | None, relearn: bool
    ) -> None:
        self.mirror, self._folder, root = mirror, folder, mirror.root
        self._watch = Watch.read(folder / "watch.json")
        self._watch.source = mirror.shown
        context = {name for name in mirror.files if not name.startswith(f"{IMAGES}/")}
        mirror.fetch(context)
        # The gate has no say in these, so an earlier night's must not stay.
        for name in {LABELS, BENCHMARK} - context:
            (mirror.data / name).unlink(missing_ok=True)
        asked = params.instruction
        self.is_whole = LABELS in context or bool(asked.counts or params.baseline.files)
        """Whether the source is a benchmark, which is counted whole each time."""
        benchmark = read_benchmark(mirror.data / BENCHMARK)
        is_known = benchmark.classes or LABELS not in context
        classes = instruction_of(params, benchmark).categories if is_known else ()
        self._zones = layout.given_zones(params, root)
        zone_names = self._zones.names if self._zones else ()
        self.rules = resolved(params.alerts.rules, classes, zone_names)

        self._question = _question(params, classes, root)
        if asked.finder and (given or relearn):
            raise InputError(
                "instruction.finder already names the finder; empty that setting, or leave out "
                "`finder` and `relearn`"
            )
        given = given or (layout.tracked_input(asked.finder, root) if asked.finder else None)
        self._pin = self._pin_of(given, relearn, params)
        # Not the CRS's text, which an upgrade of PROJ may word anew.
        shapes = self._zones.as_record()["shapes"] if self._zones else None
        definition = layout.content_digest(mirror.data / BENCHMARK)
        inputs = digest(self._question, definition, zone_names, shapes)
        self._series = self._series_of(params, inputs, relearn)
        self.ledger = Ledger.read(self._ledger_file)
        self._is_first = not self.ledger.images
        intake = Intake(mirror, self.ledger, scene_params(params))
        self.batch = intake.take(self._watch.first_seen, self.is_whole)
        if not self.ledger.images:
            raise InputError(f"{mirror.shown}: has no images; name a source that has some")
        self._watch.write(folder / "watch.json")
        logger.info(
            "%s: %d new images, %d counted again with them, %d set aside",
            *(mirror.shown, len(self.batch.new), len(self.batch.again), len(self.batch.aside)),
        )
        self.params = self._fill(context | intake.files_of(self.batch.images), params)
        self.points: list[Point] = []
        self.alerts: list[Alert] = []
        self.unchecked: list[str] = []

    @property
    def has_news(self) -> bool:
        return bool(self.batch.new or self.batch.aside)

    @property
    def drift_docs(self) -> Path:
        return self.mirror.root / layout.DATA_DOCS / "imagery"

    def tally(self) -> None:
        """Take the batch's counts from the stages' result, and apply the checks and the rules."""
        if images := self.batch.images:
            self._note_counts(images)
            finder = layout.learned_finder(self.mirror.root)
            looks = extremes([image.look for image in images if image.look])
            if finder and not self.params.instruction.finder and _is_kept(finder, self.params):
                self._pin = Pin(digest=self._store(finder), learned_from=_content(images))
            if self._pin:
                self._pin.looks = self._pin.looks or looks
            # With no finder, the first night sets the norm.
            first = self._series.looks = self._series.looks or looks
            for image in images:
                image.unlike = []
            usual = self._pin.looks if self._pin else first
            check_drift(images, usual, self.mirror.shown, self.drift_docs)
        self.points = points_of(self.ledger.images)
        dates = {image.date for image in self.batch.new}
        if dates and self._is_first:  # an archive is no news, but for its latest date
            stated = {image.date for image in self.batch.new if image.dated_by != "first seen"}
            dates = {max(dates), max(stated or dates)}
        alerts, self.unchecked = apply_rules(self.rules, self.points, dates)
        self.alerts = [alert for alert in alerts if alert.key not in self.ledger.alerted]
        for line in (*(f"Alert: {alert.text}" for alert in self.alerts), *self.unchecked):
            logger.warning("%s", line)

    def close(self, logged_by: str | None, kept_as: str | None) -> None:
        ledger, watch = self.ledger, self._watch
        ledger.alerted += [alert.key for alert in self.alerts if alert.key not in ledger.alerted]
        ledger.logged_by, ledger.kept_as = logged_by, kept_as
        self._series.finder = self._pin.digest if self._pin else None
        if self._pin:
            watch.pins[self._question] = self._pin
        else:
            watch.pins.pop(self._question, None)
        if self._series not in watch.series:
            watch.series.append(self._series)
        # In this order, a kill between the two only has the batch counted again.
        watch.write(self._folder / "watch.json")
        ledger.write(self._ledger_file)

    @property
    def _ledger_file(self) -> Path:
        return self._folder / f"series-{self._series.number}.json"

    def _finder_file(self, digest: str) -> Path:
        return self._folder / "finders" / f"{digest}.npz"

    def _store(self, finder: Finder) -> str:
        with replacing(self._finder_file(finder.digest)) as partial:
            partial.write_bytes(finder.to_bytes())
        return finder.digest

    def _pin_of(self, given: Path | None, relearn: bool, params: Params) -> Pin | None:
        kept = self._watch.pins.get(self._question)
        if given is None:
            return None if relearn else kept
        if relearn or not params.learns:
            remedy = "leave out `relearn`" if relearn else "use the default method"
            raise InputError(f"{given}: this finder would not be used; {remedy}")
        finder = read_finder(given)
        if kept and kept.digest == finder.digest:
            return kept
        if not (looks := _looks_beside(given, params)):
            logger.warning(
                "%s: the images that it learned from are not at hand, so new imagery is compared "
                "with tonight's; give the result's whole folder to compare it with those",
                given,
            )
        return Pin(digest=self._store(finder), looks=looks)

    def _series_of(self, params: Params, inputs: str, is_new: bool) -> Series:
        """Counts are comparable only if all were made alike, so any change starts a series."""
        settings, finder = _settings(params), self._pin.digest if self._pin else None
        for series in () if is_new else reversed(self._watch.series):
            # By way of `Params`, so that a setting which an upgrade adds changes nothing.
            stored = _settings(Params.of_record(series.settings))
            if (stored, series.inputs, series.finder) == (settings, inputs, finder):
                return series
        if self._watch.series:
            logger.info("The finder, zones or settings are new, so the source is counted anew.")
        number = len(self._watch.series) + 1
        return Series(number=number, settings=settings, inputs=inputs, finder=finder)

    def _fill(self, names: set[str], params: Params) -> Params:
        """Leave only the batch in `data/`, with its dates and its finder."""
        mirror, images, pin = self.mirror, self.batch.images, self._pin
        if not images:
            return params
        if mirror.keep_only(names | {layout.DATES, _KEPT_FINDER}) and not self.is_whole:
            # DVC would hash the last batch's results, only to find them stale.
            for folder in mirror.root.glob(f"{layout.RESULTS}/*/"):
                if folder.name != "code":
                    shutil.rmtree(folder)
        dates = {image.name: image.date.isoformat() for image in images}
        (mirror.data / layout.DATES).write_text(json.dumps(dates, sort_keys=True), "ascii")
        (kept := mirror.data / _KEPT_FINDER).unlink(missing_ok=True)
        # On the very images that it came from, a benchmark also puts learning to the test.
        if pin is None or (self.is_whole and pin.learned_from == _content(images)):
            return params
        kept.write_bytes(read_finder(self._finder_file(pin.digest)).to_bytes())
        changes = {"finder": f"{layout.DATA}/{_KEPT_FINDER}", "examples": None}
        instruction = params.instruction.model_copy(update=changes)
        return params.model_copy(update={"instruction": instruction})

    def _note_counts(self, images: Sequence[Image]) -> None:
        root, by_name = self.mirror.root, {image.name: image for image in images}
        result, _ = read_objects(root / layout.OBJECTS)
        for found in result.images:
            image = by_name[found.name]
            image.counts, image.error, image.scene = found.counts, found.error, found.scene
            image.is_partial, image.zones = found.is_partial, None
        if self._zones:
            scenes = defaultdict(list)
            for placed in placed_images(result, layout.checked_images(self.params, root)):
                scenes[placed.image.scene or placed.image.name].append(placed)
            for sheets in scenes.values():
                for name, zones in in_zones(self._zones, sheets).items():
                    by_name[name].zones = zones


def _settings(params: Params) -> dict[str, object]:
    settings = params.model_dump(mode="json", include=_COUNTING)
    settings["instruction"] |= {"finder": None, "examples": None, "classes": None}
    return settings


def _question(params: Params, classes: Sequence[str], root: Path) -> str:
    """A finder outlives a change to any other setting."""
    asked, examples = params.instruction, params.instruction.examples
    shown = examples and layout.content_digest(layout.tracked_input(examples, root))
    models = params.learn.model, params.propose.model, params.embed.model, params.embed.checkpoint
    wanted = asked.setting, sorted(classes) or asked.classes, asked.text, params.scene.object_size
    return digest(wanted, shown, models, params.learns, params.count.counter == "vote")


def _is_kept(finder: Finder, params: Params) -> bool:
    """A counter may name a new class on any night, and an empty night teaches nothing."""
    votes = params.count.counter == "vote" and params.instruction.counts is None
    return votes and bool(finder.norms.counts.any() or finder.taught)


def _content(images: Sequence[Image]) -> str:
    return digest(sorted((image.name, image.sha256, image.sidecars) for image in images))


def _looks_beside(finder: Path, params: Params) -> list[Look]:
    folder = finder if finder.is_dir() else finder.parent
    listed, looks = read_source_list(folder), []
    names = [*listed.images] if finder.is_dir() or finder.name == FINDER_FILE else []
    for name in names[:: 1 + len(names) // _MOST_LOOKED_AT]:
        source = listed.source(name, folder, params.scene)
        if source and isinstance(source.content, Path):
            with suppress(ImageError):
                looks.append(look_of(source))
    return extremes(looks)
