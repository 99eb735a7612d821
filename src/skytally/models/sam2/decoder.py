"""SAM2's two-way transformer, rearranged for many single-point prompts on one image.

The result is Meta's, up to rounding. A prompt has 8 tokens and the image 4,096 cells, so every
projection is either moved onto the tokens or computed once per image. It is always fp32:
suppression ranks masks by predicted IoU, and bf16's ties would change which of them survive.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.layers import Layers
from skytally.models.sam2.factored import HEADS, Features, Frame, against_cells
from skytally.models.sam2.geometry import INPUT_SIZE, point_grid

# Of the tokens, 1 predicts IoU and 3 to 5 the three masks. The rest serve outputs that we skip.
_OUTPUT_TOKENS = [1, 3, 4, 5]


@dataclass(frozen=True)
class Decoded:
    """What the transformer makes of a batch of prompts, each of which proposes three masks."""

    ious: Tensor  # (prompts, 3)
    filters: Tensor  # (prompts, 3, 32): a mask is its filter applied to the upscaled features
    features: Features


class Decoder:
    """The prompt encoder and the transformer, prepared for one image embedding."""

    def __init__(self, weights: Mapping[str, Tensor], embedding: Tensor) -> None:
        """`embedding` is (rows, columns, channels)."""
        self._prompts = Layers(weights, "prompt_encoder")
        self._heads = Layers(weights, "mask_decoder")
        self._transformer = self._heads.at("transformer")
        self._first, self._second = (self._transformer.at(f"layers.{i}") for i in (0, 1))

        image = embedding.flatten(0, 1) + self._prompts["no_mask_embed.weight"]
        positions = self._encode_positions(point_grid(len(embedding)).to(image.device))
        first_frame = _frame_after(image, self._first)
        self.frame = _frame_after(first_frame, self._second)
        self._first_read = _FirstRead(self._first.at("cross_attn_token_to_image"), image, positions)
        self._first_write = _Write(self._first, image, first_frame, positions)
        self._second_read = _Read(
            self._second.at("cross_attn_token_to_image"), first_frame, positions
        )
        self._second_write = _Write(self._second, first_frame, self.frame, positions)
        self._final_read = _Read(
            self._transformer.at("final_attn_token_to_image"), self.frame, positions
        )

    def __call__(self, points_xy: Tensor) -> Decoded:
        """Run one foreground point per prompt, given in the unit square."""
        first, second = self._first, self._second
        prompts = self._prompt_tokens(points_xy)

        tokens = first.norm("layer_norm1", _self_attention(first, prompts, prompts))
        tokens = _feed_forward(first, tokens + self._first_read(tokens + prompts))
        features = self._first_write(tokens, prompts, None)

        mixed = _self_attention(second, tokens + prompts, tokens)
        tokens = second.norm("layer_norm1", tokens + mixed)
        tokens = _feed_forward(second, tokens + self._second_read(tokens + prompts, features))
        features = self._second_write(tokens, prompts, features)

        tokens, prompts = tokens[:, _OUTPUT_TOKENS], prompts[:, _OUTPUT_TOKENS]
        tokens = tokens + self._final_read(tokens + prompts, features)
        tokens = self._transformer.norm("layer_norm_final_attn", tokens)

        ious = self._head("iou_prediction_head", tokens[:, 0]).sigmoid()[:, 1:]
        filters = [self._head(f"output_hypernetworks_mlps.{i}", tokens[:, i]) for i in (1, 2, 3)]
        return Decoded(ious, torch.stack(filters, dim=1), features)

    def _encode_positions(self, xy: Tensor) -> Tensor:
        angles = 2 * math.pi * (2 * xy - 1) @ self._prompts["shared_embedding.positional_embedding"]
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def _prompt_tokens(self, points_xy: Tensor) -> Tensor:
        names = ("obj_score_token", "iou_token", "mask_tokens")
        outputs = torch.cat([self._heads[f"{name}.weight"] for name in names])
        pixel_centres = points_xy + 0.5 / INPUT_SIZE
        points = self._encode_positions(pixel_centres) + self._prompts["point_embed.weight"][1]
        padding = self._prompts["not_a_point_embed.weight"]
        each = (len(points), -1, -1)
        return torch.cat([outputs.expand(each), points[:, None], padding.expand(each)], dim=1)

    def _head(self, name: str, token: Tensor) -> Tensor:
        head = self._heads.at(name)
        hidden = head.linear("layers.0", head.linear("proj_in", token).relu_())
        return head.linear("proj_out", hidden.relu_())


class _FirstRead:
    """Tokens attend to cells that no prompt has changed yet, so all prompts go as one."""

    def __init__(self, attention: Layers, image: Tensor, positions: Tensor) -> None:
        self._attention = attention
        self._keys = _split_heads(attention.linear("k_proj", image + positions))[None].contiguous()
        self._values = _split_heads(attention.linear("v_proj", image))[None].contiguous()

    def __call__(self, tokens: Tensor) -> Tensor:
        queries = _split_heads(self._attention.linear("q_proj", tokens).flatten(0, 1))[None]
        read = functional.scaled_dot_product_attention(queries, self._keys, self._values)
        return self._attention.linear("o_proj", _join_heads(read).reshape(*tokens.shape[:2], -1))


class _Read:
    """Tokens attend to their own prompt's cells. Key biases cancel in the softmax."""

    def __init__(self, attention: Layers, frame: Frame, positions: Tensor) -> None:
        self._attention = attention
        self._keys = frame.project(attention["k_proj.weight"])
        self._values = frame.project(attention["v_proj.weight"])
        self._positions = _table(attention.linear("k_proj", positions))
        self._value_bias = attention.linear("v_proj", frame.bias)

    def __call__(self, tokens: Tensor, features: Features) -> Tensor:
        queries = _scaled_heads(self._attention.linear("q_proj", tokens))
        scores = features.dot(queries, self._keys).add_(against_cells(queries, self._positions))
        read = _join_heads(features.pool(scores.softmax(-1), self._values))
        return self._attention.linear("o_proj", read + self._value_bias)


class _Write:
    """Cells attend to the tokens, and take up what they read."""

    def __init__(
        self, layer: Layers, before: Frame | Tensor, after: Frame, positions: Tensor
    ) -> None:
        self._attention = layer.at("cross_attn_image_to_token")
        self._after = after
        if isinstance(before, Frame):
            self._queries = before.project(self._attention["q_proj.weight"])
        shared = before.bias if isinstance(before, Frame) else before
        self._shared_queries = _table(self._attention.linear("q_proj", shared + positions))

    def __call__(self, tokens: Tensor, prompts: Tensor, features: Features | None) -> Features:
        keys = _scaled_heads(self._attention.linear("k_proj", tokens + prompts))
        scores = against_cells(keys, self._shared_queries)
        if features is not None:
            scores = features.dot(keys, self._queries).add_(scores)
        values = _split_heads(self._attention.linear("v_proj", tokens))
        return Features.written(features, self._after, scores.softmax(2).flatten(1, 2), values)


def _frame_after(before: Frame | Tensor, layer: Layers) -> Frame:
    output = layer.pair("cross_attn_image_to_token.o_proj")
    return Frame.after(before, output, layer.pair("layer_norm4"))


def _self_attention(layer: Layers, placed: Tensor, tokens: Tensor) -> Tensor:
    attention = layer.at("self_attn")
    mixed = functional.scaled_dot_product_attention(
        _split_heads(attention.linear("q_proj", placed)),
        _split_heads(attention.linear("k_proj", placed)),
        _split_heads(attention.linear("v_proj", tokens)),
    )
    return attention.linear("o_proj", _join_heads(mixed))


def _feed_forward(layer: Layers, tokens: Tensor) -> Tensor:
    tokens = layer.norm("layer_norm2", tokens)
    hidden = layer.linear("mlp.proj_in", tokens).relu_()
    return layer.norm("layer_norm3", tokens + layer.linear("mlp.proj_out", hidden))


def _split_heads(x: Tensor) -> Tensor:
    return torch.unflatten(x, -1, (HEADS, -1)).transpose(-3, -2)


def _scaled_heads(x: Tensor) -> Tensor:
    return _split_heads(x / math.sqrt(x.shape[-1] // HEADS))


def _join_heads(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2)


def _table(cells: Tensor) -> Tensor:
    return _split_heads(cells).mT.contiguous()
