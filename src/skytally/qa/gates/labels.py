"""The gate on the labels. It writes the only images and labels that generation reads."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from skytally.core.labels import is_label
from skytally.datasets.names import folded
from skytally.integrations.gates import ROW, Check, Table, all_in, all_null, frame, gxe, run_gate
from skytally.params.qa import FIXED, SourceParams
from skytally.qa.fixed import taken_records
from skytally.qa.folder import QAFolder
from skytally.qa.rows import with_progress, write_rows
from skytally.qa.source import Origin, Prepared, list_images, prepare, source_files

logger = logging.getLogger(__name__)


def check_labels(origin: Origin, params: SourceParams, folder: QAFolder) -> None:
    """Write the images, their list and their labels to a staging folder. Raise on a fault."""
    if is_fixed := origin.format == FIXED:
        params = params.model_copy(update={"tile_size": None})  # its questions are about the whole
    files = [] if is_fixed else source_files(origin.root, folder)
    sources = list_images(origin, files, params.seed, params.iscrowd)
    results = (prepare(source, params, folder.root) for source in sources)
    prepared = list(with_progress(results, len(sources), "Reading labels"))
    tables = [
        Table("images", origin.root, _image_table(prepared), _image_checks(is_fixed)),
        Table("ids", origin.root, _id_table(prepared), _id_checks()),
        Table("classes", origin.root, _class_table(prepared), _class_checks()),
    ]
    run_gate([table for table in tables if len(table.rows)], folder.label_docs)
    listed = [image for source in prepared for image in source.listed]
    facts = [row for source in prepared for row in source.facts]
    write_rows(folder.image_list, listed)
    write_rows(folder.labels, facts)
    copies = {source.source.name: image.image for source in prepared for image in source.listed}
    write_rows(folder.fixed, taken_records(origin.root, copies) if is_fixed else [])
    if origin.format not in ("none", FIXED) and len(facts) < len(listed):
        logger.info("%d of %d images have no labels", len(listed) - len(facts), len(listed))


def _image_table(prepared: Sequence[Prepared]) -> pd.DataFrame:
    # For each picture, a file that holds it in each split.
    copies = defaultdict[str | None, dict[str, str]](dict)
    for image in prepared:
        if image.content and image.source.split:
            copies[image.content].setdefault(image.source.split, image.source.name)
    rows = []
    for image in prepared:
        splits = copies[image.content] if image.source.split else {}
        elsewhere = (name for split, name in splits.items() if split != image.source.split)
        rows.append(
            {
                ROW: image.source.name,
                "file": image.source.path and image.source.name,
                "read_error": image.read_error,
                "label_error": image.label_error,
                "file_size": _size(image.size_wh),
                "labelled_size": _size(image.labelled_size_wh),
                "copy_in_another_split": next(elsewhere, None),
                "lacks_mask": image.source.lacks_mask,
            }
        )
    return frame(rows, list(rows[0]))


def _id_table(prepared: Sequence[Prepared]) -> pd.DataFrame:
    """Tabulate the ids case-folded: they become file names, which may ignore case."""
    rows = [
        {ROW: image.source.name, "id": folded(i.id)} for image in prepared for i in image.listed
    ]
    return frame(rows, ["id"])


def _class_table(prepared: Sequence[Prepared]) -> pd.DataFrame:
    classes = sorted({label for image in prepared for row in image.facts for label in row.counts})
    rows = [{ROW: f"the class {label!r:.60}", "is_a_name": is_label(label)} for label in classes]
    return frame(rows, ["is_a_name"])


def _size(size_wh: tuple[int, int] | None) -> str | None:
    return f"{size_wh[0]}x{size_wh[1]}" if size_wh else None


def _image_checks(is_fixed: bool) -> list[Check]:
    exists = gxe.ExpectColumnValuesToNotBeNull(column="file", description="Every image has a file.")
    opens = all_null("read_error", "Every image opens.")
    valid = all_null("label_error", "All labels open, and keep to their format.")
    size = gxe.ExpectColumnPairValuesToBeEqual(
        column_A="labelled_size",
        column_B="file_size",
        ignore_row_if="either_value_is_missing",
        description="The labels have the size of their image.",
    )
    one_split = all_null("copy_in_another_split", "No picture is in two splits.")
    has_mask = all_in("lacks_mask", [False], "In a folder, all have masks or none.")
    return [
        Check(exists, "is not there", "put it at that path from the set's folder")
        if is_fixed
        else Check(exists, "is the mask of no image", "add the image, or remove the mask"),
        Check(opens, "fails to open ({read_error})", "replace or remove it"),
        Check(valid, "has bad labels: {label_error}", "correct them, or check --format"),
        Check(
            size,
            "is {file_size}, but its labels are for {labelled_size}",
            "use the image that was labelled",
        ),
        Check(
            one_split,
            "has the same pixels as {copy_in_another_split}, in another split",
            "remove one, or take a single split with --split",
        ),
        Check(has_mask, "has no mask, so it gets no counts", "add its mask", warn_only=True),
    ]


def _id_checks() -> list[Check]:
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two images share an id.")
    return [Check(once, "shares the id {id} with another image", "rename one")]


def _class_checks() -> list[Check]:
    named = all_in("is_a_name", [True], "Every class has a short, printable name.")
    return [Check(named, "has no name that a question could use", "rename it")]
