"""The embeddings of each image's masks. No label is embedded here, so no instruction matters."""

import logging
from pathlib import Path

import numpy as np

from skytally.datasets.proposals import GivenProposals
from skytally.files import replacing
from skytally.imagery.picture import Picture
from skytally.imagery.sources import Source
from skytally.instances import Instances
from skytally.models.finite import NotFiniteError
from skytally.models.protocols import OnProgress, Vectors
from skytally.params import Params
from skytally.recognition.regions import Regions
from skytally.stages import layout
from skytally.stages.bookkeeping import model_stage

logger = logging.getLogger(__name__)


def run(params: Params) -> None:
    sources = layout.whole_images(params) if params.baseline.uses_crops else []
    proposals = GivenProposals(layout.produced(layout.PROPOSALS), [one.name for one in sources])
    with model_stage("embed", params) as (pipeline, _):
        regions = Regions(params, pipeline.models, pipeline.cache)
        for source, progress in pipeline.each(sources, "Embedding"):
            picture = source.read()
            if proposals.index.find(source.name) is None:  # `propose` failed on it
                continue
            if masks := proposals.of(source.name, picture.size_wh):
                try:
                    crops = regions.crops(source, picture, masks, progress.part(0, 1))
                except NotFiniteError:  # `match` reads these, and fails the image
                    crops = np.full((len(masks), 1), np.nan, np.float32)
                with replacing(_file_of(source)) as partial, partial.open("wb") as file:
                    np.save(file, crops, allow_pickle=False)
            logger.info("%s: %d crops", source.name, len(masks))


class StoredRegions(Regions):
    """Reads what this stage wrote, so that matching needs neither image model nor cache."""

    def crops(
        self, source: Source, picture: Picture, masks: Instances, on_progress: OnProgress
    ) -> Vectors:
        vectors: Vectors = np.load(layout.produced(_file_of(source)), allow_pickle=False)
        return vectors


def _file_of(source: Source) -> Path:
    return layout.CROPS / f"{source.name}.npy"
