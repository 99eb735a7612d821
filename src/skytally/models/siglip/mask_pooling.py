"""SigLIP's view of one mask: it sees the surroundings, and answers for the patches masked."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from skytally.models.protocols import Region
from skytally.models.siglip.towers import ImageTower

# The surroundings count against, or a patch of apron would pass for the airplane beside it.
_INSIDE, _WHOLE, _OUTSIDE = 0.7, 0.3, -0.2


def pooled_by_mask(tower: ImageTower, regions: Sequence[Region], input_size: int) -> Tensor:
    size, device = (input_size, input_size), tower.device
    images = [Image.fromarray(one.pixels).resize(size, Image.Resampling.BICUBIC) for one in regions]
    pixels = torch.from_numpy(np.array(images)).to(device).permute(0, 3, 1, 2) / 127.5 - 1
    seen = tower.patches(pixels)

    patches = isqrt(seen.shape[1])
    covered = torch.from_numpy(np.stack([_shares(one, patches) for one in regions])).to(device)
    weights = functional.normalize(torch.stack([covered, 1 - covered], dim=1), p=1, dim=2)
    means = weights @ seen
    # Given a single token, the head's attention has nothing to choose, and only projects it.
    inside, outside = (functional.normalize(tower.pooled(means[:, [part]])) for part in (0, 1))
    whole = functional.normalize(tower.pooled(seen))
    return _INSIDE * inside + _WHOLE * whole + _OUTSIDE * outside


def _shares(region: Region, patches: int) -> Any:
    """How much of each patch the mask covers."""
    mask = Image.fromarray(region.mask.astype(np.float32))
    return np.asarray(mask.resize((patches, patches), Image.Resampling.BOX)).ravel()
