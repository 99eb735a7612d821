import json

import pytest

from skytally.core.errors import InputError
from skytally.qa.curate.decisions import read_decisions
from skytally.qa.folder import QAFolder
from tests.qa.curate.folders import computed, curated, described, pairs_in, record

SHIPS = computed("count", 3, "ship")
PIER = described("Where is the pier?", "In the east.")
GIVEN = described("What colour is the red roof?", "Red.")
PLANES = described("What is on the apron?", "Two planes.")
IMAGE = record("a", SHIPS, PIER, GIVEN, PLANES)


def line(pair, review, **edits):
    fields = pair.model_dump(include={"question_id", "question", "answer"})
    return json.dumps(fields | {"review": review} | edits) + "\n"


def decide(root, *lines):
    QAFolder(root).decisions.write_text("".join(lines))


def report(folder):
    return json.loads(folder.curation.read_text())


def test_flagged_pairs_wait_outside_the_set_and_the_rest_is_marked_unreviewed(tmp_path):
    folder = curated(tmp_path, IMAGE, record("b"), sample=0)
    assert pairs_in(folder.curated) == [SHIPS, PIER]
    assert folder.curated.read_text().count('"review": "unreviewed"') == 2
    assert [pair.question for pair in pairs_in(folder.removed)] == [GIVEN.question, PLANES.question]
    assert pairs_in(folder.review_queue) == pairs_in(folder.removed)
    assert (
        report(folder).items()
        >= {
            "images": 2,
            "generated": 4,
            "kept_unreviewed": 2,
            "share_removed": 0.5,
            "removed_by_kind": {"contradiction": 1, "given_away": 1},
            "screening": None,
        }.items()
    )


def test_decisions_survive_a_regeneration_that_adds_and_reorders(tmp_path):
    edit = line(SHIPS, "edited", new_answer="Four, one of them half hidden.")
    decide(tmp_path, edit, line(PIER, "rejected"), line(GIVEN, "accepted"))
    extra = described("What is the ground?", "Concrete.")
    folder = curated(tmp_path, record("a", extra, GIVEN, PLANES, PIER, SHIPS), sample=1)

    edited, unseen, accepted = pairs_in(folder.curated)
    assert (edited.answer, edited.source) == ("Four, one of them half hidden.", "reviewer")
    assert (edited.review, edited.value, edited.question_id) == ("edited", None, SHIPS.question_id)
    assert (unseen, accepted.question, accepted.review) == (extra, GIVEN.question, "accepted")
    shares = report(folder)
    assert shares["removed_by_kind"] == {"contradiction": 1, "rejected": 1}
    assert (shares["share_removed"], shares["kept_unreviewed"]) == (0.4, 1)
    assert shares["flagged"] == {"unreviewed": 1, "accepted": 1, "edited": 0, "rejected": 0}
    assert shares["sample"]["rejection_rate"] == 0.5


def test_a_decision_goes_stale_with_its_answer_and_returns_with_it(tmp_path, caplog):
    decide(tmp_path, line(PIER, "rejected"), line(GIVEN, "accepted"))
    changed = described(PIER.question, "In the west.")
    folder = curated(tmp_path, record("a", changed), sample=0)
    assert pairs_in(folder.curated) == pairs_in(folder.review_queue) == [changed]
    assert report(folder)["stale_decisions"] == [PIER.question_id]
    assert report(folder)["unused_decisions"] == 2
    assert "stale decisions" in caplog.text
    assert pairs_in(curated(tmp_path, record("a", PIER)).curated) == []


def test_the_sample_is_seeded_and_does_not_depend_on_the_other_pairs(tmp_path):
    pairs = [described(f"What is in lot {number}?", "Gravel.") for number in range(400)]

    def sample(pairs, **settings):
        folder = curated(tmp_path, record("a", *pairs), **settings)
        return {pair.question_id for pair in pairs_in(folder.review_queue)}

    whole = sample(pairs)
    assert 25 <= len(whole) <= 55
    assert sample(pairs[:200]) == whole & {pair.question_id for pair in pairs[:200]}
    assert sample(pairs, seed=1) != whole


def test_decisions_as_people_save_them_read_alike(tmp_path):
    clean, typed = tmp_path / "clean", tmp_path / "typed"
    clean.write_text(line(PIER, "rejected"))
    twice = line(PIER, " Reject").replace('"review"', '"Review"') + "\n" + line(PIER, "rejected")
    typed.write_text(twice, encoding="utf-8-sig", newline="\r\n")
    assert read_decisions(typed) == read_decisions(clean) != {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line(PIER, "accepted") + line(PIER, "rejected"), "lines 1 and 2 decide differently"),
        (line(PIER, "maybe"), "line 1: review"),
        (line(PIER, "edited"), "an edit needs a new_question or a new_answer"),
        (line(PIER, "accepted", new_answer="West."), 'review must be "edited"'),
        (line(PIER, "edited", new_answer=" "), "the answer is empty"),
        (line(PIER, "accepted", format_version=2), "from a later SkyTally"),
        ("<<<<<<< HEAD\n", "line 1: can't be read"),
    ],
)
def test_a_bad_decision_stops_curation_with_its_line(tmp_path, text, cause):
    decide(tmp_path, text)
    with pytest.raises(InputError, match=cause):
        curated(tmp_path, IMAGE)
    assert not QAFolder(tmp_path).curated.exists()
