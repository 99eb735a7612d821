"""Both tracks as one set, after rule checks, screening and people's decisions."""

from skytally.cache import ItemCache
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.curate import curate
from skytally.stages.qa.layout import DECISIONS, FOLDER


def run(params: Params) -> None:
    curate(FOLDER, DECISIONS, params, Backends(params), ItemCache())
