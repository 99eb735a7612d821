"""The gate on a question-answer set. It writes the only copy that candidates are asked from."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, replacing
from skytally.core.labels import Counts
from skytally.core.writing import sha256_of
from skytally.integrations.gates import ROW, Check, Table, all_null, frame, gxe, run_gate
from skytally.qa.balance import FEWEST_TO_BALANCE, Choice, choice_of, surplus
from skytally.qa.folder import QAFolder
from skytally.qa.questions import CATEGORIES, LABEL_TYPES, category_of, plain_type
from skytally.qa.records import TIE, ImageRecord, ListedImage, QAPair, Value
from skytally.qa.rows import read_counts, read_objects, read_rows
from skytally.qa.text import is_one_relation, text_fault_of

MOST_SURPLUS = 0.25
"""Of a kind's questions. With two options, that is an answer which is right two times in three."""

_REGENERATE = "correct the line, or generate the set again"

_IMAGE_COLUMNS = (
    "schema_fault",
    "id",
    "pairs",
    "error",
    "missing_file",
    "wrong_counts",
    "splits",
    "bad_relation",
)
_PAIR_COLUMNS = ("id", "type", "category", "text_fault", "wrong_value")

_TableRow = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    """What a set is checked against, by image id. A `None` turns its checks off."""

    images: Path | None
    counts: Mapping[str, Counts] | None
    hashes: Mapping[str, str] = field(default_factory=dict)
    is_fixed: bool = False
    """Another's set is asked as it is, so faults in its content only warn."""


@dataclass(frozen=True)
class DatasetTables:
    """`kinds` has a row for each kind of question that is not answered in free words."""

    images: pd.DataFrame
    pairs: pd.DataFrame
    kinds: pd.DataFrame


def check_dataset(folder: QAFolder) -> None:
    """Copy the curated set to `folder.dataset` if the gate passes. Always write Data Docs."""
    folder.dataset.unlink(missing_ok=True)
    hashes = {image.id: image.sha256 for image in read_rows(folder.image_list, ListedImage)}
    evidence = Evidence(folder.root, read_counts(folder.labels), hashes)
    if folder.is_fixed:
        evidence = Evidence(folder.root, None, is_fixed=True)
    _check(folder.curated, evidence, folder.dataset_docs, place=folder.home)
    with replacing(folder.dataset) as partial:
        shutil.copyfile(folder.curated, partial)


def check_file(path: Path, images: Path | None, docs: Path) -> DatasetTables:
    """Check any set in RSVLM-QA's layout, against its labels too if they lie beside it."""
    folder = QAFolder(path.parent)
    has_labels = path == folder.dataset and folder.labels.is_file() and not folder.is_fixed
    return _check(path, Evidence(images, read_counts(folder.labels) if has_labels else None), docs)


def _check(path: Path, evidence: Evidence, docs: Path, place: Path | None = None) -> DatasetTables:
    """Messages name the `place`, if `path` is only staged."""
    tables, place = read_tables(path, evidence), place or path
    if tables.images.empty:
        raise InputError(f"{place}: is empty; name a data set that has a line for each image")
    is_small = tables.kinds["pairs"] < FEWEST_TO_BALANCE
    of_content = [
        Table("pairs", place, tables.pairs, _pair_checks()),
        Table("balance", place, tables.kinds[~is_small], [_balance_check(is_small=False)]),
        Table("balance of few", place, tables.kinds[is_small], [_balance_check(is_small=True)]),
    ]
    if evidence.is_fixed:
        of_content = [replace(t, checks=[*map(_as_warning, t.checks)]) for t in of_content]
    every_table = [
        Table("images", place, tables.images, _image_checks(tables.images, evidence)),
        *of_content,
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
    one = all_null("bad_relation", "Every relation is one relation.")
    relations = Check(one, "has the relation {bad_relation!r}", "keep the one that holds")
    return [*checks, _as_warning(relations) if evidence.is_fixed else relations, _has_pairs(images)]


def _as_warning(check: Check) -> Check:
    return replace(check, remedy="a fixed set is asked as it is", warn_only=True)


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


def _balance_check(is_small: bool) -> Check:
    even = gxe.ExpectColumnValuesToBeBetween(
        column="surplus",
        max_value=MOST_SURPLUS,
        description="For each kind of question and class, no answer is a good guess.",
    )
    fault = "questions can be guessed: {surplus:.0%} of the {pairs} are beyond an even split"
    remedy = "add questions with the rarer answers, or remove some with the commonest"
    return Check(even, fault, "so few may be uneven" if is_small else remedy, warn_only=is_small)


def _has_pairs(images: pd.DataFrame) -> Check:
    some = gxe.ExpectColumnMaxToBeBetween(
        column="pairs", min_value=1, description="There are pairs."
    )
    remedy = "check that the lines have `vqa_pairs`, and that curation did not remove them all"
    errors = (f"the first one's description failed: {error}" for error in images["error"].dropna())
    return Check(some, "have no pairs", next(errors, remedy))


def read_tables(path: Path, evidence: Evidence) -> DatasetTables:
    """Read a set into tables for the gate. Long texts are left out to keep them small."""
    images, pairs, choices = list[_TableRow](), list[_TableRow](), list[Choice]()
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
        choices.extend(filter(None, map(choice_of, record.vqa_pairs)))
    _mark_leaks(images, evidence.hashes)
    return DatasetTables(
        frame(images, _IMAGE_COLUMNS), frame(pairs, _PAIR_COLUMNS), _kinds_table(choices)
    )


def _image_row(record: ImageRecord, evidence: Evidence) -> _TableRow:
    row: _TableRow = {"id": record.id, "pairs": len(record.vqa_pairs), "error": record.error}
    row["bad_relation"] = next(
        (r.relation[:60] for r in record.relations if not is_one_relation(r.relation)), None
    )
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


def _kinds_table(choices: Sequence[Choice]) -> pd.DataFrame:
    sizes = Counter(choice.kind for choice in choices)
    extra = Counter(choices[position].kind for position in surplus(choices))
    rows = [
        {ROW: kind, "pairs": n, "surplus": extra[kind] / n} for kind, n in sorted(sizes.items())
    ]
    return frame(rows, ["pairs", "surplus"])
