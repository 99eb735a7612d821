"""A caption, tags and relations that are composed from an image's labels, and as true as those."""

from collections.abc import Iterator
from itertools import combinations, islice, product

from skytally.qa.nouns import counted, join_with_and, singular
from skytally.qa.records import ImageRecord, QAPair, Relation, question_id
from skytally.qa.visible import ImageClasses

CAPTION_QUESTION = "Describe this image in detail."

_MOST_RELATIONS, _MOST_IN_THE_CAPTION = 10, 3


def composed(record: ImageRecord, image: ImageClasses) -> ImageRecord:
    """Add them to the record. Classes that can't be made out go unmentioned."""
    present = sorted(filter(image.counts.get, image.counts), key=lambda label: -image.counts[label])
    if not present:
        return record
    placed = [label for label in present if label in image.footprints]
    each = (
        (first, relation, second)
        for (first, second), axis in product(combinations(placed, 2), (0, 1))
        if (relation := image.relation(first, second, axis))
    )
    relations = list(islice(each, _MOST_RELATIONS))
    things = [
        counted(image.counts[label], label) if label in image.countable else image.noun(label)
        for label in present
    ]
    sentences = [f"the image shows {join_with_and(things)}", *_places(image, placed)]
    for first, relation, second in relations[:_MOST_IN_THE_CAPTION]:
        sentences.append(
            "{} {} {} {}".format(*image.definite(first), relation, image.definite(second)[0])
        )
    caption = QAPair(
        question_id=question_id(record.id, CAPTION_QUESTION),
        question_type="caption",
        question=CAPTION_QUESTION,
        answer=" ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences),
        source="labels",
    )
    described = {
        "tags": tuple(map(singular, present)),
        "relations": tuple(
            Relation(
                object1=singular(first),
                relation=relation.removeprefix("to the "),
                object2=singular(second),
            )
            for first, relation, second in relations
        ),
        "described_by": "labels",
        "vqa_pairs": (*record.vqa_pairs, caption),
    }
    return record.model_copy(update=described)


def _places(image: ImageClasses, labels: list[str]) -> Iterator[str]:
    for label in labels:
        if sides := [side for _, side in image.halves(label)]:
            part = "quarter" if len(sides) == 2 else "half"
            yield "{} {} in the {} {}".format(*image.definite(label), " ".join(sides), part)
        if share := image.share_band(label):
            yield f"{image.covers(label)} {share} of the image"
