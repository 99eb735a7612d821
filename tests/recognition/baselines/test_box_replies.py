import json

import pytest

from skytally.models.protocols import Reply
from skytally.recognition.baselines.vlm_boxes import read_boxes

SHIP = '{"label": "ship", "bbox_2d": [20, 10, 100, 50]}'
PIER = '{"bbox_2d": [0, 50, 200, 100], "label": "pier"}'


def read(text, categories=("ship", "pier"), max_count=50, **flags):
    return read_boxes(Reply(text, **flags), categories, (200, 100), max_count)


def one(box, label='"ship"'):
    return f'[{{"label": {label}, "bbox_2d": {box}}}]'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no JSON"),
        ("A ship at [20, 10, 100, 50].", "no JSON"),
        ("{}", "no list"),
        ('{"ship": 1}', "no list"),
        (f"I cannot see it, but as an example: [{SHIP}]", "refused"),
        (f"[{SHIP}] or rather [{PIER}]", "several answers"),
        (f"[{SHIP}, {SHIP}, {SHIP}]", "over and over"),
        ('[{"label": "ship", "bbox": [20, 10, 80, 40]}]', "not one `label`"),
        ('[{"label": "ship", "label": "pier", "bbox_2d": [2, 1, 8, 4]}]', "not one `label`"),
        (one([20, 10, 100]), "not four numbers"),
        (one('[20, 10, 100, "50"]'), "not four numbers"),
        (one("[20, true, 100, 50]"), "not four numbers"),
        (one("null"), "not four numbers"),
        (one("[20, 10, NaN, 50]"), "outside"),
        (one([20, 10, 10**400, 50]), "outside"),
        (one([20, 10, 100, 150]), "outside 200 by 100"),
        (one([-20, 10, 100, 50]), "outside"),
        (one([100, 10, 20, 50]), "inverted"),
        (one([20, 50, 100, 50]), "empty"),
        (one([200, 10, 201, 50]), "empty"),
        (one([0.1, 0.1, 0.5, 0.5]), "fractions"),
        (one([20, 10, 100, 50], '"barge"'), "none of the classes"),
        (one([20, 10, 100, 50], "3"), "not a label"),
        (f"[{', '.join([SHIP] * 3000)}]", "over 100000"),
    ],
    ids=lambda value: value[:50],
)
def test_an_unclear_reply_fails_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"truncated": True}, "cut off"), ({"refused": True}, "refused"), ({"max_count": 1}, "more")],
)
def test_a_whole_list_can_still_be_unusable(options, cause):
    with pytest.raises(ValueError, match=cause):
        read(f"[{SHIP}, {PIER}]", **options)


@pytest.mark.parametrize(
    "text",
    [
        f'{{"objects": [{SHIP}, {PIER}]}}',
        f"Here they are [1]:\n```json\n[\n  {SHIP},\n  {PIER},\n]\n```",
        f"<think>[{PIER}]?</think>[{SHIP}, {PIER}, {SHIP}]",
        f"[{SHIP}, {{label: 'Jetties', bbox_2d: [-1, 50.0, 202, 100], score: 0.5}}]",
    ],
)
def test_a_clear_reply_is_read_however_it_is_dressed(text):
    assert read(text) == [("ship", (0.1, 0.1, 0.5, 0.5)), ("pier", (0, 0.5, 1, 1))]


@pytest.mark.parametrize("text", ["[]", '{"objects": []}', "None there:\n```json\n[ ]\n```"])
def test_an_empty_list_is_zero(text):
    assert read(text) == []


def test_open_labels_are_the_models_own():
    assert read(one([2, 1, 8, 4], '"Oil_Tank"'), ())[0].label == "oil tank"
    with pytest.raises(ValueError, match="placeholder"):
        read(one([2, 1, 8, 4], '"category1"'), ())


@pytest.mark.parametrize("whole", [f"[{SHIP}, {PIER}]", f'{{"objects": [{SHIP}, {PIER}]}}'])
def test_a_reply_cut_anywhere_is_never_misread(whole):
    assert json.loads(whole)
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="JSON"):
            read(whole[:length])
