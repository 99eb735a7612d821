"""Each stage's model calls, image by image."""

from collections.abc import Iterator, Sequence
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
from skytally.recognition.instruction import Instruction
from skytally.scheduling.paid import calls_paid_api, candidate_is_paid
from skytally.scheduling.work import Job, count, find_masks, region_jobs, tile_count_jobs
from skytally.stages import layout
from skytally.stages.count import instruction_of
from skytally.stages.qa.layout import FOLDER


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
    list(respond([Sheet(source.name, source.read, tuple(questions))]))
