"""`qa generate`: the steps of the stages up to `qa-check`, in one process and any folder."""

from collections.abc import Collection
from pathlib import Path

from skytally.cache import ItemCache
from skytally.errors import InputError
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.ask import ask_from_labels
from skytally.qa.curate import curate
from skytally.qa.describe import describe_images
from skytally.qa.folder import QAFolder
from skytally.qa.rows import write_rows
from skytally.qa.source import Origin
from skytally.validation.dataset_gate import check_dataset
from skytally.validation.label_gate import check_labels


def generate(
    origin: Origin,
    tracks: Collection[str],
    folder: QAFolder,
    decisions: Path | None,
    params: Params,
) -> dict[str, str]:
    """Returns the cause for each image whose description failed."""
    if origin.format == "none" and "descriptions" not in tracks:
        raise InputError(f"{origin.root}: has no labels to ask about; add --tracks descriptions")
    if decisions and not decisions.exists():
        raise InputError(f"{decisions}: no such file; check the path")
    models, cache, failed = Backends(params), ItemCache(), {}
    check_labels(origin, params.source, folder)
    # The images are new now, so an earlier set must not outlive a failure below.
    folder.dataset.unlink(missing_ok=True)
    if "labels" in tracks:
        ask_from_labels(folder, params.ask, models, cache)
    else:
        write_rows(folder.label_pairs, [])
    if "descriptions" in tracks:
        failed = describe_images(folder, params.describe, models, cache)
    else:
        write_rows(folder.descriptions, [])
    curate(folder, decisions or folder.root / "decisions.jsonl", params, models, cache)
    check_dataset(folder)
    return failed
