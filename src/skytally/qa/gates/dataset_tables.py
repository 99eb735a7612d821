"""A question-answer set as tables. They keep none of its long texts, and so stay small."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid
from skytally.core.labels import Counts
from skytally.integrations.gates import ROW, frame
from skytally.qa.curate.rules import why_no_text
from skytally.qa.questions import LABEL_TYPES, category_of, plain_type
from skytally.qa.records import TIE, ImageRecord, QAPair, Value
from skytally.qa.rows import read_objects

_IMAGE_COLUMNS = ("schema_fault", "id", "pairs", "error", "missing_file", "wrong_counts", "splits")
_PAIR_COLUMNS = ("id", "type", "category", "text_fault", "wrong_value")
_YES_OR_NO = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)

Row = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    """What a set is held against, by image id. The checks that need a `None` are left out."""

    images: Path | None
    counts: Mapping[str, Counts] | None
    hashes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DatasetTables:
    """`presence` has a row for each presence question that is answered yes or no."""

    images: pd.DataFrame
    pairs: pd.DataFrame
    presence: pd.DataFrame


def read_tables(path: Path, evidence: Evidence) -> DatasetTables:
    images, pairs, presence = list[Row](), list[Row](), list[Row]()
    for number, content in read_objects(path):
        try:
            record = ImageRecord.model_validate(content)
        except ValidationError as error:
            fault = describe_invalid(error)
            images.append({ROW: f"line {number}", "schema_fault": fault, "pairs": 0})
            continue
        name = f"image {record.id} (line {number})"
        images.append({ROW: name} | _image_row(record, evidence))
        pairs.extend(_pair_row(pair, record, number) for pair in record.vqa_pairs)
        presence.extend(_presence_rows(record))
    _mark_shared(images, evidence.hashes)
    return DatasetTables(
        frame(images, _IMAGE_COLUMNS), frame(pairs, _PAIR_COLUMNS), pd.DataFrame(presence)
    )


def _image_row(record: ImageRecord, evidence: Evidence) -> Row:
    row: Row = {"id": record.id, "pairs": len(record.vqa_pairs), "error": record.error}
    row["split"] = (record.split or "").strip().lower()
    if evidence.images is not None:
        file = evidence.images / record.image
        row["file" if os.path.isfile(file) else "missing_file"] = str(file)
    if evidence.counts is not None:
        row["wrong_counts"] = _difference(record.counts or {}, evidence.counts.get(record.id, {}))
    return row


def _difference(given: Counts, labelled: Counts) -> str | None:
    for label in labelled | given:
        if given.get(label) != labelled.get(label):
            said, known = (one.get(label, "no count") for one in (given, labelled))
            return f"{said} for {label}, where the labels have {known}"
    return None


def _mark_shared(images: list[Row], hashes: Mapping[str, str]) -> None:
    """Gives `splits` to each image whose content is in more than one."""
    placed = [row for row in images if row.get("split") and "file" in row]
    if len({row["split"] for row in placed}) < 2:
        return
    contents = [hashes.get(row["id"]) or _sha256(row["file"]) for row in placed]
    splits: dict[str, set[str]] = {}
    for row, content in zip(placed, contents, strict=True):
        splits.setdefault(content, set()).add(row["split"])
    for row, content in zip(placed, contents, strict=True):
        if len(splits[content]) > 1:
            row["splits"] = " and ".join(sorted(splits[content]))


def _sha256(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; make it readable") from error


def _pair_row(pair: QAPair, record: ImageRecord, line: int) -> Row:
    # Decisions name our pairs by their id alone. Other tools may number each image's from 1.
    is_ours = "format_version" in record.model_fields_set
    texts = {"a question": why_no_text(pair.question), "an answer": why_no_text(pair.answer)}
    return {
        ROW: f"pair {pair.question_id} (line {line})",
        "id": pair.question_id if is_ours else f"{record.id}: {pair.question_id}",
        "type": pair.question_type,
        "category": category_of(pair.question_type),
        "text_fault": next((f"{part} that {why}" for part, why in texts.items() if why), None),
        "wrong_value": _wrong_value(pair, record.counts or {}),
    }


def _wrong_value(pair: QAPair, counts: Counts) -> str | None:
    kind = plain_type(pair.question_type)
    needs_value = pair.source == "labels" and pair.review != "edited"
    if kind not in LABEL_TYPES or pair.source == "geometry":
        return None
    if pair.value is None or pair.about is None:
        return "lacks its `value` or its `about`" if needs_value else None
    if unknown := [label for label in pair.about if label not in counts]:
        return f"is about {unknown[0]}, of which its image has no count"
    # As JSON, since Python takes True for 1.
    given, right = json.dumps(pair.value), json.dumps(_value(kind, pair.about, counts))
    return None if given == right else f"has the value {given}, where the counts give {right}"


def _value(kind: str, about: tuple[str, ...], counts: Counts) -> Value:
    numbers = [counts[label] for label in about]
    if kind == "comparison":
        most = [label for label in about if counts[label] == max(numbers)]
        return most[0] if len(most) == 1 else TIE
    return any(numbers) if kind == "presence" else sum(numbers)


def _presence_rows(record: ImageRecord) -> list[Row]:
    """`could_be_yes` marks as many rows as the image has classes that would give a yes."""
    asked = (pair for pair in record.vqa_pairs if category_of(pair.question_type) == "presence")
    answers = [answer for pair in asked if (answer := _is_yes(pair)) is not None]
    classes = Counter(map(bool, (record.counts or {}).values()))
    return [
        {
            "yes": int(answer),
            "could_be_yes": not classes or index < classes[True],
            "could_be_no": not classes or index < classes[False],
        }
        for index, answer in enumerate(answers)
    ]


def _is_yes(pair: QAPair) -> bool | None:
    if isinstance(pair.value, bool):
        return pair.value
    opening = _YES_OR_NO.match(pair.answer)
    return opening[1].lower() == "yes" if opening else None
