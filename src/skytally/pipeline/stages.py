"""The recognition stages of `dvc.yaml`. Only that file says in which order they run."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skytally.cache.finite import NotFiniteError
from skytally.core.errors import InputError
from skytally.core.files import prepare_folder, read_json, replacing
from skytally.core.instances import Instances
from skytally.core.labels import label_key
from skytally.core.picture import Picture
from skytally.core.progress import OnProgress
from skytally.core.results import Result
from skytally.core.usage import total_tokens
from skytally.datasets.benchmark import Benchmark, load_benchmark
from skytally.datasets.counts import GivenCounts
from skytally.datasets.proposals import GivenProposals, write_proposals
from skytally.evaluation.api import evaluate
from skytally.evaluation.mapping import UNKNOWN, given_links, link_labels
from skytally.evaluation.scope import Scope
from skytally.imagery.sources import Source
from skytally.models.protocols import Vectors
from skytally.outputs.folder import result_output, write_outputs
from skytally.params import Params
from skytally.pipeline import layout
from skytally.pipeline.bookkeeping import model_stage, models_of, report_failures
from skytally.pipeline.data_gate import check_data
from skytally.pipeline.layout import (
    DATA,
    DATA_DOCS,
    RESULTS,
    content_digest,
    given_examples,
    tracked_input,
)
from skytally.recognition.baselines import baseline_finder, check_baseline
from skytally.recognition.counting import Counted, Counting
from skytally.recognition.examples import check_use, embed_examples
from skytally.recognition.instruction import Instruction
from skytally.recognition.matching import Matcher
from skytally.recognition.regions import Regions

logger = logging.getLogger(__name__)


def check_stage(params: Params) -> None:
    counts = params.instruction.counts
    # dvc.yaml can't depend on a file that a setting may or may not name, so it depends on these.
    digests = {
        "given-counts.sha256": _digests([counts] if counts else []),
        "baseline-files.sha256": _digests(params.baseline.files),
    }
    check_data(DATA, RESULTS / "check", DATA_DOCS, params.scene)
    digests["examples.sha256"] = _digests(_example_files(params))
    for name, lines in digests.items():
        (RESULTS / "check" / name).write_text(lines, encoding="ascii")


def _example_files(params: Params) -> list[str]:
    if (file := given_examples(params)) is None:
        return []
    return [str(file.path), *sorted({one.source.place for one in file.examples})]


def _digests(paths: Sequence[str]) -> str:
    # DVC warns of an empty file.
    return "".join(f"{content_digest(tracked_input(path))}\n" for path in paths) or "none\n"


@dataclass(frozen=True)
class Asked:
    instruction: Instruction
    counting: Counting


def count_stage(params: Params) -> None:
    sources = layout.checked_images(params)
    benchmark = load_benchmark(layout.produced(layout.BENCHMARK))
    instruction = instruction_of(params, benchmark)
    scope = whole_scope(benchmark, instruction)
    # What later stages would refuse is refused here, before SAM2's hours are spent.
    check_baseline(params, instruction)
    if benchmark.classes:
        given_links(params.evaluate.mapping, "evaluate.mapping", scope)
    given = _given_counts(params.instruction.counts, [source.name for source in sources])
    with model_stage("count", params) as (pipeline, _):
        counting = pipeline.count(sources, instruction, given)
        if given is not None and instruction.setting == "open-subclass":
            counting = _within_parent(counting, scope, instruction.text)
        failed = {name: one.error for name, one in counting.images.items() if one.error}
        report_failures("count", failed, len(sources))
        layout.write_record(layout.COUNTS, Asked(instruction, counting))
        layout.COUNTS.with_name("done").write_text("done\n", encoding="ascii")  # see dvc.yaml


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
    instruction = replace(instruction, spellings=other_spellings(benchmark, instruction))
    if asked.benchmark_rules and _a_model_reads_rules(params):
        return replace(instruction, rules=(*benchmark.rules_for(asked.setting), *instruction.rules))
    return instruction


def _a_model_reads_rules(params: Params) -> bool:
    counts_are_given = params.baseline.uses_counts and params.instruction.counts is not None
    return params.baseline.follows_rules and params.count.counter != "vote" and not counts_are_given


def _given_counts(path: str | None, names: list[str]) -> GivenCounts | None:
    if path is None:
        return None
    are_labels = Path(os.path.abspath(path)) == (layout.DATA / "labels.json").absolute()
    return GivenCounts(layout.LABELS if are_labels else path, names)


def _within_parent(counting: Counting, scope: Scope, parent: str) -> Counting:
    """True counts cover all classes, of which those under other parents were not asked for."""
    unasked = set(scope.known) - set(scope.kinds_of(parent) or scope.known)

    def narrowed(one: Counted) -> Counted:
        if one.counts is None:
            return one
        kept = {k: n for k, n in one.counts.items() if scope.class_of(k) not in unasked}
        return replace(one, counts=kept)

    return replace(counting, images={k: narrowed(one) for k, one in counting.images.items()})


def whole_scope(benchmark: Benchmark, instruction: Instruction) -> Scope:
    classes = benchmark.classes
    return Scope(
        setting=instruction.setting,
        benchmark=benchmark,
        known=classes,
        scored=classes,
        strict=False,
    )


def other_spellings(benchmark: Benchmark, instruction: Instruction) -> dict[str, str]:
    """For `Instruction.spellings`: the benchmark's names for each class that is asked for."""
    scope = whole_scope(benchmark, instruction)
    spellings = {
        label_key(spelling): label
        for label in instruction.categories
        if (name := scope.class_of(label))
        for spelling in (name, *benchmark.spellings.get(name, ()))
    }
    return spellings | {label_key(label): label for label in instruction.categories}


def propose_stage(params: Params) -> None:
    sources = layout.whole_images(params) if params.baseline.uses_masks else []
    with model_stage("propose", params) as (pipeline, _):
        result = pipeline.propose(sources)
        if failed := {image.name: image.error for image in result.images if image.error}:
            report_failures("propose", failed, len(sources))
        masks = {image.name: image.objects for image in result.images if image.objects is not None}
        write_proposals(masks, layout.PROPOSALS)


def embed_stage(params: Params) -> None:
    sources = layout.whole_images(params) if params.baseline.uses_crops else []
    proposals = GivenProposals(layout.produced(layout.PROPOSALS), [one.name for one in sources])
    with model_stage("embed", params) as (pipeline, _):
        regions = Regions(params, pipeline.models, pipeline.cache)
        for source, progress in pipeline.each(sources, "Embedding"):
            picture = source.read()
            if proposals.index.find(source.name) is None:  # `propose` failed on it
                continue
            if masks := proposals.of(source.name, picture.size_wh):
                try:
                    crops = regions.crops(source, picture, masks, progress.part(0, 1))
                except NotFiniteError:  # `match` reads these, and fails the image
                    crops = np.full((len(masks), 1), np.nan, np.float32)
                with replacing(_file_of(source)) as partial, partial.open("wb") as file:
                    np.save(file, crops, allow_pickle=False)
            logger.info("%s: %d crops", source.name, len(masks))


class StoredRegions(Regions):
    """Reads what this stage wrote, so that matching needs neither image model nor cache."""

    def crops(
        self, source: Source, picture: Picture, masks: Instances, on_progress: OnProgress
    ) -> Vectors:
        vectors: Vectors = np.load(layout.produced(_file_of(source)), allow_pickle=False)
        return vectors


def _file_of(source: Source) -> Path:
    return layout.CROPS / f"{source.name}.npy"


@dataclass(frozen=True)
class Statistics:
    totals: dict[str, int]
    objects_by_image: dict[str, int]


def match_stage(params: Params) -> None:
    sources, asked = layout.checked_images(params), layout.read_record(layout.COUNTS, Asked)
    proposals = GivenProposals(layout.produced(layout.PROPOSALS), [one.name for one in sources])
    earlier = [models_of(stage) for stage in ("count", "propose", "embed")]
    # Labels are embedded in the precision of the crops, also on another kind of processor.
    if resolved := [used.precision for used in earlier if used.precision]:
        params = params.model_copy(update={"precision": resolved[-1]})

    with model_stage("match", params) as (pipeline, times):
        models, cache = pipeline.models, pipeline.cache
        if shown := layout.given_examples(params):
            check_use(shown, asked.instruction, asked.counting)
        examples = embed_examples(shown, params, models, cache) if shown else None
        matcher = Matcher(asked.counting.candidates, params, models, cache, examples)
        finder = baseline_finder(params, asked.instruction, sources, models, cache) or matcher
        regions = StoredRegions(params, models, cache, proposals)
        result = pipeline.detect(sources, asked.instruction, asked.counting, finder, regions)
        times.solver_seconds = matcher.solver_seconds
        counted = [name for name, one in asked.counting.images.items() if one.error is None]
        failed = {image.name: image.error for image in result.images if image.error}
        report_failures("match", {k: failed[k] for k in counted if k in failed}, len(counted))
        if torn := [image.name for image in result.images if image.gaps and not image.error]:
            logger.warning(
                "match failed on some tiles of %d images, such as %s, whose counts are partial; "
                "to retry them, run `dvc repro --force --single-item match` and then `dvc repro`",
                *(len(torn), torn[0]),
            )

        fingerprints = {role: one for used in earlier for role, one in used.fingerprints.items()}
        if any(result.fingerprints.get(role, one) != one for role, one in fingerprints.items()):
            raise InputError(
                "a model's weights are not those that the earlier stages used; "
                "name its revision in params.yaml, or run `dvc repro --force`"
            )
        fingerprints |= result.fingerprints
        result = replace(result, fingerprints=dict(sorted(fingerprints.items())))
        # The folder is DVC's, which deletes it before the stage runs.
        output = result_output(layout.OBJECTS.parent, "stage match", sources, overwrite=True)
        with output.staged() as staging:
            write_outputs(result, asked.instruction, sources, staging, output.folder)
        layout.write_record(layout.STATISTICS, _statistics(result))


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
    return Statistics(totals, found)


# DVC expects its metrics and plots whether or not there was anything to score.
_UNSCORED = {
    "metrics.json": "{}\n",
    "errors.csv": "error,count\n",
    "thresholds.csv": "threshold,box_f1\n",
}


def evaluate_stage(params: Params) -> None:
    out = layout.METRICS.parent
    benchmark = load_benchmark(layout.produced(layout.BENCHMARK))
    asked = layout.read_record(layout.COUNTS, Asked).instruction
    labelled = _classes_with_objects()
    classes = _classes_asked(asked, benchmark, params) if labelled else []
    if not labelled.intersection(classes):
        logger.info("There are no labels for what was asked, so nothing is scored.")
        prepare_folder(out)
        for name, content in _UNSCORED.items():
            (out / name).write_text(content, encoding="ascii")
        return
    has_proposals = len(layout.whole_images(params)) == len(layout.checked_images(params))
    evaluate(
        layout.LABELS,
        predictions=layout.produced(layout.OBJECTS),
        proposals=layout.PROPOSALS if params.baseline.uses_masks and has_proposals else None,
        benchmark=layout.BENCHMARK,
        classes=classes,
        skip_unlabelled=True,
        images=layout.DATA / "images",
        params=params,
        out=out,
        overwrite=True,  # the folder is DVC's
    )
    logger.info("Scores are in %s", out)


def _classes_with_objects() -> set[str]:
    labels = read_json(layout.produced(layout.LABELS))
    used = {one["category_id"] for one in labels["annotations"] if not one.get("iscrowd")}
    return {category["name"] for category in labels["categories"] if category["id"] in used}


def _classes_asked(asked: Instruction, benchmark: Benchmark, params: Params) -> list[str]:
    scope = whole_scope(benchmark, asked)
    if asked.setting == "open-subclass":
        return scope.kinds_of(asked.text)
    if not asked.categories:
        return list(scope.known)
    given = given_links(params.evaluate.mapping, "evaluate.mapping", scope)
    links = link_labels(asked.categories, scope, given, nearest=lambda *_: UNKNOWN)
    if unknown := [label for label, link in links.items() if link == UNKNOWN]:
        logger.warning(
            "the benchmark has no class %s, so that is not scored; if it means one, "
            "say so in evaluate.mapping",
            ", ".join(map(repr, unknown)),
        )
    return [*dict.fromkeys(link.name for link in links.values() if link.name)]
