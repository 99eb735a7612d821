"""Section 4.3's two embeddings: of each mask in its surroundings, and of each label."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skytally.cache import ItemCache, code_digest, digest
from skytally.cache.finite import NotFiniteError, finite_kind
from skytally.core.errors import ModelError
from skytally.core.instances import Instances
from skytally.core.labels import spoken
from skytally.core.picture import Picture, Pixels, Window
from skytally.core.progress import OnProgress
from skytally.imagery.hulls import length
from skytally.imagery.silhouettes import Silhouette
from skytally.models.protocols import Embedder, Region, RegionEmbedder, Vectors
from skytally.params.recognition import EmbedParams

EMBEDDINGS = finite_kind("crops", "image embedder")
_TEXTS = finite_kind("texts", "text embedder")
_REGION_SCALE = 1.4


def embed_masks(
    picture: Picture,
    masks: Instances,
    params: EmbedParams,
    embedder: Embedder,
    cache: ItemCache,
    on_progress: OnProgress,
) -> Vectors:
    """Embed each mask: pooled over its pixels if settings and model allow, else as a crop."""
    shapes = list(masks.masks) or masks.boxes_xywh.tolist()
    key = _key(embedder, picture.digest, shapes, _cutting(params))
    return cache.fetch(
        EMBEDDINGS, key, lambda: _embed(picture, masks, params, embedder, on_progress)
    )


def embed_each(
    picture: Picture, masks: Instances, params: EmbedParams, embedder: Embedder, cache: ItemCache
) -> Vectors:
    """As `embed_masks`, but with a cache entry for each, since another search asks about others."""
    keys = [_key(embedder, picture.digest, mask, _cutting(params)) for mask in masks.masks]
    rows = [cache.look_up(EMBEDDINGS, key) for key in keys]
    if missing := [index for index, row in enumerate(rows) if row is None]:
        cache.prepare(EMBEDDINGS, keys[missing[0]])
        vectors = _embed(picture, masks.select(missing), params, embedder, lambda _: None)
        for index, vector in zip(missing, vectors, strict=True):
            rows[index] = vector[None]
            cache.store(EMBEDDINGS, keys[index], vector[None])
    return np.vstack([row for row in rows if row is not None])


def region_window(shape: Silhouette, context: int, size_wh: tuple[int, int]) -> Window:
    """A square around the mask, as large at any heading.

    At an edge it moves inwards, so that nothing is distorted.
    """
    box_xywh = np.array(shape.box)
    sides = np.minimum(round(_REGION_SCALE * length(shape.hull()) + context), size_wh)
    corner = np.rint(box_xywh[:2] + (box_xywh[2:] - sides) / 2).clip(0, size_wh - sides)
    return Window(*corner.astype(int).tolist(), *sides.tolist())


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


def _embed(
    picture: Picture,
    masks: Instances,
    params: EmbedParams,
    embedder: Embedder,
    on_progress: OnProgress,
) -> Vectors:
    def crops() -> Iterator[Pixels]:
        windows_xyxy = crop_windows(masks.boxes_xywh, params, picture.size_wh)
        for done, (left, top, right, bottom) in enumerate(windows_xyxy):
            on_progress(done / len(masks))
            yield picture.pixels[top:bottom, left:right]

    def regions() -> Iterator[Region]:
        for index in range(len(masks)):
            on_progress(index / len(masks))
            shape = Silhouette.of(masks, index)
            window = region_window(shape, params.context, picture.size_wh)
            yield Region(picture.pixels[window.slices], shape.dense(window))

    if params.pooling == "crop" or not isinstance(embedder, RegionEmbedder):
        return embedder.embed_images(crops())
    return embedder.embed_regions(regions(), params.input_size)


def _cutting(params: EmbedParams) -> object:
    return params.model_dump(exclude={"backend", "model", "checkpoint"})


def _key(embedder: Embedder, *inputs: object) -> str:
    """The code here cuts what the model sees, so it is part of the key, as the model's own is."""
    return digest(*inputs, embedder.fingerprint, code_digest(__name__))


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
        try:
            vectors = self._cache.fetch(_TEXTS, key, partial(self._embedder.embed_texts, texts))
        except NotFiniteError as error:  # every image would fail alike
            raise ModelError(f"for {label!r}, {error}") from error
        mean: Vectors = vectors.mean(axis=0)
        return mean * (np.linalg.norm(vectors[0]) / np.linalg.norm(mean))
