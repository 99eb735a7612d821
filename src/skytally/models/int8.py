"""SigLIP's layers with their matrix products in 8-bit integers, for processors with VNNI.

Each token has its own scale, so no result depends on its batch and nothing needs calibrating.
"""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_BLOCK, _LARGEST = 16, 127
# A few channels are huge, and would leave the others no bits. Hadamard's rotation spreads them.
_ROTATION = reduce(torch.kron, [torch.tensor([[1, 1], [1, -1]]) / 2**0.5] * 4)


def quantize(tower: Any) -> None:
    """`tower` is transformers' `SiglipVisionModel` or `SiglipTextModel`."""
    layers = tower.encoder.layers
    for index, layer in enumerate(layers):
        layers[index] = _Layer(layer)


class _Layer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention = layer.self_attn
        self._first_norm, self._second_norm = layer.layer_norm1, layer.layer_norm2
        self._heads = attention.num_heads
        self._qkv = _Linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self._mixed = _Linear(attention.out_proj)
        self._up, self._down = _Linear(layer.mlp.fc1), _Linear(layer.mlp.fc2)

    def forward(self, x: Tensor, attention_mask: Tensor | None, **_: object) -> Tensor:
        qkv = self._qkv(self._first_norm(x)).view(*x.shape[:2], 3, self._heads, -1)
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, attention_mask)
        x = self._mixed(attended.transpose(1, 2).flatten(2)).add_(x)
        # The exact GELU is much quicker than SigLIP's tanh form, and nearer to it than 8 bits are.
        return self._down(functional.gelu(self._up(self._second_norm(x)))).add_(x)


class _Linear:
    """Of several layers with one input, side by side."""

    def __init__(self, *layers: nn.Linear) -> None:
        weight, scale = _rounded(torch.cat([layer.weight.detach() for layer in layers]))
        self._weight, self._scale = weight.T, scale.T
        self._bias = torch.cat([layer.bias.detach() for layer in layers])

    def __call__(self, x: Tensor) -> Tensor:
        rows, scale = _rounded(x.flatten(0, 1))
        y = torch._int_mm(rows, self._weight).float().mul_(scale)
        return torch.addcmul(self._bias, y, self._scale, out=y).view(*x.shape[:2], -1)


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row rotated, in 8 bits, and its scale."""
    rows = (rows.reshape(-1, _BLOCK) @ _ROTATION).view(rows.shape)
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scale = largest.clamp_(min=1e-12) / _LARGEST
    return rows.div_(scale).round_().to(torch.int8), scale
