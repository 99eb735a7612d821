"""SigLIP and SigLIP 2 of a fixed resolution as a `RegionEmbedder`."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from math import isqrt
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional

from skytally.core.picture import Pixels
from skytally.models.fingerprints import fingerprint
from skytally.models.hardware import Hardware, embed_in_batches
from skytally.models.layers import Layers
from skytally.models.protocols import Region, Vectors
from skytally.models.siglip.towers import ImageTower, TextTower
from skytally.models.weights import Weights, load_model, load_processor, load_tokenizer, loading
from skytally.params.recognition import EmbedParams


class SiglipEmbedder:
    """Each part loads when it is first needed."""

    def __init__(self, params: EmbedParams, hardware: Hardware) -> None:
        self._name, self._hardware = params.model, hardware
        self._weights = Weights.find(params.model)
        self.fingerprint = fingerprint(__name__, self._weights.identity, hardware.precision)

    def embed_regions(self, regions: Iterable[Region], input_size: int) -> Vectors:
        encode = partial(_pool_by_mask, self._images, input_size=input_size)
        return embed_in_batches(encode, regions, self._hardware)

    def embed_images(self, crops: Iterable[Pixels]) -> Vectors:
        def encode(batch: list[Image.Image]) -> Tensor:
            pixels = self._image_processor(batch, return_tensors="pt").pixel_values
            return self._images.pooled(self._images.patches(pixels.to(self._hardware.device)))

        return embed_in_batches(encode, map(Image.fromarray, crops), self._hardware)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        vectors = embed_in_batches(self._texts, map(self._tokenize, texts), self._hardware)
        return vectors * self._tensors["logit_scale"].exp().item()

    @cached_property
    def _images(self) -> ImageTower:
        with loading(self._name):
            return ImageTower(*self._tower_weights("vision"), self._hardware.precision)

    @cached_property
    def _texts(self) -> TextTower:
        with loading(self._name):
            return TextTower(*self._tower_weights("text"), self._hardware.precision)

    @cached_property
    def _image_processor(self) -> Any:
        with loading(self._name):
            return load_processor(self._weights).image_processor

    @cached_property
    def _tokenize(self) -> Callable[[str], list[int]]:
        length = self._texts.length
        with loading(self._name):
            if not self._weights.has("tokenizer.model"):
                encode = load_tokenizer(self._weights).encode
                return partial(encode, padding="max_length", max_length=length, truncation=True)
            # SigLIP 2's, which transformers takes forty times as long to load.
            pieces = SentencePieceProcessor(str(self._weights.file("tokenizer.model")))
        ending = [pieces.eos_id(), *[pieces.pad_id()] * length]
        return lambda text: [*pieces.encode(text)[: length - 1], *ending][:length]

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        device = self._hardware.device
        if not self._weights.has("model.safetensors"):
            return dict(load_model("AutoModel", self._weights, device, torch.float32).state_dict())
        stored = load_file(self._weights.file("model.safetensors"), device=device)
        return {name: value.float() for name, value in stored.items()}

    def _tower_weights(self, name: str) -> tuple[Layers, dict[str, Any]]:
        config = json.loads(self._weights.file("config.json").read_bytes())
        return Layers(self._tensors, f"{name}_model"), config.get(f"{name}_config", {})


# The surroundings count against, or a patch of apron would pass for the airplane beside it.
_INSIDE, _WHOLE, _OUTSIDE = 0.7, 0.3, -0.2


def _pool_by_mask(tower: ImageTower, regions: Sequence[Region], input_size: int) -> Tensor:
    """Encode each region whole, and pool its patches by how much of each the mask covers."""
    size, device = (input_size, input_size), tower.device
    images = [
        Image.fromarray(region.pixels).resize(size, Image.Resampling.BICUBIC) for region in regions
    ]
    pixels = torch.from_numpy(np.array(images)).to(device).permute(0, 3, 1, 2) / 127.5 - 1
    patches = tower.patches(pixels)

    coverage = [_coverage(region, isqrt(patches.shape[1])) for region in regions]
    covered = torch.from_numpy(np.stack(coverage)).to(device)
    weights = functional.normalize(torch.stack([covered, 1 - covered], dim=1), p=1, dim=2)
    means = weights @ patches
    # Given a single token, the head's attention has nothing to choose, and only projects it.
    inside, outside = (functional.normalize(tower.pooled(means[:, part, None])) for part in (0, 1))
    whole = functional.normalize(tower.pooled(patches))
    return _INSIDE * inside + _WHOLE * whole + _OUTSIDE * outside


def _coverage(region: Region, side: int) -> Any:
    """Return the fraction of each patch that the mask covers, row by row."""
    mask = Image.fromarray(region.mask.astype(np.float32))
    return np.asarray(mask.resize((side, side), Image.Resampling.BOX)).ravel()
