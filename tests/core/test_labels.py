import pytest

from skytally.core.labels import is_label, label_key
from skytally.qa.nouns import plural


@pytest.mark.parametrize(
    "spellings",
    [
        ("storage tank", "Storage_Tanks", "storage-tank", "storageTank", " STORAGE  TANK "),
        ("bus", "buses", "Bus"),
        ("overpass", "overpasses"),
        ("chimney", "chimneys"),
        ("person", "people"),
        ("tennis court", "tenniscourt", "TennisCourts"),
        ("baseball field", "baseballfield"),
        ("SUV", "SUVs", "suv"),
        ("house", "houses"),
        ("tree", "trees"),
        ("bridge", "bridges"),
        ("1-2 storey house", "1_2_storey_houses", "1 \u2013 2 storey house"),
        ("F-16", "f16", "F 16"),
        ("caf\u00e9", "cafe\u0301"),
    ],
)
def test_spellings_of_one_label_share_a_key(spellings):
    assert len(set(map(label_key, spellings))) == 1


def test_different_labels_keep_different_keys():
    labels = ["ship", "shop", "tank", "storage tank", "A320", "A330", "船", "车", "type s", "type"]
    assert len(set(map(label_key, labels))) == len(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ("1-2 storey house", "12 storey house", "1/2 storey house", "1.2 storey house"),
        ("zone 1-12", "zone 11-2", "zone 112"),
        ("level -1", "level 1"),
        ("grade A-", "grade A", "grade A+"),
    ],
)
def test_a_separator_with_a_meaning_keeps_classes_apart(labels):
    assert len(set(map(label_key, labels))) == len(set(map(plural, labels))) == len(labels)


@pytest.mark.parametrize("text", ["", " ", "-", "_", "a\x1b[2J", "x" * 201, "\ud800"])
def test_what_is_not_a_label(text):
    assert not is_label(text)
