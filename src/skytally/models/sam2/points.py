"""Which points of the grid deserve a prompt. Neighbours that look alike give the same masks."""

from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from skytally.models.sam2.geometry import point_grid
from skytally.models.sam2.hiera import Pyramid
from skytally.params.recognition import ProposeParams

_WEIGHT_OF_PLACE = 10.0
_MORE_ON_THE_WHOLE = 1.75


def prompts(pyramid: Pyramid, params: ProposeParams, is_whole: bool) -> Tensor:
    """A crop's points, in the unit square.

    The whole image gets a finer grid, since its crops often see an object only in parts.
    """
    side, share = params.points_per_side, params.point_share
    if is_whole and params.finer_whole and params.crop_n_layers:
        finer = min(2 * side, len(pyramid.embedding))
        side, share = finer, min(1, _MORE_ON_THE_WHOLE * share * (side / finer) ** 2)
    return distinct_points(point_grid(side).to(pyramid.embedding.device), pyramid, share)


def distinct_points(points_xy: Tensor, pyramid: Pyramid, share: float) -> Tensor:
    """That share of the points, each as unlike those before it as can be, in look and in place."""
    if share == 1:
        return points_xy
    looks = [_sampled(level, points_xy) for level in (pyramid.embedding, pyramid.middle)]
    features = torch.cat([*looks, points_xy * (_WEIGHT_OF_PLACE * len(looks)) ** 0.5], dim=1)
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
