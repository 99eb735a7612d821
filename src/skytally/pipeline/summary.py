"""A run on one page, in Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from skytally.cache.upkeep import FEATURES
from skytally.core.usage import TOKENS
from skytally.pipeline.flow_run import FlowRun
from skytally.pipeline.jobs import calls_paid_api
from skytally.pipeline.stage_process import Outcome
from skytally.recognition.finder import FINDERS
from skytally.recognition.proposals import MASKS

_HEADLINES = (
    *("match.images", "match.images_failed", "match.tiles_failed", "match.objects_assigned"),
    *("count_f1", "box_f1", "mask_f1"),
    *("generated", "kept", "removed"),
    *("questions", "accuracy_average", "accuracy_average_coverage", "meteor"),
)
_OF_A_GATE = {"done": "gate passed", "unchanged": "gate passed earlier", "failed": "gate failed"}


def summary(run: FlowRun, error: str | None) -> str:
    return "\n\n".join(_parts(run, error)) + "\n"


def _parts(run: FlowRun, error: str | None) -> Iterator[str]:
    if error is not None:
        yield f"**Failed.** {_text(error)}"
    for logged in run.logged:
        yield f"### {_text(logged.name)}\n\n[Open this run in MLflow]({logged.url})"
        shown = [name for name in _HEADLINES if name in logged.metrics]
        yield _table(("Figure", "Value"), ((name, f"{logged.metrics[name]:g}") for name in shown))
    if run.against_baseline:
        yield _text(run.against_baseline)
    if run.forecasts:
        yield "### A real run would make these model calls"
        yield _table(
            ("Stage", "Calls", "To a paid API"),
            (
                (stage, calls if exact else f"about {calls}", _paid(stage, run))
                for stage, (calls, exact) in run.forecasts.items()
            ),
        )
    if run.outcomes:
        yield "### Stages"
        yield _table(
            ("Stage", "Result", "Seconds", "Model calls", "Tokens", "Views encoded"),
            (_row(stage.name, stage.is_gate, outcome) for stage, outcome in run.outcomes.items()),
        )
    for stage, outcome in run.outcomes.items():
        yield from (f"Warning of {stage.name}: {_text(line)}" for line in outcome.warnings)
    if run.kept_at:
        yield f"To fetch its data and results: `skytally restore {run.id} --to DIR`"
    yield f"Workspace: {_text(str(run.workspace.root))}"


def _paid(stage: str, run: FlowRun) -> str:
    return "yes" if calls_paid_api(stage, run.params) else "no"


def _row(name: str, is_gate: bool, outcome: Outcome) -> tuple[object, ...]:
    state = _OF_A_GATE.get(outcome.state, outcome.state) if is_gate else outcome.state
    usage = outcome.usage
    # Each entry that the item cache gained is a model call, but a finder is only made of them.
    calls = usage.total() - usage[TOKENS] - usage[FINDERS.folder]
    encoded = usage[FEATURES] + usage[MASKS.folder]
    return name, state, f"{outcome.seconds:.1f}", calls, usage[TOKENS], encoded


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _text(text: str) -> str:
    """File names, labels and models' words are in messages, and must not turn into markup."""
    marks = r"[\\`*\[\]<>&|~#]|(?<!\w)_|_(?!\w)"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))
