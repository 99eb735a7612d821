"""One run of a flow: its steps, and what has come of them so far."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from skytally.core.errors import InputError, SkyTallyError
from skytally.core.usage import TOKENS
from skytally.integrations.tracking import LoggedRun, run_with_id, runs_tagged, send_all
from skytally.models.chat.allowance import TOKEN_BUDGET
from skytally.params import Params
from skytally.pipeline.kept_runs import keep
from skytally.pipeline.provenance import FLOW_TAGS
from skytally.pipeline.stage_process import Outcome, reproduce
from skytally.pipeline.sync import sync
from skytally.pipeline.workspace import Stage, Workspace

if TYPE_CHECKING:
    from distributed import Client

    from skytally.pipeline.dry_run import Forecast

logger = logging.getLogger(__name__)

_RUN_TAG = "prefect.flow_run_id"


@dataclass(kw_only=True)
class FlowRun:
    flow: str
    id: str
    url: str | None
    target: str
    """The stage that logs to MLflow, and needs all the others."""
    workspace: Workspace
    params: Params
    token_budget: int | None = None

    outcomes: dict[Stage, Outcome] = field(default_factory=dict)
    forecasts: dict[str, "Forecast"] = field(default_factory=dict)
    kept_at: str | None = None
    logged: list[LoggedRun] = field(default_factory=list)
    against_baseline: str | None = None

    @property
    def usage(self) -> Counter[str]:
        return sum((outcome.usage for outcome in self.outcomes.values()), Counter())

    def prepare(self, source: str) -> None:
        self.workspace.set_up(self.params)
        sync(source, self.workspace.root, self.params)
        self.workspace.record_data()
        self.outcomes = {stage: Outcome() for stage in self.workspace.stages_up_to(self.target)}

    def is_due(self, stage: Stage) -> bool:
        if not (due := self.workspace.is_stale(stage.name)):
            self.outcomes[stage].state = "unchanged"
            logger.info("Nothing that %s depends on has changed.", stage.name)
        return due

    def spread(self, stage: Stage, client: "Client") -> None:
        from skytally.pipeline.cluster import spread
        from skytally.pipeline.jobs import jobs_of

        with self._working_on(stage) as outcome:
            jobs = jobs_of(stage.name, self.workspace.root, self.params, paid=False)
            spread(client, jobs, self.params, outcome.usage)

    def run(self, stage: Stage, force: bool = False) -> None:
        tags = {"prefect.flow": self.flow, _RUN_TAG: self.id}
        if self.url:
            note = f"Made by [a run of the Prefect flow {self.flow}]({self.url})."
            tags |= {"prefect.flow_run_url": self.url, "mlflow.note.content": note}
        variables = {FLOW_TAGS: json.dumps(tags)}
        if self.token_budget is not None:
            variables[TOKEN_BUDGET] = str(max(0, self.token_budget - self.usage[TOKENS]))
        with self._working_on(stage) as outcome:
            reproduce(self.workspace, stage.name, variables, outcome, force)
        if stage.name == self.target:
            self.workspace.logged_by.write_text(self.id, encoding="ascii")

    def forecast_calls(self) -> None:
        from skytally.pipeline.dry_run import forecast

        names = [stage.name for stage in self.outcomes]
        self.forecasts = forecast(names, self.workspace.root, self.params)
        for stage, (calls, exact) in self.forecasts.items():
            logger.info("%s would make %s%d model calls.", stage, "" if exact else "about ", calls)

    def keep(self) -> None:
        self.kept_at = keep(self.workspace, self.flow, self.id)
        logger.info("Kept in %s", self.kept_at)

    def find_in_mlflow(self) -> None:
        """If nothing has changed, the results are those of the run that last logged them."""
        if not self._look_up():
            self.run(next(reversed(self.outcomes)), force=True)
            if not self._look_up():
                raise InputError("MLflow took the run but does not show it; check its experiment")
        for run in self.logged:
            logger.info("%s: %s", run.name, run.url)

    def hold_to(self, baseline: str, margins: Mapping[str, float]) -> None:
        chosen = run_with_id(self.workspace.runs, baseline)
        self.against_baseline = hold_to_baseline(self.logged, chosen, margins)
        logger.info("%s", self.against_baseline)

    def _look_up(self) -> bool:
        send_all(self.workspace.runs)
        if self.workspace.logged_by.exists():
            last = self.workspace.logged_by.read_text(encoding="ascii")
            self.logged = runs_tagged(self.workspace.runs, _RUN_TAG, last)
        return bool(self.logged)

    @contextmanager
    def _working_on(self, stage: Stage) -> Iterator[Outcome]:
        outcome, start = self.outcomes[stage], time.perf_counter()
        outcome.state = "failed"
        try:
            yield outcome
        finally:
            outcome.seconds += time.perf_counter() - start
        outcome.state = "done"


class RegressionError(SkyTallyError):
    """A metric fell by more than its margin."""


def hold_to_baseline(
    runs: Sequence[LoggedRun], baseline: LoggedRun, margins: Mapping[str, float]
) -> str:
    """Raise if a metric of the baseline's candidate fell past its margin. Return a summary."""
    if (run := next((run for run in runs if run.model == baseline.model), None)) is None:
        raise InputError(
            f"the baseline {baseline.name!r} is of another flow or candidate; choose another"
        )
    if run.averaged != baseline.averaged and "accuracy_average" in margins:
        raise InputError(
            f"this run's average is of {run.averaged}, and the baseline's of {baseline.averaged}; "
            "choose another baseline, or name single types in `margins`"
        )
    changes = {}
    for metric in margins:
        for which, logged in (("the baseline", baseline), ("this run", run)):
            if metric not in logged.metrics:
                raise InputError(
                    f"{which} has no metric {metric!r:.60}; name in `margins` only metrics that "
                    "both have in MLflow, and remember that scores need labels"
                )
        before, after = baseline.metrics[metric], run.metrics[metric]
        changes[metric] = f"{metric} went from {before:g} to {after:g}"
    # Rounded, since 53.6 - 52.6 is a little over 1 in binary.
    fallen = [
        f"{changes[metric]}, past its margin of {margin:g}"
        for metric, margin in margins.items()
        if round(baseline.metrics[metric] - run.metrics[metric], 9) > margin
    ]
    if fallen:
        raise RegressionError(f"worse than the baseline {baseline.name!r}: {'; '.join(fallen)}")
    return f"Within the margins of {baseline.name!r}: {'; '.join(changes.values())}"
