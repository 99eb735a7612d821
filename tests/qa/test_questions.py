import json
from collections import Counter

import pytest

from skytally.qa.questions import category_of


@pytest.mark.parametrize(
    ("spelling", "category"),
    [
        ("", None),
        ("image", None),
        ("colour", None),
        ("spatial presence", None),
        ("Total Count", "quantity"),
        ("object quantity/proportion", "quantity"),
        ("Objects", "objects"),
        ("overall_image", "features"),
        ("caption ", "captions"),
    ],
)
def test_a_spelling_has_its_category(spelling, category):
    assert category_of(spelling) == category


def test_every_spelling_in_the_release_is_known(test_data):
    spellings = json.loads((test_data / "rsvlm-qa/question_type_counts.json").read_bytes())
    pairs = Counter()
    for spelling, count in spellings.items():
        pairs[category_of(spelling)] += count
    assert pairs == {
        "spatial": 39467,
        "presence": 27608,
        "quantity": 49265,
        "features": 24791,
        "objects": 7427,
    }
