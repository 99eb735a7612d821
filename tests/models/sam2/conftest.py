import pytest
import torch
from transformers import Sam2Config, Sam2Model


@pytest.fixture(scope="session")
def library():
    """A narrow SAM2 with random weights."""
    widths, width = [8, 16, 32, 64], 64
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": widths[0],
        "embed_dim_per_stage": widths,
        "blocks_per_stage": [1, 2, 3, 2],
        "global_attention_blocks": [5],
    }
    config = Sam2Config(
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": widths[::-1],
            "fpn_hidden_size": width,
        },
        prompt_encoder_config={"hidden_size": width},
        mask_decoder_config={"hidden_size": width, "mlp_dim": 32, "iou_head_hidden_dim": 32},
    )
    torch.manual_seed(0)
    model = Sam2Model(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.15 * torch.randn_like(parameter)
    shared = model.prompt_encoder.shared_embedding.positional_embedding
    model.shared_image_embedding.positional_embedding.copy_(shared)
    return model
