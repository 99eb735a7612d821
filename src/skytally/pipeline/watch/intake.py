"""Choosing a night's batch: the new images, and the sheets of their date that they touch."""

import datetime
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import shapely

from skytally.datasets.data_folder import IMAGES
from skytally.imagery.dates import has_unclear_date
from skytally.imagery.locations import is_sidecar_name
from skytally.imagery.scenes import find_scenes
from skytally.imagery.sheets import ConflictError
from skytally.imagery.sources import source_in
from skytally.params.recognition import SceneParams
from skytally.pipeline.sync import Mirror
from skytally.pipeline.watch.inspection import by_name, completes, inspect
from skytally.pipeline.watch.ledger import Image, Ledger

_MOSTLY, _A_SLIVER = 0.5, 0.02

logger = logging.getLogger(__name__)


@dataclass
class Batch:
    new: list[Image] = field(default_factory=list)
    again: list[Image] = field(default_factory=list)
    """Counted before, and now with the new ones."""
    aside: list[Image] = field(default_factory=list)

    @property
    def images(self) -> list[Image]:
        return [*self.new, *self.again]


class Intake:
    """Brings a ledger up to date with its source, but for the counts."""

    def __init__(self, mirror: Mirror, ledger: Ledger, scene: SceneParams) -> None:
        self._mirror, self._ledger, self._scene = mirror, ledger, scene
        self._parts = _with_sidecars(mirror.files)

    def files_of(self, images: Iterable[Image]) -> set[str]:
        """From `data/`, with their sidecars."""
        return {part for image in images for part in self._parts[image.file]}

    def take(self, first_seen: dict[str, datetime.date], is_whole: bool) -> Batch:
        """If it `is_whole`, the batch is all of the source, and its faults are left to the gate."""
        ledger = self._ledger
        stamps = {
            file: " ".join(self._mirror.files[part].stamp for part in parts)
            for file, parts in self._parts.items()
        }
        unchanged = {file for file, stamp in stamps.items() if ledger.stamps.get(file) == stamp}
        unchanged -= {i.file for i in ledger.images if i.rival and i.rival not in unchanged}
        changed = [file for file in stamps if file not in unchanged]
        names = [part for file in changed for part in self._parts[file]]
        failed = {f"{IMAGES}/{image.file}" for image in ledger.images if image.error}
        skipped = self._mirror.fetch(names, may_skip=not is_whole, known_bad=failed)
        ledger.stamps = {f: s for f, s in stamps.items() if not skipped.keys() & self._parts[f]}
        arrived = self._inspect(changed, skipped, first_seen)

        # A failure is history once its file has changed or gone.
        old = [image for image in ledger.images if not image.error or image.file in unchanged]
        current = {image.name: image for image in (*old, *arrived) if image.file in stamps}
        if is_whole:
            batch, old = Batch(new=arrived), []
            batch.again = [image for image in current.values() if image.file in unchanged]
        else:
            there = [i for i in old if i.name in current and current[i.name].sha256 == i.sha256]
            batch = _news(arrived, old, there)
            old = self._with_neighbours(batch, old, there)
        self._mirror.fetch(self.files_of(batch.again))
        ledger.images = [*old, *batch.images, *batch.aside]
        for image in batch.aside:
            place = self._mirror.place_of(image.file)
            logger.warning("%s: %s. It is set aside until it changes", place, image.error)
        return batch

    def _inspect(
        self, files: Sequence[str], skipped: Mapping[str, str], first_seen: dict[str, datetime.date]
    ) -> list[Image]:
        # An upload that was cut short is of the day that it began.
        begun = {image.file: image for image in self._ledger.images if image.error}
        images, unclear = list[Image](), []
        for file in files:
            copy = self._mirror.data / IMAGES / file
            own_name = self._mirror.files[f"{IMAGES}/{file}"].name
            if cause := next((skipped[p] for p in self._parts[file] if p in skipped), None):
                found = [by_name(file, own_name, cause)]
            else:
                found = list(inspect(copy, own_name, self._scene))
            for image in found:
                if image.dated_by == "first seen":
                    if (part := begun.get(file)) and (cause or completes(copy, part)):
                        image.date = part.date
                    if not image.error:
                        image.date = first_seen.setdefault(image.sha256, image.date)
                    unclear += [own_name] * has_unclear_date(own_name)
            images += found
        if unclear:
            logger.warning(
                "%s: day and month can't be told apart in %d names such as this, so those images "
                "are dated by when they were first seen; write dates as 2026-05-31",
                *(unclear[0], len(unclear)),
            )
        return images

    def _with_neighbours(self, batch: Batch, old: list[Image], there: list[Image]) -> list[Image]:
        """Add to the batch the scenes that it touches. Return the old images that stand.

        Of the `old`, those are still `there` whose file is in the source as it was.
        """
        while True:
            namesakes = {(image.date, image.name) for image in batch.new}
            others = [i for i in there if not i.error and (i.date, i.name) not in namesakes]
            before = [image for image in old if (image.date, image.name) in namesakes]
            touched = [image for image, _ in _touching(others, batch.new)]
            scenes = {(image.date, image.scene or image.name) for image in (*touched, *before)}
            batch.again = [i.model_copy() for i in others if (i.date, i.scene or i.name) in scenes]
            self._mirror.fetch(self.files_of(batch.again))
            if not self._set_a_conflict_aside(batch):
                break
        counted_anew = {(image.date, image.name) for image in batch.images}
        old = [image for image in old if (image.date, image.name) not in counted_anew]

        # A file that has gone keeps its counts, unless it is back under another name or covered.
        here, renamed = {*map(id, there)}, {image.content for image in batch.new}
        gone = [image for image in old if id(image) not in here]
        replaced = {id(image) for image in gone if image.content in renamed}
        for image, share in _touching(gone, batch.new):
            if share > _MOSTLY:
                replaced.add(id(image))
            elif share > _A_SLIVER and id(image) not in replaced:
                logger.warning(
                    "%s: has gone, so where a new sheet of %s overlaps it, objects count twice; "
                    "put it back to have them merged",
                    *(image.name, image.date),
                )
        return [image for image in old if id(image) not in replaced]

    def _set_a_conflict_aside(self, batch: Batch) -> bool:
        """Two passes on one day are neither one scene, nor two dates. Whether there was such."""
        folder, placed = self._mirror.data / IMAGES, [i for i in batch.images if i.bounds]
        try:
            find_scenes([source_in(folder, i.name, self._scene, i.date) for i in placed])
        except ConflictError as conflict:
            if not (suspects := [image for image in batch.new if image.name in conflict.names]):
                raise
            image = max(suspects, key=lambda image: image.name)
            (other,) = {*conflict.names} - {image.name}
            image.error = (
                f"overlaps {other} and differs there, though both are of {image.date}; put each "
                "one's date in its name, or set scene.sheets to merge or separate"
            )
            image.rival = next(rival.file for rival in placed if rival.name == other)
            batch.new.remove(image)
            batch.aside.append(image)
            return True
        return False


def set_unreadable_aside(mirror: Mirror, scene: SceneParams) -> list[str]:
    """Sync all that opens of a source that is not a benchmark. Return a line for each other."""
    record = mirror.root / "inspected.json"
    each_alone = scene.model_copy(update={"sheets": "separate"})
    intake = Intake(mirror, ledger := Ledger.read(record), each_alone)
    intake.take({}, is_whole=False)
    ledger.images = failed = [image for image in ledger.images if image.error]
    ledger.write(record)
    lines = [f"{mirror.place_of(image.file)}: {image.error}" for image in failed]
    for name in intake.files_of(failed):
        del mirror.files[name]
    mirror.sync()
    return lines


def _news(arrived: Iterable[Image], old: Sequence[Image], there: Sequence[Image]) -> Batch:
    """Leave out what was only touched, and further copies of what an earlier night counted."""
    batch, counted = Batch(), {image.content for image in old}
    known = {(i.content, i.sidecars, i.date): i.name for i in there if not i.error}
    for image in arrived:
        key = image.content, image.sidecars, image.date
        if image.error:
            batch.aside.append(image)
        elif key not in known:
            batch.new.append(image)
            if image.content in counted:
                known[key] = image.name
        elif known[key] != image.name:
            logger.warning("%s: is a copy of %s, and is not counted again", image.name, known[key])
    return batch


def _with_sidecars(names: Collection[str]) -> dict[str, list[str]]:
    """For each file in `images/` that is no sidecar, its own name and theirs, from `data/`."""
    inside = [name for name in names if name.startswith(f"{IMAGES}/")]
    by_start = defaultdict(list)
    for name in filter(is_sidecar_name, inside):
        parts = name.split(".")
        for kept in range(max(1, len(parts) - 2), len(parts)):
            by_start[".".join(parts[:kept])].append(name)
    return {
        name.removeprefix(f"{IMAGES}/"): [
            name,
            *sorted({*by_start.get(name, ()), *by_start.get(name.rpartition(".")[0], ())}),
        ]
        for name in inside
        if not is_sidecar_name(name)
    }


def _touching(old: Sequence[Image], new: Sequence[Image]) -> Iterator[tuple[Image, float]]:
    """Yield each old image that new ones of its date touch, and the share that they cover."""
    boxes = defaultdict(list)
    for image in new:
        if image.bounds:
            boxes[image.date].append(shapely.box(*image.bounds))
    ground = {date: shapely.union_all(own) for date, own in boxes.items()}
    for image in old:
        if image.bounds and image.date in ground:
            box = shapely.box(*image.bounds)
            if box.intersects(ground[image.date]):
                yield image, (box & ground[image.date]).area / box.area
