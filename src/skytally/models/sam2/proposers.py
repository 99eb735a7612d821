"""SAM2 as a `MaskProposer`, from a checkpoint in transformers' format or in Meta's."""

import json
import warnings
from abc import ABC, abstractmethod
from functools import cached_property

import torch
from safetensors.torch import load_file
from torch import Tensor

from skytally.cache import digest
from skytally.core.instances import Instances
from skytally.core.picture import Pixels
from skytally.core.progress import OnProgress
from skytally.models.hardware import Hardware, out_of_memory
from skytally.models.sam2.generator import Sam2, generate
from skytally.models.sam2.hiera import Hiera, Pyramid
from skytally.models.sam2.weight_names import transformers_name
from skytally.models.weights import Checkpoint, Weights, loading
from skytally.params.recognition import LATER_PROPOSE_SETTINGS, ProposeParams

# Raise this when a change to the generator changes its masks, so that cached ones are not reused.
_GENERATOR_VERSION = 2
_METAS_VERSION = 1  # the same, for the masks that Meta's settings give
# Caches hold masks under keys that lack these settings.
_AS_METAS = (("point_share", 1), ("min_part", 0), *LATER_PROPOSE_SETTINGS.items())


class _Sam2Proposer(ABC):
    def __init__(self, identity: str, params: ProposeParams, hardware: Hardware) -> None:
        self._params, self._hardware = params, hardware
        settings = params.model_dump(exclude={"model", "max_masks"})
        settings = {name: one for name, one in settings.items() if (name, one) not in _AS_METAS}
        version = _METAS_VERSION if params.is_metas else _GENERATOR_VERSION
        self.fingerprint = digest(identity, settings, hardware.floats, version)

    def propose(self, pixels: Pixels, on_progress: OnProgress) -> Instances:
        try:
            return generate(self.model, pixels, self._params, self._hardware, on_progress)
        except torch.OutOfMemoryError:
            raise out_of_memory() from None

    @cached_property
    def model(self) -> Sam2:
        with loading(self._params.model):
            return self._load()

    @abstractmethod
    def _load(self) -> Sam2: ...


class TransformersSam2(_Sam2Proposer):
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


class MetaSam2(_Sam2Proposer):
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
