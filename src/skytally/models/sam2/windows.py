"""SAM2's mask decoder, run for each prompt on a window of cells around its point.

An object seldom depends on what lies far from it, and a window of 16 x 16 cells is a sixteenth of
a view. A window that covers a view of 64 x 64 gives Meta's result. All steps are batched, and
nothing leaves the device.

Axes: b prompt, h head, t token, d head channel, c channel, n cell.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.layers import Layers
from skytally.models.sam2.decoder import (
    HEADS,
    Tokens,
    feed_forward,
    join_heads,
    output_tokens,
    scaled_heads,
    self_attention,
    split_heads,
)
from skytally.models.sam2.hiera import Pyramid

_TRAINED_CELLS = 64
_UPSCALE_EPSILON = 1e-6


class Windows(NamedTuple):
    """Each prompt's three masks."""

    logits: Tensor  # (b, 3, 4 * rows, 4 * columns)
    ious: Tensor  # (b, 3)
    corners_xy: Tensor  # (b, 2), in cells


class WindowDecoder:
    """Prepared for one encoded view. Several threads may call it at once."""

    def __init__(self, weights: Mapping[str, Tensor], pyramid: Pyramid) -> None:
        self._tokens, self._heads = Tokens(weights), Layers(weights, "mask_decoder")
        self._image = pyramid.embedding + weights["prompt_encoder.no_mask_embed.weight"]
        rows, columns = self._image.shape[:2]
        # The transposed convolutions don't overlap, so each cell turns into its pixels on its own.
        self._middle = pyramid.middle.reshape(rows, 2, columns, 2, -1).transpose(1, 2).contiguous()
        fine = pyramid.fine.reshape(rows, 2, 2, columns, 2, 2, -1)
        self._fine = fine.permute(0, 3, 1, 4, 2, 5, 6).contiguous()

    def __call__(self, points_xy: Tensor, side: int, reach_xy: Tensor | None = None) -> Windows:
        """`points_xy` are in cells. At the view's edge, a window moves inwards.

        With `reach_xy`, a prompt is the box that reaches so far to each side of its point.
        """
        device = points_xy.device
        down, across = (torch.arange(min(side, n), device=device) for n in self._image.shape[:2])
        left, top = (
            (points_xy[:, axis] - len(steps) / 2).round().long().clamp(0, whole - len(steps))
            for axis, steps, whole in (
                (0, across, len(self._image[0])),
                (1, down, len(self._image)),
            )
        )
        cells = (top[:, None] + down)[:, :, None], (left[:, None] + across)[:, None]
        # Positions are given as if the window lay in the middle of an image of the usual size.
        xs, ys = (steps + 0.5 - len(steps) / 2 for steps in (across, down))
        grid = torch.cartesian_prod(ys, xs).flip(1)
        corners = torch.stack([left, top], dim=1)
        points = points_xy - corners + grid[0] - 0.5
        positions = self._tokens.positions(grid / _TRAINED_CELLS + 0.5)
        if reach_xy is None:
            prompts = self._tokens.of_points(points / _TRAINED_CELLS + 0.5)
        else:
            near, far = ((points + way * reach_xy) / _TRAINED_CELLS + 0.5 for way in (-1, 1))
            prompts = self._tokens.of_boxes(near, far)

        image, tokens = self._transform(self._image[cells].flatten(1, 2), positions, prompts)
        ious, filters = self._tokens.outputs(tokens)
        logits = filters @ self._upscale(image, self._middle[cells], self._fine[cells]).mT
        logits = logits.view(len(points), 3, len(down), len(across), 2, 2, 2, 2)
        logits = logits.permute(0, 1, 2, 4, 6, 3, 5, 7).flatten(2, 4).flatten(3)
        return Windows(logits, ious, corners)

    def _transform(
        self, image: Tensor, positions: Tensor, prompts: Tensor
    ) -> tuple[Tensor, Tensor]:
        transformer, tokens = self._heads.at("transformer"), prompts
        for index in (0, 1):
            layer = transformer.at(f"layers.{index}")
            mixed = self_attention(layer, tokens + prompts if index else tokens, tokens)
            tokens = layer.norm("layer_norm1", tokens + mixed if index else mixed)
            placed = image + positions
            read = _read(layer.at("cross_attn_token_to_image"), tokens + prompts, placed, image)
            tokens = feed_forward(layer, tokens + read)
            added = _write(layer.at("cross_attn_image_to_token"), placed, tokens + prompts, tokens)
            image = layer.norm("layer_norm4", added.add_(image))
        tokens, prompts = output_tokens(tokens), output_tokens(prompts)
        final = transformer.at("final_attn_token_to_image")
        tokens = tokens + _read(final, tokens + prompts, image + positions, image)
        return image, transformer.norm("layer_norm_final_attn", tokens)

    def _upscale(self, image: Tensor, middle: Tensor, fine: Tensor) -> Tensor:
        """Return (b, 16 pixels of each cell, channels)."""
        x = self._transposed("upscale_conv1", image).add_(middle.flatten(1, -2))
        x = functional.gelu(self._heads.norm("upscale_layer_norm", x, _UPSCALE_EPSILON))
        return functional.gelu(self._transposed("upscale_conv2", x).add_(fine.flatten(1, -2)))

    def _transposed(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self._heads.pair(name)
        y = functional.linear(x, weight.permute(2, 3, 1, 0).flatten(0, 2), bias.repeat(4))
        return y.view(len(x), -1, len(bias))


def _read(attention: Layers, tokens: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Tokens attend to cells. The cells' projections are moved onto the far fewer tokens."""
    queries = scaled_heads(attention.linear("q_proj", tokens))
    weights = (_folded(queries, attention["k_proj.weight"]) @ keys.mT).softmax(-1)
    pooled = (weights @ values).unflatten(1, (HEADS, -1))
    by_head = attention["v_proj.weight"].unflatten(0, (HEADS, -1))
    read = join_heads(torch.einsum("bhtc,hdc->bhtd", pooled, by_head))
    return attention.linear("o_proj", read + attention["v_proj.bias"])


def _write(attention: Layers, cells: Tensor, placed: Tensor, tokens: Tensor) -> Tensor:
    """Cells attend to tokens."""
    keys = scaled_heads(attention.linear("k_proj", placed))
    offsets = keys @ attention["q_proj.bias"].view(HEADS, -1, 1)
    scores = torch.baddbmm(
        offsets.flatten(1, 2), _folded(keys, attention["q_proj.weight"]), cells.mT
    )
    weights = scores.unflatten(1, (HEADS, -1)).softmax(2).flatten(1, 2)
    values = split_heads(attention.linear("v_proj", tokens))
    added = _folded(values, attention["o_proj.weight"].T)
    return torch.baddbmm(attention["o_proj.bias"], weights.mT, added)


def _folded(tokens: Tensor, weight: Tensor) -> Tensor:
    """Carry tokens (b, h, t, d) through their heads' rows of `weight`, to (b, h * t, c)."""
    by_head = weight.reshape(HEADS, -1, weight.shape[1])
    return torch.einsum("bhtd,hdc->bhtc", tokens, by_head).flatten(1, 2)
