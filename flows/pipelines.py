"""The three flows. Each runs `dvc.yaml` up to one stage, with a task for every stage on the way."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from prefect import Flow, flow
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.utilities.urls import url_for
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from flows.tasks import as_task, logging_to_prefect, prepare, run_stage
from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.models.chat import allowance
from skytally.params import load_params
from skytally.pipeline.flow_run import FlowRun
from skytally.pipeline.layout import PARAMS
from skytally.pipeline.summary import summary
from skytally.pipeline.sync import source_of
from skytally.pipeline.workspace import claimed, find_project


def _flow(name: str, target: str, headline: Mapping[str, float]) -> Flow[..., None]:
    @flow(name=name, persist_result=False)
    def pipeline(
        source: str | None = None,
        profile: Literal["laptop", "gpu", "paper"] | None = None,
        method: Literal["default", "paper"] | None = None,
        overrides: dict[str, Any] | None = None,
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
            dask_scheduler: The address of a Dask cluster to spread the images over.
            token_budget: The run stops once it has spent this many tokens at paid APIs.
            baseline: The id of an MLflow run. This one fails if it is worse.
            margins: How far each metric may fall below the baseline's.
            dry_run: Only say how many model calls the run would make.
            timeout_hours: For each task.
        """
        if margins and not baseline:
            raise InputError("`margins` need a `baseline`; give the id of an MLflow run")
        project, task = find_project(), partial(as_task, timeout_hours=timeout_hours)
        place = source_of(source, project)
        with logging_to_prefect(), claimed(project, f"{name}-{digest(place)[:8]}") as workspace:
            run = FlowRun(
                flow=name,
                id=str(flow_run.id),
                url=url_for("flow-run", obj_id=flow_run.id),
                target=target,
                workspace=workspace,
                params=load_params(
                    profile, method=method, file=project / PARAMS, overrides=overrides
                ),
                token_budget=allowance.token_budget() if token_budget is None else token_budget,
            )
            error = None
            try:
                task("sync", partial(prepare, run, place, dask_scheduler))
                for stage in run.outcomes:
                    step = partial(run_stage, run, stage, dask_scheduler)
                    task(stage.name, step, retry=not stage.is_gate)
                    if dry_run and stage.is_gate:
                        task("dry-run", run.forecast_calls)
                        return
                task("keep", run.keep)
                task("mlflow", run.find_in_mlflow)
                if baseline:
                    task("baseline", partial(run.hold_to, baseline, margins or headline))
            except BaseException as failure:
                error = str(failure) or type(failure).__name__
                raise
            finally:
                create_markdown_artifact(summary(run, error), key=name)

    return pipeline


recognition = _flow("recognition", "track", {"box_f1": 1})
qa_dataset = _flow("qa-dataset", "qa-track-dataset", {"kept": 0})
qa_benchmark = _flow("qa-benchmark", "qa-track", {"accuracy_average": 1})
