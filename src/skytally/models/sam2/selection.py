"""The measures by which masks are kept: stability, extent, and suppression of overlapping boxes."""

from typing import NamedTuple, Self, cast

import numpy as np
import shapely
import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.sam2.geometry import Crop


def resized(logits: Tensor, height: int, width: int) -> Tensor:
    return functional.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0]


class Enlarged(NamedTuple):
    """What `resized` gives, less the rows and columns that can hold no logit over -1."""

    logits: Tensor
    rows: Tensor
    columns: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, logits: Tensor, height: int, width: int) -> Self:
        rows, above, below, down = _taps(logits.amax(1) > -1, height)
        columns, left, right, across = _taps(logits.amax(0) > -1, width)
        wide = logits.index_select(1, left).lerp_(logits.index_select(1, right), across)
        tall = wide.index_select(0, above).lerp_(wide.index_select(0, below), down[:, None])
        return cls(tall, rows, columns, (height, width))

    @property
    def stability(self) -> float:
        """The IoU of the masks that the thresholds 1 and -1 give."""
        return _area(self.logits > 1) / max(1, _area(self.logits > -1))

    def extent(self, crop: Crop) -> Tensor | None:
        if not self.logits.numel():
            return None
        columns, rows = self.columns[self.logits.amax(0) > 0], self.rows[self.logits.amax(1) > 0]
        return _box(columns, rows, self.shape, crop)

    def hull(self, crop: Crop) -> shapely.Polygon:
        """The mask's convex hull in the image. It must have an `extent`."""
        inside = (self.logits > 0).cpu().numpy()
        rows, columns = self.rows.cpu().numpy(), self.columns.cpu().numpy()
        used = inside.any(axis=1)
        first = columns[inside.argmax(axis=1)[used]]
        last = columns[::-1][inside[:, ::-1].argmax(axis=1)[used]] + 1
        rows = rows[used]
        xs, ys = np.r_[first, first, last, last], np.r_[rows, rows + 1, rows, rows + 1]
        corners = np.column_stack([xs, ys])
        scale = crop.width / self.shape[1], crop.height / self.shape[0]
        hull = shapely.convex_hull(shapely.linestrings(corners * scale + crop[:2]))
        return cast(shapely.Polygon, hull)


def extent(logits: Tensor, crop: Crop) -> Tensor | None:
    columns, rows = ((logits.amax(across) > 0).nonzero().flatten() for across in (0, 1))
    return _box(columns, rows, logits.shape, crop)


def suppress(boxes_xyxy: Tensor, priority: Tensor, threshold: float) -> list[int]:
    """Greedy non-maximum suppression, as Meta does it. Ties go to the earlier box.

    torchvision has this too, but importing it takes longer than all the calls together.
    """
    boxes = boxes_xyxy.cpu().numpy()
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    waiting = np.argsort(-priority.cpu().numpy(), kind="stable")
    kept = []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        far = np.minimum(boxes[best, 2:], boxes[waiting, 2:])
        near = np.maximum(boxes[best, :2], boxes[waiting, :2])
        shared = (far - near).clip(min=0).prod(1)
        waiting = waiting[shared <= threshold * (areas[best] + areas[waiting] - shared)]
    return kept


def _box(columns: Tensor, rows: Tensor, shape: tuple[int, ...], crop: Crop) -> Tensor | None:
    """The box in the image, as Meta has it: the mask's first and last column and row."""
    if not len(rows):
        return None
    origin = torch.tensor([crop.left, crop.top] * 2)
    scale = torch.tensor([crop.width / shape[1], crop.height / shape[0]] * 2)
    return origin + scale * torch.stack([columns[0], rows[0], columns[-1], rows[-1]]).cpu()


def _taps(wanted: Tensor, size: int) -> tuple[Tensor, ...]:
    """The new lines that draw on a wanted one, the two old lines of each, and the second's part."""
    old = len(wanted)
    places = ((torch.arange(size, device=wanted.device) + 0.5) * (old / size) - 0.5).clamp_(min=0)
    first = places.long()
    second = (first + 1).clamp_(max=old - 1)
    lines = (wanted[first] | wanted[second]).nonzero().flatten()
    return lines, first[lines], second[lines], places.frac_()[lines]


def _area(mask: Tensor) -> int:
    # On the CPU, numpy counts many times faster than torch does.
    return int(np.count_nonzero(mask.numpy()) if mask.is_cpu else mask.count_nonzero())
