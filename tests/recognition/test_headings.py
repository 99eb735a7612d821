"""A scene gives the same objects however it is turned."""

import numpy as np
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from shapely import affinity, box

import skytally
from skytally.core.instances import Instances, encode_mask
from skytally.imagery.hulls import hulls_of, suppress_hulls
from skytally.imagery.silhouettes import Silhouette
from skytally.recognition.embedding import region_window
from skytally.recognition.evidence import objectness
from skytally.recognition.footprints import Footprints
from skytally.recognition.vote import are_repeats, vote
from tests.fakes import COLOURS, FakeModels

SIDE = 260
ANGLES = st.integers(0, 359)

SHIP = box(-90, -12, 90, 12)
BOATS = [box(x - 12, y - 4, x + 12, y + 4) for x in (-40, 0, 40) for y in (-22, 22)]
BARGES = [box(-38, y, 38, y + 11) for y in range(-70, 70, 14)]


def turned(shapes, angle):
    """A dense mask of each, turned about the middle of the image."""
    ys, xs = np.indices((SIDE, SIDE)) + 0.5 - SIDE / 2
    return [shapely.contains_xy(affinity.rotate(s, angle, (0, 0)), xs, ys) for s in shapes]


def footprints_of(shapes, angle):
    masks = [encode_mask(mask) for mask in turned(shapes, angle)]
    return Footprints(Instances.from_masks(masks, [0.9] * len(masks)), (SIDE, SIDE), (26, 26))


def picture(shapes, angle):
    return np.any(turned(shapes, angle), axis=0)[..., None] * np.uint8(COLOURS["blue"])


@pytest.mark.parametrize("shapes", [[SHIP, *BOATS], BARGES], ids=["ship and boats", "barges"])
@settings(max_examples=6)
@example(angle=45)
@given(angle=ANGLES)
def test_the_count_is_the_same_at_any_heading(shapes, angle):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skytally.api.Backends", lambda params: FakeModels())
        result = skytally.detect(picture(shapes, angle), classes="ship")
    assert result.totals == {"ship": len(shapes)}


def test_diagonal_barges_count_once_each_across_tiles(models):
    # The stand-in looks at a crop's centre, which for a barge at a tile's edge is water.
    models.embedder.embed_images = lambda crops: np.float32([[0, 0, 1, 0] for _ in crops])
    params = skytally.load_params(overrides={"scene.tile_size": 200, "scene.overlap": 0.5})
    (image,) = skytally.detect(picture(BARGES, 45), classes="ship", params=params).images
    assert len(image.tiles) > 1
    assert image.counts == {"ship": 10}


@settings(max_examples=12)
@example(angle=45)
@given(angle=ANGLES)
def test_parts_and_groups_go_and_neighbours_stay_at_any_heading(angle):
    deck, fleet = box(20, -8, 80, 8), shapely.union_all(BOATS)
    footprints = footprints_of([*BOATS, SHIP, deck, fleet], angle)
    odds = np.arange(9.0, 0, -1)[:, None]
    assert vote(odds, footprints, 0).masks.tolist() == [*range(7)]
    assert are_repeats(odds, footprints)[:, 0].tolist() == [False] * 7 + [True] * 2


@pytest.mark.parametrize("angle", [0, 30, 45])
def test_what_a_mask_surrounds_is_a_part_only_if_the_mask_covers_it(angle):
    whole, inner, odds = box(-60, -60, 60, 60), box(-20, -20, 20, 20), np.array([[2.0], [1]])
    block = whole - box(-40, -40, 40, 40)
    assert len(vote(odds, footprints_of([block, inner], angle), 0).masks) == 2
    assert len(vote(odds, footprints_of([whole, inner], angle), 0).masks) == 1


@settings(max_examples=12)
@example(angle=45)
@given(angle=ANGLES)
def test_sizes_and_scores_differ_only_by_the_pixel_grid(angle):
    upright, other = pair = [footprints_of([SHIP, *BOATS[:2]], x) for x in (0, angle)]
    assert upright.lengths.tolist() == [180, 24, 24]
    assert other.lengths == pytest.approx(upright.lengths, abs=1.5)
    assert other.areas == pytest.approx(upright.areas, rel=0.2)
    before, after = (objectness(x, x.masks.scores, np.log(x.lengths)) for x in pair)
    assert after == pytest.approx(before, abs=0.2)
    view = region_window(Silhouette.of(other.masks, 1), 64, (SIDE, SIDE))
    assert view.width == pytest.approx(1.4 * 24 + 64, abs=2.5)


@pytest.mark.parametrize("angle", [0, 45])
def test_barges_side_by_side_are_no_duplicates(angle):
    footprints = footprints_of([*BARGES, affinity.translate(BARGES[0], 3)], angle)
    assert suppress_hulls(hulls_of(footprints.masks), np.zeros(11), 0.5) == [*range(10)]
    assert vote(np.ones((11, 1)), footprints, 0).masks.tolist() == [*range(10)]
