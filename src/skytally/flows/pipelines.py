"""The three flows. Each runs `dvc.yaml` up to one stage, with a task for every stage on the way."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from prefect import Flow, flow
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.utilities.urls import url_for
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.flows.alerts import emit_news
from skytally.flows.tasks import as_task, logging_to_prefect, prepare, run_stage
from skytally.models.chat import allowance
from skytally.params import load_params
from skytally.pipeline.flow_run import FlowRun
from skytally.pipeline.layout import PARAMS
from skytally.pipeline.project import find_project
from skytally.pipeline.regression import read_baseline
from skytally.pipeline.summary import summary
from skytally.pipeline.sync import source_of
from skytally.pipeline.workspace import Stage, claimed


def _flow(name: str, target: str, headline: Mapping[str, float]) -> Flow[..., None]:
    @flow(name=name, persist_result=False)
    def pipeline(
        source: str | None = None,
        profile: Literal["laptop", "fast", "gpu", "paper"] | None = None,
        method: Literal["default", "paper"] | None = None,
        overrides: dict[str, Any] | None = None,
        finder: str | None = None,
        relearn: bool = False,
        dask_scheduler: str | None = None,
        token_budget: NonNegativeInt | None = None,
        baseline: str | None = None,
        margins: dict[str, NonNegativeFloat] | None = None,
        dry_run: bool = False,
        timeout_hours: PositiveFloat = 12,
    ) -> None:
        """Syncs the source, runs what has changed, keeps the results and logs them to MLflow.

        Args:
            source: A folder or bucket of images. By default SKYTALLY_SOURCE, or else data/.
            profile: Which models. By default, those of params.yaml.
            method: Which algorithm. By default, that of params.yaml.
            overrides: Settings for this run, as in {"instruction.classes": ["ship"]}.
            finder: A finder.npz, or a result's folder, to count with from now on.
            relearn: Give up the kept finder, and learn a new one.
            dask_scheduler: The address of a Dask cluster to spread the images over.
            token_budget: The run stops once it has spent this many tokens at paid APIs.
            baseline: The id of an MLflow run. This one fails if it is worse.
            margins: How far each metric may fall below the baseline's.
            dry_run: Only say how many model calls the run would make.
            timeout_hours: For each task.
        """
        if margins and not baseline:
            raise InputError("`margins` need a `baseline`; give the id of an MLflow run")
        if (finder or relearn) and target != "track":
            raise InputError("only the recognition flow keeps a finder; leave that out")
        project, task = find_project(), partial(as_task, timeout_hours=timeout_hours)
        params = load_params(profile, method=method, file=project / PARAMS, overrides=overrides)
        place, limits = source_of(source, project, params), margins or headline
        with logging_to_prefect(), claimed(project, f"{name}-{digest(place)[:8]}") as workspace:
            run = FlowRun(
                flow=name,
                id=str(flow_run.id),
                url=url_for("flow-run", obj_id=flow_run.id),
                target=target,
                workspace=workspace,
                params=params,
                source=place,
                token_budget=allowance.token_budget() if token_budget is None else token_budget,
                watches=target == "track",
                finder=project / os.path.expanduser(finder) if finder else None,
                relearn=relearn,
            )
            error = None
            try:
                held_to = read_baseline(workspace.runs, baseline, limits) if baseline else None
                _run_tasks(run, task, dask_scheduler, dry_run)
                if held_to and not dry_run:
                    task("baseline", partial(run.hold_to, held_to, limits))
            except BaseException as failure:
                error = str(failure) or type(failure).__name__
                raise
            finally:
                run.locks.close()
                create_markdown_artifact(summary(run, error), key=name)

    return pipeline


def _run_tasks(
    run: FlowRun, task: Callable[..., None], dask_scheduler: str | None, dry_run: bool
) -> None:
    def run_each(stages: Sequence[Stage]) -> None:
        for stage in stages:
            step = partial(run_stage, run, stage, dask_scheduler)
            task(stage.name, step, retry=not stage.is_gate)

    task("sync", partial(prepare, run, dask_scheduler))
    if not (stages := list(run.outcomes)) and not run.night:
        return
    if dry_run:
        run_each(stages[: next((i + 1 for i, stage in enumerate(stages) if stage.is_gate), 0)])
        task("dry-run", run.forecast_calls)
        return
    run_each(stages[:-1])
    if run.night:
        task("series", run.tally)
    run_each(stages[-1:])
    task("keep", run.keep)
    if run.night:
        # Before the night is closed, so that a kill between the two loses no alert.
        task("alerts", partial(emit_news, run))
        task("ledger", run.close_night)
    task("mlflow", run.find_in_mlflow)


recognition = _flow("recognition", "track", {"box_f1": 1})
qa_dataset = _flow("qa-dataset", "qa-track-dataset", {"kept": 0})
qa_benchmark = _flow("qa-benchmark", "qa-track", {"accuracy_average": 1})
