"""The label track."""

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.ask import ask_from_labels
from skytally.qa.rows import write_rows
from skytally.stages.qa.layout import FOLDER


def run(params: Params) -> None:
    if "labels" in params.qa.tracks:
        ask_from_labels(FOLDER, params.ask, Backends(params), ItemCache())
    else:
        write_rows(FOLDER.label_pairs, [])
