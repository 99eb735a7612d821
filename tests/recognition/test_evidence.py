"""Shadows, groups and thin objects, on masks that are drawn by hand."""

from dataclasses import replace

import numpy as np
import pytest

from skytally.core.instances import Instances, encode_mask
from skytally.core.picture import Picture
from skytally.recognition.candidates import Candidates
from skytally.recognition.evidence import confident, first_odds, groupness, shadowiness
from skytally.recognition.footprints import Footprints
from skytally.recognition.thin import with_thin_parts_joined

SIDE, SHAPE, GROUND = 256, (16, 16), 100


def drawn(*boxes_xywh):
    mask = np.zeros((SIDE, SIDE), bool)
    for x, y, width, height in boxes_xywh:
        mask[y : y + height, x : x + width] = True
    return mask


def view_of(masks, paints=()):
    """The candidates, and a picture in which each (mask, grey) is painted on the ground."""
    grey = np.full((SIDE, SIDE), GROUND, np.uint8)
    for mask, value in paints:
        grey[mask] = value
    instances = Instances.from_masks([*map(encode_mask, masks)], [0.9] * len(masks))
    footprints, ones = Footprints(instances, (SIDE, SIDE), SHAPE), np.ones((len(masks), 1))
    brightness, around = footprints.brightness(grey)
    view = Candidates(
        masks=instances,
        size_wh=(SIDE, SIDE),
        shape=SHAPE,
        stabilities=ones[:, 0],
        looks=ones,
        log_lengths=np.log(footprints.lengths),
        brightness=brightness,
        log_contrasts=np.log(brightness / around),
        heat=ones,
        heat_around=0 * ones,
        asked=ones[:, 0] > 0,
    )
    return view, Picture(np.dstack([grey] * 3))


def test_a_dark_mask_is_a_shadow_only_beside_a_brighter_object():
    tank, shadow, pond = drawn((40, 40, 40, 40)), drawn((80, 40, 30, 40)), drawn((160, 160, 40, 40))
    view, _ = view_of([tank, shadow, pond], [(tank, 220), (shadow, 30), (pond, 30)])
    words = np.full((3, 1), 2.0)
    assert shadowiness(view, words)[:, 0] == pytest.approx([0, 1, 0], abs=0.1)
    assert sorted(confident(view, first_odds(view, words), 0).masks) == [0, 2]
    words[0] = -8
    assert shadowiness(view, words).max() < 0.1


def test_a_row_of_like_objects_is_a_group_and_a_house_with_a_porch_is_not():
    courts = [(20 + 40 * n, 20, 36, 60) for n in range(3)]
    house = [(20, 150, 80, 60), (100, 150, 26, 30)]
    masks = [*map(drawn, courts), drawn((20, 20, 116, 60)), *map(drawn, house), drawn(*house)]
    view, words = view_of(masks)[0], np.full((7, 1), 2.0)
    assert groupness(view, words)[:, 0].tolist() == [0, 0, 0, 1, 0, 0, 0]
    assert sorted(confident(view, first_odds(view, words), 0).masks) == [0, 1, 2, 6]


def test_twins_in_a_yard_are_two_and_the_halves_of_a_roof_are_one():
    masks = [drawn((30, 40, 30, 60)), drawn((80, 40, 30, 60)), drawn((20, 20, 100, 100))]
    masks += [drawn((20, 150, 80, 30)), drawn((20, 180, 80, 30)), drawn((20, 150, 80, 60))]
    assert (groupness(view_of(masks)[0], np.full((6, 1), 2.0))[:, 0] == 1).tolist() == [
        *(False, False, True),
        *(False, False, False),
    ]


def joined(masks, paints, chosen):
    view, picture = view_of(masks, paints)
    objects = replace(view.masks.select(chosen), labels=("thing",) * len(chosen))
    words = {"thing": np.full(len(masks), 4.0)}
    return with_thin_parts_joined(objects, view, words, picture).boxes_xywh.tolist()


TOWER, BLADES, SHADOW = drawn((60, 120, 60, 5)), drawn((56, 90, 4, 66)), drawn((120, 120, 90, 5))


@pytest.mark.parametrize("chosen", [[0, 1], [0, 1, 2], [3, 1]])
def test_a_turbine_is_one_object_without_its_shadow(chosen):
    masks, paints = [TOWER, BLADES, SHADOW, TOWER | SHADOW], [(TOWER | BLADES, 240), (SHADOW, 30)]
    assert joined(masks, paints, chosen) == [[56, 90, 64, 66]]


def test_barges_side_by_side_stay_apart_and_a_dark_deck_stays_on():
    boxes = [[40, 100, 120, 10], [40, 111, 120, 10]]
    barges, deck = [*map(drawn, boxes)], drawn((50, 100, 100, 21))
    for paints in ([], [(deck, 60)]):
        assert joined(barges, [(barges[0] | barges[1], 200), *paints], [0, 1]) == boxes
