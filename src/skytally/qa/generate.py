"""`qa generate`: the steps of the stages up to `qa-check`, in one process and any folder."""

from collections.abc import Collection
from pathlib import Path

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.writing import Output
from skytally.integrations.gates import check_docs
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.ask import ask_from_labels
from skytally.qa.curate import curate
from skytally.qa.describe import describe_images
from skytally.qa.folder import DOCS, GENERATED_FILES, QAFolder
from skytally.qa.gates.dataset import check_dataset
from skytally.qa.gates.labels import check_labels
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows, write_rows
from skytally.qa.source import Origin


def generate(
    origin: Origin,
    tracks: Collection[str],
    folder: QAFolder,
    decisions: Path | None,
    params: Params,
    overwrite: bool = False,
) -> dict[str, str]:
    """Returns the cause for each image whose description failed."""
    if origin.format == "none" and "descriptions" not in tracks:
        raise InputError(f"{origin.root}: has no labels to ask about; add --tracks descriptions")
    if decisions and not decisions.exists():
        raise InputError(f"{decisions}: no such file; check the path")
    check_docs(folder.label_docs, overwrite)
    check_docs(folder.dataset_docs, overwrite)
    given = (origin.labels, decisions)
    output = Output(folder.dataset, "qa generate", GENERATED_FILES, overwrite, given, [DOCS])
    models, cache, failed = Backends(params), ItemCache(), {}
    with output.staged() as staging:
        new = QAFolder(staging, folder.root)
        check_labels(origin, params.source, new)
        if "labels" in tracks:
            ask_from_labels(new, params.ask, models, cache)
        else:
            write_rows(new.label_pairs, [])
        if "descriptions" in tracks:
            failed = describe_images(new, params.describe, models, cache)
        else:
            write_rows(new.descriptions, [])
        if failed and not any(row.vqa_pairs for row in read_rows(new.descriptions, ImageRecord)):
            image, cause = next(iter(failed.items()))
            output.keep_earlier(f"every description failed; {image}: {cause}")
        curate(new, decisions or folder.decisions, params, models, cache)
        check_dataset(new)
    return failed
