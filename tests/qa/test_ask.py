from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.datasets.mask_sets import BACKGROUND, MASK_FORMATS, NO_DATA, ClassMap
from skytally.params.qa import AskParams, SourceParams
from skytally.qa import nouns
from skytally.qa.ask import ask_from_labels, pairs_about
from skytally.qa.compose import composed
from skytally.qa.folder import QAFolder
from skytally.qa.questions import RELATIONS, SHARES, SIDES, category_of, subjects
from skytally.qa.records import TIE, ImageFacts, ImageRecord, ListedImage
from skytally.qa.rows import read_rows, write_rows
from skytally.qa.source.measuring import MaskLabels, Tile
from skytally.qa.visible import ImageClasses
from tests.fakes import FakeModels, ScriptedChat
from tests.qa.judge.answers import decide

LOVEDA = MASK_FORMATS["loveda"]
CLASSES = [*MASK_FORMATS["isaid"].classes, *LOVEDA.classes]
CLASSES += ["golffield", "Expressway-toll-station", "person", "aircraft", "bus", "wind_turbines"]
some_counts = st.dictionaries(
    st.sampled_from(CLASSES), st.sampled_from([0, 0, 1, 2, 17, 1200]), min_size=1, max_size=7
)


def facts(counts, id="a", **more):
    return ImageFacts(id=id, counts=counts, size_wh=(100, 100), footprints=(), **more)


def asked(counts, kind=None, id="a", **settings):
    pairs = pairs_about(facts(counts, id), AskParams(**settings))
    return [pair for pair in pairs if kind in (None, pair.question_type)]


def from_geometry(boxes, ground=BACKGROUND, seeds=12, **settings):
    """`boxes` has the left, top, right and bottom of LoveDA's classes, in percent."""
    classes, whole = np.full((100, 100), ground, np.int8), {"a": Tile(0, 0, 100, 100)}
    for label, box in boxes.items():
        Tile(*box).crop(classes)[:] = LOVEDA.classes.index(label)
    [found] = MaskLabels(LOVEDA, ClassMap(classes)).facts(whole, SourceParams())
    pairs = (p for n in range(seeds) for p in pairs_about(found, AskParams(seed=n, **settings)))
    return classes, [pair for pair in pairs if pair.source == "geometry"]


@given(some_counts, st.integers(0, 99), st.integers(1, 5))
def test_the_rules_read_every_template_as_its_value(counts, seed, per_type):
    pairs = asked(counts, seed=seed, per_type=per_type)
    assert len({pair.question_id for pair in pairs}) == len(pairs)
    for pair in pairs:
        kind, numbers = pair.question_type, [counts[label] for label in pair.about]
        names = subjects(pair.question)
        assert len(names) == len(numbers)
        if kind == "presence":
            assert pair.value is (numbers[0] > 0)
            right, wrong = ("Yes", "No") if pair.value else ("No", "Yes")
        elif kind == "comparison":
            most = numbers.index(max(numbers))
            tie = numbers[0] == numbers[1]
            assert pair.value == (TIE if tie else pair.about[most])
            right, wrong = "They are equal." if tie else names[most], names[1 - most]
        else:
            assert pair.value == sum(numbers)
            right, wrong = str(pair.value), str(pair.value + 1)
        assert_judged(pair, right, wrong)


def assert_judged(pair, right, wrong):
    """By the pair's value, and by its words alone, as in a file that another tool has saved."""
    for value in (pair.value, None):
        verdicts = [
            decide(pair.question_type, pair.question, pair.answer, answer, value=value).verdict
            for answer in (pair.answer, right, wrong)
        ]
        assert verdicts == ["correct", "correct", "wrong"], pair


corners = st.tuples(*[st.integers(0, 80)] * 2, *[st.integers(12, 100)] * 2)


@given(st.dictionaries(st.sampled_from(LOVEDA.classes), corners, min_size=1, max_size=3))
def test_the_rules_read_every_template_of_geometry_as_its_value(sizes):
    boxes = {label: (x, y, x + across, y + down) for label, (x, y, across, down) in sizes.items()}
    for pair in from_geometry(boxes, seeds=3)[1]:
        if isinstance(pair.value, bool):
            assert_judged(pair, *("Yes.", "No.")[:: 1 if pair.value else -1])
            continue
        options = next(o for o in (*SIDES, *RELATIONS, SHARES, pair.about) if pair.value in o)
        for other in set(options) - {pair.value}:
            assert_judged(pair, f"{pair.value.capitalize()}.", f"{other.capitalize()}.")


@given(some_counts, st.integers(1, 5))
def test_each_image_is_balanced_and_no_land_cover_is_counted(counts, per_type):
    pairs = asked(counts, per_type=per_type)
    answers = Counter(pair.value for pair in pairs if pair.question_type == "presence")
    assert answers[True] == answers[False]
    assert bool(answers) == (len(set(map(bool, counts.values()))) == 2)
    counted = {label for pair in pairs if pair.question_type != "presence" for label in pair.about}
    assert counted.isdisjoint(LOVEDA.land_cover)


def test_neither_the_order_of_a_comparison_nor_zero_is_a_good_guess():
    counts = {"ship": 5, "plane": 2, "harbor": 0, "bridge": 0}
    pairs = [pair for n in range(200) for pair in asked(counts, id=str(n), per_type=3)]
    first = [p.about[0] == p.value for p in pairs if p.question_type == "comparison"]
    zero = [p.value == 0 for p in pairs if p.question_type == "count"]
    assert 0.4 < np.mean(first) < 0.6
    assert 0.05 < np.mean(zero) < 0.2


@pytest.mark.parametrize(
    ("counts", "kind", "answer"),
    [
        ({"person": 1}, "count", "There is 1 person in the image."),
        ({"person": 2}, "count", "There are 2 people in the image."),
        ({"building": 0}, "count", "There are 0 buildings in the image."),
        ({"water": 1, "ship": 0}, "presence", "Yes, there is water in the image."),
        ({"barren": 0, "ship": 1}, "presence", "No, there is no barren land in the image."),
        (
            {"bus": 3, "ship": 1},
            "comparison",
            "There are more buses than ships: 3 buses and 1 ship.",
        ),
    ],
)
def test_answers_are_grammatical(counts, kind, answer):
    assert answer in [pair.answer for pair in asked(counts, kind)]


@pytest.mark.parametrize(
    ("label", "singular", "plural"),
    [
        ("Storage_Tanks", "storage tank", "storage tanks"),
        ("golffield", "golf field", "golf fields"),
        ("stadium", "stadium", "stadiums"),
        ("overpass", "overpass", "overpasses"),
        ("ferries", "ferry", "ferries"),
        ("aircraft", "aircraft", "aircraft"),
        ("pile of logs", "pile of logs", "piles of logs"),
    ],
)
def test_nouns(label, singular, plural):
    assert (nouns.singular(label), nouns.plural(label)) == (singular, plural)


def test_nothing_is_asked_about_an_unsure_class_or_the_background():
    found = facts({"ship": 2, "plane": 0, "_background_": 0, "bus": 4}, unsure=("plane", "bus"))
    assert {pair.about for pair in pairs_about(found, AskParams())} == {("ship",)}


def test_a_trace_of_land_cover_is_neither_there_nor_absent():
    classes, whole = np.full((100, 100), BACKGROUND, np.int8), {"a": Tile(0, 0, 100, 100)}
    classes[:9, :9], classes[50:] = map(LOVEDA.classes.index, ("water", "forest"))
    classes[20:23, 20:23] = LOVEDA.classes.index("building")
    [found] = MaskLabels(LOVEDA, ClassMap(classes)).facts(whole, SourceParams())
    pairs = [pair for seed in range(20) for pair in pairs_about(found, AskParams(seed=seed))]
    about = {label for pair in pairs for label in pair.about}
    assert "forest" in about
    assert about.isdisjoint({"water", "building"})


def test_nothing_is_compared_with_an_absent_class():
    assert not asked({"ship": 3, "plane": 0}, "comparison")


def test_the_labels_give_a_caption_tags_and_relations():
    classes, whole = np.full((100, 100), BACKGROUND, np.int8), {"a": Tile(0, 0, 100, 100)}
    classes[5:20, 5:20], classes[:, 60:] = map(LOVEDA.classes.index, ("building", "water"))
    [found] = MaskLabels(LOVEDA, ClassMap(classes)).facts(whole, SourceParams())
    record = composed(ImageRecord(id="a", image="a"), ImageClasses(found, AskParams()))
    (caption,), (relation,) = record.vqa_pairs, record.relations
    assert caption.answer == (
        "The image shows 1 building and water. The building is in the top left quarter. "
        "The water is in the right half. The water covers between a quarter and a half of the "
        "image. The building is to the left of the water."
    )
    assert (caption.source, record.described_by) == ("labels", "labels")
    assert record.tags == ("building", "water")
    assert [*dict(relation).values()] == ["building", "left of", "water"]


def test_geometry_answers():
    boxes = {"building": (5, 5, 20, 20), "water": (60, 0, 100, 100)}
    _, pairs = from_geometry(boxes, seeds=30)
    assert {category_of(pair.question_type) for pair in pairs} == {"spatial", "quantity"}
    assert {pair.answer for pair in pairs if not isinstance(pair.value, bool)} == {
        "The building is in the top half of the image.",
        "The building is in the left half of the image.",
        "The water is in the right half of the image.",
        "The building is to the left of the water.",
        "The water is to the right of the building.",
        "The water covers more of the image than the building.",
        "The water covers between a quarter and a half of the image.",
    }
    assert not from_geometry(boxes, geometry=False)[1]


def test_a_close_call_is_not_asked():
    assert not from_geometry({"forest": (0, 0, 48, 100), "water": (52, 0, 100, 100)})[1]
    assert not from_geometry({"building": (0, 0, 7, 7)})[1]
    _, pairs = from_geometry({"water": (0, 0, 100, 40)}, ground=NO_DATA)
    assert {pair.question_type for pair in pairs} == {"spatial"}


@given(st.tuples(*[st.integers(0, 85)] * 2), st.tuples(*[st.integers(8, 60)] * 2))
def test_quarters_are_balanced_and_true_by_a_margin(start, size):
    classes, pairs = from_geometry({"building": (*start, *np.add(start, size))}, seeds=2)
    quarters = [pair for pair in pairs if isinstance(pair.value, bool)]
    assert 2 * sum(pair.value for pair in quarters) == len(quarters)
    for pair in quarters:
        down, across = (-1 if word in pair.question else 1 for word in ("bottom", "right"))
        reach = 45 if pair.value else 55
        assert (classes[::down, ::across][:reach, :reach] == 0).any() == pair.value


def written(tmp_path, rows, chat=None, **settings):
    folder = QAFolder(tmp_path)
    write_rows(folder.labels, rows)
    write_rows(folder.image_list, [ListedImage(id=id, image=id, sha256="") for id in "abc"])
    ask_from_labels(folder, AskParams(**settings), FakeModels(chats={"m": chat}), ItemCache())
    return {row.id: row.vqa_pairs for row in read_rows(folder.label_pairs, ImageRecord)}


def test_an_image_keeps_its_pairs_whatever_else_is_in_the_set(tmp_path):
    rows = [facts({label: len(label) % 3 for label in CLASSES}, id) for id in "ab"]
    both, alone = written(tmp_path, rows), written(tmp_path, rows[1:])
    assert list(both) == ["a", "b"]
    assert both["b"] == alone["b"]
    assert both["b"] != written(tmp_path, rows, seed=1)["b"]


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("I can see three ships.", True),
        ("I can see 4 ships.", False),
        ("There are several ships.", False),
        ("There are 3 ships, beside 2 piers.", False),
        ("", False),
        (ImageError("the server refused"), False),
    ],
)
def test_a_models_words_are_kept_only_if_they_give_the_count(tmp_path, caplog, reply, kept):
    [pair] = written(tmp_path, [facts({"ship": 3})], ScriptedChat([reply]), model="m")["a"]
    expected = (reply, "m") if kept else ("There are 3 ships in the image.", None)
    assert (pair.answer, pair.worded_by, pair.value) == (*expected, 3)
    assert ("keep the template's words" in caplog.text) != kept


def test_a_wrong_phrasing_is_asked_anew_and_paid_for_once(tmp_path):
    chat = ScriptedChat(["Two ships.", "Three ships."])
    for _ in range(2):
        [pair] = written(tmp_path, [facts({"ship": 3})], chat, model="m", attempts=2)["a"]
        assert (pair.answer, len(chat.requests)) == ("Three ships.", 2)
