"""Each step over a batch of images, with one image's failure kept to itself."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.labels import by_key, label_key
from skytally.core.progress import Progress, progress_over
from skytally.core.results import ImageResult, Result, Searched
from skytally.core.usage import total_tokens
from skytally.datasets.counts import GivenCounts
from skytally.imagery.sources import Source
from skytally.imagery.tiling import Tile
from skytally.models.backends import Models, UsedModels
from skytally.models.protocols import Reply
from skytally.params import Params
from skytally.recognition.counting import (
    Counted,
    Counting,
    ask_about,
    ask_model,
    look_up,
    tile_instruction,
    with_one_spelling,
)
from skytally.recognition.finding import Finder, Scene
from skytally.recognition.instruction import Instruction
from skytally.recognition.limits import Limits
from skytally.recognition.matching import Matcher
from skytally.recognition.regions import Regions
from skytally.recognition.tiled import TiledSearch
from skytally.recognition.vote import candidate_labels

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

logger = logging.getLogger(__name__)


class Pipeline:
    """One run. `detect` takes it through all steps, and a DVC stage through one."""

    def __init__(self, params: Params, models: Models, cache: ItemCache, progress: bool) -> None:
        self.params, self.models, self.cache = params, UsedModels(models), cache
        self._progress = progress
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """Spent on each image."""
        self._spellings: dict[str, str] = {}

    def count(
        self,
        sources: Sequence[Source],
        instruction: Instruction,
        given: GivenCounts | None,
        aoi: "Areas | None" = None,
    ) -> Counting:
        """All counting comes first, so that a wrong key or a bad file shows at once."""
        params, counted = self.params.count, [Counted()] * len(sources)
        candidates: Sequence[str] = ()
        if not self.params.baseline.uses_counts:
            if given is not None:
                logger.warning("the %s baseline ignores counts", self.params.baseline.method)
        elif given is not None:
            if instruction.rules:
                logger.warning("rules guide a counter, so they change nothing with given counts")
            counted = look_up(sources, instruction, given)
        elif params.counter == "vote":
            candidates = candidate_labels(instruction, params.vocabulary)
        else:
            whole = {index: one for index, one in enumerate(sources) if _is_counted_whole(one, aoi)}
            model = self.models.counter
            answers = ask_model([*whole.values()], instruction, params, model, self.cache)
            with progress_over(len(whole), "Counting", self._progress) as progress:
                for index, (one, seconds) in zip(whole, answers, strict=True):
                    counted[index] = one
                    self.seconds[sources[index].name] += seconds
                    progress.finish_image()
        names = (source.name for source in sources)
        return Counting(
            tuple(candidates), dict(zip(names, with_one_spelling(counted), strict=True))
        )

    def propose(self, sources: Sequence[Source]) -> Result:
        regions, images = Regions(self.params, self.models, self.cache), []
        for source, progress in self.each(sources, "Proposing"):
            image = ImageResult(name=source.name)
            try:
                picture = source.read()
                masks = regions.masks(source, picture, progress.part(0, 1))
                image = replace(image, size_wh=picture.size_wh, objects=masks)
                logger.info("%s: %d masks", source.name, len(masks))
            except ImageError as error:
                image = _failed(image, source, error)
            images.append(image)
        return self._result(images)

    def detect(
        self,
        sources: Sequence[Source],
        instruction: Instruction,
        counting: Counting,
        finder: Finder,
        regions: Regions,
        aoi: "Areas | None" = None,
    ) -> Result:
        images = []
        self._spellings = by_key(k for one in counting.images.values() for k in one.counts or ())
        for source, progress in self.each(sources, "Detecting"):
            one = counting.images[source.name]
            image = ImageResult(
                name=source.name, classes=instruction.categories, expected=one.counts
            )
            replies, searched = [one.reply] if one.reply else [], list[Searched]()
            try:
                image = replace(image, size_wh=source.raster.size_wh)
                limits = Limits(source.raster, aoi)
                if limits.area is not None:
                    image = replace(image, area_wkt=limits.area.wkt)
                if one.error is not None:
                    raise ImageError(one.error)
                if source.is_tiled and isinstance(finder, Matcher):
                    asks = one.counts is None and self.params.count.counter != "vote"
                    objects = TiledSearch(
                        source=source,
                        limits=limits,
                        matcher=finder,
                        regions=Regions(self.params, self.models, self.cache),
                        progress=progress,
                        counter=partial(self._count_tile, instruction, source) if asks else None,
                        counts=one.counts,
                        replies=replies,
                        searched=searched,
                    ).objects()
                else:
                    scene = Scene(source, source.read(), one.counts, regions, progress, replies)
                    objects = _in_whole(scene, finder, limits)
                image = replace(image, objects=objects, tiles=tuple(searched))
                self._announce(image, source)
            except ImageError as error:
                image = _failed(replace(image, tiles=tuple(searched)), source, error)
            images.append(_with_tokens(image, replies))
        return self._result(images)

    def each(self, sources: Sequence[Source], title: str) -> Iterator[tuple[Source, Progress]]:
        """The images in turn, with the bar moving and the clock running."""
        with progress_over(len(sources), title, self._progress) as progress:
            for source in sources:
                start = time.perf_counter()
                yield source, progress
                self.seconds[source.name] += time.perf_counter() - start
                progress.finish_image()

    def _count_tile(
        self, instruction: Instruction, source: Source, part: Source, tile: Tile
    ) -> Counted:
        asked = tile_instruction(instruction, source, tile)
        counted = ask_about(part, asked, self.params.count, self.models.counter, self.cache)
        spellings = self._spellings
        counts = {
            spellings.setdefault(label_key(k), k): n for k, n in (counted.counts or {}).items()
        }
        return counted if counted.counts is None else replace(counted, counts=counts)

    def _result(self, images: list[ImageResult]) -> Result:
        fingerprints = dict(sorted(self.models.fingerprints.items()))
        resolved = {"precision": self.models.precision} if fingerprints else {}
        params = self.params.model_copy(update=resolved)
        return Result(images=tuple(images), params=params, fingerprints=fingerprints)

    def _announce(self, image: ImageResult, source: Source) -> None:
        counts = image.counts or {}
        found = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        none = "outside the area of interest" if image.is_outside else "nothing found"
        logger.info("%s: %s", image.name, found or none)
        if failed := [tile for tile in image.tiles if tile.status == "failed"]:
            logger.error(
                "%s: %d of %d tiles failed, so objects may be missing. The first, at %d, %d: %s",
                *(source.place, len(failed), len(image.tiles), *failed[0].window[:2]),
                failed[0].error,
            )
        expected, placed = sum((image.expected or {}).values()), sum(counts.values())
        if placed < expected and self.params.baseline.method is None:
            logger.warning(
                "%s: %d objects were counted, but there were masks for only %d",
                source.place,
                expected,
                placed,
            )


def _is_counted_whole(source: Source, aoi: "Areas | None") -> bool:
    """A scene is counted tile by tile, as it is searched."""
    with suppress(ImageError):  # counting it will say why
        if source.is_tiled or not Limits(source.raster, aoi).reach(Tile(source.raster.extent)):
            return False
        return source.raster.georeference is None or source.read().has_data
    return True


def _in_whole(scene: Scene, finder: Finder, limits: Limits) -> Instances:
    if not limits.reach(whole := Tile(scene.source.raster.extent)):
        return Instances.empty()
    admit = partial(limits.admit, tile=whole)
    # A model counted all that it saw, so then all masks must share its counts.
    objects = finder(scene if scene.replies else replace(scene, admit=admit))
    return objects.select(admit(objects))


def _failed(image: ImageResult, source: Source, error: ImageError) -> ImageResult:
    logger.error("%s: %s", source.place, error)
    return replace(image, error=str(error))


def _with_tokens(image: ImageResult, replies: Sequence[Reply]) -> ImageResult:
    tokens = total_tokens(replies)
    return replace(image, input_tokens=tokens.get("input"), output_tokens=tokens.get("output"))
