"""Our DINOv2 computes what the library's does."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import Dinov2Config, Dinov2Model

from skytally.models.dinov2 import Dinov2


def random_dinov2():
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=70)
    model = Dinov2Model(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize(
    ("rows", "columns", "blocks"), [(5, 5, 1), (3, 8, 1), (12, 2, 1), (2, 64, 2)]
)
def test_patches_match_and_a_wide_picture_is_seen_in_blocks(tmp_path, rows, columns, blocks):
    library = random_dinov2()
    library.save_pretrained(tmp_path)  # a checkpoint has other names than the library's modules
    pixels = torch.randn(1, 3, 14 * rows, 14 * columns)
    tokens = [library(part).last_hidden_state[0, 1:] for part in pixels.chunk(blocks, dim=3)]
    expected = torch.cat([part.unflatten(0, (rows, -1)) for part in tokens], dim=1)
    ours = Dinov2(load_file(tmp_path / "model.safetensors"), library.config.to_dict())(pixels)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
