"""SAM2.1's weights from transformers' format, as tiny.pt or large.pt for Meta's code."""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from sam2.build_sam import build_sam2

from benchmarks.meta_generator import config_of
from skytally.models.sam2.proposers import transformers_name
from skytally.models.weights import Weights

# What point prompts on a still image use. The parts for video and mask prompts stay random.
_USED = ("image_encoder.", "sam_mask_decoder.", "sam_prompt_encoder.", "no_mem_embed")


def write_meta_checkpoint(path: Path) -> None:
    weights = load_file(
        Weights.find(f"facebook/sam2.1-hiera-{path.stem}").file("model.safetensors")
    )
    state = build_sam2(config_of(path), device="cpu").state_dict()
    for name in state:
        if ".point_embeddings." in name:
            state[name] = weights["prompt_encoder.point_embed.weight"][[int(name.split(".")[2])]]
        elif name.startswith(_USED) and ".mask_downscaling." not in name:
            state[name] = weights[transformers_name(name)]
    torch.save({"model": state}, path)


if __name__ == "__main__":
    write_meta_checkpoint(Path(sys.argv[1]))
