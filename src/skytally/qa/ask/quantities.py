"""The paper's four types of question from counts."""

from collections.abc import Iterator
from itertools import combinations, islice

from skytally.qa.ask.scene import Scene
from skytally.qa.nouns import counted, listed, plural
from skytally.qa.records import TIE, QAPair

# Most classes are absent from most images. Asked as often as the rest, 0 would be a good guess.
_CHANCE_OF_A_ZERO = 0.25
_MOST_IN_A_TOTAL = 4
_COUNT = (
    "How many {} are there in the image?",
    "How many {} can you see in this image?",
    "What is the number of {} in the image?",
)
_PRESENCE = (
    "{be} there any {noun} in the image?",
    "Does the image contain any {noun}?",
    "Can you see any {noun} in this image?",
)
_COMPARISON = ("Are there more {} or {} in the image?", "Which are more numerous, {} or {}?")
_TOTAL = ("How many {} are there in total?", "What is the total number of {} in the image?")


def count_questions(scene: Scene) -> Iterator[QAPair]:
    dice = scene.dice("count")
    labels = scene.classes(dice, present=True, countable=True)
    if not labels or dice.random() < _CHANCE_OF_A_ZERO:
        labels += scene.classes(dice, present=False, countable=True)[:1]
    for label in labels[: scene.params.per_type]:
        count = scene.counts[label]
        answer = f"There {'is' if count == 1 else 'are'} {counted(count, label)} in the image."
        yield scene.pair("count", dice.choice(_COUNT).format(plural(label)), answer, count, label)


def presence_questions(scene: Scene) -> Iterator[QAPair]:
    """A yes for each no. An image that has all classes, or none, gets neither."""
    dice = scene.dice("presence")
    present, absent = scene.classes(dice, present=True), scene.classes(dice, present=False)
    for both in islice(zip(present, absent, strict=False), (scene.params.per_type + 1) // 2):
        for label in dice.sample(both, 2):
            noun, be, count = scene.noun(label), scene.be(label), scene.counts[label]
            if not count:
                answer = f"No, there {be} no {noun} in the image."
            elif count == 1 and label in scene.countable:
                answer = f"Yes, there is {counted(1, label)} in the image."
            else:
                answer = f"Yes, there {be} {noun} in the image."
            question = dice.choice(_PRESENCE).format(be=be, noun=noun)
            yield scene.pair("presence", question, answer, count > 0, label)


def comparison_questions(scene: Scene) -> Iterator[QAPair]:
    """A class is compared with an absent one only if it is alone."""
    dice = scene.dice("comparison")
    labels = scene.classes(dice, present=True, countable=True)
    if len(labels) == 1:
        labels += scene.classes(dice, present=False, countable=True)[:1]
    for both in islice(combinations(labels, 2), scene.params.per_type):
        first, second = dice.sample(both, 2)
        question = dice.choice(_COMPARISON).format(plural(first), plural(second))
        more, fewer = sorted((first, second), key=lambda label: -scene.counts[label])
        tie = scene.counts[more] == scene.counts[fewer]
        if tie:
            claim = f"There are as many {plural(more)} as {plural(fewer)}"
        else:
            claim = f"There are more {plural(more)} than {plural(fewer)}"
        answer = f"{claim}: {_itemised(scene, [more, fewer])}."
        yield scene.pair("comparison", question, answer, TIE if tie else more, first, second)


def total_questions(scene: Scene) -> Iterator[QAPair]:
    """The classes are named, since "objects" would also mean all that nobody labelled."""
    dice = scene.dice("total_count")
    labels = scene.classes(dice, present=True, countable=True)[:_MOST_IN_A_TOTAL]
    if len(labels) > 1:
        total = sum(scene.counts[label] for label in labels)
        question = dice.choice(_TOTAL).format(listed([plural(label) for label in labels]))
        answer = f"There are {total} in total: {_itemised(scene, labels)}."
        yield scene.pair("total_count", question, answer, total, *labels)


def _itemised(scene: Scene, labels: list[str]) -> str:
    return listed([counted(scene.counts[label], label) for label in labels])
