"""Automatic mask generation: prompt SAM2 with a grid of points, on the image and on crops of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from skytally.core.instances import Instances, Rle, encode_mask
from skytally.core.picture import Pixels
from skytally.imagery.hulls import hulls_of, suppress_hulls
from skytally.models.hardware import Hardware
from skytally.models.sam2 import batched
from skytally.models.sam2.candidates import Candidate, CropPrompter, resized
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.prompts import INPUT_SIZE, Crop, crops_of, prompt_points
from skytally.params.recognition import ProposeParams

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROMPTS_PER_THREAD = 4  # what stays in cache
_MAX_THREADS = 16  # beyond this they wait for Python's lock


@dataclass(frozen=True)
class Sam2:
    """A loaded model: its image encoder, and its decoder's weights under transformers' names."""

    encode: Callable[[Tensor], Pyramid]
    weights: Mapping[str, Tensor]


class _KeptMask(NamedTuple):
    rle: Rle
    box_xyxy: Tensor
    hull: shapely.Polygon
    score: float
    crop: Crop


@torch.inference_mode()
def generate(
    model: Sam2,
    pixels: Pixels,
    params: ProposeParams,
    hardware: Hardware,
    on_progress: Callable[[float], None],
) -> Instances:
    """Return the masks that pass the thresholds and both rounds of suppression, best first."""
    crops = crops_of(pixels.shape[1], pixels.shape[0], params.crop_n_layers)
    found: list[_KeptMask] = []
    for done, crop in enumerate(crops, 1):
        candidates = _candidates(model, pixels, crop, crops[0], params, hardware)
        found += _kept_masks(candidates, crop, crops[0], params)
        on_progress(done / len(crops))
    if len(crops) > 1:
        smaller_crops_first = [-mask.crop.width * mask.crop.height for mask in found]
        kept = _suppress_duplicates(found, smaller_crops_first, params.crop_nms_thresh, params)
        found = [found[index] for index in kept]
    found.sort(key=lambda mask: -mask.score)
    masks = Instances.from_masks(
        [mask.rle for mask in found], [round(mask.score, 6) for mask in found]
    )
    if params.min_part:
        return remove_specks(masks, params.min_part, params.crop_nms_thresh)
    return masks


def _candidates(
    model: Sam2, pixels: Pixels, crop: Crop, image: Crop, params: ProposeParams, hardware: Hardware
) -> list[Candidate]:
    inputs = preprocess(pixels[crop.top : crop.bottom, crop.left : crop.right], hardware.device)
    with hardware.autocast():
        pyramid = Pyramid(*(level.float() for level in model.encode(inputs)))
    points = prompt_points(pyramid, params, is_whole=crop == image)
    if hardware.device != "cpu":
        logits, ious = batched.decode(model.weights, pyramid, points, hardware)
        return batched.select(logits, ious, crop, image, params, hardware)
    prompter = CropPrompter(model.weights, pyramid, crop, image, params)
    with cpu_workers() as pool:
        return list(chain.from_iterable(pool.map(prompter, points.split(_PROMPTS_PER_THREAD))))


def _kept_masks(
    candidates: list[Candidate], crop: Crop, image: Crop, params: ProposeParams
) -> Iterator[_KeptMask]:
    ious = [candidate.iou for candidate in candidates]
    kept = _suppress_duplicates(candidates, ious, params.box_nms_thresh, params)
    on_host = _to_host([candidates[index].logits for index in kept])
    for index, logits in zip(kept, on_host, strict=True):
        _, box, hull, iou, stability = candidates[index]
        score = iou if params.score == "iou" else (iou + stability) / 2
        # Run lengths go down the columns, so working transposed spares a copy of the image.
        columns = (resized(logits.mT.contiguous(), crop.width, crop.height) > 0).numpy()
        if columns.any():
            mask = np.zeros((image.width, image.height), bool)
            mask[crop.left : crop.right, crop.top : crop.bottom] = columns
            yield _KeptMask(encode_mask(mask.T), box, hull, score, crop)


def _to_host(tensors: list[Tensor]) -> list[Tensor]:
    """In one transfer, if they are on a device."""
    return list(torch.stack(tensors).cpu()) if tensors and not tensors[0].is_cpu else tensors


def _suppress_duplicates(
    masks: Sequence[Candidate | _KeptMask],
    priority: Sequence[float],
    threshold: float,
    params: ProposeParams,
) -> list[int]:
    """Return the indices to keep. By upright boxes, diagonal barges side by side are duplicates."""
    if masks and suppresses_by_boxes(params):
        boxes = torch.stack([mask.box_xyxy for mask in masks])
        return suppress_boxes(boxes, torch.tensor(priority), threshold)
    hulls = np.array([mask.hull for mask in masks], object)
    return suppress_hulls(hulls, np.array(priority), threshold)


def suppresses_by_boxes(params: ProposeParams) -> bool:
    """Whether these are Meta's settings, which compare upright boxes where we compare hulls."""
    return params.exact and params.point_share == 1


def suppress_boxes(boxes_xyxy: Tensor, priority: Tensor, threshold: float) -> list[int]:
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


def preprocess(pixels: Pixels, device: str, shape: tuple[int, int] | int = INPUT_SIZE) -> Tensor:
    channels = []
    for channel, (mean, deviation) in enumerate(zip(_MEAN, _DEVIATION, strict=True)):
        plane = torch.tensor(pixels[None, None, :, :, channel], device=device) / 255
        plane = functional.interpolate(plane, shape, mode="bilinear", antialias=True)
        channels.append((plane - mean) / deviation)
    return torch.cat(channels, dim=1)


@contextmanager
def cpu_workers() -> Iterator[ThreadPoolExecutor]:
    """One thread per core, each with a batch of its own: these tensors are too small to share."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(min(threads, _MAX_THREADS), initializer=_prepare_worker) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def _prepare_worker() -> None:
    torch.set_num_threads(1)
    # Sharp attention yields denormal weights, on which many processors slow to a crawl.
    torch.set_flush_denormal(True)


def remove_specks(masks: Instances, min_part: float, nms_threshold: float) -> Instances:
    """Drop each mask's parts that are under `min_part` of its largest, then any new duplicates.

    SAM2 often adds a speck far from the object, which makes the mask's box useless.
    """
    cleaned = [_without_small_parts(masks, index, min_part) for index in range(len(masks))]
    masks = Instances.from_masks(cleaned, masks.scores.tolist())
    return masks.select(suppress_hulls(hulls_of(masks), masks.scores, nms_threshold))


def _without_small_parts(masks: Instances, index: int, min_part: float) -> Rle:
    mask, (x, y, width, height) = masks.mask(index), masks.boxes_xywh[index].astype(int)
    box = mask[y : y + height, x : x + width]
    parts, _ = ndimage.label(box, np.ones((3, 3), bool))
    areas = np.bincount(parts.ravel())
    box &= (areas >= min_part * areas[1:].max())[parts]
    return encode_mask(mask)
