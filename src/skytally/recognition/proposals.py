"""Section 4.2: masks of whatever stands out in an image, with no regard to the instruction."""

from dataclasses import dataclass, replace

import numpy as np
from pycocotools import mask as coco_mask
from pydantic import FiniteFloat

from skytally.cache import ItemCache, digest, json_kind
from skytally.cache.finite import check_finite
from skytally.core.instances import Instances, Rle, encode_mask
from skytally.core.picture import Picture
from skytally.core.progress import OnProgress
from skytally.models.protocols import MaskProposer


@dataclass(frozen=True)
class _StoredMasks:
    masks: list[Rle]
    scores: list[FiniteFloat]


_MASKS = json_kind("masks", _StoredMasks)


def propose_masks(
    picture: Picture, proposer: MaskProposer, cache: ItemCache, on_progress: OnProgress
) -> Instances:
    def compute() -> _StoredMasks:
        proposals = proposer.propose(picture.pixels, on_progress)
        check_finite(proposals.scores, "mask proposer")
        return _StoredMasks(list(proposals.masks), proposals.scores.tolist())

    stored = cache.fetch(_MASKS, digest(picture.digest, proposer.fingerprint), compute)
    return Instances.from_masks(stored.masks, stored.scores)


def on_data(objects: Instances, picture: Picture) -> Instances:
    """Less those that lie mostly on nodata, and less the parts of the others that do."""
    if picture.valid is None or not objects.masks:
        return objects
    valid = encode_mask(picture.valid)
    parts = [coco_mask.merge([mask, valid], intersect=True) for mask in objects.masks]
    masks = [Rle(size=one["size"], counts=one["counts"].decode("ascii")) for one in parts]
    trimmed = replace(Instances.from_masks(masks, objects.scores.tolist()), labels=objects.labels)
    return trimmed.select(np.flatnonzero(2 * trimmed.areas > objects.areas))


def best_proposals(proposals: Instances, limit: int) -> Instances:
    return proposals.select((-proposals.scores).argsort(kind="stable")[:limit])
