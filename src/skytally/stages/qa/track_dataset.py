"""The data set as one MLflow run."""

import shutil

from skytally.files import read_json
from skytally.params import Params
from skytally.stages.layout import PARAMS, produced, runs_folder
from skytally.stages.provenance import as_settings, data_hash, run_tags
from skytally.stages.qa.layout import FOLDER
from skytally.tracking.outbox import Outbox, Run
from skytally.tracking.store import send_or_warn

_SECTIONS = {"qa", "source", "ask", "describe", "curate"}
_FIGURES = ("images", "generated", "kept", "kept_unreviewed", "removed", "share_removed")


def run(params: Params) -> None:
    report = read_json(produced(FOLDER.curation))
    settings = as_settings(params.model_dump(mode="json", include=_SECTIONS))
    record = Run(
        name=f"qa data set: {', '.join(params.qa.tracks)}",
        params=settings | {"data.hash": data_hash()},
        metrics={name: report[name] for name in _FIGURES if report[name] is not None},
        tags={"task": "qa-dataset"} | run_tags(),
    )
    with Outbox(runs_folder()).adding(record) as artifacts:
        for file in (PARAMS, FOLDER.curation):
            shutil.copyfile(file, artifacts / file.name)
    send_or_warn(runs_folder())
