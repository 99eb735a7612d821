"""SigLIP's image and text encoders, without transformers, which takes seconds to import."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from math import isqrt
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.devices import processor_has
from skytally.models.layers import Layers
from skytally.params import Precision

# A checkpoint's configuration leaves out what has transformers' default.
_DEFAULTS = {"num_attention_heads": 12, "layer_norm_eps": 1e-6, "num_hidden_layers": 12}


class _Tower:
    def __init__(self, layers: Layers, config: Mapping[str, Any], precision: Precision) -> None:
        config = {**_DEFAULTS, **config}
        self._layers, self._heads = layers, config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        self._positions = layers["embeddings.position_embedding.weight"]
        self._blocks = [
            _Block(layers.at(f"encoder.layers.{index}"), self._heads, self._epsilon, precision)
            for index in range(config["num_hidden_layers"])
        ]


class ImageTower(_Tower):
    @property
    def device(self) -> torch.device:
        return self._positions.device

    def patches(self, pixels: Tensor) -> Tensor:
        """From normalised squares of any size to (images, patches, channels)."""
        weight, bias = self._layers.pair("embeddings.patch_embedding")
        x = functional.conv2d(pixels, weight, bias, stride=weight.shape[2:])
        side = isqrt(len(self._positions))
        positions = self._positions.T.reshape(1, -1, side, side)
        x = x + functional.interpolate(positions, x.shape[2:], mode="bicubic")
        x = x.flatten(2).mT.contiguous()
        for block in self._blocks:
            x = block(x)
        return self._layers.norm("post_layernorm", x, self._epsilon)

    def pooled(self, patches: Tensor) -> Tensor:
        head = self._layers.at("head")
        weights, biases = (
            head[f"attention.in_proj_{kind}"].chunk(3) for kind in ("weight", "bias")
        )
        inputs = head["probe"].expand(len(patches), -1, -1), patches, patches
        queries, keys, values = map(functional.linear, inputs, weights, biases)
        x = head.linear("attention.out_proj", _attention(queries, keys, values, self._heads))
        hidden = head.linear("mlp.fc1", head.norm("layernorm", x, self._epsilon))
        return (x + head.linear("mlp.fc2", functional.gelu(hidden, approximate="tanh")))[:, 0]


class TextTower(_Tower):
    @property
    def length(self) -> int:
        """It pools at the last position, so it needs all the padding that it was trained on."""
        return len(self._positions)

    def __call__(self, tokens: list[list[int]]) -> Tensor:
        words = self._layers["embeddings.token_embedding.weight"]
        x = words[torch.tensor(tokens, device=words.device)] + self._positions
        for block in self._blocks[:-1]:
            x = block(x)
        x = self._blocks[-1](x, wanted=slice(-1, None))
        last = self._layers.norm("final_layer_norm", x[:, 0], self._epsilon)
        return self._layers.linear("head", last)


class _Block:
    def __init__(self, layers: Layers, heads: int, epsilon: float, precision: Precision) -> None:
        def linear(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
            if precision == "int8":
                return Int8Linear(weight, bias)
            if precision == "bf16":  # or autocast would convert them again for each batch
                weight, bias = weight.bfloat16(), bias.bfloat16()
            return partial(functional.linear, weight=weight, bias=bias)

        self._norm, self._heads = partial(layers.norm, epsilon=epsilon), heads
        parts = (layers.pair(f"self_attn.{part}_proj") for part in "qkv")
        self._qkv = linear(*map(torch.cat, zip(*parts, strict=True)))
        self._output = linear(*layers.pair("self_attn.out_proj"))
        self._up, self._down = (linear(*layers.pair(f"mlp.fc{n}")) for n in (1, 2))
        # The exact GELU is much quicker than SigLIP's tanh form, and nearer to it than 8 bits are.
        self._gelu = partial(functional.gelu, approximate="none" if precision == "int8" else "tanh")

    def __call__(self, x: Tensor, wanted: slice = slice(None)) -> Tensor:
        queries, keys, values = self._qkv(self._norm("layer_norm1", x)).chunk(3, dim=-1)
        x = x[:, wanted] + self._output(_attention(queries[:, wanted], keys, values, self._heads))
        return x.add_(self._down(self._gelu(self._up(self._norm("layer_norm2", x)))))


def _attention(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    parts = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    return functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)


_BLOCK, _LARGEST, _ZERO = 16, 127, 128
# A few channels are huge, and would leave the others no bits. Hadamard's rotation spreads them.
_ROTATION = reduce(torch.kron, [torch.tensor([[1, 1], [1, -1]]) / 2**0.5] * 4)


class Int8Linear:
    """A linear layer in 8-bit integers.

    Each token has its own scale, so no result depends on its batch and nothing needs calibrating.
    Only x86 processors have the fast kernel. Other devices multiply the same integers as floats.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._has_kernel = weight.is_cpu and processor_has("avx2")
        # Without VNNI, the kernel sums pairs of products in 16 bits, which 8-bit weights overflow.
        bits = 7 if self._has_kernel and not processor_has("avx512_vnni") else 8
        rows, scale = _scaled(weight, 2 ** (bits - 1) - 1)
        self._weight = rows.round_()
        if self._has_kernel:
            self._weight = torch.ops.onednn.qlinear_prepack(self._weight.to(torch.int8), None)
        self._scale, self._bias = scale.flatten(), bias
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, x: Tensor) -> Tensor:
        rows, scale = _scaled(x.flatten(0, -2), _LARGEST)
        y = self._kernel(rows) if self._has_kernel else rows.round_() @ self._weight.T * self._scale
        return torch.addcmul(self._bias, y, scale, out=y).view(*x.shape[:-1], -1)

    def _kernel(self, rows: Tensor) -> Any:
        # The half makes the cast round. By way of 16 bits it is four times as quick.
        inputs = (rows.add_(_ZERO + 0.5).short().to(torch.uint8), 1.0, _ZERO)
        weights, output = (self._weight, self._scale, self._zeros), (1.0, 0, torch.float32)
        return torch.ops.onednn.qlinear_pointwise(*inputs, *weights, None, *output, "none", [], "")


def _scaled(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Rotate each row and scale it to within `largest` of zero. Return the rows and the scales."""
    rows = (rows.reshape(-1, _BLOCK) @ _ROTATION.to(rows.device)).view(rows.shape)
    extreme = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scale = extreme.clamp_(min=1e-12) / largest
    return rows.div_(scale), scale
