"""SAM2 often adds a speck far from the object, which makes its box useless."""

import numpy as np
from scipy import ndimage

from skytally.core.instances import Instances, Rle, encode_mask
from skytally.imagery.hulls import Hulls, suppress_hulls


def without_specks(masks: Instances, min_part: float, nms_threshold: float) -> Instances:
    """Less the parts under `min_part` of a mask's largest, and less the masks that then repeat."""
    cleaned = [_cleaned(masks, index, min_part) for index in range(len(masks))]
    masks = Instances.from_masks(cleaned, masks.scores.tolist())
    return masks.select(suppress_hulls(Hulls(masks).polygons, masks.scores, nms_threshold))


def _cleaned(masks: Instances, index: int, min_part: float) -> Rle:
    mask, (x, y, width, height) = masks.mask(index), masks.boxes_xywh[index].astype(int)
    box = mask[y : y + height, x : x + width]
    parts, _ = ndimage.label(box, np.ones((3, 3), bool))
    areas = np.bincount(parts.ravel())
    box &= (areas >= min_part * areas[1:].max())[parts]
    return encode_mask(mask)
