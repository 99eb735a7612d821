"""The gate on a question-answer set. It writes the only copy that candidates are asked from."""

import shutil
from pathlib import Path

from skytally.errors import InputError
from skytally.files import replacing
from skytally.qa.curate.joining import read_counts
from skytally.qa.folder import QAFolder
from skytally.qa.records import ListedImage
from skytally.qa.rows import read_rows
from skytally.validation import dataset_checks as checks
from skytally.validation.dataset_tables import DatasetTables, Evidence, read_tables
from skytally.validation.gate import Table, run_gate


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
