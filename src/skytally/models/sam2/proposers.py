"""SAM2 as a `MaskProposer`, from a checkpoint in transformers' format or in Meta's."""

import json
import re
import warnings
from abc import ABC, abstractmethod
from functools import cached_property

import torch
from safetensors.torch import load_file
from torch import Tensor

from skytally.core.instances import Instances
from skytally.core.picture import Pixels
from skytally.core.progress import OnProgress
from skytally.models.fingerprints import fingerprint
from skytally.models.hardware import Hardware, fitting_in_memory
from skytally.models.sam2.generator import Sam2, generate
from skytally.models.sam2.hiera import Hiera, Pyramid
from skytally.models.weights import Checkpoint, Weights, load_once, loading
from skytally.params.recognition import ProposeParams


class Sam2Proposer(ABC):
    def __init__(self, identity: str, params: ProposeParams, hardware: Hardware) -> None:
        self.identity, self._params, self._hardware = identity, params, hardware
        settings = params.model_dump(exclude={"model", "max_masks"})
        self.fingerprint = fingerprint(__name__, identity, settings, hardware.float_precision)

    def propose(self, pixels: Pixels, on_progress: OnProgress) -> Instances:
        with fitting_in_memory():
            return generate(self.model, pixels, self._params, self._hardware, on_progress)

    @cached_property
    def model(self) -> Sam2:
        """The loaded weights, which proposers with other settings or precisions share."""
        key = self.identity, self._params.config, self._hardware.device
        with loading(self._params.model):
            return load_once("proposer", key, self._load)

    @abstractmethod
    def _load(self) -> Sam2: ...


class TransformersSam2(Sam2Proposer):
    """Any size of SAM2 or SAM2.1, as transformers saves it."""

    def __init__(self, params: ProposeParams, hardware: Hardware) -> None:
        self._weights = Weights.find(params.model)
        super().__init__(self._weights.identity, params, hardware)

    def _load(self) -> Sam2:
        config = json.loads(self._weights.file("config.json").read_bytes())
        if config["model_type"] not in ("sam2", "sam2_video"):
            raise ValueError(f"it is a {config['model_type']} model, not SAM2")
        stored = load_file(self._weights.file("model.safetensors"), device=self._hardware.device)
        weights = {name: value.float() for name, value in stored.items()}
        return Sam2(Hiera(weights, config["vision_config"]), weights)


class MetaSam2(Sam2Proposer):
    """A `.pt` checkpoint, built and encoded by the `sam2` package."""

    def __init__(self, params: ProposeParams, hardware: Hardware) -> None:
        self._checkpoint = Checkpoint.find(params.model)
        super().__init__(self._checkpoint.identity, params, hardware)

    def _load(self) -> Sam2:
        with warnings.catch_warnings(action="ignore"):
            from sam2.build_sam import build_sam2  # an extra, and importing it starts Hydra

            model = build_sam2(self._params.config, self._checkpoint.path, self._hardware.device)
        weights = {transformers_name(name): value for name, value in model.state_dict().items()}
        weights["prompt_encoder.point_embed.weight"] = torch.cat(
            [point.weight.detach() for point in model.sam_prompt_encoder.point_embeddings]
        )

        def encode(pixels: Tensor) -> Pyramid:
            levels = model.forward_image(pixels)["backbone_fpn"]
            fine, middle, embedding = (level[0].permute(1, 2, 0) for level in levels)
            return Pyramid(fine, middle, embedding + weights["no_memory_embedding"])

        return Sam2(encode, weights)


_RENAMES = (
    (r"^image_encoder\.trunk", "vision_encoder.backbone"),
    (r"^image_encoder\.neck(\.convs\.\d)\.conv", r"vision_encoder.neck\1"),
    (r"^sam_", ""),
    (r"^no_mem_embed", "no_memory_embedding"),
    (r"patch_embed\.proj", "patch_embed.projection"),
    (r"pe_layer\..*", "shared_embedding.positional_embedding"),
    (r"\.norm(\d)", r".layer_norm\1"),
    (r"\.norm_final", ".layer_norm_final"),
    (r"\.out_proj", ".o_proj"),
    (r"output_upscaling\.0", "upscale_conv1"),
    (r"output_upscaling\.1", "upscale_layer_norm"),
    (r"output_upscaling\.3", "upscale_conv2"),
    (r"(mlp|mlps\.\d|_head)\.layers\.0", r"\1.proj_in"),
    (r"mlp\.layers\.1", "mlp.proj_out"),
    (r"(mlps\.\d|_head)\.layers\.1", r"\1.layers.0"),
    (r"(mlps\.\d|_head)\.layers\.2", r"\1.proj_out"),
)


def transformers_name(meta_name: str) -> str:
    """Translate the name of a weight from Meta's to transformers', which our decoder reads.

    The four point embeddings are one table in transformers, and keep their names.
    """
    for pattern, replacement in _RENAMES:
        meta_name = re.sub(pattern, replacement, meta_name)
    return meta_name
