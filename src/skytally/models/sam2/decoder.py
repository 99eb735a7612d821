"""SAM2's two-way transformer, rearranged for many single-point prompts on one image.

The result is Meta's, up to rounding. A prompt has 8 tokens and the image 4,096 cells, so every
projection is either moved onto the tokens or computed once per image. It is always fp32:
suppression ranks masks by predicted IoU, and bf16's ties would change which of them survive.

The image features are kept as factors and never multiplied out. Each layer adds to every cell a
blend of 64 vectors (8 heads by 8 tokens) and then normalises. So a prompt's features are the shared
image, scaled cell by cell, plus one term of rank 64 per layer. Attention and the layer norm are
computed from those factors, exactly, with about half the arithmetic and a quarter of the memory.

Axes: b prompt, h head, t token, d head channel, c channel, n cell.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.layers import Layers
from skytally.models.sam2.prompts import INPUT_SIZE, point_grid

HEADS = 8
_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Projection:
    """A linear layer, split by head, with its result on the shared image."""

    weight: Tensor  # (h, d, c)
    of_image: Tensor  # (h, d, n)


@dataclass(frozen=True)
class Frame:
    """What all prompts share after one layer. `image` and `maps` are centred, before `gain`."""

    image: Tensor  # (n, c)
    maps: tuple[Tensor, ...]  # per term (h, d + 1, c): from a token's value to what it adds
    gain: Tensor  # (c,)
    bias: Tensor  # (c,)
    energy: Tensor  # (n,): the squared length of each cell of `image`
    overlaps: tuple[Tensor, ...]  # per term (h, d + 1, n): `maps` against `image`

    @classmethod
    def after(
        cls, before: "Frame | Tensor", output: tuple[Tensor, Tensor], norm: tuple[Tensor, Tensor]
    ) -> Self:
        """Follow a frame, or the image itself, by an attention output layer and a layer norm."""
        weight, bias = output
        if isinstance(before, Frame):
            image, bias = before.image * before.gain, bias + before.bias
            earlier = [term * before.gain for term in before.maps]
        else:
            image, earlier = before, []
        # Each head's attention sums to one, so constants ride along as one more value channel.
        shares = (bias / HEADS).expand(HEADS, 1, -1)
        added = torch.cat([weight.T.unflatten(0, (HEADS, -1)), shares], dim=1)
        image = _centred(image)
        maps = tuple(_centred(term) for term in (*earlier, added))
        overlaps = tuple(term @ image.T for term in maps)
        return cls(image, maps, *norm, image.square().sum(-1), overlaps)

    def project(self, weight: Tensor) -> Projection:
        """Prepare a linear layer that reads these features."""
        by_head = (weight * self.gain).unflatten(0, (HEADS, -1))
        return Projection(by_head, by_head @ self.image.T)


@dataclass(frozen=True)
class Features:
    """Per prompt: `(scale * image + the sum of blend.T @ basis) * gain + bias`."""

    scale: Tensor  # (b, 1, n)
    values: tuple[Tensor, ...]  # per term (b, h, t, d + 1)
    blends: tuple[Tensor, ...]  # per term (b, h * t, n)
    bases: tuple[Tensor, ...]  # per term (b, h * t, c)

    @classmethod
    def written(
        cls, before: "Features | None", frame: Frame, attention: Tensor, value: Tensor
    ) -> Self:
        """Add a layer's attention output, and normalise. Overwrites `before` and `attention`."""
        values: tuple[Tensor, ...] = (functional.pad(value, (0, 1), value=1.0),)
        blends: tuple[Tensor, ...] = (attention,)
        scale = torch.ones_like(attention[:, :1])
        if before is not None:
            values, blends, scale = before.values + values, before.blends + blends, before.scale
        bases = tuple(
            torch.einsum("bhtd,hdc->bhtc", term, to_channels).flatten(1, 2)
            for term, to_channels in zip(values, frame.maps, strict=True)
        )

        energy = scale.square() * frame.energy
        for i, (blend, basis) in enumerate(zip(blends, bases, strict=True)):
            products = (basis @ basis.mT) @ blend
            for j in range(i):
                products.baddbmm_(basis @ bases[j].mT, blends[j], alpha=2)
            with_image = against_cells(values[i], frame.overlaps[i])
            products.view(with_image.shape).addcmul_(with_image, scale[:, None], value=2)
            energy += products.mul_(blend).sum(1, keepdim=True)

        inverse = (energy / frame.image.shape[1] + _NORM_EPSILON).rsqrt()
        return cls(scale * inverse, values, tuple(blend.mul_(inverse) for blend in blends), bases)

    def dot(self, tokens: Tensor, projection: Projection) -> Tensor:
        """Tokens (b, h, t, d) against the projected cells, less the bias, as (b, h, t, n)."""
        folded = torch.einsum("bhtd,hdc->bhtc", tokens, projection.weight).flatten(1, 2)
        products = (folded @ self.bases[0].mT) @ self.blends[0]
        for blend, basis in zip(self.blends[1:], self.bases[1:], strict=True):
            products.baddbmm_(folded @ basis.mT, blend)
        with_image = against_cells(tokens, projection.of_image)
        return products.view(with_image.shape).addcmul_(with_image, self.scale[:, None])

    def pool(self, attention: Tensor, projection: Projection) -> Tensor:
        """The projected cells, less the bias, averaged by (b, h, t, n) weights, overwritten."""
        flat = attention.flatten(1, 2)
        terms = [
            (flat @ blend.mT) @ basis for blend, basis in zip(self.blends, self.bases, strict=True)
        ]
        channels = torch.stack(terms).sum(0).unflatten(1, (HEADS, -1))
        pooled = torch.einsum("bhtc,hdc->bhtd", channels, projection.weight)
        attention.mul_(self.scale[:, None])
        return pooled + torch.stack([heads @ projection.of_image.mT for heads in attention])


def against_cells(tokens: Tensor, table: Tensor) -> Tensor:
    """Tokens (b, h, t, d) against a table (h, d, n) that all prompts share."""
    return torch.einsum("bhtd,hdn->bhtn", tokens, table)


def _centred(x: Tensor) -> Tensor:
    return x - x.mean(-1, keepdim=True)


def output_tokens(tokens: Tensor) -> Tensor:
    """Token 1 predicts IoU and 3 to 5 the three masks. The rest serve outputs that we skip."""
    return torch.cat([tokens[:, 1:2], tokens[:, 3:6]], dim=1)


@dataclass(frozen=True)
class Decoded:
    """The transformer's output for a batch of prompts, each of which proposes three masks."""

    ious: Tensor  # (prompts, 3)
    filters: Tensor  # (prompts, 3, 32): a mask is its filter applied to the upscaled features
    features: Features


class Tokens:
    """The prompt encoder, and the heads that read the transformer's output."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._prompts = Layers(weights, "prompt_encoder")
        self._heads = Layers(weights, "mask_decoder")

    def positions(self, xy: Tensor) -> Tensor:
        angles = 2 * math.pi * (2 * xy - 1) @ self._prompts["shared_embedding.positional_embedding"]
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def of_points(self, points_xy: Tensor) -> Tensor:
        """One foreground point per prompt, given in the unit square."""
        names = ("obj_score_token", "iou_token", "mask_tokens")
        outputs = torch.cat([self._heads[f"{name}.weight"] for name in names])
        pixel_centres = points_xy + 0.5 / INPUT_SIZE
        points = self.positions(pixel_centres) + self._prompts["point_embed.weight"][1]
        padding = self._prompts["not_a_point_embed.weight"]
        each = (len(points), -1, -1)
        return torch.cat([outputs.expand(each), points[:, None], padding.expand(each)], dim=1)

    def of_boxes(self, near_xy: Tensor, far_xy: Tensor) -> Tensor:
        """One box per prompt, given by two corners in the unit square."""
        tokens, kinds = self.of_points(near_xy), self._prompts["point_embed.weight"][2:4]
        corners = self.positions(torch.stack([near_xy, far_xy], dim=1) + 0.5 / INPUT_SIZE) + kinds
        return torch.cat([tokens[:, :-2], corners, tokens[:, -1:]], dim=1)

    def outputs(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """From the `output_tokens` to each mask's predicted IoU, and to its filter."""
        ious = self._head("iou_prediction_head", tokens[:, 0]).sigmoid()[:, 1:]
        filters = [self._head(f"output_hypernetworks_mlps.{i}", tokens[:, i]) for i in (1, 2, 3)]
        return ious, torch.stack(filters, dim=1)

    def _head(self, name: str, token: Tensor) -> Tensor:
        head = self._heads.at(name)
        hidden = head.linear("layers.0", head.linear("proj_in", token).relu_())
        return head.linear("proj_out", hidden.relu_())


class Decoder:
    """The prompt encoder and the transformer, prepared for one image embedding."""

    def __init__(self, weights: Mapping[str, Tensor], embedding: Tensor) -> None:
        """`embedding` is (rows, columns, channels)."""
        self._tokens = Tokens(weights)
        self._transformer = Layers(weights, "mask_decoder.transformer")
        self._first, self._second = (self._transformer.at(f"layers.{i}") for i in (0, 1))

        image = embedding.flatten(0, 1) + weights["prompt_encoder.no_mask_embed.weight"]
        positions = self._tokens.positions(point_grid(len(embedding)).to(image.device))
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
        prompts = self._tokens.of_points(points_xy)

        tokens = first.norm("layer_norm1", self_attention(first, prompts, prompts))
        tokens = feed_forward(first, tokens + self._first_read(tokens + prompts))
        features = self._first_write(tokens, prompts, None)

        mixed = self_attention(second, tokens + prompts, tokens)
        tokens = second.norm("layer_norm1", tokens + mixed)
        tokens = feed_forward(second, tokens + self._second_read(tokens + prompts, features))
        features = self._second_write(tokens, prompts, features)

        tokens, prompts = output_tokens(tokens), output_tokens(prompts)
        tokens = tokens + self._final_read(tokens + prompts, features)
        tokens = self._transformer.norm("layer_norm_final_attn", tokens)

        return Decoded(*self._tokens.outputs(tokens), features)


class _FirstRead:
    """Tokens attend to cells that no prompt has changed yet, so all prompts go as one."""

    def __init__(self, attention: Layers, image: Tensor, positions: Tensor) -> None:
        self._attention = attention
        self._keys = split_heads(attention.linear("k_proj", image + positions))[None].contiguous()
        self._values = split_heads(attention.linear("v_proj", image))[None].contiguous()

    def __call__(self, tokens: Tensor) -> Tensor:
        queries = split_heads(self._attention.linear("q_proj", tokens).flatten(0, 1))[None]
        read = functional.scaled_dot_product_attention(queries, self._keys, self._values)
        return self._attention.linear("o_proj", join_heads(read).reshape(*tokens.shape[:2], -1))


class _Read:
    """Tokens attend to their own prompt's cells. Key biases cancel in the softmax."""

    def __init__(self, attention: Layers, frame: Frame, positions: Tensor) -> None:
        self._attention = attention
        self._keys = frame.project(attention["k_proj.weight"])
        self._values = frame.project(attention["v_proj.weight"])
        self._positions = _table(attention.linear("k_proj", positions))
        self._value_bias = attention.linear("v_proj", frame.bias)

    def __call__(self, tokens: Tensor, features: Features) -> Tensor:
        queries = scaled_heads(self._attention.linear("q_proj", tokens))
        scores = features.dot(queries, self._keys).add_(against_cells(queries, self._positions))
        read = join_heads(features.pool(scores.softmax(-1), self._values))
        return self._attention.linear("o_proj", read + self._value_bias)


class _Write:
    """Cells attend to the tokens, and add the result to their features."""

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
        keys = scaled_heads(self._attention.linear("k_proj", tokens + prompts))
        scores = against_cells(keys, self._shared_queries)
        if features is not None:
            scores = features.dot(keys, self._queries).add_(scores)
        values = split_heads(self._attention.linear("v_proj", tokens))
        return Features.written(features, self._after, scores.softmax(2).flatten(1, 2), values)


def _frame_after(before: Frame | Tensor, layer: Layers) -> Frame:
    output = layer.pair("cross_attn_image_to_token.o_proj")
    return Frame.after(before, output, layer.pair("layer_norm4"))


def self_attention(layer: Layers, placed: Tensor, tokens: Tensor) -> Tensor:
    attention = layer.at("self_attn")
    mixed = functional.scaled_dot_product_attention(
        split_heads(attention.linear("q_proj", placed)),
        split_heads(attention.linear("k_proj", placed)),
        split_heads(attention.linear("v_proj", tokens)),
    )
    return attention.linear("o_proj", join_heads(mixed))


def feed_forward(layer: Layers, tokens: Tensor) -> Tensor:
    tokens = layer.norm("layer_norm2", tokens)
    hidden = layer.linear("mlp.proj_in", tokens).relu_()
    return layer.norm("layer_norm3", tokens + layer.linear("mlp.proj_out", hidden))


def split_heads(x: Tensor) -> Tensor:
    return torch.unflatten(x, -1, (HEADS, -1)).transpose(-3, -2)


def scaled_heads(x: Tensor) -> Tensor:
    return split_heads(x / math.sqrt(x.shape[-1] // HEADS))


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2)


def _table(cells: Tensor) -> Tensor:
    return split_heads(cells).mT.contiguous()
