"""A stage's model calls, image by image, as work that any machine can do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skytally.cache import ItemCache
from skytally.datasets.benchmark import load_benchmark
from skytally.imagery.sources import Source
from skytally.models.backends import Models
from skytally.params import Params
from skytally.qa.answer import candidate_named, is_blind
from skytally.qa.answer.candidates import Question, Sheet
from skytally.qa.asking import Asker
from skytally.qa.describe.steps import described
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, ListedImage
from skytally.qa.rows import read_rows
from skytally.recognition.counting import ask_model
from skytally.recognition.instruction import Instruction
from skytally.recognition.regions import Regions
from skytally.scheduling.paid import candidate_is_paid
from skytally.stages import layout
from skytally.stages.count import instruction_of
from skytally.stages.qa.layout import FOLDER

Work = Callable[[Source, Params, Models, ItemCache], object]
"""All that comes of it is what it leaves in the cache."""


@dataclass(frozen=True)
class Job:
    source: Source
    work: Work


def jobs_of(stage: str, root: Path, params: Params) -> Iterator[Job]:
    """Once the stages before it have run in `root`. A stage with no heavy work has none."""
    if work := _work_on_checked_images(stage, root, params):
        yield from (Job(source, work) for source in layout.checked_images(root))
    folder = QAFolder(root / FOLDER.root)
    if stage == "qa-describe" and "descriptions" in params.qa.tracks:
        for listed in read_rows(folder.image_list, ListedImage):
            yield Job(Source(listed.image, folder.root / listed.image), _describe)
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


def find_masks(source: Source, params: Params, models: Models, cache: ItemCache) -> None:
    Regions(params, models, cache).masks(source, source.read(), _unheard)


def embed_masks(source: Source, params: Params, models: Models, cache: ItemCache) -> None:
    regions, picture = Regions(params, models, cache), source.read()
    if masks := regions.masks(source, picture, _unheard):
        regions.crops(source, picture, masks, _unheard)


def _work_on_checked_images(stage: str, root: Path, params: Params) -> Work | None:
    asks_a_model = params.count.counter != "vote" and params.instruction.counts is None
    if stage == "count" and params.baseline.uses_counts and asks_a_model:
        return partial(_count, instruction_in(root, params))
    if stage == "propose" and params.baseline.uses_masks:
        return find_masks
    return embed_masks if stage == "embed" and params.baseline.uses_crops else None


def _count(
    instruction: Instruction, source: Source, params: Params, models: Models, cache: ItemCache
) -> None:
    list(ask_model([source], instruction, params.count, models.counter, cache))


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
    list(respond([Sheet(source.name, source.read, tuple(questions))]))


def _unheard(share: float) -> None:
    pass
