"""Named weights, used as the layers that they describe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Layers:
    """The weights under one prefix of a checkpoint with transformers' names."""

    weights: Mapping[str, Tensor]
    prefix: str

    def __getitem__(self, name: str) -> Tensor:
        return self.weights[f"{self.prefix}.{name}"]

    def at(self, name: str) -> "Layers":
        return Layers(self.weights, f"{self.prefix}.{name}")

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self[f"{name}.weight"], self[f"{name}.bias"]

    def linear(self, name: str, x: Tensor) -> Tensor:
        """A linear layer, or a 1x1 convolution on channels-last input."""
        weight, bias = self.pair(name)
        return functional.linear(x, weight.flatten(1), bias)

    def norm(self, name: str, x: Tensor, epsilon: float = 1e-5) -> Tensor:
        weight, bias = self.pair(name)
        return functional.layer_norm(x, weight.shape, weight, bias, epsilon)


def by_blocks(run: Callable[[Tensor], Tensor], cells: Tensor, largest: int) -> Tensor:
    """Apply `run` to equal blocks of (rows, columns, channels), none over `largest` a side."""
    down, across = (-(-side // largest) for side in cells.shape[:2])
    bands = (band.tensor_split(across, dim=1) for band in cells.tensor_split(down))
    return torch.cat([torch.cat([run(block) for block in band], dim=1) for band in bands])
