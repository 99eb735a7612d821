"""The stages of `dvc.yaml` up to `match`. Each runs one of the engine's steps, and stores it.

A stage reads `params.yaml`, `data/` and earlier results, and writes `results/<its name>/`. Only
`dvc.yaml` says in which order they run.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.files import replacing
from skytally.core.labels import label_key
from skytally.core.results import Mark, Result
from skytally.core.usage import total_tokens
from skytally.core.writing import Output
from skytally.datasets.benchmark import Benchmark, load_benchmark
from skytally.datasets.counts import GivenCounts
from skytally.datasets.proposals import write_proposals
from skytally.evaluation.mapping import given_links
from skytally.evaluation.scope import Scope
from skytally.models import backends
from skytally.outputs.folder import STAGE, result_output, write_outputs
from skytally.params import Params
from skytally.pipeline import layout
from skytally.pipeline.bookkeeping import (
    MODEL_STAGES,
    ViewFiles,
    fingerprints_of,
    model_stage,
    report_failures,
)
from skytally.recognition.baselines import check_baseline
from skytally.recognition.candidates import CANDIDATES, Candidates
from skytally.recognition.counting import Counted, Counting
from skytally.recognition.embedding import EMBEDDINGS
from skytally.recognition.engine import Engine
from skytally.recognition.instruction import Instruction
from skytally.recognition.planning import plan_scenes
from skytally.recognition.proposals import MASKS

_STORED_EMBEDDINGS = ViewFiles(layout.EMBEDDINGS, EMBEDDINGS)


@dataclass(frozen=True)
class Asked:
    instruction: Instruction
    counting: Counting


@dataclass(frozen=True)
class Sweep:
    """What the default method's `propose` depends on, besides the finder.

    If `dvc.yaml` listed the counts and these settings, they would make a grid's masks stale too.
    """

    settings: dict[str, Any]
    views_without_objects: list[str]


@dataclass(frozen=True)
class Shown:
    """The examples that lie in the project's own images."""

    marks: tuple[Mark, ...]


@dataclass(frozen=True)
class Statistics:
    totals: dict[str, int]
    objects_by_image: dict[str, int]
    counts: dict[str, int] = field(default_factory=dict)
    """By class."""


def check(params: Params) -> None:
    """The gate. No later stage starts unless it has written the image list and the labels."""
    from skytally.pipeline.data_gate import check_data  # Great Expectations is slow to import

    counts, finder = params.instruction.counts, params.instruction.finder
    # dvc.yaml can't depend on a file that a setting may or may not name, so it depends on these.
    digests = {
        "given-counts.sha256": _digests([counts] if counts else []),
        "finder.sha256": _digests([finder] if finder else []),
        "baseline-files.sha256": _digests(params.baseline.files),
    }
    zones = layout.given_zones(params)
    digests["zones.sha256"] = f"{digest(zones.as_record()) if zones else 'none'}\n"
    check_data(layout.data_folder(params), layout.RESULTS / "check", layout.DATA_DOCS, params.scene)
    digests["examples.sha256"] = _digests(_example_files(params))
    for name, lines in digests.items():
        (layout.RESULTS / "check" / name).write_text(lines, encoding="ascii")


def precision(params: Params) -> None:
    """Resolve `auto` once, into a file that every stage with a model depends on."""
    with replacing(layout.PRECISION) as partial:
        partial.write_text(f"{backends.Backends(params).precision}\n", encoding="ascii")


def count(params: Params) -> None:
    """Store the instruction, and each view's counts and raw reply or the labels to vote for."""
    with model_stage("count", params) as engine:
        asked = count_in(Path(), engine)
        causes = {name: counted.error for name, counted in asked.counting.images.items()}
        report_failures("count", causes)
        layout.write_record(layout.COUNTS, asked)


def learn(params: Params) -> None:
    """Store the finder. The other methods store none, so no instruction makes their masks stale."""
    with model_stage("learn", params) as engine:
        if not params.learns:
            return
        asked, plans = layout.read_record(layout.COUNTS, Asked), layout.planned_scenes(params)
        engine.finder = layout.given_finder(params)
        engine.learn(plans, asked.instruction, asked.counting, layout.given_examples(params))
        if engine.marks:
            layout.write_record(layout.MARKS, Shown(tuple(engine.marks)))
        if isinstance(engine.finder, str):
            raise InputError(f"learn failed on every view that it scouted: {engine.finder}")
        if engine.finder:
            with replacing(layout.FINDER) as partial:
                partial.write_bytes(engine.finder.to_bytes())
        views = (view for plan in plans for view in plan.views_to_search)
        empty = [view.id for view in views if not asked.counting.has_objects(view)]
        settings = params.model_dump(mode="json", include={"learn", "embed"})
        layout.write_record(layout.SWEEP, Sweep(settings, empty))


def propose(params: Params) -> None:
    """Store each view's masks, and for `evaluate` each image's, as a proposals file."""
    plans = layout.planned_scenes(params) if params.baseline.uses_masks else []
    output = Output(layout.PROPOSALS, "stage propose", [f"{layout.MASKS.name}/*"], overwrite=True)
    with model_stage("propose", params) as engine, output.staged() as staging:
        views, folder = engine.each_view(plans, "Proposing"), staging / layout.MASKS.name
        if params.learns:
            _read_finder(engine)
            empty = set(layout.read_record(layout.SWEEP, Sweep).views_without_objects)
            causes = ViewFiles(folder, CANDIDATES).write(
                views,
                lambda values: Candidates.none() if values.view.id in empty else values.candidates,
            )
        else:
            causes = ViewFiles(folder, MASKS).write(views, lambda values: values.proposals)
        report_failures("propose", causes)
        _read_masks(engine, folder)
        images = engine.propose(plans).images
        merged = {image.name: image.objects for image in images if image.objects is not None}
        write_proposals(merged, staging / layout.PROPOSALS.name)


def embed(params: Params) -> None:
    """Store the image-text model's embeddings: of the masks asked about, or of all a grid's."""
    plans = layout.planned_scenes(params) if params.baseline.uses_embeddings else []
    with model_stage("embed", params) as engine:
        _read_masks(engine, layout.MASKS)
        views = engine.each_view(plans, "Embedding")
        causes = _STORED_EMBEDDINGS.write(views, lambda values: values.proposal_embeddings)
        report_failures("embed", causes)


def match(params: Params) -> None:
    """Write the files of `detect` from stored values. The default method calls no model."""
    sources, asked = layout.checked_images(params), layout.read_record(layout.COUNTS, Asked)
    with model_stage("match", params) as engine:
        _read_masks(engine, layout.MASKS)
        engine.embeddings_from, engine.finder = _STORED_EMBEDDINGS.read, layout.learned_finder()
        if layout.MARKS.exists():
            engine.marks = layout.read_record(layout.MARKS, Shown).marks
        result = engine.detect(plan_scenes(sources), asked.instruction, asked.counting)
        causes = {
            image.name: image.error or next((t.error for t in image.tiles if t.error), None)
            for image in result.images
        }
        report_failures("match", causes, len(result.failures) < len(result.images))
        earlier = map(fingerprints_of, MODEL_STAGES[:-1])
        result = replace(result, fingerprints=_same_models(*earlier, result.fingerprints))
        # The folder is DVC's, which deletes it before the stage runs.
        zones = layout.given_zones(params)
        output = result_output(layout.OBJECTS.parent, STAGE, sources, bool(zones), overwrite=True)
        with output.staged() as staging:
            write_outputs(result, asked.instruction, sources, staging, output.folder, zones)
        layout.write_record(layout.STATISTICS, _statistics(result))


def count_in(root: Path, engine: Engine) -> Asked:
    """What `count` stores, for the project in `root`."""
    params = engine.params
    sources = layout.checked_images(params, root)
    benchmark = load_benchmark(layout.produced(root / layout.BENCHMARK))
    instruction = instruction_of(params, benchmark)
    scope = whole_scope(benchmark, instruction)
    # What later stages would refuse is refused here, before SAM2's hours are spent.
    check_baseline(params, instruction)
    if benchmark.classes:
        given_links(params.evaluate.mapping, "evaluate.mapping", scope)
    given = _given_counts(root, params, [source.name for source in sources])
    counting = engine.count(plan_scenes(sources), instruction, given)
    if given is not None and instruction.setting == "open-subclass":
        counting = _within_parent(counting, scope, instruction.text)
    return Asked(instruction, counting)


def _read_finder(engine: Engine) -> None:
    """A finder means nothing to other models, so they are refused before any view is swept."""
    engine.finder = layout.learned_finder()
    if engine.finder:
        segmenter, embedder = engine.models.segmenter, engine.models.embedder
        here = {"segmenter": segmenter.fingerprint, "embedder": embedder.fingerprint}
        _same_models(fingerprints_of("learn"), here)


def _same_models(*of_each_stage: Mapping[str, str]) -> dict[str, str]:
    """Join the stages' fingerprints, which must agree on each role."""
    used = sorted({pair for fingerprints in of_each_stage for pair in fingerprints.items()})
    if len(dict(used)) < len(used):
        raise InputError(
            "a model's weights are not those that the earlier stages used; "
            "name its revision in params.yaml, or run `dvc repro --force`"
        )
    return dict(used)


def _read_masks(engine: Engine, folder: Path) -> None:
    if engine.params.learns:
        engine.candidates_from = ViewFiles(folder, CANDIDATES).read
    else:
        engine.masks_from = ViewFiles(folder, MASKS).read


def instruction_of(params: Params, benchmark: Benchmark) -> Instruction:
    asked = params.instruction
    classes = asked.classes or benchmark.classes
    if asked.setting == "open-vocabulary" and not classes:
        raise InputError(
            f"{layout.PARAMS}: the data names no classes; list some in instruction.classes, "
            "or set instruction.setting to open-ended"
        )
    instruction = Instruction.of(
        classes=classes if asked.setting == "open-vocabulary" else None,
        subclass=asked.text if asked.setting == "open-subclass" else None,
        everything=asked.setting == "open-ended",
        text=asked.text if asked.setting == "free-text" else None,
        rules=asked.rules,
    )
    instruction = replace(instruction, spellings=_other_spellings(benchmark, instruction))
    if asked.benchmark_rules and _a_model_reads_rules(params):
        return replace(instruction, rules=(*benchmark.rules_for(asked.setting), *instruction.rules))
    return instruction


def whole_scope(benchmark: Benchmark, instruction: Instruction) -> Scope:
    classes = benchmark.classes
    return Scope(
        setting=instruction.setting,
        benchmark=benchmark,
        known=classes,
        scored=classes,
        strict=False,
    )


def _other_spellings(benchmark: Benchmark, instruction: Instruction) -> dict[str, str]:
    """For `Instruction.spellings`: the benchmark's names for each class that is asked for."""
    scope = whole_scope(benchmark, instruction)
    spellings = {
        label_key(spelling): label
        for label in instruction.categories
        if (name := scope.class_of(label))
        for spelling in (name, *benchmark.spellings.get(name, ()))
    }
    return spellings | {label_key(label): label for label in instruction.categories}


def _a_model_reads_rules(params: Params) -> bool:
    counts_are_given = params.baseline.uses_counts and params.instruction.counts is not None
    return params.baseline.follows_rules and params.count.is_language_model and not counts_are_given


def _given_counts(root: Path, params: Params, names: list[str]) -> GivenCounts | None:
    if (path := params.instruction.counts) is None:
        return None
    labels = layout.data_folder(params) / "labels.json"
    are_labels = Path(os.path.abspath(path)) == labels.absolute()
    return GivenCounts(root / (layout.LABELS if are_labels else path), names)


def _within_parent(counting: Counting, scope: Scope, parent: str) -> Counting:
    """True counts cover all classes, of which those under other parents were not asked for."""
    unasked = set(scope.known) - set(scope.subclasses_of(parent) or scope.known)

    def narrowed(counted: Counted) -> Counted:
        if counted.counts is None:
            return counted
        kept = {k: n for k, n in counted.counts.items() if scope.class_of(k) not in unasked}
        return replace(counted, counts=kept)

    return replace(counting, images={k: narrowed(c) for k, c in counting.images.items()})


def _example_files(params: Params) -> list[str]:
    if (file := layout.given_examples(params)) is None:
        return []
    return [str(file.path), *sorted({example.source.place for example in file.examples})]


def _digests(paths: Sequence[str]) -> str:
    # DVC warns of an empty file.
    return (
        "".join(f"{layout.content_digest(layout.tracked_input(path))}\n" for path in paths)
        or "none\n"
    )


def _statistics(result: Result) -> Statistics:
    found = {image.name: len(image.objects) for image in result.images if image.objects is not None}
    totals = {
        "images": len(result.images),
        "images_failed": len(result.failures),
        "objects_assigned": sum(found.values()),
    }
    # A figure that does not apply is left out, where zero would be a claim.
    if any(image.tiles for image in result.images):
        totals["tiles_failed"] = sum(len(image.gaps) for image in result.images)
    if expected := [image.expected for image in result.images if image.expected is not None]:
        totals["objects_asked"] = sum(sum(counts.values()) for counts in expected)
    totals |= {f"{side}_tokens": count for side, count in total_tokens(result.images).items()}
    return Statistics(totals, found, result.totals)
