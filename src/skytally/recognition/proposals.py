"""Section 4.2: masks of whatever stands out in a view, with no regard to the instruction."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from pydantic import FiniteFloat

from skytally.cache import ItemCache, Kind, digest, json_kind
from skytally.cache.finite import check_finite
from skytally.core.errors import ImageError
from skytally.core.instances import Instances, Rle, encode_mask
from skytally.core.picture import Picture, Window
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


class GivenMasks:
    """Cuts each view's masks from those that the user gave for whole images."""

    def __init__(self, given: GivenProposals, plans: Sequence[Plan]) -> None:
        self._given, self._scenes = given, {plan.name: plan.scene for plan in plans}
        self._of_scene = lru_cache(maxsize=1)(self._joined)
        self._shrunk: dict[str, int] = {}
        """Which given mask each mask of a coarse view will stand for, by its run lengths."""

    def __call__(self, view: View) -> Instances:
        masks = self._of_scene(view.scene)
        if view.inner is None:
            _check_number(len(masks))
            return _with_boxes_for_empty(masks)
        held = np.flatnonzero(view.holds(masks.boxes_xywh)).tolist()
        _check_number(len(held))
        cut = [encode_mask(Silhouette.of(masks, i).dense(view.window, view.scale)) for i in held]
        if view.scale > 1:
            size_wh = self._scenes[view.scene].source.raster.size_wh
            for index, mask in zip(held, cut, strict=True):
                grown = Silhouette.of_mask(mask).placed(view.window, view.scale)
                self._shrunk[grown.as_mask(size_wh)["counts"]] = index
        return Instances.from_masks(cut, masks.scores[held].tolist())

    def restored(self, scene: str, objects: Instances) -> Instances:
        """Put the given masks back in place of their coarse copies."""
        shrunk, self._shrunk = self._shrunk, {}
        if not shrunk:
            return objects
        given, masks = self._of_scene(scene), list(objects.masks)
        boxes = objects.boxes_xywh.copy()
        for row, mask in enumerate(masks):
            if (index := shrunk.get(mask["counts"])) is not None:
                masks[row], boxes[row] = given.masks[index], given.boxes_xywh[index]
        return replace(objects, boxes_xywh=boxes, masks=tuple(masks))

    def _joined(self, name: str) -> Instances:
        scene = self._scenes[name]
        return scene.join({s.name: self._given.of(s.name, s.raster.size_wh) for s in scene.sheets})


def _with_boxes_for_empty(masks: Instances) -> Instances:
    """An empty mask stands for its box, as it does when a tile is cut from it."""
    if masks.areas.all():
        return masks
    whole = Window(0, 0, *masks.masks[0]["size"][::-1])
    filled = tuple(encode_mask(Silhouette.of(masks, i).dense(whole)) for i in range(len(masks)))
    return replace(masks, masks=filled)


def _check_number(given: int) -> None:
    if given > MAX_GIVEN_IN_A_VIEW:
        raise ImageError(
            f"has over {MAX_GIVEN_IN_A_VIEW:,} proposals in one view; "
            "give fewer, or a smaller --tile-size"
        )


def usable_masks(masks: Instances, cutout: Cutout, limit: int | None) -> Instances:
    """Keep the masks that lie on imagery, and of those the `limit` best."""
    masks, _ = on_data(masks, cutout.picture)
    if limit is None or len(masks) <= limit:
        return masks
    logger.info("%s: propose.max_masks keeps %d of %d", cutout.place, limit, len(masks))
    return masks.select((-masks.scores).argsort(kind="stable")[:limit])


def on_data(masks: Instances, picture: Picture) -> tuple[Instances, NDArray[np.intp]]:
    """Drop the masks that lie mostly on nodata. Return the others, trimmed, and their indices."""
    if picture.valid is None or not masks.masks:
        kept = np.flatnonzero(masks.areas)
        return masks.select(kept), kept
    valid = encode_mask(picture.valid)
    parts = [coco_mask.merge([mask, valid], intersect=True) for mask in masks.masks]
    encoded = [Rle(size=part["size"], counts=part["counts"].decode("ascii")) for part in parts]
    trimmed = replace(Instances.from_masks(encoded, masks.scores.tolist()), labels=masks.labels)
    kept = np.flatnonzero(2 * trimmed.areas > masks.areas)
    return trimmed.select(kept), kept
