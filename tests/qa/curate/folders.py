"""Data sets' folders as the steps before curation leave them, made from the row types."""

import hashlib

from PIL import Image

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import load_params
from skytally.qa.curate import curate
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageCounts, ImageRecord, ListedImage, QAPair, question_id
from skytally.qa.rows import read_rows, write_rows

COUNTS = {"ship": 3, "small-vehicle": 12, "plane": 0, "building": 1, "water": 0, "road": 2}


def described(question, answer, kind="object", image="a"):
    key = question_id(image, question)
    texts = {"question_type": kind, "question": question, "answer": answer}
    return QAPair(question_id=key, **texts, source="description", worded_by="writer")


def computed(kind, value, *about, image="a"):
    question = f"What is the {kind} of {' and '.join(about)}?"
    texts = {"question_type": kind, "question": question, "answer": f"It is {value}."}
    key = question_id(image, question)
    return QAPair(question_id=key, **texts, source="labels", value=value, about=about)


def record(name, *pairs, **fields):
    fields = {"id": name, "image": f"images/{name}.png", "counts": COUNTS} | fields
    return ImageRecord(**fields, vqa_pairs=pairs)


def write_steps(root, records):
    """Each image has a colour of its own."""
    folder, listed = QAFolder(root), []
    folder.images.mkdir(parents=True, exist_ok=True)
    for index, row in enumerate(records):
        Image.new("RGB", (40, 30), (index, 90, 60)).save(root / row.image)
        sha256 = hashlib.sha256((root / row.image).read_bytes()).hexdigest()
        listed.append(ListedImage(id=row.id, image=row.image, split=row.split, sha256=sha256))
    write_rows(folder.image_list, listed)
    write_rows(folder.labels, [ImageCounts(id=row.id, counts=row.counts) for row in records])
    write_rows(folder.label_pairs, [_track(row, described=False) for row in records])
    write_rows(folder.descriptions, [_track(row, described=True) for row in records])
    return folder


def curated(root, *records, **settings):
    folder = write_steps(root, records)
    params = load_params(overrides={f"curate.{key}": value for key, value in settings.items()})
    curate(folder, folder.decisions, params, Backends(params), ItemCache())
    return folder


def pairs_in(path):
    return [pair for row in read_rows(path, ImageRecord) for pair in row.vqa_pairs]


def _track(row, described):
    pairs = tuple(pair for pair in row.vqa_pairs if (pair.source == "description") == described)
    return row.model_copy(update={"vqa_pairs": pairs})
