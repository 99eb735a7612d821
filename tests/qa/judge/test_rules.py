import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.qa.judge.answers import decide

C, W, U = "correct", "wrong", "unscored"


def how_many(name, count, answer):
    truth = f"There are {count} {name} in the image."
    return decide("count", f"How many {name} are there in the image?", truth, answer).verdict


@pytest.mark.parametrize(
    ("answer", "count"),
    [
        ("0", 0),
        ("None.", 0),
        ("none", 0),
        ("Zero", 0),
        ("No.", 0),
        ("There are none in this image.", 0),
        ("There are no ships.", 0),
        ("No ships are visible, only 3 cars.", 0),
        ("I don\u2019t see any ships in the image.", 0),
        ("There aren't any.", 0),
        ("The image does not contain any ships. It shows two roads.", 0),
        ("There is not a single ship.", 0),
        ("There are 2 roads and no ships.", 0),
        (
            "There are no ships in the image. It shows a field, one pond and two woods.",
            0,
        ),
        ("7", 7),
        ("7.", 7),
        ("7.0", 7),
        ("**Seven**", 7),
        ("Answer: 7", 7),
        ('{"count": 7}', 7),
        ("1", 1),
        ("One.", 1),
        ("There is only one in the image.", 1),
        ("There is a single ship.", 1),
        ("There are 1,200 ships.", 1200),
        ("twenty-one", 21),
        ("Twenty one ships", 21),
        ("one hundred and five ships", 105),
        ("two thousand three hundred forty-two", 2342),
        ("a hundred", 100),
        ("I see a dozen ships.", 12),
        ("two dozen", 24),
        ("Half a dozen boats are moored.", 6),
        ("There is a pair of ships.", 2),
        ("About 10.", 10),
        ("It is hard to be exact, but there are six distinct ships.", 6),
        ("There are 6 ships in the upper left corner and 2 more near the bottom.", 8),
        ("There are 3 ships. There are also 2 piers, but no cars.", 3),
        ("<think>I see 4.</think><answer>3</answer>", 3),
        ("At first I saw 4 ships, but one is a pier. So $\\boxed{3}$.", 3),
        ("I saw 9 ships at first. No, the answer is 7.", 7),
        ("There are ~30 ships.", 30),
        ("The number of ships is 4.", 4),
        ("Ships: 4\nCars: 9", 4),
        ("Cars: 9\nShips: 4", 4),
        ("- Cars: 9\n- Ships: 4", 4),
        ("There are 9 cars and 4 ships.", 4),
        ("There are 4 ships and 9 cars.", 4),
        ("In this 512x512 image from 2019, there are 4 ships.", 4),
        ("Ships cover 20% of it, and there are 4 of them.", 4),
        ("There are four large, white ships.", 4),
        ("There are 4 ships, not 5.", 4),
        ("At first I counted 30 ships, but there are 32.", 32),
        ("I count 32, although my first guess was 28.", 32),
        ("There are 30 ships. Wait, there are 32.", 32),
        ("There are 3 ships. Actually, there are 4 ships.", 4),
        ("There are 8 ships. Sorry, 7.", 7),
        ("7 ships. No, 5.", 5),
        ("I see 8 ships. Upon closer inspection, there are only 7.", 7),
        ("## Thinking\nI see 7 ships.\n\n## Final Response\n6", 6),
        ("<think>Counting.<answer>7</answer>", 7),
        ("There are 131 objects, of which 32 are ships.", 32),
        ("32 (12 on the left, 20 on the right)", 32),
        ("I can't see any.", 0),
        ("There are 4 total ships: 1 ferry and 3 boats.", 4),
        ("There are 4 ships total, with 3 ships in port.", 4),
        ("There are two types of ships, and I count 4 ships.", 4),
        ("There are 4 ships. One is red, and two ships are blue.", 4),
        ("There are 4 ships, with one ship at sea and three ships in port.", 4),
        ("There are 4 ships: 1 on the left and 3 on the right.", 4),
        ("There are 4 ships, and no other ships are near.", 4),
        ("There are 4 ships, and one of them is red.", 4),
        ("There are 4 ships. So, one ship is larger than the rest.", 4),
        ("There is one ship on the left and three ships on the right.", 4),
        ("I see 2 ships on the left and 2 on the right, making 4 in total.", 4),
        ("Top: 3 ships. Bottom: 1 ship. 3 + 1 = 4", 4),
        (
            "Okay, let's count.\n\n1. Left: 3 ships\n2. Right: 1 ship\n\nSo there are **4** ships.",
            4,
        ),
        ("*   **Left:** 3 ships\n*   **Right:** 1 ship\n\n**Total:** 4", 4),
        ("I can identify **4** ships:\n1. A ferry.\n2. Two tugs.\n3. One ship.", 4),
        ("How many ships are there in the image? 4", 4),
        ("<think>Maybe 3 ships.</think>4", 4),
    ],
)
def test_a_count_is_correct_for_its_number_alone(answer, count):
    verdicts = [how_many("ships", truth, answer) for truth in (count, count + 1, max(count - 1, 0))]
    assert verdicts == [C, W, W if count else C]


@pytest.mark.parametrize(
    "answer",
    [
        *("There are 10-15 ships.", "between ten and fifteen", "11 or 12 ships", "12+"),
        *("More than 10 ships.", "At least 12.", "There are fewer than 20.", "up to 12 ships"),
        *("12 ships, possibly more.", "12 at the very least", "In excess of 12", "Minimum 12"),
        *("12 ± 2", "12~14", "\\boxed{\\geq 12}"),
        *("There are several ships.", "There are dozens of ships.", "A lot."),
        *("This is a satellite image of a farm", "There are 3 cars.", "12.5"),
    ],
)
def test_a_range_a_bound_a_vague_amount_or_no_number_is_wrong(answer):
    assert how_many("ships", 12, answer) == W


@pytest.mark.parametrize(
    ("answer", "possible", "ruled_out"),
    [
        ("I counted 30 ships, but there are 32.", (30, 32, 62), 31),
        ("There are three large and one small ship.", (3, 4), 5),
        ("There are 3 ships. There are 5 ships.", (3, 5, 8), 4),
        ("There are 7 ships. On closer inspection, 2 ships have red hulls.", (2, 7), 3),
        ("There are 7 ships in each of the two rows.", (7,), 3),
        ("Ships: 7\nCars: 3\nTotal objects: 10", (7, 10), 5),
        ("I see 4 ships, but one is a pier.", (3, 4), 6),
        ("There are 2 ships at the pier, and another at sea.", (3,), 5),
        ("The ships:\n1. A ferry\n2. A tug\n3. A barge", (3,), 4),
        ("A ship is moored at the pier.", (1,), 3),
        ("There are 4 yachts.", (4,), 5),
    ],
)
def test_several_readings_are_wrong_only_if_all_are(answer, possible, ruled_out):
    assert {how_many("ships", truth, answer) for truth in possible} == {U}
    assert how_many("ships", ruled_out, answer) == W


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "",
        " \n",
        "Error: CUDA out of memory on device 0",
        "Failed to obtain answer via API.",
        "<think>There are 3 ships, but let me",
        "analysisWe need to count. I see 3 ships so far and",
        "HTTPSConnectionPool(host='example.com', port=443): Read timed out. (read timeout=3)",
        "429 RESOURCE_EXHAUSTED. Quota exceeded",
        "Connection error.",
        "The model is overloaded.",
    ],
)
def test_what_is_no_answer_is_unscored(answer):
    assert how_many("ships", 3, answer) == U


@pytest.mark.parametrize(
    "answer",
    [
        "It is impossible to tell.",
        "I cannot determine the number of ships.",
        "I'm sorry, but I can't help with that.",
        "The exact number of ships is not clear.",
        "Too many to count.",
        "I don't know.",
        "I can't tell from this picture, but a sharper one would help.",
        "A higher resolution image would be needed.",
    ],
)
@pytest.mark.parametrize(
    ("kind", "question", "truth"),
    [
        ("count", "How many ships are there?", "0"),
        ("presence", "Are there any ships?", "No."),
        ("presence", "Are there any ships?", "Yes."),
        ("object", "What floats there?", "A ship."),
    ],
)
def test_an_evasion_is_wrong(kind, question, truth, answer):
    assert decide(kind, question, truth, answer).verdict == W


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("small vehicles", "There are 9 large vehicles and 4 small vehicles."),
        ("small-vehicles", "Of 13 vehicles, 4 small vehicles are parked."),
        ("small vehicles", "There are 9 large and 4 small vehicles."),
        ("large vehicles", "There are 4 large and 9 small vehicles."),
        ("small_vehicles", "I count four vehicles."),
        ("large vehicles", "There are 9 cars and 4 trucks."),
        ("tennis courts", "There are 2 basketball courts, and 4 courts for tennis."),
        ("agricultures", "There are 2 ponds and four agricultural areas."),
        ("waters", "There are four bodies of water."),
        ("buildings", "There are 4 two-story buildings."),
        ("Boeing 737s", "The number of Boeing 737s is 4."),
    ],
)
def test_a_number_belongs_to_its_noun(name, answer):
    assert [how_many(name, count, answer) for count in (4, 9)] == [C, W]


@pytest.mark.parametrize(
    ("truth", "answer"),
    [
        ("There are 1 ship in the image.", "one"),
        ("There is 1 ship in the image.", "1"),
        ("There are no ships in the image.", "0"),
        ("3", "three"),
    ],
)
def test_every_wording_of_a_true_count_is_read(truth, answer):
    verdicts = [
        decide("Count", "How many ships are there?", truth, a).verdict for a in (answer, "8")
    ]
    assert verdicts == [C, W]


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ("Yes", True),
        ("**yes.**", True),
        ("True", True),
        ("3", True),
        ("Yes, there is a ship.", True),
        ("Based on the aerial image, yes, a few.", True),
        ("Yes, there are ships, but no cars.", True),
        ("Yes, there are ships. However, there are no large ships.", True),
        ("Yes, there are ships. There are no ships on the left.", True),
        ("There are three ships and no cars.", True),
        ("There are no cars, but there are ships.", True),
        ("The image shows boats at a pier.", True),
        ("No", False),
        ("no there are not", False),
        ("None.", False),
        ("0", False),
        ("No ships are visible.", False),
        ("No, but there are 3 cars.", False),
        ("No, there don't appear to be any ships.", False),
        ("No, there are no ships. Ships are usually found at sea.", False),
        ("There are no cars or ships in the image.", False),
        ("There are cars, but no ships.", False),
        ("There are 0 ships.", False),
        ("I can't see any ships.", False),
        ("I do not see any.", False),
        ("Ships are not visible here.", False),
        ("The image does not show any ships.", False),
        ("Yes, there are no ships in the image.", None),
        ("No, there are 3 ships.", None),
        ("Yes and no.", None),
        ("Yes. No.", None),
        ("There may be ships.", None),
        ("There is something like a ship, but it is a pier.", None),
        ("Yes, there are cars, but no ships.", None),
        ("There is no large ship, but there is a boat.", True),
        ("Ships float. None is visible here.", None),
        ("I looked for ships and found none.", False),
        ("No doubt there is a ship.", True),
        ("No. Wait, yes, there is one.", True),
        ("Ships would be found at sea. This is a field, so the answer is no.", False),
        ("Yes, I can see the image. However, there are no ships in it.", False),
        ("I cannot identify any ships.", False),
        ("Are there any ships in the image", None),
        ("This is a farm.", None),
        ("Yes. Actually no, those are piers.", None),
        ("There is no shortage of ships here.", None),
        ("Ships are nowhere to be seen.", None),
        ("I fail to see any ships.", None),
        ("Although it is hard to tell their type, ships are clearly visible.", True),
    ],
)
@pytest.mark.parametrize(
    ("truth", "present"),
    [("Yes, there are 5 ships.", True), ("No, there are no ships in the image.", False)],
)
def test_presence(answer, says, truth, present):
    expected = U if says is None else C if says == present else W
    assert (
        decide("presence", "Are there any ships in the image?", truth, answer).verdict == expected
    )


MORE = "Are there more small vehicles or large vehicles in the image?"
TRUTHS = {
    "small": ("There are more small vehicles (5) than large vehicles (2).", "small vehicles"),
    "large": ("There are more large vehicles (5) than small vehicles (2).", "Large vehicles."),
    "tie": (
        "There are as many small vehicles as large vehicles (3 each).",
        "There are an equal number of small vehicles and large vehicles (3 each).",
        "There are more large vehicles (3) than small vehicles (3).",
        "equal",
    ),
}


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ("Small vehicles.", "small"),
        ("small", "small"),
        ("There are more small vehicles in the image.", "small"),
        ("There are more small than large vehicles.", "small"),
        ("There are more cars than trucks.", "small"),
        ("There are fewer large vehicles than small vehicles.", "small"),
        ("Small vehicles outnumber large vehicles.", "small"),
        ("Large vehicles are outnumbered by small vehicles.", "small"),
        ("Large vehicles are less common.", "small"),
        ("The number of small vehicles is higher than that of large vehicles.", "small"),
        ("Compared to large vehicles, there are more small vehicles.", "small"),
        ("There are not as many large vehicles as small vehicles.", "small"),
        ("There are twice as many small vehicles as large vehicles.", "small"),
        ("There are 2 large vehicles and 9 small vehicles.", "small"),
        ("There are small vehicles, but no large vehicles.", "small"),
        ("Large vehicles fill the lower left. There are more small vehicles, though.", "small"),
        ("There are far more **large vehicles**, while small vehicles are fewer.", "large"),
        ("They are equal.", "tie"),
        ("Neither.", "tie"),
        ("There is the same number of each.", "tie"),
        ("There are as many large vehicles as small vehicles.", "tie"),
        ("There are 3 small vehicles and three large vehicles.", "tie"),
        ("There are no small vehicles or large vehicles.", "tie"),
        ("Yes, there are more small vehicles and large vehicles", "both"),
        ("Yes", "both"),
        ("Although there are many large vehicles, small vehicles are more numerous.", "small"),
        ("Large vehicles take up more space, but small vehicles are more numerous.", None),
        ("There are more vehicles.", None),
        ("There are more small vehicles or large vehicles", None),
        ("There may be more small vehicles.", None),
    ],
)
def test_comparison(answer, says):
    for outcome, truths in TRUTHS.items():
        expected = U if says is None else C if says == outcome else W
        assert {decide("comparison", MORE, truth, answer).verdict for truth in truths} == {expected}


@pytest.mark.parametrize(
    ("question", "truth", "answer", "verdict"),
    [
        ("Are there fewer ships or cars?", "There are more cars (5) than ships (2).", "ships", C),
        ("Are there more ships than cars?", "There are more cars (5) than ships (2).", "No.", C),
        ("Are there more ships than cars?", "no", "They are equal.", C),
        ("Are there more ships than cars?", "Yes.", "There are more cars.", W),
        ("Are there more ships or cars?", "ships", "There are not more ships.", W),
        ("Are there more ships or cars?", "cars", "There are not more ships.", U),
    ],
)
def test_other_comparisons(question, truth, answer, verdict):
    assert decide("comparison", question, truth, answer).verdict == verdict


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        (
            "What is the total number of objects in the image?",
            "There are a total of 12 objects in the image, consisting of 5 ships, 7 cars.",
        ),
        (
            "What is the total number of ships and cars in the image?",
            "There are 12 in total: 5 ships and 7 cars.",
        ),
    ],
)
@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("12", C),
        ("There are twelve objects, including 5 ships.", C),
        ("There are 5 ships and 7 cars, for a total of 12.", C),
        ("There are a total of 12 ships and cars.", C),
        ("* Ships: 5\n* Cars: 7\n\n**Total: 5 + 7 = 12**", C),
        ("There are 5 objects.", W),
        ("There are 12 ships and 7 cars.", W),
        ("There are 12 ships and 7 cars, 19 in all.", W),
        ("None.", W),
        ("It is hard to say.", W),
    ],
)
def test_totals(question, truth, answer, verdict):
    assert decide("total_count", question, truth, answer).verdict == verdict


def test_the_parts_of_a_total_are_added_only_if_all_are_there():
    answer = "There are 5 ships and 7 cars."
    verdicts = [
        decide("total_count", f"What is the total number of {names}?", "12", answer).verdict
        for names in ("ships and cars", "ships, cars and planes")
    ]
    assert verdicts == [C, U]


def test_the_reason_gives_both_readings():
    ruling = decide("count", "How many ships are there?", "3", "about ten")
    assert ruling[:2] == (W, "the answer gives 10, and the truth is 3")


def test_open_questions_and_unreadable_truths_are_unscored():
    assert decide("spatial", "Where is it?", "Left.", "By the road.").verdict == U
    assert decide("count", "How many ships are there?", "Several ships.", "3").verdict == U


def test_an_open_question_of_yes_or_no_is_a_choice():
    question, truth = "Do fields cover most of the land?", "No, they cover a corner."
    answers = ("Not really.", "Yes, they do.", "Fields are green.")
    assert [decide("quantity", question, truth, answer).verdict for answer in answers] == [C, W, U]


HALF = "Is the water in the left half or the right half of the image?"
ABOVE = "In the image, is the harbor above or below the ships?"
SHARE = "How much is water: less than a quarter, between a quarter and a half, or more than half?"


@pytest.mark.parametrize(
    ("question", "right", "other", "answer"),
    [
        (HALF, "left", "right", "Left."),
        (HALF, "left", "right", "It lies in the western part."),
        (HALF, "left", "right", "The left half, not the right."),
        (HALF, "left", "right", "It isn't in the right half."),
        (ABOVE, "above", "below", "The harbor is north of the ships."),
        (ABOVE, "above", "below", "The ships are below the harbor."),
        (SHARE, "less than a quarter", "more than half", "Under 25%."),
        (SHARE, "between a quarter and a half", "less than a quarter", "About 40%."),
        (SHARE, "between a quarter and a half", "more than half", "25-50%"),
        (SHARE, "more than half", "less than a quarter", "Most of the image."),
    ],
)
@pytest.mark.parametrize("is_typed", [True, False])
def test_options(question, right, other, answer, is_typed):
    verdicts = [
        decide("spatial", question, f"It is {value}.", answer, value=(is_typed and value) or None)
        for value in (right, other)
    ]
    assert [ruling.verdict for ruling in verdicts] == [C, W]


def test_a_typed_value_outranks_the_words_and_two_options_are_not_guessed_between():
    assert decide("other", "How many?", "A handful.", "5", value=5).verdict == C
    assert decide("spatial", HALF, "It is left.", "Left or right.", value="left").verdict == W
    for answer in ("The left half is dry.", "The right half has no water."):
        ruling = decide("spatial", HALF, "It is left.", answer, value="left")
        assert (ruling.verdict, ruling.claims) == (U, ("It is left.", "It is right."))


WORDS = "no not one twenty hundred a dozen ships cars more than as many total in = , . - : ( 3 \n"


@given(
    st.sampled_from(["count", "presence", "comparison", "total_count"]),
    st.lists(st.sampled_from(WORDS.split(" ")) | st.text(max_size=3), max_size=12).map(" ".join),
)
def test_any_text_gets_a_verdict_and_never_contradicts_itself(kind, text):
    question = "Are there more ships or cars?" if kind == "comparison" else "How many ships?"
    assert decide(kind, question, text, text).verdict in (C, U)


def test_a_runaway_number_is_just_wrong():
    assert how_many("ships", 1, "1" + ",000" * 5000) == W
