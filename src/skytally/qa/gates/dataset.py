"""The gate on a question-answer set. It writes the only copy that candidates are asked from."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, replacing
from skytally.core.labels import Counts
from skytally.core.writing import sha256_of
from skytally.integrations.gates import ROW, Check, Table, all_null, frame, gxe, run_gate
from skytally.qa.folder import QAFolder
from skytally.qa.questions import CATEGORIES, LABEL_TYPES, category_of, plain_type
from skytally.qa.records import TIE, ImageRecord, ListedImage, QAPair, Value
from skytally.qa.rows import read_counts, read_objects, read_rows
from skytally.qa.text import text_fault_of

LEAST_YES, MOST_YES = 0.3, 0.7
FEWEST_TO_BALANCE = 100

_REGENERATE = "correct the line, or generate the set again"

_IMAGE_COLUMNS = ("schema_fault", "id", "pairs", "error", "missing_file", "wrong_counts", "splits")
_PAIR_COLUMNS = ("id", "type", "category", "text_fault", "wrong_value")
_YES_OR_NO = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)

_TableRow = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    """What a set is checked against, by image id. A `None` turns its checks off."""

    images: Path | None
    counts: Mapping[str, Counts] | None
    hashes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DatasetTables:
    """`presence` has a row for each presence question that is answered yes or no."""

    images: pd.DataFrame
    pairs: pd.DataFrame
    presence: pd.DataFrame


def check_dataset(folder: QAFolder) -> None:
    """Copy the curated set to `folder.dataset` if the gate passes. Always write Data Docs."""
    folder.dataset.unlink(missing_ok=True)
    hashes = {image.id: image.sha256 for image in read_rows(folder.image_list, ListedImage)}
    evidence = Evidence(folder.root, read_counts(folder.labels), hashes)
    _check(folder.curated, evidence, folder.dataset_docs)
    with replacing(folder.dataset) as partial:
        shutil.copyfile(folder.curated, partial)


def check_file(path: Path, images: Path | None, docs: Path) -> DatasetTables:
    """Check any set in RSVLM-QA's layout, against its labels too if they lie beside it."""
    folder = QAFolder(path.parent)
    has_labels = path == folder.dataset and folder.labels.is_file()
    return _check(path, Evidence(images, read_counts(folder.labels) if has_labels else None), docs)


def _check(path: Path, evidence: Evidence, docs: Path) -> DatasetTables:
    tables = read_tables(path, evidence)
    if tables.images.empty:
        raise InputError(f"{path}: is empty; name a data set that has a line for each image")
    every_table = [
        Table("images", path, tables.images, _image_checks(tables.images, evidence)),
        Table("pairs", path, tables.pairs, _pair_checks()),
        Table("presence", path, tables.presence, balance_checks(tables.presence)),
    ]
    run_gate([table for table in every_table if len(table.rows)], docs)
    return tables


def _image_checks(images: pd.DataFrame, evidence: Evidence) -> list[Check]:
    schema = all_null("schema_fault", "Every line has the layout of a data set.")
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two images share an id.")
    present = all_null("missing_file", "Every image has a file.")
    apart = all_null("splits", "No image's content is in two splits.")
    counts = all_null("wrong_counts", "Every image's counts are those of its labels.")
    checks = [
        Check(schema, "does not fit the layout ({schema_fault})", _REGENERATE),
        Check(once, "shares its id with another image", _REGENERATE),
    ]
    if evidence.images is not None:
        checks += [
            Check(
                present,
                "has no file {missing_file}",
                "put it there, or give `qa check` --images or --no-images",
            ),
            Check(apart, "is in the splits {splits}", "keep it in one, or generate with --split"),
        ]
    if evidence.counts is not None:
        checks.append(Check(counts, "has {wrong_counts}", _REGENERATE))
    return [*checks, _has_pairs(images)]


def _pair_checks() -> list[Check]:
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two pairs share an id.")
    known = gxe.ExpectColumnValuesToNotBeNull(column="category", description="Every type is known.")
    text = all_null("text_fault", "No question or answer is empty, or an error message.")
    value = all_null("wrong_value", "Every typed value follows from its image's counts.")
    return [
        Check(once, "shares its id with another pair", _REGENERATE),
        Check(known, "has the unknown type {type!r}", f"use one of {', '.join(CATEGORIES)}"),
        Check(text, "has {text_fault}", "edit or remove the pair"),
        Check(value, "{wrong_value}", _REGENERATE),
    ]


def balance_checks(presence: pd.DataFrame) -> list[Check]:
    """Check the share of yes answers. It only warns for a small set, or if no even split exists."""
    even = gxe.ExpectColumnMeanToBeBetween(
        column="yes",
        min_value=LEAST_YES,
        max_value=MOST_YES,
        description=f"Yes answers {LEAST_YES:.0%} to {MOST_YES:.0%} of the presence questions.",
    )
    if len(presence) < FEWEST_TO_BALANCE:
        excuse = "so small a set may be uneven"
    elif min(presence["could_be_yes"].mean(), presence["could_be_no"].mean()) < 0.5:
        excuse = "the labels allow no even split"
    else:
        excuse = None
    remedy = (
        f"{excuse}, but a guess will score well on them"
        if excuse
        else "add questions with the rarer answer, or accept those that curation removed"
    )
    fault = "questions are answered yes {observed:.0%} of the time"
    return [Check(even, fault, remedy, warn_only=excuse is not None)]


def _has_pairs(images: pd.DataFrame) -> Check:
    some = gxe.ExpectColumnMaxToBeBetween(
        column="pairs", min_value=1, description="There are pairs."
    )
    remedy = "check that the lines have `vqa_pairs`, and that curation did not remove them all"
    errors = (f"the first one's description failed: {error}" for error in images["error"].dropna())
    return Check(some, "have no pairs", next(errors, remedy))


def read_tables(path: Path, evidence: Evidence) -> DatasetTables:
    """Read a set into tables for the gate. Long texts are left out to keep them small."""
    images, pairs, presence = list[_TableRow](), list[_TableRow](), list[_TableRow]()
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
    _mark_leaks(images, evidence.hashes)
    return DatasetTables(
        frame(images, _IMAGE_COLUMNS), frame(pairs, _PAIR_COLUMNS), pd.DataFrame(presence)
    )


def _image_row(record: ImageRecord, evidence: Evidence) -> _TableRow:
    row: _TableRow = {"id": record.id, "pairs": len(record.vqa_pairs), "error": record.error}
    row["split"] = (record.split or "").strip().lower()
    if evidence.images is not None:
        file = evidence.images / record.image
        row["file" if os.path.isfile(file) else "missing_file"] = str(file)
    if evidence.counts is not None:
        row["wrong_counts"] = _count_difference(
            record.counts or {}, evidence.counts.get(record.id, {})
        )
    return row


def _count_difference(given: Counts, labelled: Counts) -> str | None:
    for label in labelled | given:
        if given.get(label) != labelled.get(label):
            said, known = (side.get(label, "no count") for side in (given, labelled))
            return f"{said} for {label}, where the labels have {known}"
    return None


def _mark_leaks(images: list[_TableRow], hashes: Mapping[str, str]) -> None:
    """Set `splits` on each image whose content is in more than one split."""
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
        return sha256_of(Path(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; make it readable") from error


def _pair_row(pair: QAPair, record: ImageRecord, line: int) -> _TableRow:
    # Decisions name our pairs by their id alone. Other tools may number each image's from 1.
    is_ours = "format_version" in record.model_fields_set
    texts = {"a question": text_fault_of(pair.question), "an answer": text_fault_of(pair.answer)}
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
    given, right = json.dumps(pair.value), json.dumps(_expected_value(kind, pair.about, counts))
    return None if given == right else f"has the value {given}, where the counts give {right}"


def _expected_value(kind: str, about: tuple[str, ...], counts: Counts) -> Value:
    numbers = [counts[label] for label in about]
    if kind == "comparison":
        most = [label for label in about if counts[label] == max(numbers)]
        return most[0] if len(most) == 1 else TIE
    return any(numbers) if kind == "presence" else sum(numbers)


def _presence_rows(record: ImageRecord) -> list[_TableRow]:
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
