"""The last step: the objects of a scene's views, put together so that each is there once."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import ImageError
from skytally.core.instances import Instances, Rle
from skytally.core.results import Searched, TileStatus
from skytally.core.spool import Spool
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.views import View

_SAME = 0.5
_MOST_IN_MEMORY = 5000


class Matched(NamedTuple):
    """What the matching makes of one view, or of a whole scene."""

    objects: Instances
    ratings: NDArray[np.float64] | None = None
    """A row for each object, which is a mere candidate while the scene's counts are yet to hold."""


class SceneMerger:
    """Collects what came of each of a scene's views."""

    def __init__(self, size_wh: tuple[int, int], views: int) -> None:
        self.tiles: list[Searched] = []
        self._overlaps = Deduplicator(size_wh, views) if views > 1 else None
        self._only, self._ratings = Matched(Instances.empty()), list[NDArray[np.float64]]()

    def add(self, view: View, trimmed: View, matched: Matched) -> None:
        """`trimmed` is the part of the view that the objects' pixels refer to."""
        self.skip(view, "done")
        if self._overlaps is None:
            self._only = matched
            return
        competing = self._overlaps.add(trimmed, matched.objects)
        if matched.ratings is not None:
            self._ratings.append(matched.ratings[competing])

    def skip(self, view: View, status: TileStatus, error: str | None = None) -> None:
        self.tiles.append(Searched(view.window, view.scale, status, error))

    def merged(self, needs_every_view: bool = False) -> Matched:
        """Raise `ImageError` if too many views failed for the scene to have a result."""
        errors = [str(tile.error) for tile in self.tiles if tile.status == "failed"]
        if self._overlaps is None:
            if errors:
                raise ImageError(errors[0])
            return self._only
        if errors and not any(tile.status == "done" for tile in self.tiles):
            raise ImageError(f"every tile with data failed. The first: {errors[0]}")
        if errors and needs_every_view:
            raise ImageError(
                f"its counts can't hold, since {len(errors)} tiles failed. The first: {errors[0]}"
            )
        kept = self._overlaps.survivors()
        ratings = np.concatenate(self._ratings)[kept] if self._ratings else None
        return Matched(self._overlaps.objects(kept), ratings)


class _Added(NamedTuple):
    first: int
    scale: int
    boxes_xyxy: NDArray[np.int64]


class Deduplicator:
    """Non-maximum suppression across overlapping views, in the scene's pixels.

    Two views' objects are one if their IoU is over a half or, with the same label, if over half
    of one lies in the other. The likelier stays, unless it is the other seen more coarsely,
    or is a coarse view of several.
    """

    def __init__(self, size_wh: tuple[int, int], tiles: int) -> None:
        self._size_wh, self._masks = size_wh, Spool(size_wh)
        self._added, self._extents = list[_Added](), np.zeros((tiles, 4), np.int64)
        self._has_masks = True
        self._labels, self._scores, self._rivals = list[str](), array("d"), array("q")

    def add(self, view: View, objects: Instances) -> list[int]:
        """Add a view's objects, finer views first. Return the indices of those that compete."""
        near = _overlapping(self._extents[: len(self._added)], view.window.xyxy)
        earlier = [self._added[index] for index in near]
        known, taken, boxes = dict[int, Silhouette](), [], []
        for index, label in enumerate(objects.labels):
            shape = Silhouette.of(objects, index).placed(view.window, view.scale)
            if (rivals := self._rivals_of(shape, label, view.scale, earlier, known)) is None:
                continue
            for rival in rivals:
                self._rivals.extend((len(self._labels), rival))
            self._masks.append(shape.as_mask(self._size_wh))
            self._labels.append(label)
            self._scores.append(objects.scores[index])
            taken.append(index)
            boxes.append(shape.box.xyxy)
        if taken:
            self._has_masks = bool(objects.masks)  # a detector gives only boxes
            self._extents[len(self._added)] = view.window.xyxy
            self._added.append(_Added(len(self._labels) - len(taken), view.scale, np.array(boxes)))
        return taken

    def survivors(self) -> NDArray[np.intp]:
        """The indices, among all that compete, of the objects that stay. Likeliest first."""
        pairs = np.reshape(self._rivals, (-1, 2)).astype(np.intp)
        pairs = np.vstack([pairs, pairs[:, ::-1]])
        pairs = pairs[pairs[:, 0].argsort()]
        bounds = pairs[:, 0].searchsorted(np.arange(len(self._labels) + 1))
        order, kept = (
            np.argsort(-np.array(self._scores), kind="stable"),
            np.zeros(len(bounds), bool),
        )
        for index in order:
            kept[index] = not kept[pairs[bounds[index] : bounds[index + 1], 1]].any()
        survivors: NDArray[np.intp] = order[kept[order]]
        return survivors

    def objects(self, indices: Sequence[int] | NDArray[np.intp]) -> Instances:
        boxes = np.vstack([np.empty((0, 4)), *(added.boxes_xyxy for added in self._added)])[indices]
        boxes[:, 2:] -= boxes[:, :2]
        # Each spool holds a file open, so a run of many small scenes must not have one for each.
        masks: Spool | list[Rle] = Spool(self._size_wh) if len(indices) > _MOST_IN_MEMORY else []
        for index in indices if self._has_masks else ():
            masks.append(self._masks[index])
        labels = tuple(self._labels[index] for index in indices)
        return Instances(
            boxes,
            masks if isinstance(masks, Spool) else tuple(masks),
            labels,
            np.array(self._scores)[indices],
        )

    def _rivals_of(
        self,
        shape: Silhouette,
        label: str,
        scale: int,
        earlier: Sequence[_Added],
        known: dict[int, Silhouette],
    ) -> list[int] | None:
        """`None` if a finer pass has this object, or has it as a group of such objects."""
        rivals, members, box, area = [], list[Silhouette](), shape.box.xyxy, shape.area
        for added in earlier:
            for index in (added.first + _overlapping(added.boxes_xyxy, box)).tolist():
                if index not in known:
                    known[index] = Silhouette.of_mask(self._masks[index])
                shared, other_area = shape.shared_with(known[index]), known[index].area
                same = shared > _SAME * (area + other_area - shared)
                nested = shared > _SAME * min(area, other_area)
                # A thin object can be twice as wide in coarse pixels.
                blurred = nested and abs(np.subtract(box, known[index].box.xyxy)).max() <= scale
                if (same or blurred) and added.scale < scale:
                    return None
                if same or (nested and label and label == self._labels[index]):
                    rivals.append(index)
                    if added.scale < scale:
                        if any(not known[index].shared_with(member) for member in members):
                            return None
                        members.append(known[index])
        return rivals


def _overlapping(boxes_xyxy: NDArray[np.int64], box: Sequence[int]) -> NDArray[np.intp]:
    return np.flatnonzero(
        ((boxes_xyxy[:, :2] < box[2:]) & (boxes_xyxy[:, 2:] > box[:2])).all(axis=1)
    )
