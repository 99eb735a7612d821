"""`skytally` with the fake models, noting each stage and image model that runs in `$TRACE`."""

import gc
import os
import sys

from skytally.models import backends
from skytally.params import load_params
from tests.fakes import FakeModels

if __name__ == "__main__":
    models = FakeModels()
    models.chat = backends.Backends(load_params()).chat  # for the stand-in server
    backends.Backends = lambda params: models
    from skytally.cli.main import main, tune_process

    gc.set_threshold(100_000)  # most of a stage here is imports
    tune_process()
    status = main(sys.argv[1:])
    calls = ["proposer"] * models.proposer.calls + ["segmenter"] * bool(models.segmenter.calls)
    calls += ["embedder"] * bool(models.embedder.image_calls)
    with open(os.environ["TRACE"], "a") as trace:
        print(sys.argv[-1], *calls, file=trace)
    sys.exit(status)
