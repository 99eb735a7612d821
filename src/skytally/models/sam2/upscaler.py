"""From the decoder's 64 x 64 cells to mask logits of 256 x 256.

SAM2's two transposed convolutions don't overlap, so each cell turns into its 4 x 4 pixels on its
own, by two matrix products. That lets us probe one pixel per cell, and compute the other fifteen
only where a mask may have an outline.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.layers import Layers
from skytally.models.sam2.decoder import Features, Frame
from skytally.models.sam2.hiera import Pyramid

# A cell is settled when its probe and its neighbours' are all beyond one of these logits. Outside
# needs the wider margin: a stray speck moves a mask's box, but a pinhole doesn't.
SURELY_OUTSIDE, SURELY_INSIDE = -6.0, 3.0
# An object can be smaller than a cell, but then it lies at the point that asked for it.
_CELLS_AROUND_POINT = 2
# The probe is pixel 3 of quarter 0, which is at row 1, column 1 of the cell.
_PROBE_QUARTER, _PROBE_PIXEL = 0, 3
_CHUNK_CELLS = 512
_NORM_EPSILON = 1e-6


class Factors(NamedTuple):
    """One prompt's features, carried through the first convolution."""

    scale: Tensor  # (cells, 1)
    blend: Tensor  # (rank, cells)
    basis: Tensor  # (rank, 4 quarters * channels)


class Upscaler:
    """The upscaling layers, prepared for one image."""

    def __init__(self, weights: Mapping[str, Tensor], pyramid: Pyramid, frame: Frame) -> None:
        self._layers = Layers(weights, "mask_decoder")
        self._side = side = len(pyramid.embedding)
        first, first_bias = self._layers.pair("upscale_conv1")
        second, second_bias = self._layers.pair("upscale_conv2")
        first = first.permute(0, 2, 3, 1).flatten(1)
        self._second = second.permute(0, 2, 3, 1).flatten(1, 2).contiguous()

        # The axes after the cell are the quarter of the cell, the pixel in it, and the channel.
        middle = pyramid.middle.reshape(side, 2, side, 2, -1).transpose(1, 2)
        fine = pyramid.fine.reshape(side, 2, 2, side, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
        self._middle = (middle + first_bias).reshape(side * side, -1) + frame.bias @ first
        self._fine = (fine + second_bias).reshape(side * side, 4, 4, -1).contiguous()
        self._probe_fine = self._fine[:, _PROBE_QUARTER, _PROBE_PIXEL].contiguous()
        gained = frame.gain[:, None] * first
        self._image = frame.image @ gained
        self._maps = [term @ gained for term in frame.maps]

    def factors(self, features: Features, prompt: int) -> Factors:
        bases = [
            (values[prompt] @ to_channels).flatten(0, 1)
            for values, to_channels in zip(features.values, self._maps, strict=True)
        ]
        blends = [term[prompt] for term in features.blends]
        return Factors(features.scale[prompt].T, torch.cat(blends), torch.cat(bases))

    def everywhere(self, factors: Factors, filters: Tensor) -> Tensor:
        """Logits (masks, 256, 256), with every pixel computed."""
        cells = torch.arange(self._side**2)
        return self._pixel_shuffle(self._pixels(factors, filters, cells))

    def probe(self, factors: Factors, filters: Tensor) -> Tensor:
        """Logits (masks, 64, 64) of one pixel in each cell."""
        width = len(self._second)
        quarter = slice(_PROBE_QUARTER * width, (_PROBE_QUARTER + 1) * width)
        x = torch.addcmul(self._middle[:, quarter], self._image[:, quarter], factors.scale)
        x = self._activate(x.addmm_(factors.blend.T, factors.basis[:, quarter]))
        pixels = functional.gelu(torch.addmm(self._probe_fine, x, self._second[:, _PROBE_PIXEL]))
        return (filters @ pixels.T).view(-1, self._side, self._side)

    def refine(self, factors: Factors, filters: Tensor, probed: Tensor, point_xy: Tensor) -> Tensor:
        """Logits (masks, 256, 256), in which settled cells repeat their probe."""
        unsettled = (_dilated(probed > SURELY_OUTSIDE) & _dilated(probed < SURELY_INSIDE)).any(0)
        rows, columns = (
            slice(max(0, centre - _CELLS_AROUND_POINT), centre + _CELLS_AROUND_POINT + 1)
            for centre in (point_xy.flip(0) * self._side).int().tolist()
        )
        unsettled[rows, columns] = True
        cells = unsettled.flatten().nonzero().flatten()
        logits = probed.view(len(filters), -1, 1).repeat(1, 1, 16)
        return self._pixel_shuffle(
            logits.index_copy_(1, cells, self._pixels(factors, filters, cells))
        )

    def _pixels(self, factors: Factors, filters: Tensor, cells: Tensor) -> Tensor:
        parts = []
        for chunk in cells.split(_CHUNK_CELLS):
            x = self._middle.index_select(0, chunk)
            x.addcmul_(self._image.index_select(0, chunk), factors.scale[chunk])
            x.addmm_(factors.blend.index_select(1, chunk).T, factors.basis)
            x = self._activate(x.view(len(chunk) * 4, -1))
            pixels = self._fine.index_select(0, chunk).view(len(x), -1)
            pixels = functional.gelu(pixels.addmm_(x, self._second.flatten(1)))
            parts.append(filters @ pixels.view(len(chunk) * 16, -1).T)
        return torch.cat(parts, dim=1).view(len(filters), len(cells), 16)

    def _activate(self, x: Tensor) -> Tensor:
        return functional.gelu(self._layers.norm("upscale_layer_norm", x, _NORM_EPSILON))

    def _pixel_shuffle(self, logits: Tensor) -> Tensor:
        """From (masks, cells, 16) to rows and columns."""
        side = self._side
        logits = logits.view(-1, side, side, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
        return logits.reshape(-1, 4 * side, 4 * side)


def _dilated(cells: Tensor) -> Tensor:
    """The marked cells and their eight neighbours."""
    padded = functional.pad(cells, (1, 1, 1, 1))
    rows = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    return rows[:, :, :-2] | rows[:, :, 1:-1] | rows[:, :, 2:]
