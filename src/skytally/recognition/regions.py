"""An image's masks and their embeddings: all that does not depend on the instruction."""

import logging

from skytally.cache import ItemCache
from skytally.core.instances import Instances
from skytally.core.picture import Picture
from skytally.core.progress import OnProgress
from skytally.datasets.proposals import GivenProposals
from skytally.imagery.sources import Source
from skytally.models.backends import Models
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.recognition.embedding import embed_masks
from skytally.recognition.proposals import best_proposals, on_data, propose_masks

_LARGEST_WHOLE_VIEW = 2048

logger = logging.getLogger(__name__)


class Regions:
    def __init__(
        self, params: Params, models: Models, cache: ItemCache, given: GivenProposals | None = None
    ) -> None:
        self._params, self._models, self._cache, self._given = params, models, cache, given

    def masks(self, source: Source, picture: Picture, on_progress: OnProgress) -> Instances:
        if picture.is_blank:
            return Instances.empty()
        if self._given is not None:
            masks = self._given.of(source.name, picture.size_wh)
        else:
            if max(picture.size_wh) > _LARGEST_WHOLE_VIEW:
                logger.warning(
                    "%s: SAM2 sees its %dx%d pixels shrunk, and will miss small objects; "
                    "`detect` with its own method and a smaller --tile-size would find them",
                    source.place,
                    *picture.size_wh,
                )
            masks = propose_masks(picture, self._models.proposer, self._cache, on_progress)
        masks = on_data(masks, picture)
        limit = self._params.propose.max_masks
        if limit is None or len(masks) <= limit:
            return masks
        logger.warning("%s: propose.max_masks keeps %d of %d", source.place, limit, len(masks))
        return best_proposals(masks, limit)

    def crops(
        self, source: Source, picture: Picture, masks: Instances, on_progress: OnProgress
    ) -> Vectors:
        embedder = self._models.embedder
        return embed_masks(picture, masks, self._params.embed, embedder, self._cache, on_progress)
