"""How many model calls a run would make: the real steps, against a cache that allows none."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from skytally.cache import DryCache
from skytally.core.errors import ImageError, InputError
from skytally.datasets.counts import GivenCounts
from skytally.models import backends
from skytally.params import Params
from skytally.pipeline.jobs import instruction_in, jobs_of
from skytally.pipeline.layout import given_examples, given_finder, planned_scenes
from skytally.pipeline.qa_stages import DECISIONS, FOLDER
from skytally.pipeline.stages import count_in
from skytally.qa.answer import answer_questions, chat_model_of
from skytally.qa.ask import ask_from_labels
from skytally.qa.curate import curate
from skytally.qa.describe import describe_images
from skytally.qa.folder import QAFolder
from skytally.qa.judge import judge_answers
from skytally.qa.records import Answer
from skytally.qa.rows import read_rows, write_rows
from skytally.recognition.candidates import CANDIDATES
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.engine import Engine
from skytally.recognition.finder import FINDERS
from skytally.recognition.vocabulary import known_objects

_DESCRIPTION_STEPS, _DESCRIPTION_TYPES = 3, 3
_USUAL_MASKS = 100


class Forecast(NamedTuple):
    """Calls are not `exact` where they depend on a reply, masks or a finder not yet there."""

    calls: int
    exact: bool = True


def forecast(stages: Sequence[str], root: Path, params: Params) -> dict[str, Forecast]:
    """For those of the stages that can call a model. The first gate must have run in `root`."""
    with TemporaryDirectory() as scratch, _silenced():
        if "match" not in stages:
            return dict(_questions(root, Path(scratch), params, "qa-answer" in stages))
        return dict((_default_method if params.learns else _other_methods)(root, params))


def _default_method(root: Path, params: Params) -> Iterator[tuple[str, Forecast]]:
    models, plans = backends.Backends(params), planned_scenes(params, root)
    engine = Engine(params, models, cache := DryCache(), quiet=True)
    asked = count_in(root, engine)
    counting, uncounted = asked.counting, len(cache.missed)
    yield "count", Forecast(uncounted)

    examples, engine.finder = given_examples(params, root), given_finder(params, root)
    try:
        if not uncounted:
            engine.learn(plans, asked.instruction, counting, examples)
    except InputError:  # as for an example whose embedding is missing
        if not cache.missed:
            raise
    if cache.missed:
        searched = (view for plan in plans for view in plan.views_to_search)
        views = uncounted + sum(map(counting.has_objects, searched))
        scouting = min(views, params.learn.views) * _calls_to_scout(params)
        words = _missing_words(counting.labels or asked.instruction.categories, params, models)
        shown = len(examples.examples) if examples else 0
        is_given = bool(params.instruction.finder)
        yield "learn", Forecast(0 if is_given else scouting + words + shown, exact=is_given)
        yield "propose", Forecast(views * _calls_to_sweep(params), exact=False)
        yield "embed", Forecast(0, exact=False)
    else:
        for values in engine.each_view(plans, "Forecasting"):
            with suppress(ImageError):
                if counting.has_objects(values.view):
                    _ = values.proposal_embeddings
        sweeps = _how_many(CANDIDATES.folder, cache.missed)
        yield "learn", Forecast(0)
        yield "propose", Forecast(sweeps * _calls_to_sweep(params), exact=not sweeps)
        yield "embed", Forecast(len(cache.missed) - sweeps)
    yield "match", Forecast(0)


def _calls_to_scout(params: Params) -> int:
    """For one view: its features, the prompts that know no class, and all its questions."""
    return 2 + params.learn.questions


def _calls_to_sweep(params: Params) -> int:
    """Likewise, and the prompts that the finder guides."""
    return _calls_to_scout(params) + 1


def _how_many(folder: str, entries: Iterable[str]) -> int:
    return sum(entry.startswith(f"{folder}/") for entry in entries)


def _missing_words(labels: Sequence[str], params: Params, models: backends.Models) -> int:
    embed = LabelEmbeddings(params.match.templates, models.embedder, cache := DryCache())
    for word in (*labels, *params.match.background, *known_objects(params.count.vocabulary)):
        with suppress(ImageError):
            embed([word])
    return len(cache.missed)


def _other_methods(root: Path, params: Params) -> Iterator[tuple[str, Forecast]]:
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
        words = _missing_words(asked.categories, params, models)
        yield "match", Forecast(words, bool(asked.categories) and not words)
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
    folder.image_list, folder.labels, folder.fixed = real.image_list, real.labels, real.fixed
    tracks, undescribed = params.from_labels, 0
    phrasings = _misses(lambda cache: ask_from_labels(folder, params.ask, models, cache, tracks))
    write_rows(folder.descriptions, [])
    if params.describes:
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
    # SkyTally as a candidate learns a finder for each image, and then sweeps it.
    finders, sweeps = (_how_many(kind.folder, asking.missed) for kind in (FINDERS, CANDIDATES))
    later += finders * (_calls_to_scout(params) - 1 + _calls_to_sweep(params))
    later += sweeps * (_calls_to_sweep(params) - 1)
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
