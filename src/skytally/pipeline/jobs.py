"""Each stage's model calls as jobs, for Dask and for a dry run, and which of them cost money."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.picture import Picture
from skytally.datasets.benchmark import load_benchmark
from skytally.imagery.files import read_picture
from skytally.models import backends
from skytally.models.backends import Models
from skytally.models.chat import ServedModel, read_chat_name
from skytally.params import Params
from skytally.params.section import is_plugin
from skytally.pipeline import layout
from skytally.pipeline.qa_stages import FOLDER
from skytally.pipeline.stages import Asked, instruction_of
from skytally.qa.answer import candidate_named, chat_model_of, is_blind
from skytally.qa.answer.candidates import ImageQuestions, Question
from skytally.qa.describe import describe_image
from skytally.qa.folder import QAFolder
from skytally.qa.prompting import Asker
from skytally.qa.records import ImageRecord, ListedImage
from skytally.qa.rows import read_rows
from skytally.recognition.engine import Engine, Job, jobs, learning_job, sweep_jobs
from skytally.recognition.instruction import Instruction


def jobs_of(stage: str, root: Path, params: Params, paid: bool = True) -> Iterator[Job]:
    """The stage's jobs, once those before it have run in `root`.

    A cluster is given none that are `paid`, since no limit on requests would hold there.
    """
    folder, baseline = QAFolder(root / FOLDER.root), params.baseline
    if stage == "qa-answer":
        # One candidate after the other, since a worker holds one chat model at a time.
        for name in params.answer.candidates:
            if not is_blind(name) and (paid or not candidate_is_paid(name, params)):
                for record in read_rows(folder.dataset, ImageRecord):
                    yield from _on_image(folder.root / record.image, partial(_answer, name, record))
    elif not paid and calls_paid_api(stage, params):
        return
    elif stage == "qa-describe" and params.describes:
        for listed in read_rows(folder.image_list, ListedImage):
            yield from _on_image(folder.root / listed.image, partial(_describe, listed.image))
    elif stage == "count" and baseline.uses_counts and _asks_a_counter(params):
        yield from jobs("count", layout.planned_scenes(params, root), instruction_in(root, params))
    elif params.learns:
        yield from _default_method_jobs(stage, root, params)
    elif stage == "propose" and baseline.uses_masks:
        yield from jobs("propose", layout.planned_scenes(params, root))
    elif stage == "embed" and baseline.uses_embeddings:
        yield from jobs("embed", layout.planned_scenes(params, root))


def instruction_in(root: Path, params: Params) -> Instruction:
    return instruction_of(params, load_benchmark(root / layout.BENCHMARK))


def calls_paid_api(stage: str, params: Params) -> bool:
    if stage == "qa-answer":
        return any(candidate_is_paid(name, params) for name in params.answer.candidates)
    counts = params.baseline.uses_counts and params.instruction.counts is None
    names = params.baseline.method in ("vlm-boxes", "lae-label")
    uses_counter = {"count": counts, "match": names}
    if stage in uses_counter:
        return uses_counter[stage] and params.count.counter == "openai"
    if params.qa.is_fixed and stage != "qa-judge":
        return False
    models = {
        "qa-ask": params.ask.model if "labels" in params.qa.tracks else None,
        "qa-describe": params.describe.model if params.describes else None,
        "qa-curate": params.curate.model,
        "qa-judge": params.judge.model if params.judge.kind == "llm" else None,
    }
    return is_served(models.get(stage))


def candidate_is_paid(candidate: str, params: Params) -> bool:
    model = chat_model_of(candidate, params)
    return params.count.counter == "openai" if model is None else is_served(model)


def _default_method_jobs(stage: str, root: Path, params: Params) -> Iterator[Job]:
    """`embed` has none, since a sweep leaves the embeddings of its masks in the cache."""
    if stage not in ("learn", "propose"):
        return
    asked = layout.read_record(root / layout.COUNTS, Asked)
    plans = layout.planned_scenes(params, root)
    if stage == "learn":
        if params.instruction.finder:
            return
        engine = Engine(params, backends.Backends(params), ItemCache())
        examples = layout.given_examples(params, root)
        if lesson := engine.lesson(plans, asked.instruction, asked.counting, examples):
            yield learning_job(lesson)
    elif not is_plugin(params.propose.backend) and (finder := layout.learned_finder(root)):
        yield from sweep_jobs(plans, asked.counting, finder)


def is_served(model: str | None) -> bool:
    return model is not None and isinstance(read_chat_name(model), ServedModel)


def _asks_a_counter(params: Params) -> bool:
    return params.count.counter != "vote" and params.instruction.counts is None


def _on_image(path: Path, work: Callable[..., object]) -> Iterator[Job]:
    with suppress(ImageError):  # the stage itself will report it
        yield Job(path.name, partial(work, read_picture(path)))


def _describe(
    image: str, picture: Picture, params: Params, models: Models, cache: ItemCache
) -> None:
    assert params.describe.model is not None
    asker = Asker(models.chat(params.describe.model), params.describe, "describe", cache)
    describe_image(ImageRecord(id=image, image=image), picture, asker, params.describe)


def _answer(
    candidate: str,
    record: ImageRecord,
    picture: Picture,
    params: Params,
    models: Models,
    cache: ItemCache,
) -> None:
    questions = tuple(Question(pair.question_type, pair.question) for pair in record.vqa_pairs)
    respond = candidate_named(candidate, params, models, cache)
    list(respond([ImageQuestions(record.image, lambda: picture, questions)]))
