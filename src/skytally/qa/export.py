"""Exporting a data set for Hugging Face `datasets`: Parquet shards and a data card."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import BaseModel, NonNegativeInt

from skytally.core.errors import ImageError, InputError
from skytally.core.files import read_json
from skytally.core.tables import printable
from skytally.core.writing import Output
from skytally.qa.folder import QAFolder, find_image, read_image
from skytally.qa.questions import OTHER, category_of
from skytally.qa.records import ImageRecord, QAPair
from skytally.qa.rows import as_row, read_rows, with_progress
from skytally.qa.text import first_few

MAX_SPLITS = 20
UNSTATED = "not stated"

CARD, DATA = "README.md", "data"
_SOURCES = {
    "labels": "Counted in the source's labels, or composed from them",
    "geometry": "Computed from the shapes of the source's labels",
    "description": "Model-labelled: a model described the image, and asked about its own text",
    "reviewer": "Rewritten in review",
    UNSTATED: "Not stated, and so perhaps model-labelled",
}
_OPENING = """# Questions and answers about aerial imagery

Exported by SkyTally, in the layout of RSVLM-QA (Zi et al., 2025). A row is one image with all its
`vqa_pairs`. A pair's `value`, where it has one, is its answer as JSON.

```python
from datasets import load_dataset

splits = load_dataset("path/to/this/folder")
```

## Licence and credit

The images, and the labels that answers were computed from, come from another source. That source's
licence applies to them here, and so does its credit to the people who took and labelled them.
Whoever publishes this set must check that the licence allows it, and name both in this section."""

# What the Hub's viewer asks of sets with images.
GROUP_ROWS, GROUP_BYTES, SHARD_BYTES = 100, 32 << 20, 500 << 20

_ParquetRow = dict[str, Any]


class Curation(BaseModel):
    """The part of `curation.json` that the card quotes."""

    kept: NonNegativeInt
    removed: NonNegativeInt
    removed_by_kind: dict[str, NonNegativeInt]


@dataclass
class Contents:
    """What a data set holds. `images` and `pairs` are by split; other counters count pairs."""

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
    """Count a data set's contents without reading images. Raise `ImageError` if one is missing."""
    names = {record.split for record in read_rows(dataset, ImageRecord)}
    if len(names) > MAX_SPLITS:
        raise InputError(f"{dataset}: is over the limit of {MAX_SPLITS} splits; join some")
    contents = Contents(_exported_splits(names))
    for record in read_rows(dataset, ImageRecord):
        find_image(record.image, images)
        contents.images[contents.splits[record.split]] += 1
        contents.pairs[contents.splits[record.split]] += len(record.vqa_pairs)
        for pair in record.vqa_pairs:
            contents.categories[category_of(pair.question_type) or OTHER] += 1
            contents.sources[pair.source or UNSTATED] += 1
            contents.reviews[stated_review(pair) or UNSTATED] += 1
            if pair.worded_by:
                contents.worded_by[pair.worded_by] += 1
    if not contents.pairs.total():
        raise InputError(f"{dataset}: has no vqa_pairs; give a data set, such as qa.jsonl")
    contents.curation = _read_curation(QAFolder(dataset.parent).curation, contents.pairs.total())
    return contents


def _exported_splits(names: set[str | None]) -> dict[str | None, str]:
    """Map splits to names that `datasets` accepts: words only, not `all`, `train` by default."""
    plain = {name: "_".join(re.findall(r"\w+", (name or "").lower()))[:40] for name in names}
    own = {"": "unsplit" if any(plain.values()) else "train", "all": "all_images"}
    return {name: own.get(word, word) for name, word in plain.items()}


def stated_review(pair: QAPair) -> str | None:
    """Return the review state only if the row has one: other tools may review without saying."""
    return pair.review if "review" in pair.model_fields_set else None


def _read_curation(path: Path, pairs: int) -> Curation | None:
    """Read the curation report, or return `None` if it is missing or belongs to another set."""
    if not path.exists():
        return None
    if not isinstance(content := read_json(path), dict):
        raise InputError(f"{path}: is not a JSON object; generate the set again, or delete it")
    curation = as_row(content, Curation, str(path))
    return curation if curation.kept == pairs else None


def data_card(contents: Contents) -> str:
    parts = ["\n".join(_front_matter(contents)), _OPENING, *_sections(contents)]
    return "\n\n".join(parts) + "\n"


def _front_matter(contents: Contents) -> Iterator[str]:
    """Yield the YAML that tells `datasets` which files make up each split."""
    yield from ("---", "license: other", "task_categories: [visual-question-answering]")
    yield from ("tags: [remote-sensing]", "configs:", "- config_name: default", "  data_files:")
    for split in sorted(contents.images):
        # Quoted, or YAML would read a split named `no` or `2024` as something else.
        files = {"split": split, "path": f"{DATA}/{split}-*.parquet"}
        yield f"  - {json.dumps(files, ensure_ascii=False)}"
    yield "---"


def _sections(contents: Contents) -> Iterator[str]:
    total = contents.pairs.total()
    yield "## Contents"
    yield "| Split | Images | Pairs |\n|---|---|---|\n" + "\n".join(
        f"| {_code_span(split)} | {images:,} | {contents.pairs[split]:,} |"
        for split, images in sorted(contents.images.items())
    )
    yield _table("Type", contents.categories)
    yield "## Where the answers come from"
    yield _table("Source", Counter({_SOURCES[name]: n for name, n in contents.sources.items()}))
    if contents.worded_by:
        yield f"Answers in a model's words, by model: {_listed(contents.worded_by)}."
    yield (
        "Model-labelled captions, tags, relations and answers can name things that are not in the "
        "image. Answers from labels are as right as the labels."
    )
    yield "## Review"
    if contents.reviews[UNSTATED] < total:
        yield f"Marked as unreviewed: {_share(contents.reviews['unreviewed'], total)}."
    yield _table("Review", contents.reviews)
    yield _removals(contents.curation)


def _removals(curation: Curation | None) -> str:
    if curation is None:
        return "The share removed in curation is not known: no report of it came with these pairs."
    share = _share(curation.removed, curation.removed + curation.kept)
    why = f" By reason: {_listed(Counter(curation.removed_by_kind))}." if curation.removed else ""
    return f"Removed in curation: {share}.{why}"


def _table(heading: str, pairs: Counter[str]) -> str:
    rows = (f"| {name} | {n:,} | {n / pairs.total():.1%} |" for name, n in pairs.most_common())
    return "\n".join([f"| {heading} | Pairs | Share |", "|---|---|---|", *rows])


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} pairs ({part / whole:.1%})"


def _listed(pairs: Counter[str]) -> str:
    return first_few([f"{_code_span(name)} {n:,}" for name, n in pairs.most_common()], 20)


def _code_span(text: str) -> str:
    """Quote text as a one-line code span, in which Markdown and HTML mean nothing."""
    return "`{}`".format(printable(text[:200]).replace("`", "'") or " ")


def export_dataset(
    dataset: Path, out: Path, images: Path | None = None, overwrite: bool = False
) -> Contents:
    """Write Parquet shards and a data card. `images` defaults to the data set's folder."""
    folder = images or dataset.parent
    try:
        # The card tells `datasets` to load every Parquet file of a split's name.
        shards = [f"{DATA}/*-*.parquet"]
        with Output(out / CARD, "qa export", shards, overwrite, [dataset]).staged() as staging:
            contents = survey(dataset, folder)
            (staging / CARD).write_text(data_card(contents), encoding="utf-8")
            (staging / DATA).mkdir()
            _write_splits(dataset, folder, contents, staging / DATA)
    except ImageError as error:
        raise InputError(f"{dataset}: {error}") from error
    except UnicodeEncodeError as error:
        raise InputError(
            f"{dataset}: {error.object[:60]!a} has half of a character; correct the text"
        ) from error
    except OverflowError as error:
        raise InputError(f"{dataset}: a count is too large for 64 bits; correct it") from error
    return contents


def _write_splits(dataset: Path, images: Path, contents: Contents, folder: Path) -> None:
    """Write each split in its own pass, so that only one row group is ever in memory."""
    for split, total in contents.images.items():
        records = read_rows(dataset, ImageRecord)
        members = (record for record in records if contents.splits[record.split] == split)
        rows = (_parquet_row(record, images) for record in members)
        write_shards(with_progress(rows, total, f"Exporting {split}"), folder, split)


def _string_fields(*names: str) -> list[tuple[str, Any]]:
    return [(name, pa.string()) for name in names]


_PAIR = [
    *_string_fields("question_id", "question_type", "category", "question", "answer"),
    *_string_fields("source", "worded_by", "review", "value"),
    ("about", pa.list_(pa.string())),
]
_SCHEMA = pa.schema(
    [
        *_string_fields("id"),
        ("image", pa.struct([("bytes", pa.binary()), *_string_fields("path")])),
        *_string_fields("split"),
        ("tags", pa.list_(pa.string())),
        ("relations", pa.list_(pa.struct(_string_fields("object1", "relation", "object2")))),
        ("counts", pa.list_(pa.struct([*_string_fields("label"), ("count", pa.int64())]))),
        ("vqa_pairs", pa.list_(pa.struct(_PAIR))),
        *_string_fields("described_by", "error"),
    ],
    {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})},
)


def _parquet_row(record: ImageRecord, images: Path) -> _ParquetRow:
    counts = [{"label": label, "count": n} for label, n in (record.counts or {}).items()]
    return dict(record) | {
        "image": _stored_image(record.image, images),
        "relations": [dict(relation) for relation in record.relations],
        "counts": None if record.counts is None else counts,
        "vqa_pairs": [_pair_row(pair) for pair in record.vqa_pairs],
    }


def write_shards(rows: Iterable[_ParquetRow], folder: Path, split: str) -> None:
    """Write a row for each image, so that its bytes are stored once for all its questions."""
    groups = _row_groups(rows)
    for number, first in enumerate(groups):
        with pq.ParquetWriter(folder / f"{split}-{number:05}.parquet", _SCHEMA) as writer:
            written = 0
            for group in chain([first], groups):
                writer.write_table(group)
                if (written := written + group.nbytes) >= SHARD_BYTES:
                    break


def _row_groups(rows: Iterable[_ParquetRow]) -> Iterator[Any]:
    group, size = list[_ParquetRow](), 0
    for row in rows:
        group.append(row)
        size += len(row["image"]["bytes"])
        if len(group) == GROUP_ROWS or size >= GROUP_BYTES:
            yield pa.Table.from_pylist(group, _SCHEMA)
            group, size = [], 0
    if group:
        yield pa.Table.from_pylist(group, _SCHEMA)


def _pair_row(pair: QAPair) -> _ParquetRow:
    return dict(pair) | {
        "category": category_of(pair.question_type),
        "review": stated_review(pair),
        # A column has one type, and a value has one of three.
        "value": None if pair.value is None else json.dumps(pair.value),
    }


def _stored_image(image: str, folder: Path) -> _ParquetRow:
    """Embed the file as it is if Pillow decodes it to our pixels, and else embed a PNG."""
    pixels, path = read_image(image, folder).pixels, find_image(image, folder)
    with suppress(OSError), Image.open(path, formats=["JPEG", "PNG"]) as opened:
        if np.array_equal(np.asarray(opened), pixels):
            return {"bytes": path.read_bytes(), "path": path.name}
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": f"{path.stem}.png"}
