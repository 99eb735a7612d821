"""Where things are, asked only if a whole cell of the map lies between the answer and any other."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from skytally.qa.ask.scene import Scene
from skytally.qa.records import QAPair
from skytally.qa.source.facts import GRID, MARKED, Footprint

_MIDDLE, _MARGIN = GRID // 2, 1
# By axis, from its start to its end.
_SIDES = (("top", "bottom"), ("left", "right"))
_RELATIONS = (("above", "below"), ("to the left of", "to the right of"))
# One cell could be a corner of something that lies elsewhere.
_FEWEST_CELLS = 2


def half_questions(scene: Scene) -> Iterator[QAPair]:
    options = [
        (label, sides, sides[int(along.min() > _MIDDLE)])
        for label, footprint in scene.footprints.items()
        for sides, along in zip(_SIDES, _cells(footprint).T, strict=True)
        if along.max() < _MIDDLE - _MARGIN or along.min() >= _MIDDLE + _MARGIN
    ]
    if options:
        label, sides, side = scene.dice("half").choice(options)
        thing, be = scene.the(label)
        question = f"{be} {thing} in the {sides[0]} half or the {sides[1]} half of the image?"
        answer = f"{thing} {be} in the {side} half of the image."
        yield scene.pair("spatial", question, answer, side, label, source="geometry")


def relation_questions(scene: Scene) -> Iterator[QAPair]:
    """All of one class is to one side of all of another."""
    dice, options = scene.dice("relation"), []
    cells = {label: _cells(footprint) for label, footprint in scene.footprints.items()}
    for both, (axis, relations) in product(combinations(cells, 2), enumerate(_RELATIONS)):
        first, second = dice.sample(both, 2)
        one, other = cells[first][:, axis], cells[second][:, axis]
        if max(one.min() - other.max(), other.min() - one.max()) > _MARGIN:
            options.append((first, second, relations, relations[int(one.min() > other.max())]))
    if options:
        first, second, relations, relation = dice.choice(options)
        (thing, be), (anchor, _) = scene.the(first), scene.the(second)
        question = f"In the image, {be} {thing} {relations[0]} or {relations[1]} {anchor}?"
        answer = f"{thing} {be} {relation} {anchor}."
        yield scene.pair("spatial", question, answer, relation, first, second, source="geometry")


def quarter_questions(scene: Scene) -> Iterator[QAPair]:
    """A yes and a no about one class, which a set with no other class can't get from presence."""
    dice, options = scene.dice("quarter"), []
    for label, footprint in scene.footprints.items():
        # A box can reach into a quarter where its object does not.
        if footprint.pixels is not None:
            options += [(label, both) for both in product(*_full_and_empty_quarters(footprint))]
    if options:
        label, (full, empty) = dice.choice(options)
        noun, be = scene.noun(label), scene.be(label)
        for quarter in dice.sample((full, empty), 2):
            place = f"in the {quarter} quarter of the image"
            answer = "Yes." if quarter == full else f"No, there {be} no {noun} {place}."
            question = f"{be} there any {noun} {place}?"
            yield scene.pair("spatial", question, answer, quarter == full, label, source="geometry")


def _full_and_empty_quarters(footprint: Footprint) -> tuple[list[str], list[str]]:
    cells, full, empty = _cells(footprint), [], []
    for far_sides in product((0, 1), repeat=2):
        name = " ".join(sides[far] for sides, far in zip(_SIDES, far_sides, strict=True))
        from_corner = np.where(far_sides, GRID - 1 - cells, cells).max(axis=1)
        if (from_corner < _MIDDLE - _MARGIN).sum() >= _FEWEST_CELLS:
            full.append(name)
        elif from_corner.min() >= _MIDDLE + _MARGIN:
            empty.append(name)
    return full, empty


def _cells(footprint: Footprint) -> NDArray[np.intp]:
    """The row and column of each."""
    return np.argwhere(np.array([list(row) for row in footprint.cells]) == MARKED)
