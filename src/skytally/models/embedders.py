"""Image-text models as `Embedder`s: through transformers, or through open_clip."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

from skytally.core.errors import ModelError
from skytally.core.picture import Pixels
from skytally.models.fingerprints import fingerprint
from skytally.models.hardware import Hardware, embed_in_batches
from skytally.models.protocols import Embedder, Vectors
from skytally.models.siglip.embedder import SiglipEmbedder
from skytally.models.weights import Checkpoint, Weights, load_model, load_processor, loading
from skytally.params.recognition import EmbedParams


@dataclass(frozen=True)
class _Towers:
    """A loaded model's two encoders, each with the preprocessing that it was trained with."""

    images: Callable[[list[Image.Image]], Tensor]
    texts: Callable[[list[str]], Tensor]
    logit_scale: float


def find_embedder(params: EmbedParams, hardware: Hardware) -> Embedder:
    in_floats = replace(hardware, precision=hardware.float_precision)
    if params.backend == "open_clip":
        return OpenClipEmbedder(params, in_floats)
    weights = Weights.find(params.model)
    with loading(params.model):
        is_siglip = json.loads(weights.file("config.json").read_bytes())["model_type"] == "siglip"
    return (
        SiglipEmbedder(params, hardware) if is_siglip else TransformersEmbedder(params, in_floats)
    )


class _TwoTowerEmbedder(ABC):
    def __init__(self, identity: str, params: EmbedParams, hardware: Hardware) -> None:
        self._params, self._hardware = params, hardware
        self.fingerprint = fingerprint(__name__, params.backend, identity, hardware.precision)

    def embed_images(self, crops: Iterable[Pixels]) -> Vectors:
        return embed_in_batches(self._towers.images, map(Image.fromarray, crops), self._hardware)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        return (
            embed_in_batches(self._towers.texts, texts, self._hardware) * self._towers.logit_scale
        )

    @cached_property
    def _towers(self) -> _Towers:
        with loading(self._params.model):
            return self._load(self._hardware.device)

    @abstractmethod
    def _load(self, device: str) -> _Towers: ...


class TransformersEmbedder(_TwoTowerEmbedder):
    """CLIP and similar models."""

    def __init__(self, params: EmbedParams, hardware: Hardware) -> None:
        self._weights = Weights.find(params.model)
        super().__init__(self._weights.identity, params, hardware)

    def _load(self, device: str) -> _Towers:
        model = load_model("AutoModel", self._weights, device, torch.float32)
        if not hasattr(model, "get_text_features"):
            raise ValueError("it is not an image-text model such as SigLIP or CLIP")
        processor = load_processor(self._weights)
        length = model.config.text_config.max_position_embeddings

        def images(batch: list[Image.Image]) -> Tensor:
            inputs = processor.image_processor(batch, return_tensors="pt")
            return torch.as_tensor(model.get_image_features(**inputs.to(device)).pooler_output)

        def texts(batch: list[str]) -> Tensor:
            # SigLIP pools at the last position, so it needs all the padding that it was trained on.
            inputs = processor.tokenizer(
                batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
            )
            return torch.as_tensor(model.get_text_features(**inputs.to(device)).pooler_output)

        return _Towers(images, texts, model.logit_scale.exp().item())


class OpenClipEmbedder(_TwoTowerEmbedder):
    """An open_clip architecture, with one of its pretrained tags or with a checkpoint file."""

    def __init__(self, params: EmbedParams, hardware: Hardware) -> None:
        with loading(params.model):
            import open_clip  # an extra

        if open_clip.get_model_config(params.model) is None:
            raise ModelError(
                f"{params.model}: open_clip has no such architecture; "
                "set embed.model to one such as ViT-L-14"
            )
        self._pretrained = identity = str(params.checkpoint)
        if not open_clip.is_pretrained_cfg(params.model, self._pretrained):
            checkpoint = Checkpoint.find(self._pretrained)
            self._pretrained, identity = str(checkpoint.path), checkpoint.identity
        super().__init__(f"{params.model}:{identity}", params, hardware)

    def _load(self, device: str) -> _Towers:
        import open_clip

        name = self._params.model
        # A bare file says nothing of preprocessing, so it takes that of its architecture.
        tags = open_clip.list_pretrained_tags_by_model(name)
        own = open_clip.get_pretrained_cfg(name, self._pretrained)
        known = own or (open_clip.get_pretrained_cfg(name, tags[0]) if tags else {})
        settings = ("mean", "std", "interpolation", "resize_mode")
        model, _, preprocess = open_clip.create_model_and_transforms(
            name,
            self._pretrained,
            device=device,
            force_quick_gelu=own.get("quick_gelu", False),
            **{f"image_{setting}": known.get(setting) for setting in settings},
        )
        model.eval()
        tokenizer = open_clip.get_tokenizer(name)
        return _Towers(
            lambda batch: model.encode_image(torch.stack([*map(preprocess, batch)]).to(device)),
            lambda batch: model.encode_text(tokenizer(batch).to(device)),
            model.logit_scale.exp().item(),
        )
