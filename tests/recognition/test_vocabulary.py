import pytest

from skytally.recognition.vocabulary import counts_of_classes, kinds_of, unrelated_to

WORDS = ["roof", "building", "road", "water", "tree", "car", "truck", "airplane"]


@pytest.mark.parametrize(
    ("label", "gone"),
    [
        ("Roads", {"road"}),
        ("street", {"road"}),
        ("house", {"roof", "building"}),
        ("lake", {"water"}),
        ("tree crown", {"tree"}),
        ("vehicle", {"car", "truck"}),
        ("car", {"car"}),
        ("water tower", set()),
    ],
)
def test_a_word_gives_way_to_the_same_thing_only(label, gone):
    assert set(WORDS) - set(unrelated_to([label], WORDS)) == gone


def test_parents_reach_their_kinds_through_other_parents():
    assert {"airplane", "ship", "car"} <= set(kinds_of("transportation", "overhead"))
    assert "tennis court" in kinds_of("Sports_Fields", "overhead")
    assert "dog" in kinds_of("animals", "everyday")
    assert kinds_of("animals", "overhead") == []


def test_a_classs_own_spelling_beats_a_synonym():
    counts = {"plane": 1, "Airplanes": 2, "harbour": 3, "pond": 0}
    named, others = counts_of_classes(counts, ["airplane", "harbor"])
    assert (named, others) == ({"airplane": 2, "harbor": 3}, {"plane": 1})
