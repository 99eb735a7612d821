"""The steps of a run as Prefect tasks: their logs, time-outs and retries."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from prefect import Task, get_client, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.actions import (
    GlobalConcurrencyLimitCreate,
    GlobalConcurrencyLimitUpdate,
)
from prefect.client.schemas.objects import State, TaskRun
from prefect.concurrency.sync import concurrency
from prefect.exceptions import MissingContextError, ObjectNotFound, PrefectHTTPStatusError

from skytally.core.errors import StorageError
from skytally.core.storage import storage_errors
from skytally.pipeline.flow_run import FlowRun
from skytally.pipeline.jobs import calls_paid_api
from skytally.pipeline.workspace import Stage, with_local_precision

if TYPE_CHECKING:
    from distributed import Client

PAID_API_LIMIT = "skytally-paid-api"
_LEASE_SECONDS = 60
"""The shortest that Prefect allows. A holder renews it, and a killed one's runs out."""
RETRY_DELAYS = [2.0, 20.0, 120.0]
_SPREAD_STAGES = ("count", "learn", "propose", "embed", "qa-describe", "qa-answer")

logger = logging.getLogger(__name__)


def as_task(name: str, step: Callable[[], None], timeout_hours: float, retry: bool = True) -> None:
    def body() -> None:
        step()

    Task(
        body,
        name=name,
        task_run_name=name,
        timeout_seconds=timeout_hours * 3600,
        retries=len(RETRY_DELAYS) if retry else 0,
        retry_delay_seconds=RETRY_DELAYS if retry else None,
        retry_condition_fn=_may_pass,
        # DVC knows what is stale. Prefect would not see the files change.
        cache_policy=NO_CACHE,
        persist_result=False,
    )()


def prepare(run: FlowRun, dask_scheduler: str | None) -> None:
    """Settle the precision where the models will run, and fill the workspace."""
    if dask_scheduler and run.params.precision == "auto":
        from skytally.pipeline.cluster import with_workers_precision

        with _cluster(dask_scheduler) as client:
            run.params = with_workers_precision(client, run.params)
    run.params = with_local_precision(run.params)
    run.prepare()


def run_stage(run: FlowRun, stage: Stage, dask_scheduler: str | None) -> None:
    if not run.is_due(stage):
        return
    if dask_scheduler and stage.name in _SPREAD_STAGES:
        with _cluster(dask_scheduler) as client:
            run.spread(stage, client)
    # One process at a time calls the API, so its own limits are those of all workers.
    with _turn_at_the_api() if calls_paid_api(stage.name, run.params) else nullcontext():
        run.run(stage)


@contextmanager
def logging_to_prefect() -> Iterator[None]:
    ours, handler = logging.getLogger("skytally"), _ToRunLog()
    level, propagate = ours.level, ours.propagate
    ours.addHandler(handler)
    ours.setLevel(logging.INFO)
    ours.propagate = False
    try:
        yield
    finally:
        ours.removeHandler(handler)
        ours.setLevel(level)
        ours.propagate = propagate


class _ToRunLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            get_run_logger().log(record.levelno, "%s", record.getMessage())


def _may_pass(task: Task[Any, Any], task_run: TaskRun, state: State[Any]) -> bool:
    """Requests are retried by the API's client alone, and bad input would fail again."""
    return isinstance(state.data, StorageError)


def free_the_paid_slot() -> None:
    """For a server that has just started, whose database may count a slot that nobody holds."""
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        change = GlobalConcurrencyLimitUpdate(active_slots=0)
        client.update_global_concurrency_limit(PAID_API_LIMIT, change)


@contextmanager
def _turn_at_the_api() -> Iterator[None]:
    with get_client(sync_client=True) as client:
        try:
            client.read_global_concurrency_limit_by_name(PAID_API_LIMIT)
        except ObjectNotFound:
            with suppress(PrefectHTTPStatusError):  # another run was quicker
                limit = GlobalConcurrencyLimitCreate(name=PAID_API_LIMIT, limit=1)
                client.create_global_concurrency_limit(limit)
    logger.info("Waiting for a turn at the paid API.")
    with concurrency(PAID_API_LIMIT, lease_duration=_LEASE_SECONDS, strict=True):
        yield


@contextmanager
def _cluster(address: str) -> Iterator["Client"]:
    from prefect_dask.task_runners import DaskTaskRunner

    from skytally.pipeline.cluster import UNREACHABLE

    with ExitStack() as stack:
        with storage_errors(address, *UNREACHABLE):
            client = stack.enter_context(DaskTaskRunner(address=address)).client
        yield client
