"""Section 4.3's two embeddings: of the crop around each mask, and of each label."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skytally.cache import ItemCache, array_kind, digest
from skytally.imagery.picture import Picture, Pixels
from skytally.labels import spoken
from skytally.models.protocols import Embedder, OnProgress, Vectors
from skytally.params.recognition import EmbedParams

_CROPS = array_kind("crops")
_TEXTS = array_kind("texts")


def crop_windows(
    boxes_xywh: NDArray[np.float64], params: EmbedParams, size_wh: tuple[int, int]
) -> NDArray[np.intp]:
    """Boxes grown about their centres and cut to the image, as xyxy of at least one pixel.

    A car of 20 pixels, enlarged to a model's 224, is a blur. `min_crop` keeps it in its setting.
    """
    centres = boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2
    halves = np.maximum(boxes_xywh[:, 2:] * params.crop_scale, params.min_crop) / 2
    near = np.rint(centres - halves).clip(0, np.subtract(size_wh, 1))
    far = np.rint(centres + halves).clip(near + 1, size_wh)
    return np.hstack([near, far]).astype(np.intp)


def embed_crops(
    picture: Picture,
    windows_xyxy: NDArray[np.intp],
    embedder: Embedder,
    cache: ItemCache,
    on_progress: OnProgress,
) -> Vectors:
    def crops() -> Iterator[Pixels]:
        for done, (left, top, right, bottom) in enumerate(windows_xyxy):
            on_progress(done / len(windows_xyxy))
            yield picture.pixels[top:bottom, left:right]

    key = digest(picture.digest, windows_xyxy.tolist(), embedder.fingerprint)
    return cache.fetch(_CROPS, key, lambda: embedder.embed_images(crops()))


class LabelEmbeddings:
    """Each label's vector: the mean direction of its templates, as long as the logit scale."""

    def __init__(self, templates: Sequence[str], embedder: Embedder, cache: ItemCache) -> None:
        self._templates, self._embedder, self._cache = templates, embedder, cache
        self._known: dict[str, Vectors] = {}

    def __call__(self, labels: Sequence[str]) -> Vectors:
        for label in labels:
            if label not in self._known:
                self._known[label] = self._embed(label)
        return np.stack([self._known[label] for label in labels])

    def _embed(self, label: str) -> Vectors:
        # One call per label, so that its vector never depends on what else was asked for.
        texts = [template.format(spoken(label)) for template in self._templates]
        key = digest(texts, self._embedder.fingerprint)
        vectors = self._cache.fetch(_TEXTS, key, partial(self._embedder.embed_texts, texts))
        mean: Vectors = vectors.mean(axis=0)
        return mean * (np.linalg.norm(vectors[0]) / np.linalg.norm(mean))
