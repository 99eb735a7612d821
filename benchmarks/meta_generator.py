"""Meta's SAM2AutomaticMaskGenerator as a whole command: the peer of `skytally propose`.

Usage: meta_generator.py CHECKPOINT.pt OUT.json IMAGE...
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sam2.automatic_mask_generator import SAM2AutomaticMaskGenerator
from sam2.build_sam import build_sam2

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def config_of(checkpoint: str | Path) -> str:
    """The file is named for its size: tiny.pt or large.pt."""
    return f"configs/sam2.1/sam2.1_hiera_{Path(checkpoint).name[0]}.yaml"


def build_generator(checkpoint: str) -> SAM2AutomaticMaskGenerator:
    return SAM2AutomaticMaskGenerator(
        build_sam2(config_of(checkpoint), checkpoint, device=DEVICE, apply_postprocessing=False),
        points_per_side=24,
        pred_iou_thresh=0.75,
        stability_score_thresh=0.75,
        crop_n_layers=1,
        box_nms_thresh=0.5,
        output_mode="coco_rle",
    )


def generate(generator: SAM2AutomaticMaskGenerator, pixels: np.ndarray) -> list[dict]:
    # Meta's notebooks run the generator in bf16 on a GPU, and in fp32 elsewhere.
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        return generator.generate(pixels)


def main(checkpoint: str, out: str, *images: str) -> None:
    generator, proposals = build_generator(checkpoint), {}
    for image in images:
        masks = generate(generator, np.array(Image.open(image).convert("RGB")))
        proposals[Path(image).name] = {
            "bboxes": [mask["bbox"] for mask in masks],
            "scores": [mask["predicted_iou"] for mask in masks],
            "segmentations": [mask["segmentation"] for mask in masks],
        }
    Path(out).write_text(json.dumps(proposals))


if __name__ == "__main__":
    main(*sys.argv[1:])
