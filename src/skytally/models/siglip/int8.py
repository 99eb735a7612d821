"""Matrix products in 8-bit integers, on x86 processors.

Each token has its own scale, so no result depends on its batch and nothing needs calibrating.
"""

from functools import reduce

import torch
from torch import Tensor

from skytally.models.hardware import processor_has

_BLOCK, _LARGEST, _ZERO = 16, 127, 128
# A few channels are huge, and would leave the others no bits. Hadamard's rotation spreads them.
_ROTATION = reduce(torch.kron, [torch.tensor([[1, 1], [1, -1]]) / 2**0.5] * 4)


def weight_bits() -> int:
    """Without VNNI, pairs of products are summed in 16 bits, which full weights would overflow."""
    return 8 if processor_has("avx512_vnni") else 7


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        rows, scale = _scaled(weight, 2 ** (weight_bits() - 1) - 1)
        self._weight = torch.ops.onednn.qlinear_prepack(rows.round_().to(torch.int8), None)
        self._scale, self._bias = scale.flatten(), bias
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, x: Tensor) -> Tensor:
        rows, scale = _scaled(x.flatten(0, -2), _LARGEST)
        # The half makes the cast round. By way of 16 bits it is four times as quick.
        inputs = (rows.add_(_ZERO + 0.5).short().to(torch.uint8), 1.0, _ZERO)
        weights, in_floats = (self._weight, self._scale, self._zeros), (1.0, 0, torch.float32)
        y = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, None, *in_floats, "none", [], "")
        return torch.addcmul(self._bias, y, scale, out=y).view(*x.shape[:-1], -1)


def _scaled(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Each row rotated and brought within that range, and its scale."""
    rows = (rows.reshape(-1, _BLOCK) @ _ROTATION).view(rows.shape)
    extreme = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scale = extreme.clamp_(min=1e-12) / largest
    return rows.div_(scale), scale
