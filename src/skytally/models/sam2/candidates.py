"""The masks that point prompts yield in one crop, and the tests that each must pass."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import shapely
import torch
from torch import Tensor

from skytally.cache.finite import check_finite
from skytally.imagery.hulls import length
from skytally.models.sam2.decoder import Decoder
from skytally.models.sam2.geometry import INPUT_SIZE, Crop, cut_by_crop
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.selection import Enlarged, extent
from skytally.models.sam2.upscaler import SURELY_INSIDE, Factors, Upscaler
from skytally.params.recognition import ProposeParams

_LARGE_PIXELS = 48


class Candidate(NamedTuple):
    logits: Tensor
    box_xyxy: Tensor
    hull: shapely.Polygon
    iou: float


class CropPrompter:
    """Prompts one encoded crop. Several threads may call it at once."""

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
        check_finite(decoded.ious.cpu(), "mask proposer")
        candidates: list[Candidate] = []
        least_iou = self._params.pred_iou_thresh - self._params.leeway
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
        return core is not None and cut_by_crop(core, self._crop, self._image)

    def _measure(self, logits: Tensor, iou: float) -> Iterator[Candidate]:
        check_finite(logits.sum().item(), "mask proposer")
        height, width = self._crop.height, self._crop.width
        if not self._params.exact:
            height, width = min(height, INPUT_SIZE), min(width, INPUT_SIZE)
        enlarged = Enlarged.of(logits, height, width)
        box = enlarged.extent(self._crop)
        if box is None or cut_by_crop(box, self._crop, self._image):
            return
        hull = enlarged.hull(self._crop)
        if passes(length(hull), iou, enlarged.stability, self._params):
            yield Candidate(logits, box, hull, iou)


def passes(mask_length: float, iou: float, stable: float, params: ProposeParams) -> bool:
    """SAM2 is less sure of a large, ragged thing, such as a pier with its boats."""
    leeway = params.leeway if mask_length > _LARGE_PIXELS else 0
    return (
        iou > params.pred_iou_thresh - leeway and stable >= params.stability_score_thresh - leeway
    )
