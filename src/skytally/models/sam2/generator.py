"""Automatic mask generation: prompt SAM2 with a grid of points, on the image and on crops of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
import torch
from torch import Tensor
from torch.nn import functional

from skytally.core.instances import Instances, Rle, encode_mask
from skytally.core.picture import Pixels
from skytally.imagery.hulls import suppress_hulls
from skytally.models.hardware import Hardware, halved
from skytally.models.sam2.candidates import Candidate, CropPrompter
from skytally.models.sam2.geometry import INPUT_SIZE, Crop, crops_of
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.points import prompts
from skytally.models.sam2.selection import resized, suppress
from skytally.models.sam2.specks import without_specks
from skytally.params.recognition import ProposeParams

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BYTES_PER_PROMPT = 16 << 20
_MAX_THREADS = 16  # beyond this they wait for Python's lock


@dataclass(frozen=True)
class Sam2:
    """A loaded model: its image encoder, and its decoder's weights under transformers' names."""

    encode: Callable[[Tensor], Pyramid]
    weights: Mapping[str, Tensor]


class _Found(NamedTuple):
    mask: Rle
    box_xyxy: Tensor
    hull: shapely.Polygon
    iou: float
    crop: Crop


@torch.inference_mode()
def generate(
    model: Sam2,
    pixels: Pixels,
    params: ProposeParams,
    hardware: Hardware,
    on_progress: Callable[[float], None],
) -> Instances:
    """The masks that pass the thresholds and both rounds of suppression, best first."""
    crops = crops_of(pixels.shape[1], pixels.shape[0], params.crop_n_layers)
    found: list[_Found] = []
    for done, crop in enumerate(crops, 1):
        candidates = _candidates(model, pixels, crop, crops[0], params, hardware)
        found += _survivors(candidates, crop, crops[0], params)
        on_progress(done / len(crops))
    if len(crops) > 1:
        smaller_crops_first = [-mask.crop.width * mask.crop.height for mask in found]
        kept = _distinct(found, smaller_crops_first, params.crop_nms_thresh, params)
        found = [found[index] for index in kept]
    found.sort(key=lambda one: -one.iou)
    masks = Instances.from_masks([one.mask for one in found], [round(one.iou, 6) for one in found])
    return (
        without_specks(masks, params.min_part, params.crop_nms_thresh) if params.min_part else masks
    )


def _candidates(
    model: Sam2, pixels: Pixels, crop: Crop, image: Crop, params: ProposeParams, hardware: Hardware
) -> list[Candidate]:
    inputs = _prepared(pixels[crop.top : crop.bottom, crop.left : crop.right], hardware.device)
    with hardware.autocast():
        pyramid = Pyramid(*(level.float() for level in model.encode(inputs)))
    prompter = CropPrompter(model.weights, pyramid, crop, image, params)
    points = prompts(pyramid, params, is_whole=crop == image)
    size = hardware.batch_size(on_cpu=4, bytes_each=_BYTES_PER_PROMPT)
    while True:
        try:
            with _workers(hardware) as pool:
                return [one for batch in pool.map(prompter, points.split(size)) for one in batch]
        except torch.OutOfMemoryError:
            size = halved(size)


def _survivors(
    candidates: list[Candidate], crop: Crop, image: Crop, params: ProposeParams
) -> Iterator[_Found]:
    ious = [candidate.iou for candidate in candidates]
    for index in _distinct(candidates, ious, params.box_nms_thresh, params):
        logits, box, hull, iou = candidates[index]
        # Run lengths go down the columns, so working transposed spares a copy of the image.
        columns = (resized(logits.mT.contiguous(), crop.width, crop.height) > 0).cpu().numpy()
        if columns.any():
            mask = np.zeros((image.width, image.height), bool)
            mask[crop.left : crop.right, crop.top : crop.bottom] = columns
            yield _Found(encode_mask(mask.T), box, hull, iou, crop)


def _distinct(
    masks: Sequence[Candidate | _Found],
    priority: Sequence[float],
    threshold: float,
    params: ProposeParams,
) -> list[int]:
    """Suppress duplicates. By Meta's upright boxes, diagonal barges side by side are duplicates."""
    if masks and params.is_metas:
        boxes = torch.stack([mask.box_xyxy for mask in masks])
        return suppress(boxes, torch.tensor(priority), threshold)
    hulls = np.array([mask.hull for mask in masks], object)
    return suppress_hulls(hulls, np.array(priority), threshold)


def _prepared(pixels: Pixels, device: str) -> Tensor:
    channels = []
    for channel, (mean, deviation) in enumerate(zip(_MEAN, _DEVIATION, strict=True)):
        plane = torch.tensor(pixels[None, None, :, :, channel], device=device) / 255
        plane = functional.interpolate(plane, INPUT_SIZE, mode="bilinear", antialias=True)
        channels.append((plane - mean) / deviation)
    return torch.cat(channels, dim=1)


@contextmanager
def _workers(hardware: Hardware) -> Iterator[ThreadPoolExecutor]:
    """One thread per core, each with a batch of its own: these tensors are too small to share."""
    threads = torch.get_num_threads()
    count = min(threads, _MAX_THREADS) if hardware.device == "cpu" else 1
    try:
        with ThreadPoolExecutor(count, initializer=_prepare_worker) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def _prepare_worker() -> None:
    torch.set_num_threads(1)
    # Sharp attention yields denormal weights, on which many processors slow to a crawl.
    torch.set_flush_denormal(True)
