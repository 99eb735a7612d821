"""SAM2's image encoder, Hiera and its feature pyramid, run straight from the weights.

On a CPU each block works through the image a band of windows at a time, which keeps the
activations in cache. Unlike the library versions it projects no padding, and it needs no import
of transformers, which alone costs more than encoding an image.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.layers import Layers, by_blocks

_NORM_EPSILON = 1e-6
_CPU_BAND_CELLS = 1024
_LARGEST_GLOBAL_BLOCK = 80
"""In cells a side. A larger input is split for global attention, which costs its square."""


class Pyramid(NamedTuple):
    """An image as the mask decoder sees it. Each level is (rows, columns, channels).

    The sizes are those for an input of 1,024 pixels a side.
    """

    fine: Tensor  # 256 x 256 x 32
    middle: Tensor  # 128 x 128 x 64
    embedding: Tensor  # 64 x 64 x 256


class Hiera:
    """The encoder that a checkpoint in transformers' format describes."""

    def __init__(self, weights: Mapping[str, Tensor], vision_config: Mapping[str, Any]) -> None:
        config = vision_config["backbone_config"]
        self._weights = weights
        self._backbone = Layers(weights, "vision_encoder.backbone")
        self._stages = [list(blocks) for blocks in _stages(self._backbone, config)]
        self._patches = {"stride": config["patch_stride"], "padding": config["patch_padding"]}

    def __call__(self, pixels: Tensor) -> Pyramid:
        """Encode normalised pixels of shape (1, 3, height, width), in multiples of 32."""
        weight, bias = self._backbone.pair("patch_embed.projection")
        x = functional.conv2d(pixels, weight, bias, **self._patches)
        coarse = functional.interpolate(self._backbone["pos_embed"], x.shape[2:], mode="bicubic")
        window = self._backbone["pos_embed_window"]
        repeats = [side // window.shape[2] for side in x.shape[2:]]
        x = (x + coarse + window.tile(repeats))[0].permute(1, 2, 0).contiguous()

        levels = []
        for stage in self._stages:
            for block in stage:
                x = block(x)
            levels.append(x)
        return self._neck(*levels)

    def _neck(self, fine: Tensor, middle: Tensor, coarse: Tensor, coarsest: Tensor) -> Pyramid:
        neck = Layers(self._weights, "vision_encoder.neck.convs")
        decoder = Layers(self._weights, "mask_decoder")
        above = neck.linear("0", coarsest).float().repeat_interleave(2, 0).repeat_interleave(2, 1)
        return Pyramid(
            torch.cat([decoder.linear("conv_s0", neck.linear("3", x)) for x in fine.split(16)]),
            decoder.linear("conv_s1", neck.linear("2", middle)),
            neck.linear("1", coarse) + above + self._weights["no_memory_embedding"],
        )


@dataclass(frozen=True)
class _Block:
    layers: Layers
    heads: int
    window: int  # 0 for attention over the whole image
    opens_stage: bool  # such a block halves the grid and doubles the channels

    def __call__(self, x: Tensor) -> Tensor:
        if not self.window or x.device.type != "cpu":
            return self._band(x)
        rows = self.window * max(1, _CPU_BAND_CELLS // (self.window * x.shape[1]))
        return torch.cat([self._band(band) for band in x.split(rows)])

    def _band(self, x: Tensor) -> Tensor:
        layers = self.layers
        normed = layers.norm("layer_norm1", x, _NORM_EPSILON)
        if self.opens_stage:
            x = _halve(layers.linear("proj", normed)).float()
        attended = self._attend(layers.linear("attn.qkv", normed))[: x.shape[0], : x.shape[1]]
        x = x + layers.linear("attn.proj", attended.contiguous())
        hidden = layers.linear("mlp.proj_in", layers.norm("layer_norm2", x, _NORM_EPSILON))
        return x.add_(layers.linear("mlp.proj_out", functional.gelu(hidden)))

    def _attend(self, qkv: Tensor) -> Tensor:
        if not self.window:
            return by_blocks(self._attend_to_all, qkv, _LARGEST_GLOBAL_BLOCK)
        size = self.window
        rows, columns = (-(-side // size) for side in qkv.shape[:2])
        if (rows * size, columns * size) != qkv.shape[:2]:
            # Padding is zero before the projection, so after it, it is the bias.
            padding = self.layers["attn.qkv.bias"].to(qkv.dtype)
            padded = padding.repeat(rows * size, columns * size, 1)
            padded[: qkv.shape[0], : qkv.shape[1]] = qkv
            qkv = padded
        windows = qkv.view(rows, size, columns, size, -1).transpose(1, 2).flatten(0, 1)
        queries, keys, values = windows.chunk(3, dim=-1)
        if self.opens_stage:
            queries, size = _halve(queries), size // 2
        attended = self._attention(queries, keys, values).view(rows, columns, size, size, -1)
        return attended.transpose(1, 2).reshape(rows * size, columns * size, -1)

    def _attend_to_all(self, qkv: Tensor) -> Tensor:
        return self._attention(*qkv[None].chunk(3, dim=-1)).view(*qkv.shape[:2], -1)

    def _attention(self, *parts: Tensor) -> Tensor:
        """Queries, keys and values are (windows, rows, columns, channels)."""
        heads = (x.flatten(1, 2).unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in parts)
        return functional.scaled_dot_product_attention(*heads).transpose(1, 2).contiguous()


def _stages(backbone: Layers, config: Mapping[str, Any]) -> Iterator[list[_Block]]:
    depths, windows = config["blocks_per_stage"], config["window_size_per_stage"]
    for stage, (depth, end) in enumerate(zip(depths, accumulate(depths), strict=True)):
        blocks: list[_Block] = []
        for index in range(end - depth, end):
            opens_stage = stage > 0 and not blocks
            is_global = index in config["global_attention_blocks"]
            window = 0 if is_global else windows[stage - 1 if opens_stage else stage]
            heads = config["num_attention_heads_per_stage"][stage]
            blocks.append(_Block(backbone.at(f"blocks.{index}"), heads, window, opens_stage))
        yield blocks


def _halve(x: Tensor) -> Tensor:
    """Max-pool (..., rows, columns, channels) by two."""
    rows = torch.maximum(x[..., ::2, :, :], x[..., 1::2, :, :])
    return torch.maximum(rows[..., ::2, :], rows[..., 1::2, :])
