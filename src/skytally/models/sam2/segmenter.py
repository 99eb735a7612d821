"""SAM2 and DINOv2 as a `Segmenter`: one pass of both encoders, and prompts in small windows."""

import json
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from scipy import ndimage
from torch import Tensor

from skytally.cache import digest
from skytally.cache.finite import check_finite
from skytally.core.instances import Instances
from skytally.core.picture import Pixels
from skytally.imagery.silhouettes import Silhouette
from skytally.models.dinov2 import Dinov2
from skytally.models.fingerprints import fingerprint
from skytally.models.hardware import Hardware, fitting_in_memory, in_batches
from skytally.models.protocols import CELL, Encoding, Outliner, Outlines, Vectors
from skytally.models.sam2.generator import cpu_workers, preprocess
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.proposers import Sam2Proposer
from skytally.models.sam2.windows import WindowDecoder, Windows
from skytally.models.weights import Weights, load_once, loading

_LEAST_IOU, _LEAST_STABILITY = 0.25, 0.4
"""Low, since SAM2 doubts ragged and thin things, and what was learned can vouch for them."""
_SPECK = 0.2
"""A part under this share of a mask's largest would spoil its box."""
_LEAST_PIXELS = 4
_LOGITS_A_CELL = 4
_SIDES_FOR_ONE_PROMPT = (12, 28, 80)
_CPU_BATCH_CELLS, _BYTES_PER_CELL = 2048, 12 << 10


class Sam2Segmenter:
    def __init__(self, sam2: Sam2Proposer, dinov2: str, hardware: Hardware) -> None:
        self._sam2, self._name, self._hardware = sam2, dinov2, hardware
        self._weights = Weights.find(dinov2)
        self.feature_space = digest(sam2.identity, self._weights.identity)
        self.fingerprint = fingerprint(__name__, self.feature_space, hardware.float_precision)

    @torch.inference_mode()
    def encode(self, pixels: Pixels, shape: tuple[int, int]) -> Encoding:
        def inputs(cell: int) -> Tensor:
            return preprocess(pixels, self._hardware.device, (shape[0] * cell, shape[1] * cell))

        with fitting_in_memory(), self._hardware.autocast():
            levels = self._sam2.model.encode(inputs(CELL))._asdict()
            levels["patches"] = self._dinov2(inputs(self._dinov2.patch))
        return {name: level.half().cpu().numpy() for name, level in levels.items()}

    def features(self, encoding: Encoding) -> Vectors:
        """DINOv2 knows better what a thing is, and SAM2 where it ends. They count alike."""
        parts = [encoding[name].astype(np.float32) for name in ("patches", "embedding")]
        units = np.dstack([part / np.linalg.norm(part, axis=2, keepdims=True) for part in parts])
        features: Vectors = units.reshape(-1, units.shape[2]) / np.float32(len(parts) ** 0.5)
        return features

    def outliner(self, encoding: Encoding, size_wh: tuple[int, int]) -> Outliner:
        rows, columns = encoding["embedding"].shape[:2]
        return partial(_outline, self._decoder(encoding), self._hardware, (rows, columns), size_wh)

    @torch.inference_mode()
    def outline(
        self, encoding: Encoding, size_wh: tuple[int, int], points_xy: NDArray[np.float64]
    ) -> Outlines:
        rows, columns = encoding["embedding"].shape[:2]
        cells = torch.tensor(points_xy / size_wh * (columns, rows), device=self._hardware.device)
        centre, reach = cells.float().mean(0, keepdim=True), (cells[1:] - cells[:1]).float() / 2
        decoder, found = self._decoder(encoding), []
        for side in _SIDES_FOR_ONE_PROMPT:
            windows = decoder(centre, side, reach if len(reach) else None)
            found.append(_masks((x.cpu().numpy() for x in windows), (rows, columns), size_wh))
        return Outlines.joined(found)

    @torch.inference_mode()
    def _decoder(self, encoding: Encoding) -> WindowDecoder:
        levels = (
            torch.tensor(encoding[name]).to(self._hardware.device) for name in Pyramid._fields
        )
        return WindowDecoder(self._sam2.model.weights, Pyramid(*(x.float() for x in levels)))

    @cached_property
    def _dinov2(self) -> Dinov2:
        def load() -> Dinov2:
            config = json.loads(self._weights.file("config.json").read_bytes())
            if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
                raise ValueError("it is not a small, base or large DINOv2")
            stored = load_file(self._weights.file("model.safetensors"), device=device)
            return Dinov2({name: value.float() for name, value in stored.items()}, config)

        device = self._hardware.device
        with loading(self._name):
            return load_once("features", (self._weights.identity, device), load)


def _outline(
    decoder: WindowDecoder,
    hardware: Hardware,
    shape: tuple[int, int],
    size_wh: tuple[int, int],
    cells: NDArray[np.intp],
    side: int,
) -> Outlines:
    return _masks(_decode(decoder, hardware, shape, cells, side), shape, size_wh)


def _masks(
    windows: Iterator[NDArray[Any]], shape: tuple[int, int], size_wh: tuple[int, int]
) -> Outlines:
    logits, ious, corners_xy = windows
    check_finite([logits.sum(), ious.sum()], "mask proposer")
    masks, scores, stabilities, overflows = [], [], [], np.zeros(len(ious))
    extent = _LOGITS_A_CELL * np.array(shape)
    for prompt, index in np.argwhere(ious >= _LEAST_IOU).tolist():
        window, iou = _without_specks(logits[prompt, index]), float(ious[prompt, index])
        corner = _LOGITS_A_CELL * corners_xy[prompt, ::-1]
        for box in ndimage.find_objects((window > 0).view(np.uint8)):
            near, far = np.array([[span.start, span.stop] for span in box]).T
            is_cut = (near == 0) & (corner > 0) | (far == window.shape) & (corner + far < extent)
            stability = np.count_nonzero(window > 1) / np.count_nonzero(window > -1)
            if is_cut.any():
                overflows[prompt] = max(overflows[prompt], iou)
            elif stability >= _LEAST_STABILITY:
                mask = _in_picture(window, corner, near, far, size_wh[::-1] / extent, size_wh)
                if mask.area >= _LEAST_PIXELS:
                    masks.append(mask.as_mask(size_wh))
                    scores.append(round(iou, 4))
                    stabilities.append(stability)
    return Outlines(Instances.from_masks(masks, scores), np.array(stabilities), overflows)


def _decode(
    decoder: WindowDecoder,
    hardware: Hardware,
    shape: tuple[int, int],
    cells: NDArray[np.intp],
    side: int,
) -> Iterator[NDArray[Any]]:
    """The fields of `Windows`. The host waits for a device only once all prompts are queued."""
    run = torch.inference_mode()(partial(decoder, side=side))
    centres = np.column_stack(np.divmod(cells, shape[1])[::-1]) + 0.5
    points = torch.tensor(centres, dtype=torch.float32).to(hardware.device, non_blocking=True)
    window = min(side, shape[0]) * min(side, shape[1])
    size = hardware.batch_size(max(1, _CPU_BATCH_CELLS // window), window * _BYTES_PER_CELL)
    batches: list[Windows]
    if hardware.device == "cpu":
        with cpu_workers() as pool:
            batches = list(pool.map(run, points.split(size)))
    else:
        batches = list(in_batches(lambda batch: run(torch.stack(batch)), points, size))
    return (torch.cat(parts).cpu().numpy() for parts in zip(*batches, strict=True))


def _without_specks(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    parts, count = ndimage.label(logits > 0, np.ones((3, 3), bool))
    if count < 2:
        return logits
    areas = np.bincount(parts.ravel())
    is_speck = np.append(False, areas[1:] < _SPECK * areas[1:].max())
    return np.where(is_speck[parts], np.float32(-1), logits)


def _in_picture(
    logits: NDArray[np.float32],
    corner: NDArray[np.intp],
    near: NDArray[np.intp],
    far: NDArray[np.intp],
    scale: NDArray[np.float64],
    size_wh: tuple[int, int],
) -> Silhouette:
    """Resize the part of a window from `near` to `far`. All pairs are a row and a column."""
    start = np.floor((corner + near - 0.5) * scale).clip(min=0).astype(int)
    end = np.ceil((corner + far + 0.5) * scale).clip(max=size_wh[::-1]).astype(int)
    offset = (start + 0.5) / scale - 0.5 - corner
    resized = ndimage.affine_transform(
        logits, np.diag(1 / scale), offset, tuple(end - start), order=1, mode="nearest"
    )
    return Silhouette.of_array(resized > 0).shifted(start[1], start[0])
