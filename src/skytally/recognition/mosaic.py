"""The objects of overlapping tiles, put together so that each is there once."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytally.core.instances import Instances, Rle
from skytally.core.spool import Spool
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.tiling import Tile

_SAME = 0.5
_MOST_IN_MEMORY = 5000


class _Added(NamedTuple):
    first: int
    scale: int
    boxes_xyxy: NDArray[np.int64]


class Mosaic:
    """Two tiles' objects are one if their IoU is over a half or, with the same label, if over half
    of one lies in the other. The likelier stays, unless it is the other seen more coarsely,
    or is a coarse view of several.
    """

    def __init__(self, size_wh: tuple[int, int], tiles: int) -> None:
        self._size_wh, self._masks = size_wh, Spool(size_wh)
        self._added, self._extents = list[_Added](), np.zeros((tiles, 4), np.int64)
        self._labels, self._scores, self._rivals = list[str](), array("d"), array("q")

    def add(self, tile: Tile, objects: Instances) -> list[int]:
        """Finer tiles come first. Says which objects it took: `survivors` counts only those."""
        near = _overlapping(self._extents[: len(self._added)], tile.window.xyxy)
        earlier = [self._added[index] for index in near]
        known, taken, boxes = dict[int, Silhouette](), [], []
        for index, label in enumerate(objects.labels):
            shape = Silhouette.of(objects, index).placed(tile.window, tile.scale)
            if (rivals := self._rivals_of(shape, label, tile.scale, earlier, known)) is None:
                continue
            for rival in rivals:
                self._rivals.extend((len(self._labels), rival))
            self._masks.append(shape.as_mask(self._size_wh))
            self._labels.append(label)
            self._scores.append(objects.scores[index])
            taken.append(index)
            boxes.append(shape.box.xyxy)
        if taken:
            self._extents[len(self._added)] = tile.window.xyxy
            self._added.append(_Added(len(self._labels) - len(taken), tile.scale, np.array(boxes)))
        return taken

    def survivors(self) -> NDArray[np.intp]:
        """The likeliest first."""
        pairs = np.reshape(self._rivals, (-1, 2)).astype(np.intp)
        pairs = np.vstack([pairs, pairs[:, ::-1]])
        pairs = pairs[pairs[:, 0].argsort()]
        bounds = pairs[:, 0].searchsorted(np.arange(len(self._labels) + 1))
        order, kept = (
            np.argsort(-np.array(self._scores), kind="stable"),
            np.zeros(len(bounds), bool),
        )
        for one in order:
            kept[one] = not kept[pairs[bounds[one] : bounds[one + 1], 1]].any()
        survivors: NDArray[np.intp] = order[kept[order]]
        return survivors

    def objects(self, indices: Sequence[int] | NDArray[np.intp]) -> Instances:
        boxes = np.vstack([np.empty((0, 4)), *(one.boxes_xyxy for one in self._added)])[indices]
        boxes[:, 2:] -= boxes[:, :2]
        # Each spool holds a file open, so a run of many small scenes must not have one for each.
        masks: Spool | list[Rle] = Spool(self._size_wh) if len(indices) > _MOST_IN_MEMORY else []
        for index in indices:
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
                if same and added.scale < scale:
                    return None
                nested = shared > _SAME * min(area, other_area)
                if same or (nested and label and label == self._labels[index]):
                    rivals.append(index)
                    if added.scale < scale:
                        if any(not known[index].shared_with(one) for one in members):
                            return None
                        members.append(known[index])
        return rivals


def _overlapping(boxes_xyxy: NDArray[np.int64], box: Sequence[int]) -> NDArray[np.intp]:
    return np.flatnonzero(
        ((boxes_xyxy[:, :2] < box[2:]) & (boxes_xyxy[:, 2:] > box[:2])).all(axis=1)
    )
