import pytest

from skytally.core.errors import InputError
from skytally.integrations.tracking import LoggedRun
from skytally.pipeline.regression import RegressionError, hold_to_baseline


def logged(model=None, **metrics):
    return LoggedRun("first", "", model, metrics)


@pytest.mark.parametrize("box_f1", [52.6, 53.6, 99])
def test_a_fall_within_the_margin_passes(box_f1):
    said = hold_to_baseline([logged(box_f1=box_f1)], logged(box_f1=53.6), {"box_f1": 1})
    assert f"box_f1 went from 53.6 to {box_f1}" in said


def test_only_the_baselines_candidate_is_held_to_it():
    runs = [logged("blind", accuracy=10), logged("seer", accuracy=60)]
    assert hold_to_baseline(runs, logged("seer", accuracy=61), {"accuracy": 1})
    with pytest.raises(RegressionError, match="from 62 to 60, past its margin of 1"):
        hold_to_baseline(runs, logged("seer", accuracy=62), {"accuracy": 1})


@pytest.mark.parametrize(
    ("run", "baseline", "said"),
    [
        (logged(), logged(box_f1=1), "this run has no metric 'box_f1'"),
        (logged(box_f1=1), logged(), "the baseline has no metric 'box_f1'"),
        (logged(box_f1=1), logged("seer", box_f1=1), "another flow or candidate"),
    ],
)
def test_what_cannot_be_compared_does_not_pass(run, baseline, said):
    with pytest.raises(InputError, match=said):
        hold_to_baseline([run], baseline, {"box_f1": 1})


def test_averages_over_other_types_are_not_compared():
    run, baseline = (
        LoggedRun("first", "", "seer", {"accuracy_average": 50}, averaged)
        for averaged in ("quantity", "quantity, spatial")
    )
    with pytest.raises(InputError, match="the baseline's of quantity, spatial"):
        hold_to_baseline([run], baseline, {"accuracy_average": 1})
