import datetime

import pytest

from skytally.params.project import Rule
from skytally.pipeline.watch.alerts import apply_rules
from skytally.pipeline.watch.series import Point


@pytest.mark.parametrize(
    ("condition", "nights", "outcome"),
    [
        ({"above": 20}, [20], None),
        ({"above": 20}, [(21, 0.5)], "alert"),
        ({"below": 5}, [4], "alert"),
        ({"below": 5}, [(4, 0.5)], "unchecked"),
        ({"below": 5}, [(9, 0.5), (4, 0.5)], "alert"),
        ({"below": 5}, [9, (4, 0.5), (4, 0.5)], "unchecked"),
        ({"down_by": 0.33}, [0], None),
        ({"down_by": 0.33}, [0, 0], None),
        ({"down_by": 0.33}, [30, 21], None),
        ({"down_by": 0.33}, [30, 20], "alert"),
        ({"down_by": 0.3334}, [30, 20], "alert"),
        ({"down_by": 0.33}, [30, (15, 0.5)], "unchecked"),
        ({"down_by": 0.33}, [30, (15, 0.5), 18], "alert"),
        ({"up_by": 0.5}, [0, 1], "alert"),
        ({"up_by": 0.5}, [(15, 0.5), 30], "unchecked"),
        ({"up_by": 0.5}, [30, (15, 0.5), 30], None),
    ],
)
def test_the_last_of_these_nights(condition, nights, outcome):
    points = []
    for day, night in enumerate(nights, 1):
        count, share = night if isinstance(night, tuple) else (night, 1)
        status = "ok" if share == 1 else "partial"
        points.append(Point(datetime.date(2026, 5, day), "A", "ship", count, status, share, ()))
    rule = Rule(label="ship", zone="A", **condition)
    alerts, unchecked = apply_rules([rule], points, {points[-1].date})
    assert (len(alerts), len(unchecked)) == (outcome == "alert", outcome == "unchecked")
