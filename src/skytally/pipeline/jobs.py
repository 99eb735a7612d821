"""Model calls on one image or tile, as work that any machine can do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.datasets.benchmark import load_benchmark
from skytally.imagery.sources import Source
from skytally.imagery.tiling import plan_tiles
from skytally.models.backends import Models
from skytally.models.chat import ServedModel, read_chat_name
from skytally.params import Params
from skytally.pipeline import layout
from skytally.pipeline.qa_stages import FOLDER
from skytally.pipeline.stages import instruction_of
from skytally.qa.answer import candidate_named, chat_model_of, is_blind
from skytally.qa.answer.candidates import ImageQuestions, Question
from skytally.qa.asking import Asker
from skytally.qa.describe.steps import described
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, ListedImage
from skytally.qa.rows import read_rows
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


def jobs_of(stage: str, root: Path, params: Params) -> Iterator[Job]:
    """Once the stages before it have run in `root`. A stage with no heavy work has none."""
    if not stage.startswith("qa-"):
        yield from _recognition_jobs(stage, root, params)
    folder = QAFolder(root / FOLDER.root)
    if stage == "qa-describe" and "descriptions" in params.qa.tracks:
        for listed in read_rows(folder.image_list, ListedImage):
            yield Job(
                Source(listed.image, folder.root / listed.image),
                _describe,
                calls_paid_api(stage, params),
            )
    if stage == "qa-answer":
        # One candidate after the other, since a worker holds one chat model at a time.
        for name in params.answer.candidates:
            if not is_blind(name) and not candidate_is_paid(name, params):
                for record in read_rows(folder.dataset, ImageRecord):
                    asked = [Question(one.question_type, one.question) for one in record.vqa_pairs]
                    source = Source(record.image, folder.root / record.image)
                    yield Job(source, partial(_answer, name, asked))


def instruction_in(root: Path, params: Params) -> Instruction:
    return instruction_of(params, load_benchmark(root / layout.BENCHMARK))


def _recognition_jobs(stage: str, root: Path, params: Params) -> Iterator[Job]:
    sources, baseline = layout.checked_images(params, root), params.baseline
    whole = (source for source in sources if not source.is_tiled)
    asks_a_model = params.count.counter != "vote" and params.instruction.counts is None
    is_paid = calls_paid_api(stage, params)
    if stage == "count" and baseline.uses_counts and asks_a_model:
        work = partial(count, instruction_in(root, params))
        yield from (Job(source, work, is_paid) for source in whole)
    elif stage == "propose" and baseline.uses_masks:
        yield from (Job(source, find_masks) for source in whole)
    elif stage == "embed" and baseline.uses_crops:
        yield from region_jobs(whole)
    elif stage == "match" and baseline.method is None:
        scenes = [source for source in sources if source.is_tiled]
        yield from region_jobs(scenes)
        for source in scenes if asks_a_model else ():
            yield from tile_count_jobs(source, instruction_in(root, params), is_paid)


def _describe(source: Source, params: Params, models: Models, cache: ItemCache) -> None:
    asker = Asker(models.chat(params.describe.model), params.describe, "describe", cache)
    described(ImageRecord(id=source.name, image=source.name), source.read(), asker, params.describe)


def _answer(
    candidate: str,
    questions: Sequence[Question],
    source: Source,
    params: Params,
    models: Models,
    cache: ItemCache,
) -> None:
    respond = candidate_named(candidate, params, models, cache)
    list(respond([ImageQuestions(source.name, source.read, tuple(questions))]))


def calls_paid_api(stage: str, params: Params) -> bool:
    if stage == "qa-answer":
        return any(candidate_is_paid(name, params) for name in params.answer.candidates)
    counts = params.baseline.uses_counts and params.instruction.counts is None
    counts_tiles = counts and params.baseline.method is None
    names = params.baseline.method in ("vlm-boxes", "lae-label")
    uses_counter = {"count": counts, "match": counts_tiles or names}
    if stage in uses_counter:
        return uses_counter[stage] and params.count.counter == "openai"
    models = {
        "qa-ask": params.ask.model if "labels" in params.qa.tracks else None,
        "qa-describe": params.describe.model if "descriptions" in params.qa.tracks else None,
        "qa-curate": params.curate.model,
        "qa-judge": params.judge.model if params.judge.kind == "llm" else None,
    }
    return _is_served(models.get(stage))


def candidate_is_paid(candidate: str, params: Params) -> bool:
    model = chat_model_of(candidate, params)
    return params.count.counter == "openai" if model is None else _is_served(model)


def _is_served(model: str | None) -> bool:
    return model is not None and isinstance(read_chat_name(model), ServedModel)
