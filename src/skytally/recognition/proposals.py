"""Section 4.2: masks of whatever stands out in a view, with no regard to the instruction."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from pycocotools import mask as coco_mask
from pydantic import FiniteFloat

from skytally.cache import ItemCache, Kind, digest, json_kind
from skytally.cache.finite import check_finite
from skytally.core.errors import ImageError
from skytally.core.instances import Instances, Rle, encode_mask
from skytally.core.picture import Picture
from skytally.core.progress import OnProgress
from skytally.datasets.proposals import GivenProposals
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.views import View
from skytally.models.protocols import MaskProposer
from skytally.recognition.planning import Cutout, Plan

MAX_GIVEN_IN_A_VIEW = 10_000
_LARGEST_USEFUL_VIEW = 2048

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Stored:
    masks: list[Rle]
    scores: list[FiniteFloat]


_AS_JSON = json_kind("masks", _Stored)


def _encode(proposals: Instances) -> bytes:
    check_finite(proposals.scores, "mask proposer")
    return _AS_JSON.encode(_Stored(list(proposals.masks), proposals.scores.tolist()))


def _decode(data: bytes) -> Instances:
    stored = _AS_JSON.decode(data)
    return Instances.from_masks(stored.masks, stored.scores)


MASKS = Kind(_AS_JSON.folder, _AS_JSON.suffix, _encode, _decode)


def propose_masks(
    cutout: Cutout, proposer: MaskProposer, cache: ItemCache, on_progress: OnProgress
) -> Instances:
    picture = cutout.picture
    if max(picture.size_wh) > _LARGEST_USEFUL_VIEW:
        logger.warning(
            "%s: SAM2 sees its %dx%d pixels shrunk, and will miss small objects; "
            "a smaller --tile-size would find them",
            *(cutout.place, *picture.size_wh),
        )
    key = digest(picture.digest, proposer.fingerprint)
    return cache.fetch(MASKS, key, lambda: proposer.propose(picture.pixels, on_progress))


def given_masks(given: GivenProposals, plans: Sequence[Plan]) -> Callable[[View], Instances]:
    """Return a function that cuts a view's masks from those given for whole images."""
    scenes = {plan.name: plan.scene for plan in plans}

    @lru_cache(maxsize=1)
    def of_scene(name: str) -> Instances:
        sheets = scenes[name].sheets
        return scenes[name].join({s.name: given.of(s.name, s.raster.size_wh) for s in sheets})

    def of_view(view: View) -> Instances:
        masks = of_scene(view.scene)
        if view.inner is not None:
            masks = masks.select(np.flatnonzero(view.holds(masks.boxes_xywh)))
        if len(masks) > MAX_GIVEN_IN_A_VIEW:
            raise ImageError(
                f"has over {MAX_GIVEN_IN_A_VIEW:,} proposals in one view; "
                "give fewer, or a smaller --tile-size"
            )
        if view.inner is None:
            return masks
        shapes = (Silhouette.of(masks, index) for index in range(len(masks)))
        cut = [encode_mask(shape.dense(view.window, view.scale)) for shape in shapes]
        return Instances.from_masks(cut, masks.scores.tolist())

    return of_view


def usable_masks(masks: Instances, cutout: Cutout, limit: int | None) -> Instances:
    """Keep the masks that lie on imagery, and of those the `limit` best."""
    masks = _on_data(masks, cutout.picture)
    if limit is None or len(masks) <= limit:
        return masks
    logger.warning("%s: propose.max_masks keeps %d of %d", cutout.place, limit, len(masks))
    return masks.select((-masks.scores).argsort(kind="stable")[:limit])


def _on_data(masks: Instances, picture: Picture) -> Instances:
    """Drop the masks that lie mostly on nodata, and trim the others."""
    if picture.valid is None or not masks.masks:
        return masks
    valid = encode_mask(picture.valid)
    parts = [coco_mask.merge([mask, valid], intersect=True) for mask in masks.masks]
    encoded = [Rle(size=part["size"], counts=part["counts"].decode("ascii")) for part in parts]
    trimmed = replace(Instances.from_masks(encoded, masks.scores.tolist()), labels=masks.labels)
    return trimmed.select(np.flatnonzero(2 * trimmed.areas > masks.areas))
