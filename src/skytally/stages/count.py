"""The instruction, and each image's counts or the labels to vote for."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from skytally.datasets.benchmark import Benchmark, load_benchmark
from skytally.datasets.counts import GivenCounts
from skytally.errors import InputError
from skytally.evaluation.baselines import check_baseline
from skytally.evaluation.mapping import given_links
from skytally.evaluation.scope import Scope
from skytally.params import Params
from skytally.recognition.counting import Counted, Counting
from skytally.recognition.instruction import Instruction
from skytally.stages import layout
from skytally.stages.bookkeeping import model_stage, report_failures
from skytally.stages.scope import other_spellings, whole_scope


@dataclass(frozen=True)
class Asked:
    instruction: Instruction
    counting: Counting


def run(params: Params) -> None:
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
