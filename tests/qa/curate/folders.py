"""Data sets' folders as the steps before curation leave them, made from the row types."""

import hashlib

from PIL import Image

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import load_params
from skytally.qa.curate import curate
from skytally.qa.curate.joining import Labelled
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, ListedImage, QAPair, question_id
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
    for index, one in enumerate(records):
        Image.new("RGB", (40, 30), (index, 90, 60)).save(root / one.image)
        sha256 = hashlib.sha256((root / one.image).read_bytes()).hexdigest()
        listed.append(ListedImage(id=one.id, image=one.image, split=one.split, sha256=sha256))
    write_rows(folder.image_list, listed)
    write_rows(folder.labels, [Labelled(id=one.id, counts=one.counts) for one in records])
    write_rows(folder.label_pairs, [_track(one, described=False) for one in records])
    write_rows(folder.descriptions, [_track(one, described=True) for one in records])
    return folder


def curated(root, *records, **settings):
    folder = write_steps(root, records)
    params = load_params(overrides={f"curate.{key}": one for key, one in settings.items()})
    curate(folder, folder.decisions, params, Backends(params), ItemCache())
    return folder


def pairs_in(path):
    return [pair for one in read_rows(path, ImageRecord) for pair in one.vqa_pairs]


def _track(one, described):
    pairs = tuple(pair for pair in one.vqa_pairs if (pair.source == "description") == described)
    return one.model_copy(update={"vqa_pairs": pairs})
