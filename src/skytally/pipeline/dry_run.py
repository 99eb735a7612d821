"""How many model calls a run would make: the real steps, against a cache that allows none."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from skytally.cache import DryCache
from skytally.core.errors import ImageError
from skytally.datasets.counts import GivenCounts
from skytally.models import backends
from skytally.params import Params
from skytally.pipeline.jobs import instruction_in, jobs_of
from skytally.pipeline.layout import planned_scenes
from skytally.pipeline.qa_stages import DECISIONS, FOLDER
from skytally.qa.answer import answer_questions, chat_model_of
from skytally.qa.ask import ask_from_labels
from skytally.qa.curate import curate
from skytally.qa.describe import describe_images
from skytally.qa.folder import QAFolder
from skytally.qa.judge import judge_answers
from skytally.qa.records import Answer
from skytally.qa.rows import read_rows, write_rows
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.engine import Engine
from skytally.recognition.vocabulary import known_objects

_DESCRIPTION_STEPS, _DESCRIPTION_TYPES = 3, 3
_USUAL_MASKS = 100


class Forecast(NamedTuple):
    """Calls are not `exact` where they depend on a reply that is not there yet."""

    calls: int
    exact: bool = True


def forecast(stages: Sequence[str], root: Path, params: Params) -> dict[str, Forecast]:
    """For those of the stages that can call a model. The first gate must have run in `root`."""
    with TemporaryDirectory() as scratch, _silenced():
        steps = (
            _recognition(root, params)
            if "match" in stages
            else _questions(root, Path(scratch), params, "qa-answer" in stages)
        )
        return dict(steps)


def _recognition(root: Path, params: Params) -> Iterator[tuple[str, Forecast]]:
    models, lacking = backends.Backends(params), {}
    for stage in ("count", "propose", "embed"):
        cache = DryCache()
        for job in jobs_of(stage, root, params):
            with suppress(ImageError):
                job.work(params, models, cache)
        lacking[stage] = len(cache.missed)
        yield stage, Forecast(len(cache.missed))

    cache, asked = DryCache(), instruction_in(root, params)
    if params.baseline.uses_embeddings:
        embed = LabelEmbeddings(params.match.templates, models.embedder, cache)
        known = known_objects(params.count.vocabulary)
        for word in (*asked.categories, *params.match.background, *known):
            with suppress(ImageError):
                embed([word])
        yield "match", Forecast(len(cache.missed), bool(asked.categories) and not cache.missed)
    elif not params.baseline.files:
        plans, path = planned_scenes(params, root), params.instruction.counts
        names = [sheet.name for plan in plans for sheet in plan.scene.sheets]
        given = GivenCounts(root / path, names) if path else None
        Engine(params, models, cache).detect(plans, asked, given)
        # A view with no masks yet stands for a call on each, and one with no counts for one call.
        more = lacking["propose"] * (
            min(_USUAL_MASKS, params.propose.max_masks or _USUAL_MASKS) - 1
        )
        yield "match", Forecast(len(cache.missed) + more, exact=not any(lacking.values()))


def _questions(
    root: Path, scratch: Path, params: Params, with_answers: bool
) -> Iterator[tuple[str, Forecast]]:
    models, real, folder = (
        backends.Backends(params),
        QAFolder(root / FOLDER.root),
        QAFolder(scratch),
    )
    folder.images.symlink_to(real.images)
    folder.image_list, folder.labels = real.image_list, real.labels
    phrasings = undescribed = 0
    write_rows(folder.label_pairs, [])
    write_rows(folder.descriptions, [])
    if "labels" in params.qa.tracks:
        phrasings = _misses(lambda cache: ask_from_labels(folder, params.ask, models, cache))
    if "descriptions" in params.qa.tracks:
        undescribed = _misses(lambda cache: describe_images(folder, params.describe, models, cache))
    yield "qa-ask", Forecast(phrasings)
    yield "qa-describe", Forecast(undescribed * _DESCRIPTION_STEPS, exact=not undescribed)

    pairs_each = 1 + _DESCRIPTION_TYPES * params.describe.questions_per_type
    screenings = _misses(lambda cache: curate(folder, root / DECISIONS, params, models, cache))
    later = undescribed * ceil(pairs_each / params.curate.pairs_per_request)
    later = later if params.curate.model else 0
    yield "qa-curate", Forecast(screenings + later, exact=not later)
    if with_answers:
        yield from _answers(folder, undescribed * pairs_each, params, models)


def _answers(
    folder: QAFolder, unwritten_pairs: int, params: Params, models: backends.Models
) -> Iterator[tuple[str, Forecast]]:
    asking, judging, later, unjudged = DryCache(), DryCache(), 0, 0
    answers, verdicts = folder.root / "answers.jsonl", folder.root / "verdicts.jsonl"
    for candidate in params.answer.candidates:
        chats = chat_model_of(candidate, params) is not None
        later += unwritten_pairs * chats
        unjudged += unwritten_pairs * chats
        if folder.curated.read_text(encoding="ascii").count('"question_id"'):
            done = answer_questions(
                folder.curated, candidate, answers, params, models, asking, folder.root
            )
            unjudged += done.failed
            try:
                judge_answers(answers, verdicts, params.judge, models, judging)
            except ImageError:  # the local judge asks for many at once, and stops there
                unjudged += sum(row.model_answer is not None for row in read_rows(answers, Answer))
    detects = any(not entry.startswith("replies/") for entry in asking.missed)
    yield "qa-answer", Forecast(len(asking.missed) + later, exact=not later and not detects)
    unjudged = 0 if params.judge.kind == "rules" else unjudged
    known = len(judging.missed) if params.judge.kind == "llm" else 0
    yield "qa-judge", Forecast(known + unjudged, exact=not unjudged)


def _misses(step: Callable[[DryCache], object]) -> int:
    step(cache := DryCache())
    return len(cache.missed)


@contextmanager
def _silenced() -> Iterator[None]:
    """The steps would report each miss as a failure."""
    logger = logging.getLogger("skytally")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
