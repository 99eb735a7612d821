"""Look-alikes share the image-text model's answers, so it is asked about few masks."""

from itertools import islice

import numpy as np

from skytally.recognition.answers import Answers

ROUND, FLAT, RAGGED = np.eye(3)
NONE = Answers.none(channels=3, labels=2)


def looks(*features, length=40):
    return np.array([[*row, np.log(length)] for row in features], np.float16)


def test_with_no_answers_nothing_is_taken_for_an_object():
    assert (NONE.expected(looks(ROUND, FLAT)) < 0).all()


def test_only_a_look_alike_shares_an_answer():
    answers = NONE.plus(looks(ROUND), np.array([[6.0, -6]]))
    (twin, other), [larger] = map(answers.expected, (looks(ROUND, FLAT), looks(ROUND, length=4000)))
    assert twin[0] > 2 > -2 > twin[1]
    assert max(other[0], larger[0]) < 0


def test_one_odd_answer_is_outvoted_by_its_look_alikes():
    answers = NONE.plus(looks(*[ROUND] * 5), np.array([[6.0, -6]] * 4 + [[-6, -6]]))
    assert 0 < answers.expected(looks(ROUND))[0, 0] < 6


def test_each_kind_of_mask_is_asked_about_before_any_is_twice():
    kinds = [0, 0, 0, 1, 1, 2, 0]
    asked = list(NONE.questions(looks(*np.eye(3)[kinds]), np.ones(7), np.ones(7)))
    assert {kinds[mask] for mask in asked[:3]} == {0, 1, 2}
    assert len(set(asked)) == len(asked)


def test_what_is_settled_or_worthless_is_not_asked_about():
    answers = NONE.plus(looks(*[ROUND] * 3), np.array([[8.0, -8]] * 3))
    masks, worth = looks(ROUND, FLAT, RAGGED), np.array([1.0, 1, 0])
    assert list(islice(answers.questions(masks, worth, np.ones(3)), 5)) == [1]
    assert list(answers.questions(masks[:0], worth[:0], worth[:0])) == []


def test_a_prominent_stranger_is_asked_about_before_many_doubtful_specks():
    answers = NONE.plus(looks(ROUND), np.array([[0.0, -8]]))
    masks, prominence = looks(*[ROUND] * 30, FLAT), np.append(np.full(30, 0.3), 1)
    assert next(answers.questions(masks, np.ones(31), prominence)) == 30
