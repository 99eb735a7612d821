"""The masks that point prompts yield in one crop, and the tests that each must pass."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self, cast

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from skytally.cache.finite import check_finite
from skytally.imagery.hulls import length
from skytally.models.sam2.decoder import Decoder
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.prompts import INPUT_SIZE, Crop, cut_by_crop
from skytally.models.sam2.upscaler import SURELY_INSIDE, Factors, Upscaler
from skytally.params.recognition import ProposeParams

_LARGE_PIXELS = 48

_Indices = NDArray[np.integer]


class Candidate(NamedTuple):
    logits: Tensor
    box_xyxy: Tensor
    hull: shapely.Polygon
    iou: float
    stability: float


class CropPrompter:
    """Prompts one encoded crop on the CPU. Several threads may call it at once."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        pyramid: Pyramid,
        crop: Crop,
        image: Crop,
        params: ProposeParams,
    ) -> None:
        self._decoder = Decoder(weights, pyramid.embedding)
        self._upscaler = Upscaler(weights, pyramid, self._decoder.frame)
        self._crop, self._image, self._params = crop, image, params

    @torch.inference_mode()
    def __call__(self, points_xy: Tensor) -> list[Candidate]:
        decoded = self._decoder(points_xy)
        check_finite(decoded.ious, "mask proposer")
        candidates: list[Candidate] = []
        least_iou = self._params.pred_iou_thresh - self._params.large_mask_slack
        for prompt, ious in enumerate(decoded.ious.tolist()):
            masks = [mask for mask, iou in enumerate(ious) if iou > least_iou]
            if masks:
                factors = self._upscaler.factors(decoded.features, prompt)
                upscaled = self._upscale(factors, decoded.filters[prompt, masks], points_xy[prompt])
                for index, logits in upscaled:
                    candidates += self._measure(logits, ious[masks[index]])
        return candidates

    def _upscale(
        self, factors: Factors, filters: Tensor, point_xy: Tensor
    ) -> list[tuple[int, Tensor]]:
        if self._params.exact:
            return list(enumerate(self._upscaler.everywhere(factors, filters)))
        probed = self._upscaler.probe(factors, filters)
        # The largest masks cost the most to refine, and most of them run off the crop.
        whole = [i for i, logits in enumerate(probed) if not self._surely_cut(logits)]
        if not whole:
            return []
        refined = self._upscaler.refine(factors, filters[whole], probed[whole], point_xy)
        return list(zip(whole, refined, strict=True))

    def _surely_cut(self, probed: Tensor) -> bool:
        core = extent(probed - SURELY_INSIDE, self._crop)
        return core is not None and bool(cut_by_crop(core, self._crop, self._image))

    def _measure(self, logits: Tensor, iou: float) -> Iterator[Candidate]:
        check_finite(logits.sum().item(), "mask proposer")
        mask = ResizedMask.of(logits, *measured_shape(self._crop, self._params))
        box = mask.extent(self._crop)
        if box is None or cut_by_crop(box, self._crop, self._image):
            return
        hull = mask.hull(self._crop)
        if passes_thresholds(length(hull), iou, stability := mask.stability, self._params):
            yield Candidate(logits, box, hull, iou, stability)


def measured_shape(crop: Crop, params: ProposeParams) -> tuple[int, int]:
    """The height and width at which a crop's masks are tested."""
    if params.exact:
        return crop.height, crop.width
    return min(crop.height, INPUT_SIZE), min(crop.width, INPUT_SIZE)


def passes_thresholds(length: float, iou: float, stability: float, params: ProposeParams) -> bool:
    """Large masks get slack: SAM2 is less sure of a ragged thing, such as a pier with its boats."""
    slack = params.large_mask_slack if length > _LARGE_PIXELS else 0
    return (
        iou > params.pred_iou_thresh - slack and stability >= params.stability_score_thresh - slack
    )


def resized(logits: Tensor, height: int, width: int) -> Tensor:
    return functional.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0]


class ResizedMask(NamedTuple):
    """What `resized` returns, without the rows and columns where no logit can be over -1."""

    logits: Tensor
    rows: Tensor
    columns: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, logits: Tensor, height: int, width: int) -> Self:
        rows, above, below, down = _bilinear_sources(logits.amax(1) > -1, height)
        columns, left, right, across = _bilinear_sources(logits.amax(0) > -1, width)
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
        inside = (self.logits > 0).numpy()
        rows, columns = self.rows.numpy(), self.columns.numpy()
        used = inside.any(axis=1)
        first = columns[inside.argmax(axis=1)[used]]
        last = columns[::-1][inside[:, ::-1].argmax(axis=1)[used]] + 1
        return hull_of(rows[used], first, last, self.shape, crop)


def hull_of(
    rows: _Indices, starts: _Indices, ends: _Indices, shape: tuple[int, int], crop: Crop
) -> shapely.Polygon:
    """The convex hull in the image of a mask of that shape, from the span of each of its rows."""
    xs, ys = np.r_[starts, starts, ends, ends], np.r_[rows, rows + 1, rows, rows + 1]
    corners = np.column_stack([xs, ys])
    scale = crop.width / shape[1], crop.height / shape[0]
    hull = shapely.convex_hull(shapely.linestrings(corners * scale + crop[:2]))
    return cast(shapely.Polygon, hull)


def extent(logits: Tensor, crop: Crop) -> Tensor | None:
    """Return the box of the positive logits in the image, or `None` if there are none."""
    columns, rows = ((logits.amax(across) > 0).nonzero().flatten() for across in (0, 1))
    return _box(columns, rows, logits.shape, crop)


def _box(columns: Tensor, rows: Tensor, shape: tuple[int, ...], crop: Crop) -> Tensor | None:
    """The box in the image, as Meta has it: the mask's first and last column and row."""
    if not len(rows):
        return None
    origin = torch.tensor([crop.left, crop.top] * 2)
    scale = torch.tensor([crop.width / shape[1], crop.height / shape[0]] * 2)
    return origin + scale * torch.stack([columns[0], rows[0], columns[-1], rows[-1]])


def _bilinear_sources(wanted: Tensor, size: int) -> tuple[Tensor, ...]:
    """Source indices and weights for bilinear resizing along one axis.

    Returns the output lines that read a `wanted` input line, each one's two input lines, and the
    weight of the second.
    """
    old = len(wanted)
    places = ((torch.arange(size) + 0.5) * (old / size) - 0.5).clamp_(min=0)
    first = places.long()
    second = (first + 1).clamp_(max=old - 1)
    lines = (wanted[first] | wanted[second]).nonzero().flatten()
    return lines, first[lines], second[lines], places.frac_()[lines]


def _area(mask: Tensor) -> int:
    # numpy counts many times faster than torch does.
    return int(np.count_nonzero(mask.numpy()))
