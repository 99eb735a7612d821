"""One MLflow run for each candidate."""

from skytally.params import QA_SECTIONS, Params
from skytally.stages.layout import PARAMS, produced, runs_folder
from skytally.stages.provenance import as_settings, data_hash, run_tags
from skytally.stages.qa.layout import FOLDER, SCORES
from skytally.tracking.qa_runs import log_scores


def run(params: Params) -> None:
    settings = as_settings(params.model_dump(mode="json", include=set(QA_SECTIONS)))
    settings["data.hash"] = data_hash()
    log_scores(produced(SCORES), runs_folder(), settings, run_tags(), [PARAMS, FOLDER.curation])
