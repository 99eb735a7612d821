"""The gate on the data set, which writes `qa.jsonl`."""

from skytally.params import Params
from skytally.stages.qa.layout import FOLDER
from skytally.validation.dataset_gate import check_dataset


def run(_: Params) -> None:
    check_dataset(FOLDER)
