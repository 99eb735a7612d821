"""What a table's runs need before they start: data, models and keys, and calls to paid APIs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from skytally.cache import DryCache
from skytally.datasets.benchmark import load_benchmark
from skytally.datasets.data_folder import BENCHMARK, IMAGES, LABELS
from skytally.imagery.sources import find_sources
from skytally.models.availability import why_no_chat, why_no_checkpoint, why_no_weights
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.params.qa import FIXED
from skytally.params.section import is_plugin
from skytally.pipeline.jobs import calls_paid_api
from skytally.pipeline.layout import DATA, PARAMS, data_folder
from skytally.pipeline.stages import instruction_of
from skytally.pipeline.tables.catalog import Run
from skytally.qa.answer import chat_model_of
from skytally.qa.fixed import taken_records
from skytally.qa.source import Origin, list_images
from skytally.recognition.engine import Engine
from skytally.recognition.planning import Plan, plan_scenes, scene_params

_LAST_OF_DIORS_TRAINVAL = 11_725


def lacks_of(run: Run) -> Iterator[str]:
    """Yield each thing that the run lacks, with its remedy."""
    if lack := lack_of_data(run):
        yield lack
    yield from (
        f"the output {path}: put there what that program found (see docs/papers.md)"
        for path in run.params.baseline.files[:1]
        if not Path(path).exists()
    )
    yield from filter(None, (_lacks_for_qa if run.is_qa else _lacks_for_recognition)(run.params))


def lack_of_data(run: Run) -> str | None:
    if run.is_qa:
        if run.params.qa.is_fixed and os.path.exists(run.params.qa.path or ""):
            return None
        return f"the data {FIXED}: put it under {DATA}/, and name its file in qa.path of {PARAMS}"
    if imported_benchmark(data_folder(run.params)) == run.data:
        return None
    options = {"dior": "dior --split val", "dior-test": "dior --split test"}.get(run.data, run.data)
    command = f"skytally data import DIR --benchmark {options} --to {DATA / run.data}"
    return f"the data {run.data}: run `{command}`"


def imported_benchmark(data: Path) -> str | None:
    if not all((data / part).exists() for part in (BENCHMARK, IMAGES, LABELS)):
        return None
    name, stems = load_benchmark(data / BENCHMARK).name, (p.stem for p in (data / IMAGES).iterdir())
    numbers = (int(stem) for stem in stems if stem.isdecimal())
    is_test = name == "dior" and min(numbers, default=0) > _LAST_OF_DIORS_TRAINVAL
    return "dior-test" if is_test else name


def _lacks_for_recognition(params: Params) -> Iterator[str | None]:
    baseline, count, embed = params.baseline, params.count, params.embed
    if count.is_language_model and baseline.follows_rules:
        yield why_no_chat(f"{count.counter}:{count.model}")
    if baseline.uses_masks and not is_plugin(params.propose.backend):
        is_a_file = params.propose.backend == "sam2"
        yield (why_no_checkpoint if is_a_file else why_no_weights)(params.propose.model)
    maps_labels = params.instruction.setting != "open-vocabulary"
    if (baseline.uses_embeddings or maps_labels) and not is_plugin(embed.backend):
        if embed.checkpoint:
            yield why_no_checkpoint(embed.checkpoint, embed.model)
        else:
            yield why_no_weights(embed.model)
    if baseline.method in ("detector", "named-detector"):
        yield why_no_weights(baseline.model)
    if params.learns:
        yield why_no_weights(params.learn.model)


def _lacks_for_qa(params: Params) -> Iterator[str | None]:
    for candidate in params.answer.candidates:
        if (model := chat_model_of(candidate, params)) is None:
            yield from _lacks_for_recognition(params)
        else:
            yield why_no_chat(model)
    if params.judge.kind == "llm":
        yield why_no_chat(params.judge.model)
    elif params.judge.kind == "local":
        yield why_no_weights(params.judge.entailer)


def paid_calls(runs: Iterable[Run]) -> tuple[int, bool]:
    """Return how many calls the runs will pay for, and whether that is exact or else the most."""
    replies, at_most = DryCache(), 0
    for run in runs:
        params = run.params
        if run.is_qa:
            stages = sum(calls_paid_api(stage, params) for stage in ("qa-answer", "qa-judge"))
            at_most += stages and stages * len(params.answer.candidates) * _questions(params)
        elif calls_paid_api("count", params):
            # Runs that ask alike miss the same entries, and so are counted once.
            instruction = instruction_of(params, load_benchmark(data_folder(params) / BENCHMARK))
            engine = Engine(params, Backends(params), replies, quiet=True)
            engine.count(_plans(params), instruction, None)
        elif calls_paid_api("match", params):
            each = params.propose.max_masks or 1 if params.baseline.uses_masks else 1
            at_most += each * sum(len(plan.views_to_search) for plan in _plans(params))
    return len(replies.missed) + at_most, not at_most


def _plans(params: Params) -> list[Plan]:
    return plan_scenes(find_sources(data_folder(params) / IMAGES, scene_params(params)))


def _questions(params: Params) -> int:
    path = Path(params.qa.path or "")
    images = list_images(
        Origin(path, FIXED, max_images=params.qa.max_images), [], params.source.seed
    )
    return sum(len(row.vqa_pairs) for row in taken_records(path, {i.name: "" for i in images}))
