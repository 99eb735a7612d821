"""DINOv2's patch features, run straight from its weights."""

from collections.abc import Mapping
from math import isqrt
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.layers import Layers, by_blocks

_LARGEST_BLOCK = 32
"""In patches a side. Attention costs its square, and DINOv2 was trained on at most 37."""


class Dinov2:
    def __init__(self, weights: Mapping[str, Tensor], config: Mapping[str, Any]) -> None:
        self._weights, self._heads = weights, config["num_attention_heads"]
        self._epsilon, self.patch = config["layer_norm_eps"], config["patch_size"]
        self._blocks = [
            Layers(weights, f"encoder.layer.{index}")
            for index in range(config["num_hidden_layers"])
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        """From normalised pixels (1, 3, height, width) to (rows, columns, channels)."""
        weight, bias = Layers(self._weights, "embeddings").pair("patch_embeddings.projection")
        patches = functional.conv2d(pixels, weight, bias, stride=self.patch)[0].permute(1, 2, 0)
        return by_blocks(self._encode, patches, _LARGEST_BLOCK)

    def _encode(self, patches: Tensor) -> Tensor:
        table = self._weights["embeddings.position_embeddings"][0]
        grid = table[1:].T.unflatten(1, (isqrt(len(table) - 1), -1))[None]
        positions = functional.interpolate(grid, patches.shape[:2], mode="bicubic")
        first = self._weights["embeddings.cls_token"][0] + table[:1]
        x = torch.cat([first, patches.flatten(0, 1) + positions[0].flatten(1).T])
        for block in self._blocks:
            normed = block.norm("norm1", x, self._epsilon)
            queries, keys, values = (
                block.linear(f"attention.attention.{part}", normed)
                .view(1, len(x), self._heads, -1)
                .transpose(1, 2)
                for part in ("query", "key", "value")
            )
            attended = functional.scaled_dot_product_attention(queries, keys, values)[0]
            attended = block.linear("attention.output.dense", attended.transpose(0, 1).flatten(1))
            x = x + attended * block["layer_scale1.lambda1"]
            hidden = block.linear("mlp.fc1", block.norm("norm2", x, self._epsilon))
            x = x + block.linear("mlp.fc2", functional.gelu(hidden)) * block["layer_scale2.lambda1"]
        weight, bias = self._weights["layernorm.weight"], self._weights["layernorm.bias"]
        x = functional.layer_norm(x[1:], weight.shape, weight, bias, self._epsilon)
        return x.view(patches.shape)
