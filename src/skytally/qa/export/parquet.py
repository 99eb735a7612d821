"""Parquet with a row for each image, so that its bytes are stored once for all its questions."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from skytally.qa.export.contents import stated_review
from skytally.qa.pictures import find_image, read_image
from skytally.qa.questions import category_of
from skytally.qa.records import ImageRecord, QAPair

DATA = "data"
# What the Hub's viewer asks of sets with images.
GROUP_ROWS, GROUP_BYTES, SHARD_BYTES = 100, 32 << 20, 500 << 20

Row = dict[str, Any]


def _texts(*names: str) -> list[tuple[str, Any]]:
    return [(name, pa.string()) for name in names]


_PAIR = [
    *_texts("question_id", "question_type", "category", "question", "answer"),
    *_texts("source", "worded_by", "review", "value"),
    ("about", pa.list_(pa.string())),
]
_SCHEMA = pa.schema(
    [
        *_texts("id"),
        ("image", pa.struct([("bytes", pa.binary()), *_texts("path")])),
        *_texts("split"),
        ("tags", pa.list_(pa.string())),
        ("relations", pa.list_(pa.struct(_texts("object1", "relation", "object2")))),
        ("counts", pa.list_(pa.struct([*_texts("label"), ("count", pa.int64())]))),
        ("vqa_pairs", pa.list_(pa.struct(_PAIR))),
        *_texts("error"),
    ],
    {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})},
)


def as_row(record: ImageRecord, images: Path) -> Row:
    counts = [{"label": label, "count": n} for label, n in (record.counts or {}).items()]
    return dict(record) | {
        "image": _stored_image(record.image, images),
        "relations": [dict(relation) for relation in record.relations],
        "counts": None if record.counts is None else counts,
        "vqa_pairs": [_pair(pair) for pair in record.vqa_pairs],
    }


def write_shards(rows: Iterable[Row], folder: Path, split: str) -> None:
    groups = _row_groups(rows)
    for number, first in enumerate(groups):
        with pq.ParquetWriter(folder / f"{split}-{number:05}.parquet", _SCHEMA) as writer:
            written = 0
            for group in chain([first], groups):
                writer.write_table(group)
                if (written := written + group.nbytes) >= SHARD_BYTES:
                    break


def _row_groups(rows: Iterable[Row]) -> Iterator[Any]:
    group, size = list[Row](), 0
    for row in rows:
        group.append(row)
        size += len(row["image"]["bytes"])
        if len(group) == GROUP_ROWS or size >= GROUP_BYTES:
            yield pa.Table.from_pylist(group, _SCHEMA)
            group, size = [], 0
    if group:
        yield pa.Table.from_pylist(group, _SCHEMA)


def _pair(pair: QAPair) -> Row:
    return dict(pair) | {
        "category": category_of(pair.question_type),
        "review": stated_review(pair),
        # A column has one type, and a value has one of three.
        "value": None if pair.value is None else json.dumps(pair.value),
    }


def _stored_image(image: str, folder: Path) -> Row:
    """The file itself if Pillow, which `datasets` decodes with, sees what our models see."""
    pixels, path = read_image(image, folder).pixels, find_image(image, folder)
    with suppress(OSError), Image.open(path, formats=["JPEG", "PNG"]) as opened:
        if np.array_equal(np.asarray(opened), pixels):
            return {"bytes": path.read_bytes(), "path": path.name}
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": f"{path.stem}.png"}
