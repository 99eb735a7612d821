"""Section 3.2's last step for a label: the class whose text embedding is near enough."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from skytally.cache import ItemCache
from skytally.evaluation.mapping import Link
from skytally.labels import spoken
from skytally.models.protocols import Embedder
from skytally.params import Params
from skytally.recognition.embedding import LabelEmbeddings

TEMPLATE = "a satellite image of a {}"

_PAPERS = 0.95
# By a part of the model's or the checkpoint's name. RS5M is in GeoRSCLIP's file names.
# benchmarks/label_similarity.py measures a threshold.
_THRESHOLDS = {
    "georsclip": _PAPERS,
    "rs5m": _PAPERS,
    "siglip-base-patch16-224": 0.94,
    "siglip2-base-patch16-224": 0.95,
}

logger = logging.getLogger(__name__)


class TextSimilarity:
    """Asks for its embedder only when the first label comes."""

    def __init__(self, params: Params, embedder: Callable[[], Embedder]) -> None:
        self._params, self._embedder = params, embedder

    def nearest(self, label: str, classes: Sequence[str]) -> Link:
        cosines = self.cosines(label, classes)
        best = max(range(len(classes)), key=cosines.__getitem__)
        if cosines[best] > self.threshold:
            return Link(classes[best], f"similarity {cosines[best]:.3f}")
        return Link(None, f"similarity only {cosines[best]:.3f}, to {spoken(classes[best])}")

    def cosines(self, label: str, others: Sequence[str]) -> list[float]:
        vectors = self._embeddings([label, *others])
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return [float(cosine) for cosine in units[1:] @ units[0]]

    @cached_property
    def threshold(self) -> float:
        if (given := self._params.evaluate.label_similarity) is not None:
            return given
        name = self._params.embed.checkpoint or self._params.embed.model
        for part, threshold in _THRESHOLDS.items():
            if part in name.lower():
                return threshold
        logger.warning(
            "%s has no known threshold for label similarity, so GeoRSCLIP's %s is used; "
            "check the mapping, and set evaluate.label_similarity",
            name,
            _PAPERS,
        )
        return _PAPERS

    @cached_property
    def _embeddings(self) -> LabelEmbeddings:
        return LabelEmbeddings([TEMPLATE], self._embedder(), ItemCache())
