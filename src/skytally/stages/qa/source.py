"""The gate on the labels, which writes the data set's images and what is known of each."""

from pathlib import Path

from skytally.datasets.workspace import IMAGES, LABELS
from skytally.errors import InputError
from skytally.params import Params
from skytally.params.qa.pipeline import QAParams
from skytally.qa.folder import SOURCE_FILES, QAFolder
from skytally.qa.source import Origin
from skytally.stages.layout import DATA, PARAMS, tracked_input
from skytally.stages.qa.layout import FOLDER
from skytally.validation.label_gate import check_labels
from skytally.writing import Output


def run(params: Params) -> None:
    # The files are DVC's. It shares their folder among several stages, so none is the main one.
    output = Output(FOLDER.root / "qa-source", "stage qa-source", SOURCE_FILES, overwrite=True)
    with output.staged() as staging:
        check_labels(_origin(params.qa), params.source, QAFolder(staging, FOLDER.root))


def _origin(params: QAParams) -> Origin:
    if (params.path is None) != (params.format is None):
        raise InputError(f"{PARAMS}: qa.path and qa.format go together; set both, or neither")
    if params.path and params.format:
        return Origin(tracked_input(params.path), params.format, max_images=params.max_images)
    labels: Path | None = DATA / LABELS if (DATA / LABELS).exists() else None
    return Origin(DATA / IMAGES, "coco" if labels else "none", labels, max_images=params.max_images)
