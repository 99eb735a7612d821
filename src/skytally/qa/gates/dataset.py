"""The gate on a question-answer set. It writes the only copy that candidates are asked from."""

import shutil
from pathlib import Path

import pandas as pd

from skytally.core.errors import InputError
from skytally.core.files import replacing
from skytally.integrations.gates import Check, Table, gxe, run_gate
from skytally.qa.curate.joining import read_counts
from skytally.qa.folder import QAFolder
from skytally.qa.gates import dataset as checks
from skytally.qa.gates.dataset_tables import DatasetTables, Evidence, read_tables
from skytally.qa.questions import CATEGORIES
from skytally.qa.records import ListedImage
from skytally.qa.rows import read_rows


def check_dataset(folder: QAFolder) -> None:
    """Leaves a `dataset` only if all is well, and Data Docs in any case."""
    folder.dataset.unlink(missing_ok=True)
    hashes = {one.id: one.sha256 for one in read_rows(folder.image_list, ListedImage)}
    evidence = Evidence(folder.root, read_counts(folder.labels), hashes)
    _check(folder.curated, evidence, folder.dataset_docs)
    with replacing(folder.dataset) as partial:
        shutil.copyfile(folder.curated, partial)


def check_file(path: Path, images: Path | None, docs: Path) -> DatasetTables:
    """Any set in RSVLM-QA's layout. One that is still where it was generated has its labels."""
    folder = QAFolder(path.parent)
    has_labels = path == folder.dataset and folder.labels.is_file()
    return _check(path, Evidence(images, read_counts(folder.labels) if has_labels else None), docs)


def _check(path: Path, evidence: Evidence, docs: Path) -> DatasetTables:
    tables = read_tables(path, evidence)
    if tables.images.empty:
        raise InputError(f"{path}: is empty; name a data set that has a line for each image")
    of_images = checks.image_checks(
        tables.images, evidence.images is not None, evidence.counts is not None
    )
    every_table = [
        Table("images", path, tables.images, of_images),
        Table("pairs", path, tables.pairs, checks.pair_checks()),
        Table("presence", path, tables.presence, checks.balance_checks(tables.presence)),
    ]
    run_gate([table for table in every_table if len(table.rows)], docs)
    return tables


LEAST_YES, MOST_YES = 0.3, 0.7
FEWEST_TO_BALANCE = 100

_AGAIN = "correct the line, or generate the set again"


def image_checks(images: pd.DataFrame, with_files: bool, with_labels: bool) -> list[Check]:
    schema = _none("schema_fault", "Every line has the layout of a data set.")
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two images share an id.")
    present = _none("missing_file", "Every image has a file.")
    apart = _none("splits", "No image's content is in two splits.")
    counts = _none("wrong_counts", "Every image's counts are those of its labels.")
    checks = [
        Check(schema, "does not fit the layout ({schema_fault})", _AGAIN),
        Check(once, "shares its id with another image", _AGAIN),
    ]
    if with_files:
        checks += [
            Check(
                present,
                "has no file {missing_file}",
                "put it there, or give `qa check` --images or --no-images",
            ),
            Check(apart, "is in the splits {splits}", "keep it in one, or generate with --split"),
        ]
    if with_labels:
        checks.append(Check(counts, "has {wrong_counts}", _AGAIN))
    return [*checks, _has_pairs(images)]


def pair_checks() -> list[Check]:
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two pairs share an id.")
    known = gxe.ExpectColumnValuesToNotBeNull(column="category", description="Every type is known.")
    text = _none("text_fault", "No question or answer is empty, or an error message.")
    value = _none("wrong_value", "Every typed value follows from its image's counts.")
    return [
        Check(once, "shares its id with another pair", _AGAIN),
        Check(known, "has the unknown type {type!r}", f"use one of {', '.join(CATEGORIES)}"),
        Check(text, "has {text_fault}", "edit or remove the pair"),
        Check(value, "{wrong_value}", _AGAIN),
    ]


def balance_checks(presence: pd.DataFrame) -> list[Check]:
    """It fails only where other questions about the same images could have been half and half."""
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
    errors = (f"the first one's description failed: {one}" for one in images["error"].dropna())
    return Check(some, "have no pairs", next(errors, remedy))


def _none(column: str, description: str) -> gxe.ExpectColumnValuesToBeNull:
    return gxe.ExpectColumnValuesToBeNull(column=column, description=description)
