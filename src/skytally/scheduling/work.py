"""Model calls on one image or tile, as work that any machine can do."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from skytally.cache import ItemCache
from skytally.errors import ImageError
from skytally.imagery.sources import Source
from skytally.imagery.tiling import plan_tiles
from skytally.models.backends import Models
from skytally.params import Params
from skytally.recognition.counting import ask_about, tile_instruction
from skytally.recognition.instruction import Instruction
from skytally.recognition.limits import Limits
from skytally.recognition.regions import Regions
from skytally.recognition.tiled import tiles_with_data

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

Work = Callable[[Source, Params, Models, ItemCache], object]
"""All that comes of it is what it leaves in the cache."""


@dataclass(frozen=True)
class Job:
    source: Source
    work: Work
    is_paid: bool = False
    """Then it is not for a cluster, where no limit on requests would hold."""


def region_jobs(sources: Iterable[Source], aoi: "Areas | None" = None) -> Iterator[Job]:
    """Masks and their embeddings, for each image or each of its tiles."""
    for source in sources:
        with suppress(ImageError):  # the search itself will report it
            tiles = list(filter(Limits(source.raster, aoi).reach, plan_tiles(source.raster)))
            if source.is_tiled:
                yield from (Job(part, embed_masks) for part, _ in tiles_with_data(source, tiles))
            elif tiles:
                yield Job(source, embed_masks)


def tile_count_jobs(source: Source, instruction: Instruction, is_paid: bool) -> Iterator[Job]:
    for part, tile in tiles_with_data(source, plan_tiles(source.raster)):
        yield Job(part, partial(count, tile_instruction(instruction, source, tile)), is_paid)


def find_masks(source: Source, params: Params, models: Models, cache: ItemCache) -> None:
    Regions(params, models, cache).masks(source, source.read(), _unheard)


def embed_masks(source: Source, params: Params, models: Models, cache: ItemCache) -> None:
    regions, picture = Regions(params, models, cache), source.read()
    if masks := regions.masks(source, picture, _unheard):
        regions.crops(source, picture, masks, _unheard)


def count(
    instruction: Instruction, source: Source, params: Params, models: Models, cache: ItemCache
) -> None:
    ask_about(source, instruction, params.count, models.counter, cache)


def _unheard(share: float) -> None:
    pass
