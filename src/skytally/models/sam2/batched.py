"""A crop's candidates on a GPU, where waiting for a result costs more than computing too much.

Every pixel of every mask is computed, and the host waits equally often for any number of prompts.
"""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from skytally.cache.finite import check_finite
from skytally.imagery.hulls import length
from skytally.models.hardware import Hardware, in_batches
from skytally.models.sam2.candidates import Candidate, hull_of, measured_shape, passes_thresholds
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.prompts import Crop, cut_by_crop
from skytally.models.sam2.windows import WindowDecoder
from skytally.params.recognition import ProposeParams

_BYTES_PER_PROMPT, _BYTES_PER_PIXEL = 48 << 20, 16


def decode(
    weights: Mapping[str, Tensor], pyramid: Pyramid, points_xy: Tensor, hardware: Hardware
) -> tuple[Tensor, Tensor]:
    """Return the logits and the predicted IoU of three masks for each point in the unit square."""
    decoder, side = WindowDecoder(weights, pyramid), len(pyramid.embedding)
    size = hardware.batch_size(on_cpu=4, bytes_each=_BYTES_PER_PROMPT)
    batches = in_batches(lambda points: decoder(torch.stack(points), side), points_xy * side, size)
    logits, ious, _ = (torch.cat(parts).flatten(0, 1) for parts in zip(*batches, strict=True))
    check_finite((logits.sum() + ious.sum()).item(), "mask proposer")
    return logits, ious


def select(
    logits: Tensor, ious: Tensor, crop: Crop, image: Crop, params: ProposeParams, hardware: Hardware
) -> list[Candidate]:
    """Return the masks that pass `CropPrompter`'s tests. Their logits stay on the device."""
    likely = (ious > params.pred_iou_thresh - params.large_mask_slack).nonzero().flatten()
    if not len(likely):
        return []
    shape = measured_shape(crop, params)
    size = hardware.batch_size(on_cpu=4, bytes_each=_BYTES_PER_PIXEL * shape[0] * shape[1])
    batches = in_batches(partial(_measure, shape, crop), logits[likely], size)
    stabilities, boxes, spans = (torch.cat(parts) for parts in zip(*batches, strict=True))
    stable = stabilities >= params.stability_score_thresh - params.large_mask_slack
    whole = (spans[:, 1] > 0).any(1) & ~cut_by_crop(boxes, crop, image)
    kept = (stable & whole).nonzero().flatten()
    table = torch.column_stack([ious[likely], stabilities, boxes])[kept].cpu()

    candidates = []
    for mask, row, span in zip(logits[likely[kept]], table, spans[kept].cpu().numpy(), strict=True):
        (iou, stability), (rows,) = row[:2].tolist(), span[1].nonzero()
        hull = hull_of(rows, span[0, rows], span[1, rows], shape, crop)
        # Whether a mask has earned the slack depends on its hull, which needs the host.
        if passes_thresholds(length(hull), iou, stability, params):
            candidates.append(Candidate(mask, row[2:], hull, iou, stability))
    return candidates


def _measure(shape: tuple[int, int], crop: Crop, masks: list[Tensor]) -> tuple[Tensor, ...]:
    """Return each mask's stability, its box in the image, and its rows' spans as (2, rows)."""
    logits = functional.interpolate(torch.stack(masks)[:, None], shape, mode="bilinear")[:, 0]
    stabilities = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
    starts, ends = _span(logits > 0)
    top, bottom = _span(ends > 0)
    xs = crop.left + crop.width / shape[1] * torch.stack([starts.amin(1), ends.amax(1) - 1], dim=1)
    ys = crop.top + crop.height / shape[0] * torch.stack([top, bottom - 1], dim=1)
    boxes_xyxy = torch.stack([xs, ys], dim=2).flatten(1)
    return stabilities, boxes_xyxy, torch.stack([starts, ends], dim=1)


def _span(inside: Tensor) -> tuple[Tensor, Tensor]:
    """The start and exclusive end of the true values along the last axis; if none, size and 0."""
    size = inside.shape[-1]
    steps = torch.arange(size, dtype=torch.int32, device=inside.device)
    return steps.where(inside, size).amin(-1), (steps + 1).where(inside, 0).amax(-1)
