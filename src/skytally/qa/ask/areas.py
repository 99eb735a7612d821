"""How much ground a class covers, asked only if the answer can be seen without measuring."""

from collections.abc import Iterator
from itertools import combinations
from math import inf, prod

from skytally.qa.ask.scene import Scene
from skytally.qa.records import QAPair

_CLEAR_RATIO = 1.5
_MARGIN = 0.05
# Or "less than a quarter" would nearly always be right.
_LEAST_SHARE = 0.1
_BANDS = {"less than a quarter": 0.25, "between a quarter and a half": 0.5, "more than half": inf}


def area_questions(scene: Scene) -> Iterator[QAPair]:
    whole = prod(scene.facts.size_wh)
    shares = {label: one.pixels / whole for label, one in scene.footprints.items() if one.pixels}
    yield from _larger(scene, shares)
    # With a wide border of no data, "the image" could mean two things.
    if scene.facts.no_data_pixels <= _MARGIN * whole:
        yield from _share(scene, shares)


def _larger(scene: Scene, shares: dict[str, float]) -> Iterator[QAPair]:
    dice, by_share = scene.dice("larger"), sorted(shares, key=lambda label: -shares[label])
    options = [
        (a, b) for a, b in combinations(by_share, 2) if shares[a] >= _CLEAR_RATIO * shares[b]
    ]
    if options:
        larger, smaller = dice.choice(options)
        about = dice.sample((larger, smaller), 2)
        first, second = (scene.the(label)[0] for label in about)
        question = f"Which covers more of the image, {first} or {second}?"
        answer = f"{_covers(scene, larger)} more of the image than {scene.the(smaller)[0]}."
        yield scene.pair("proportion", question, answer, larger, *about, source="geometry")


def _share(scene: Scene, shares: dict[str, float]) -> Iterator[QAPair]:
    options = [
        label
        for label, share in shares.items()
        if share >= _LEAST_SHARE and all(abs(share - end) >= _MARGIN for end in _BANDS.values())
    ]
    if options:
        label = scene.dice("share").choice(options)
        band = next(name for name, end in _BANDS.items() if shares[label] < end)
        choices = "{}, {}, or {}".format(*_BANDS)
        question = f"How much of the image is covered by {scene.noun(label)}: {choices}?"
        answer = f"{_covers(scene, label)} {band} of the image."
        yield scene.pair("proportion", question, answer, band, label, source="geometry")


def _covers(scene: Scene, label: str) -> str:
    thing, be = scene.the(label)
    return f"{thing} {'covers' if be == 'is' else 'cover'}"
