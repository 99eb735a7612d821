"""What a data set holds, found before any image is read."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from skytally.core.errors import InputError
from skytally.core.files import read_json
from skytally.qa.folder import QAFolder
from skytally.qa.pictures import find_image
from skytally.qa.questions import category_of
from skytally.qa.records import ImageRecord, QAPair
from skytally.qa.rows import as_row, read_rows

MAX_SPLITS = 20
UNSTATED = "not stated"


class Curation(BaseModel):
    """The part of `curation.json` that the card quotes."""

    kept: NonNegativeInt
    removed: NonNegativeInt
    removed_by_kind: dict[str, NonNegativeInt]


@dataclass
class Contents:
    """`images` and `pairs` are by exported split. The other counters count pairs."""

    splits: dict[str | None, str]
    """From a row's `split` to the exported one."""
    images: Counter[str] = field(default_factory=Counter)
    pairs: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    reviews: Counter[str] = field(default_factory=Counter)
    worded_by: Counter[str] = field(default_factory=Counter)
    curation: Curation | None = None


def survey(dataset: Path, images: Path) -> Contents:
    """Raises `ImageError` for an image that isn't there."""
    names = {record.split for record in read_rows(dataset, ImageRecord)}
    if len(names) > MAX_SPLITS:
        raise InputError(f"{dataset}: is over the limit of {MAX_SPLITS} splits; join some")
    contents = Contents(_exported_splits(names))
    for record in read_rows(dataset, ImageRecord):
        find_image(record.image, images)
        contents.images[contents.splits[record.split]] += 1
        contents.pairs[contents.splits[record.split]] += len(record.vqa_pairs)
        for pair in record.vqa_pairs:
            _count(pair, contents)
    if not contents.pairs.total():
        raise InputError(f"{dataset}: has no vqa_pairs; give a data set, such as qa.jsonl")
    contents.curation = _curation(QAFolder(dataset.parent).curation, contents.pairs.total())
    return contents


def _exported_splits(names: set[str | None]) -> dict[str | None, str]:
    """`datasets` takes only words as names, keeps `all` for itself, and calls one split `train`."""
    plain = {name: "_".join(re.findall(r"\w+", (name or "").lower()))[:40] for name in names}
    own = {"": "unsplit" if any(plain.values()) else "train", "all": "all_images"}
    return {name: own.get(word, word) for name, word in plain.items()}


def _count(pair: QAPair, contents: Contents) -> None:
    contents.categories[category_of(pair.question_type) or "other"] += 1
    contents.sources[pair.source or UNSTATED] += 1
    contents.reviews[stated_review(pair) or UNSTATED] += 1
    if pair.worded_by:
        contents.worded_by[pair.worded_by] += 1


def stated_review(pair: QAPair) -> str | None:
    """Another tool's pairs may have been reviewed without saying so."""
    return pair.review if "review" in pair.model_fields_set else None


def _curation(path: Path, pairs: int) -> Curation | None:
    """`None` also for the report of another set, such as the one that this was cut from."""
    if not path.exists():
        return None
    if not isinstance(content := read_json(path), dict):
        raise InputError(f"{path}: is not a JSON object; generate the set again, or delete it")
    curation = as_row(content, Curation, str(path))
    return curation if curation.kept == pairs else None
