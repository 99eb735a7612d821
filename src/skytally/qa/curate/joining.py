"""One record for each listed image, with its counts and the pairs of both tracks."""

from collections.abc import Collection, Iterator
from pathlib import Path

from skytally.core.errors import InputError
from skytally.core.labels import Counts
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, ListedImage, StoredRow
from skytally.qa.rows import read_rows


class Labelled(StoredRow):
    """What curation and the gate need of an image's labels."""

    id: str
    counts: Counts


def read_counts(path: Path) -> dict[str, Counts]:
    return {one.id: one.counts for one in read_rows(path, Labelled)}


def joined_records(folder: QAFolder) -> Iterator[ImageRecord]:
    """In the order of the list. The label track's pairs come first."""
    images = list(read_rows(folder.image_list, ListedImage))
    ids, counts = {image.id for image in images}, read_counts(folder.labels)
    asked, described = _by_id(folder.label_pairs, ids), _by_id(folder.descriptions, ids)
    for image in images:
        bare = ImageRecord(id=image.id, image=image.image)
        labels, description = asked.pop(image.id, bare), described.pop(image.id, bare)
        known = {"split": image.split, "counts": counts.get(image.id), "error": description.error}
        yield ImageRecord.model_validate(
            {
                "id": image.id,
                "image": image.image,
                "tags": description.tags or labels.tags,
                "relations": description.relations or labels.relations,
                "vqa_pairs": labels.vqa_pairs + description.vqa_pairs,
            }
            | {key: value for key, value in known.items() if value is not None}
        )


def _by_id(path: Path, listed: Collection[str]) -> dict[str, ImageRecord]:
    records: dict[str, ImageRecord] = {}
    for record in read_rows(path, ImageRecord):
        if record.id not in listed or record.id in records:
            fault = "stands twice" if record.id in records else "is not in the list of images"
            raise InputError(f"{path}: the image {record.id!r} {fault}; generate the set again")
        records[record.id] = record
    return records
