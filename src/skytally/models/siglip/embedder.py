"""SigLIP and SigLIP 2 of a fixed resolution as a `RegionEmbedder`."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from skytally.cache import digest
from skytally.core.picture import Pixels
from skytally.models.hardware import Hardware, embedded
from skytally.models.layers import Layers
from skytally.models.pretrained import load_model, load_processor, load_tokenizer
from skytally.models.protocols import Region, Vectors
from skytally.models.siglip.int8 import weight_bits
from skytally.models.siglip.mask_pooling import pooled_by_mask
from skytally.models.siglip.towers import ImageTower, TextTower
from skytally.models.weights import Weights, loading
from skytally.params.recognition import EmbedParams


class SiglipEmbedder:
    """Each part loads when it is first needed."""

    def __init__(self, params: EmbedParams, hardware: Hardware) -> None:
        self._name, self._hardware = params.model, hardware
        self._weights = Weights.find(params.model)
        precision = f"int{weight_bits()}" if hardware.precision == "int8" else hardware.precision
        self.fingerprint = digest(params.backend, self._weights.identity, precision)

    def embed_regions(self, regions: Iterable[Region], input_size: int) -> Vectors:
        encode = partial(pooled_by_mask, self._images, input_size=input_size)
        return embedded(encode, regions, self._hardware)

    def embed_images(self, crops: Iterable[Pixels]) -> Vectors:
        def encode(batch: list[Image.Image]) -> Tensor:
            pixels = self._image_processor(batch, return_tensors="pt").pixel_values
            return self._images.pooled(self._images.patches(pixels.to(self._hardware.device)))

        return embedded(encode, map(Image.fromarray, crops), self._hardware)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        vectors = embedded(self._texts, map(self._tokenize, texts), self._hardware)
        return vectors * self._stored["logit_scale"].exp().item()

    @cached_property
    def _images(self) -> ImageTower:
        with loading(self._name):
            return ImageTower(*self._part("vision"), self._hardware.precision)

    @cached_property
    def _texts(self) -> TextTower:
        with loading(self._name):
            return TextTower(*self._part("text"), self._hardware.precision)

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
    def _stored(self) -> dict[str, Tensor]:
        device = self._hardware.device
        if not self._weights.has("model.safetensors"):
            return dict(load_model("AutoModel", self._weights, device, torch.float32).state_dict())
        stored = load_file(self._weights.file("model.safetensors"), device=device)
        return {name: value.float() for name, value in stored.items()}

    def _part(self, name: str) -> tuple[Layers, dict[str, Any]]:
        config = json.loads(self._weights.file("config.json").read_bytes())
        return Layers(self._stored, f"{name}_model"), config.get(f"{name}_config", {})
