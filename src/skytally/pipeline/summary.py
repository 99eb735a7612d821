"""A run on one page, in Markdown."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from skytally.cache.upkeep import FEATURES
from skytally.core.usage import TOKENS
from skytally.pipeline.flow_run import FlowRun
from skytally.pipeline.jobs import calls_paid_api
from skytally.pipeline.layout import NIGHT
from skytally.pipeline.stage_process import Outcome
from skytally.pipeline.watch.night import Night
from skytally.pipeline.watch.report import PLOT, lines_of
from skytally.pipeline.watch.series import Point
from skytally.recognition.finder import FINDERS
from skytally.recognition.proposals import MASKS

_HEADLINES = (
    *("match.images", "match.images_failed", "match.tiles_failed", "match.objects_assigned"),
    *("count_f1", "box_f1", "mask_f1"),
    *("generated", "kept", "removed"),
    *("questions", "accuracy_average", "accuracy_average_coverage", "meteor"),
)
_DATES_SHOWN, _FILES_SHOWN = 31, 20
_OF_A_GATE = {"done": "gate passed", "unchanged": "gate passed earlier", "failed": "gate failed"}


def summary(run: FlowRun, error: str | None) -> str:
    return "\n\n".join(_parts(run, error)) + "\n"


def _parts(run: FlowRun, error: str | None) -> Iterator[str]:
    if error is not None:
        yield f"**Failed.** {_text(error)}"
    if run.night and (plot := run.workspace.root / NIGHT / PLOT).exists():
        yield from _night(run.night, plot)
    if run.set_aside:
        yield f"### Set aside: {len(run.set_aside)}"
        yield "\n".join(f"- {_text(line)}" for line in run.set_aside[-_FILES_SHOWN:])
    for logged in run.logged:
        yield f"### {_text(logged.name)}\n\n[Open this run in MLflow]({logged.url})"
        if shown := [name for name in _HEADLINES if name in logged.metrics]:
            yield _table(("Figure", "Value"), ((x, f"{logged.metrics[x]:g}") for x in shown))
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
    if run.kept_as:
        yield f"To fetch its data and results: `skytally restore {run.id} --to DIR`"
    yield f"Workspace: {_text(str(run.workspace.root))}"


def _night(night: Night, plot: Path) -> Iterator[str]:
    yield from (f"**Alert.** {_text(alert.text)}" for alert in night.alerts)
    yield from (f"No alert: {_text(line)}" for line in night.unchecked)
    new = night.batch.new
    yield f"### Counts by date\n\nNew images: {len(new)}. The counts are not audited."
    yield f"![Counts by date](data:image/png;base64,{base64.b64encode(plot.read_bytes()).decode()})"
    lines, points = lines_of(night), {(p.date, p.label, p.zone): p for p in night.points}
    dates = sorted({date for date, _, _ in points}, reverse=True)[:_DATES_SHOWN]
    yield _table(
        ("Date", *(_text(f"{label} in {zone}" if zone else label) for label, zone in lines)),
        ((date, *(_cell(points.get((date, *line))) for line in lines)) for date in dates),
    )
    if unlike := [image for image in new if image.unlike]:
        yield f"### Unlike what the finder learned from: {len(unlike)}"
        said = (f"{night.mirror.place_of(i.file)}: {', '.join(i.unlike)}" for i in unlike)
        yield "\n".join(f"- {_text(line)}" for line in islice(said, _FILES_SHOWN))


def _cell(point: Point | None) -> str:
    if point is None or point.count is None:
        return "failed" if point else "not searched"
    notes = ["partial"] * (point.status == "partial") + ["unlike"] * bool(point.unlike)
    return f"{point.count} ({', '.join(notes)})" if notes else str(point.count)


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
