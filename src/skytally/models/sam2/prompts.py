"""Where SAM2 is prompted: Meta's crops and grid of points, and the choice among those points."""

import math
from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.sam2.hiera import Pyramid
from skytally.params.recognition import ProposeParams

INPUT_SIZE = 1024
_CROP_OVERLAP = 512 / 1500
_EDGE_PIXELS = 20


class Crop(NamedTuple):
    """A part of the image, in pixels, with `right` and `bottom` exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top


def point_grid(per_side: int) -> Tensor:
    """The (x, y) centres of equal squares that fill the unit square, row by row."""
    centres = (torch.arange(per_side) + 0.5) / per_side
    return torch.cartesian_prod(centres, centres).flip(1)


def crops_of(width: int, height: int, layers: int) -> list[Crop]:
    """The whole image, then for each layer twice as many overlapping crops a side."""
    crops = [Crop(0, 0, width, height)]
    for layer in range(1, layers + 1):
        per_side = 2**layer
        overlap = int(_CROP_OVERLAP * min(width, height) * 2 / per_side)
        wide, high = (math.ceil((overlap * (per_side - 1) + s) / per_side) for s in (width, height))
        for column, row in product(range(per_side), repeat=2):
            left, top = (wide - overlap) * column, (high - overlap) * row
            crops.append(Crop(left, top, min(left + wide, width), min(top + high, height)))
    return [crop for crop in crops if crop.width > 0 and crop.height > 0]


def cut_by_crop(box_xyxy: Tensor, crop: Crop, image: Crop) -> Tensor:
    """Whether each box ends at an edge of the crop that is not also an edge of the image."""
    at_crop = (box_xyxy - box_xyxy.new_tensor(crop)).abs() <= _EDGE_PIXELS
    at_image = (box_xyxy - box_xyxy.new_tensor(image)).abs() <= _EDGE_PIXELS
    return (at_crop & ~at_image).any(-1)


_POSITION_WEIGHT = 10.0
_WHOLE_IMAGE_POINT_FACTOR = 1.75


def prompt_points(pyramid: Pyramid, params: ProposeParams, is_whole: bool) -> Tensor:
    """Return the points at which to prompt a crop, in the unit square.

    The whole image gets a finer grid, since its crops often see an object only in parts.
    """
    side, share = params.points_per_side, params.point_share
    if is_whole and params.finer_whole and params.crop_n_layers:
        finer = min(2 * side, len(pyramid.embedding))
        side, share = finer, min(1, _WHOLE_IMAGE_POINT_FACTOR * share * (side / finer) ** 2)
    return distinct_points(point_grid(side).to(pyramid.embedding.device), pyramid, share)


def distinct_points(points_xy: Tensor, pyramid: Pyramid, share: float) -> Tensor:
    """Choose that share of the points by farthest-point sampling, in features and in position.

    Neighbours that look alike would give the same masks.
    """
    if share == 1:
        return points_xy
    appearance = [_sampled(level, points_xy) for level in (pyramid.embedding, pyramid.middle)]
    features = torch.cat(
        [*appearance, points_xy * (_POSITION_WEIGHT * len(appearance)) ** 0.5], dim=1
    )
    distances = torch.cdist(features, features).fill_diagonal_(-1).cpu().numpy()
    chosen, nearest = list[int](), np.full(len(points_xy), np.inf)
    for _ in range(ceil(share * len(points_xy))):
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return points_xy[sorted(chosen)]


def _sampled(level: Tensor, points_xy: Tensor) -> Tensor:
    """The features at the points, scaled to a total variance of one."""
    grid = (2 * points_xy - 1)[None, None]
    sampled = functional.grid_sample(level.permute(2, 0, 1)[None], grid, align_corners=False)
    features = sampled[0, :, 0].T
    return features / features.var(0, correction=0).sum().sqrt().clamp(min=1e-6)
