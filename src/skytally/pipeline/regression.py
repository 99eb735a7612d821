"""Holding a run's metrics to those of an earlier one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from skytally.core.errors import InputError, SkyTallyError
from skytally.integrations.tracking import LoggedRun, run_with_id


class RegressionError(SkyTallyError):
    """A metric fell by more than its margin."""


def read_baseline(runs: Path, run_id: str, margins: Mapping[str, float]) -> LoggedRun:
    """Fetch the baseline, and refuse it before any stage runs if it lacks a metric."""
    _check_metrics("the baseline", baseline := run_with_id(runs, run_id), margins)
    return baseline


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
    _check_metrics("the baseline", baseline, margins)
    _check_metrics("this run", run, margins)
    changes = {m: f"{m} went from {baseline.metrics[m]:g} to {run.metrics[m]:g}" for m in margins}
    # Rounded, since 53.6 - 52.6 is a little over 1 in binary.
    fallen = [
        f"{changes[metric]}, past its margin of {margin:g}"
        for metric, margin in margins.items()
        if round(baseline.metrics[metric] - run.metrics[metric], 9) > margin
    ]
    if fallen:
        raise RegressionError(f"worse than the baseline {baseline.name!r}: {'; '.join(fallen)}")
    return f"Within the margins of {baseline.name!r}: {'; '.join(changes.values())}"


def _check_metrics(which: str, run: LoggedRun, margins: Mapping[str, float]) -> None:
    if lacking := [metric for metric in margins if metric not in run.metrics]:
        raise InputError(
            f"{which} has no metric {lacking[0]!r:.60}; name in `margins` only metrics that "
            "both have in MLflow, and remember that scores need labels"
        )
