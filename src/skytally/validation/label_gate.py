"""The gate on the labels. It writes the only images and labels that generation reads."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from skytally.datasets.folders import folded
from skytally.labels import is_label
from skytally.params.qa.source import SourceParams
from skytally.progress import progress_over
from skytally.qa.folder import QAFolder
from skytally.qa.rows import write_rows
from skytally.qa.source import Origin
from skytally.qa.source.listing import list_images
from skytally.qa.source.preparing import Prepared, prepare, source_files
from skytally.validation import label_checks as checks
from skytally.validation.gate import ROW, Table, frame, run_gate

logger = logging.getLogger(__name__)


def check_labels(origin: Origin, params: SourceParams, folder: QAFolder) -> None:
    """Write the images, their list and their labels to a staging folder. Raise on a fault."""
    sources = list_images(origin, source_files(origin.root, folder), params.seed, params.iscrowd)
    prepared = []
    with progress_over(len(sources), "Reading labels", show=True) as progress:
        for source in sources:
            prepared.append(prepare(source, params, folder.root))
            progress.finish_image()
    tables = [
        Table("images", origin.root, _image_table(prepared), checks.image_checks()),
        Table("ids", origin.root, _id_table(prepared), checks.id_checks()),
        Table("classes", origin.root, _class_table(prepared), checks.class_checks()),
    ]
    run_gate([table for table in tables if len(table.rows)], folder.label_docs)
    listed = [image for source in prepared for image in source.listed]
    facts = [row for source in prepared for row in source.facts]
    write_rows(folder.image_list, listed)
    write_rows(folder.labels, facts)
    if origin.format != "none" and len(facts) < len(listed):
        logger.info("%d of %d images have no labels", len(listed) - len(facts), len(listed))


def _image_table(prepared: Sequence[Prepared]) -> pd.DataFrame:
    # For each picture, a file that holds it in each split.
    copies = defaultdict[str | None, dict[str, str]](dict)
    for one in prepared:
        if one.content and one.source.split:
            copies[one.content].setdefault(one.source.split, one.source.name)
    rows = []
    for one in prepared:
        splits = copies[one.content] if one.source.split else {}
        elsewhere = (name for split, name in splits.items() if split != one.source.split)
        rows.append(
            {
                ROW: one.source.name,
                "file": one.source.path and one.source.name,
                "read_error": one.read_error,
                "label_error": one.label_error,
                "file_size": _size(one.size_wh),
                "labelled_size": _size(one.labelled_size_wh),
                "copy_in_another_split": next(elsewhere, None),
                "lacks_mask": one.source.lacks_mask,
            }
        )
    return frame(rows, list(rows[0]))


def _id_table(prepared: Sequence[Prepared]) -> pd.DataFrame:
    """Ids become the names of files, which on some systems ignore case."""
    rows = [{ROW: one.source.name, "id": folded(i.id)} for one in prepared for i in one.listed]
    return frame(rows, ["id"])


def _class_table(prepared: Sequence[Prepared]) -> pd.DataFrame:
    classes = sorted({label for one in prepared for row in one.facts for label in row.counts})
    rows = [{ROW: f"the class {label!r:.60}", "is_a_name": is_label(label)} for label in classes]
    return frame(rows, ["is_a_name"])


def _size(size_wh: tuple[int, int] | None) -> str | None:
    return f"{size_wh[0]}x{size_wh[1]}" if size_wh else None
