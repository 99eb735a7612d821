"""One run of a flow: its steps, and what has come of them so far."""

import json
import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.files import prepare_folder
from skytally.core.usage import TOKENS
from skytally.datasets.data_folder import LABELS
from skytally.integrations.tracking import LoggedRun, Outbox, read_run, runs_tagged, send_all
from skytally.models.chat.allowance import TOKEN_BUDGET
from skytally.params import Params
from skytally.pipeline.kept_runs import keep
from skytally.pipeline.layout import NIGHT
from skytally.pipeline.provenance import FLOW_TAGS, NAME_START
from skytally.pipeline.regression import hold_to_baseline
from skytally.pipeline.stage_process import Outcome, reproduce
from skytally.pipeline.sync import Mirror
from skytally.pipeline.watch.inspection import today
from skytally.pipeline.watch.intake import set_unreadable_aside
from skytally.pipeline.watch.night import Night
from skytally.pipeline.watch.report import dates_of, write_night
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
    source: str
    token_budget: int | None = None
    watches: bool = False
    """Whether it counts only what is new, and keeps a series."""
    finder: Path | None = None
    relearn: bool = False

    mirror: Mirror = field(init=False)
    night: Night | None = None
    set_aside: list[str] = field(default_factory=list)
    """For each image that is not counted, its place and why."""
    locks: ExitStack = field(default_factory=ExitStack)
    outcomes: dict[Stage, Outcome] = field(default_factory=dict)
    forecasts: dict[str, "Forecast"] = field(default_factory=dict)
    kept_as: str | None = None
    logged: list[LoggedRun] = field(default_factory=list)
    against_baseline: str | None = None

    @property
    def usage(self) -> Counter[str]:
        return sum((outcome.usage for outcome in self.outcomes.values()), Counter())

    @property
    def source_name(self) -> str:
        if "://" in self.source:
            return self.mirror.shown[-80:]
        source, project = Path(self.source), self.workspace.project
        is_its_own = source.is_relative_to(project)  # where `data` alone would say nothing
        return str(source.relative_to(project.parent)) if is_its_own else source.name

    def prepare(self) -> None:
        """Fill the workspace. `outcomes` stays empty if there is nothing for the stages to do."""
        workspace = self.workspace
        self.mirror = Mirror(self.source, workspace.root, self.params, workspace.project)
        shutil.rmtree(workspace.root / NIGHT, ignore_errors=True)
        # The source is the data set.
        params = self.params.model_copy(update={"dataset": None})
        if self.watches:
            self.night = self._begin_night(params)
            params = self.night.params
            if not self.night.batch.images:
                return
        elif LABELS in self.mirror.files or params.qa.path:
            self.mirror.sync()
        elif params.describes:
            self.set_aside = set_unreadable_aside(self.mirror, params.scene)
        else:
            logger.warning("There are no labels and no describe.model, so there is nothing to ask.")
            return
        workspace.set_up(params)
        workspace.record_data()
        self.params = params
        self.outcomes = {stage: Outcome() for stage in workspace.stages_up_to(self.target)}

    def _begin_night(self, params: Params) -> Night:
        # The series outlives a move of the project, and a new password.
        place = self.mirror.shown.removeprefix(f"{self.workspace.project}/")
        prepare_folder(folder := self.workspace.runs / "watch" / digest(place)[:16])
        self.locks.close()  # of an earlier try
        # Two runs at once would each lose the other's night.
        self.locks.enter_context(FileLock(folder / ".lock", thread_local=False))
        try:
            return Night(self.mirror, params, folder, self.finder, self.relearn)
        except InputError as error:
            raise type(error)(self.mirror.located(str(error))) from error

    def tally(self) -> None:
        """Add the night to its series, for the run in MLflow and the summary."""
        night = self._night
        night.tally()
        failed = [image for image in night.ledger.images if image.counts is None]
        self.set_aside = [f"{self.mirror.place_of(image.file)}: {image.error}" for image in failed]
        write_night(night, f"{self._name}: nothing counted", self.workspace.root / NIGHT)

    @property
    def _night(self) -> Night:
        assert self.night is not None
        return self.night

    @property
    def _name(self) -> str:
        dates = dates_of(self.night) if self.night else None
        taken = f", imagery of {dates}" if dates and dates != str(today()) else ""
        return f"{self.source_name} {today()}{taken}"

    @property
    def _tags(self) -> dict[str, str]:
        tags = {"prefect.flow": self.flow, _RUN_TAG: self.id, "source": self.mirror.shown}
        if self.url:
            note = f"Made by [a run of the Prefect flow {self.flow}]({self.url})."
            tags |= {"prefect.flow_run_url": self.url, "mlflow.note.content": note}
        return tags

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
        variables = {FLOW_TAGS: json.dumps(self._tags), NAME_START: self._name}
        if self.token_budget is not None:
            variables[TOKEN_BUDGET] = str(max(0, self.token_budget - self.usage[TOKENS]))
        with self._working_on(stage) as outcome:
            reproduce(self.workspace, stage.name, variables, outcome, force, self.mirror.located)
        if stage.name == self.target:
            self.workspace.logged_by.write_text(self.id, encoding="ascii")

    def forecast_calls(self) -> None:
        from skytally.pipeline.dry_run import forecast

        if not (names := [stage.name for stage in self.outcomes]):
            logger.info("Nothing is new, so no model would be called.")
            return
        self.forecasts = forecast(names, self.workspace.root, self.params)
        for stage, (calls, exact) in self.forecasts.items():
            logger.info("%s would make %s%d model calls.", stage, "" if exact else "about ", calls)

    def keep(self) -> None:
        """A night that counted nothing stands for the last one that did."""
        earlier = self.night.ledger.kept_as if self.night and not self.outcomes else None
        if self.outcomes or earlier:
            self.kept_as = keep(self.workspace, self.flow, self.id, earlier)
        if self.kept_as:
            logger.info("Kept as %s", self.kept_as)

    def close_night(self) -> None:
        night, logged_by = self._night, self.workspace.logged_by
        if not self.outcomes:
            if night.has_news:
                self._queue_the_night_alone()
            else:
                logged_by.write_text(night.ledger.logged_by or self.id, encoding="ascii")
        night.close(logged_by.read_text("ascii") if logged_by.exists() else None, self.kept_as)

    def _queue_the_night_alone(self) -> None:
        run = read_run(folder := self.workspace.root / NIGHT)
        run.tags |= self._tags
        with Outbox(self.workspace.runs).adding(run) as artifacts:
            shutil.copytree(folder / "artifacts", artifacts, dirs_exist_ok=True)
        self.workspace.logged_by.write_text(self.id, encoding="ascii")

    def find_in_mlflow(self) -> None:
        """If nothing has changed, the results are those of the run that last logged them."""
        if not self._look_up():
            if self.outcomes:
                self.run(next(reversed(self.outcomes)), force=True)
            else:
                self._queue_the_night_alone()
                self._night.close(self.id, self.kept_as)
            if not self._look_up():
                raise InputError("MLflow took the run but does not show it; check its experiment")
        for run in self.logged:
            logger.info("%s: %s", run.name, run.url)

    def hold_to(self, baseline: LoggedRun, margins: Mapping[str, float]) -> None:
        self.against_baseline = hold_to_baseline(self.logged, baseline, margins)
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
