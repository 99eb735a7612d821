import pytest

from skytally.params.qa import AskParams
from skytally.qa.curate.rules import checked_by_rules
from tests.qa.curate.folders import computed, described, record

DESCRIBE = "Describe the image."


def checked(*pairs, **fields):
    return checked_by_rules(record("a", *pairs, **fields), AskParams().uncountable).vqa_pairs


def kinds(*pairs, **fields):
    return [[flag.kind for flag in pair.flags or ()] for pair in checked(*pairs, **fields)]


@pytest.mark.parametrize(
    ("first", "second", "flagged"),
    [
        ("Where is the pier?", "Where is the pier?", True),
        ("Where is the pier?", "where is the PIER located in this image", True),
        ("What joins the two piers?", "What joins the 2 piers?", True),
        ("What borders the field?", "What borders the fields?", True),
        ("What is left of the pier?", "What is right of the pier?", False),
        ("Is the pier north of the field?", "Is the field north of the pier?", False),
        ("Where is the pier?", "What is the pier?", False),
        ("Which roof is red?", "Which roof is not red?", False),
    ],
)
def test_duplicates(first, second, flagged):
    pairs = described(first, "Sand."), described(second, "Gravel.")
    assert kinds(*pairs) == [[], ["duplicate"] if flagged else []]
    assert len({pair.question_id for pair in checked(*pairs)}) == 2


def test_a_sound_pair_is_no_duplicate_of_one_that_is_removed():
    pairs = [described("Where is the pier?", answer) for answer in ("...", "East.", "West.")]
    assert kinds(*pairs) == [["degenerate"], [], ["duplicate"]]


@pytest.mark.parametrize(
    ("question", "answer", "flagged"),
    [
        ("What colour is the red roof?", "Red.", True),
        ("What colour is the red roof?", "The roof is red.", True),
        ("How many of the two piers are there?", "2", True),
        ("Where is the pier in the north?", "It is located in the north.", True),
        ("The roof is red. Is the roof red?", "Yes, the roof is red.", True),
        ("What colour is the roof?", "The roof is red.", False),
        ("Is the roof red?", "Yes, the roof is red.", False),
        ("Is the roof red or blue?", "Red.", False),
        ("Which is larger, the field or the lake?", "The lake.", False),
        ("Which of the field and the lake is larger?", "The lake is larger.", False),
        ("Where is the pier relative to the lake?", "The pier is in the lake.", False),
        ("What lies beside the red roof?", "Another red roof.", False),
    ],
)
def test_given_away_answers(question, answer, flagged):
    assert kinds(described(question, answer)) == [["given_away"] if flagged else []]


@pytest.mark.parametrize(
    ("question", "answer", "known"),
    [
        (DESCRIBE, "It is a port. There are five ships in the image.", "ship the labels have 3"),
        (DESCRIBE, "The image shows 3 ships and twenty-one small vehicles.", "have 12"),
        (DESCRIBE, "There are no planes, ships or roads.", "ship the labels have 3"),
        (DESCRIBE, "The image doesn't contain any roads.", "road the labels have some"),
        (DESCRIBE, "Buildings are not visible.", "building the labels have 1"),
        (DESCRIBE, "There are no ships, but the quay is busy.", "ship the labels have 3"),
        (DESCRIBE, "Several PLANES stand on the apron.", "plane the labels have none"),
        ("What borders the quay?", "A body of water.", "water the labels have none"),
        ("How many ships are there in total?", "Four.", "ship the labels have 3"),
        ("Are there any ships in this image?", "No.", "ship the labels have 3"),
        ("Are there any planes?", "Yes.", "plane the labels have none"),
    ],
)
def test_contradictions(question, answer, known):
    (pair,) = checked(described(question, answer, "caption" if question == DESCRIBE else "object"))
    (flag,) = pair.flags
    assert flag.kind == "contradiction"
    assert flag.reason.endswith(f"{known}.")


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (DESCRIBE, "There are three ships, twelve small vehicles and no planes."),
        (DESCRIBE, "There are no planes and a building."),
        (DESCRIBE, "There are no planes, only ships."),
        (DESCRIBE, "There are no planes or water, just roads."),
        (DESCRIBE, "There are no planes, and there are ships."),
        (DESCRIBE, "There are no planes, there are ships."),
        (DESCRIBE, "There are two ships in the north."),
        (DESCRIBE, "There are two large ships."),
        (DESCRIBE, "There are about ten small vehicles."),
        (DESCRIBE, "There are ten or eleven small vehicles."),
        (DESCRIBE, "There are at least two ships."),
        (DESCRIBE, "There are not 2 ships."),
        (DESCRIBE, "There are two ships, while another ship is leaving."),
        (DESCRIBE, "There are no ships near the building."),
        (DESCRIBE, "There are no ships on the road."),
        (DESCRIBE, "There are five roads."),
        (DESCRIBE, "A water tower stands by a warplane museum."),
        (DESCRIBE, "The shapes might be planes."),
        (DESCRIBE, "The apron has room for planes."),
        (DESCRIBE, "The apron is free of planes."),
        (DESCRIBE, "There are no trees."),
        ("What is at the pier?", "There are two ships."),
        ("How many ships are red?", "Two."),
        ("Are there ships by the building?", "No."),
        ("Is the quay empty?", "No, there are ships."),
    ],
)
def test_what_may_be_true_is_no_contradiction(question, answer):
    kind = "caption" if question == DESCRIBE else "object"
    assert kinds(described(question, answer, kind)) == [[]]


@pytest.mark.parametrize("counts", [None, {"1": 0, "a": 0}])
def test_labels_that_name_nothing_contradict_nothing(counts):
    assert kinds(described("What is it?", "It is a pier, number 1."), counts=counts) == [[]]


@pytest.mark.parametrize(
    "answer", ["", " ?", "Error: timeout", "a pier and " * 9, "It is " + "ha" * 30]
)
def test_text_that_is_no_answer(answer):
    assert kinds(described("What is there?", answer)) == [["degenerate"]]


def test_computed_pairs_are_not_held_to_the_rules_for_descriptions():
    pairs = computed("comparison", "ship", "ship", "plane"), computed("count", 0, "plane")
    assert kinds(*pairs) == [[], []]
