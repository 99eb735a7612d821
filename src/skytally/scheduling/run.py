"""One run of a flow: its steps, and what has come of them so far."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from skytally.errors import InputError
from skytally.models.allowance import TOKEN_BUDGET
from skytally.params import Params
from skytally.scheduling.baseline import hold_to_baseline
from skytally.scheduling.keeping import keep
from skytally.scheduling.running import Outcome, run_stage
from skytally.scheduling.sync import sync
from skytally.scheduling.workspace import Stage, Workspace
from skytally.stages.provenance import FLOW_TAGS
from skytally.tracking.lookup import LoggedRun, run_with_id, runs_tagged
from skytally.tracking.store import send_all
from skytally.usage import TOKENS

if TYPE_CHECKING:
    from distributed import Client

    from skytally.scheduling.dry_run import Forecast

_RUN_TAG = "prefect.flow_run_id"

logger = logging.getLogger(__name__)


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
        self.workspace.furnish(self.params)
        sync(source, self.workspace.root, self.params)
        self.workspace.record_data()
        self.outcomes = {stage: Outcome() for stage in self.workspace.stages_up_to(self.target)}

    def is_due(self, stage: Stage) -> bool:
        if not (due := self.workspace.is_stale(stage.name)):
            self.outcomes[stage].state = "unchanged"
            logger.info("Nothing that %s depends on has changed.", stage.name)
        return due

    def spread(self, stage: Stage, client: "Client") -> None:
        from skytally.scheduling.jobs import jobs_of
        from skytally.scheduling.spreading import spread

        with self._working_on(stage) as outcome:
            jobs = jobs_of(stage.name, self.workspace.root, self.params)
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
            run_stage(self.workspace, stage.name, variables, outcome, force)
        if stage.name == self.target:
            self.workspace.logged_by.write_text(self.id, encoding="ascii")

    def foresee(self) -> None:
        from skytally.scheduling.dry_run import forecast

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
        for one in self.logged:
            logger.info("%s: %s", one.name, one.url)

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
