"""The fake models in a process of their own: `skytally` when run, or a Dask worker's preload.

| Variable | Effect |
|---|---|
| `CALLS` | a file that gets a line as each image model is built or called |
| `LATENCY` | seconds that each encoding, or each grid's proposal, takes |
| `ROOM_FOR` | a larger batch of crops runs out of memory |
| `DIE_AT` | the process that begins this one of those, counted over all processes, is killed |
"""

import gc
import os
import signal
import sys
import time
import zlib
from pathlib import Path

import numpy as np

from skytally.models import backends
from tests.fakes import BlobProposer, BlobSegmenter, ColourEmbedder, FakeModels

_REAL = backends.Backends


def note(*words):
    with open(os.environ.get("CALLS", os.devnull), "a") as file:
        print(*words, file=file)


def calls(file, kind):
    """Each as its process and its image."""
    lines = [line.split() for line in Path(file).read_text().splitlines()]
    return [(int(process), image) for what, process, image in lines if what == kind]


def _load(model):
    if not hasattr(model, "is_loaded"):
        model.is_loaded = True
        note("load", os.getpid(), "-")


def _begin(kind, model, pixels):
    _load(model)
    note(kind, os.getpid(), zlib.crc32(pixels.tobytes()))
    fatal = os.environ.get("DIE_AT")
    if fatal and len(calls(os.environ["CALLS"], kind)) == int(fatal):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(float(os.environ.get("LATENCY", 0)))


class NotedProposer(BlobProposer):
    def propose(self, pixels, on_progress):
        _begin("propose", self, pixels)
        return super().propose(pixels, on_progress)


class NotedSegmenter(BlobSegmenter):
    def encode(self, pixels, shape):
        _begin("encode", self, pixels)
        return super().encode(pixels, shape)

    def outliner(self, encoding, size_wh):
        _load(self)
        return super().outliner(encoding, size_wh)


class NotedEmbedder(ColourEmbedder):
    def embed_regions(self, regions, input_size):
        note("embed", os.getpid(), "-")
        if "ROOM_FOR" not in os.environ:
            return super().embed_regions(regions, input_size)
        from skytally.models.hardware import in_batches  # imports torch

        return np.vstack([*in_batches(self._on_a_small_gpu, regions, 8)])

    def _on_a_small_gpu(self, batch):
        if len(batch) > int(os.environ["ROOM_FOR"]):
            raise sys.modules["torch"].OutOfMemoryError
        return super().embed_regions(batch, 0)


def stand_ins(params):
    """Served chat models are the real ones, for the stand-in server."""
    models = FakeModels(
        proposer=NotedProposer(), embedder=NotedEmbedder(), segmenter=NotedSegmenter()
    )
    real = _REAL(params)
    models.chat = real.chat
    if params.count.counter == "openai":
        models.counter = real.counter
    return models


def dask_setup(worker):
    backends.Backends = stand_ins


if __name__ == "__main__":
    backends.Backends = stand_ins
    from skytally.cli.main import run

    gc.set_threshold(100_000)  # most of a stage here is imports
    run()
