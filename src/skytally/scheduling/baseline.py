"""Whether a run is worse than an earlier one that was chosen."""

from collections.abc import Mapping, Sequence

from skytally.errors import InputError, SkyTallyError
from skytally.tracking.lookup import LoggedRun


class RegressionError(SkyTallyError):
    """A metric fell by more than its margin."""


def hold_to_baseline(
    runs: Sequence[LoggedRun], baseline: LoggedRun, margins: Mapping[str, float]
) -> str:
    """Of several candidates' runs, the baseline's candidate is held to it. Says what was found."""
    if (run := next((one for one in runs if one.model == baseline.model), None)) is None:
        raise InputError(
            f"the baseline {baseline.name!r} is of another flow or candidate; choose another"
        )
    changes = {}
    for metric in margins:
        for which, one in (("the baseline", baseline), ("this run", run)):
            if metric not in one.metrics:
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
