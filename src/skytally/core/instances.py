"""Aligned boxes, masks, labels and scores: one type for proposals, predictions and truth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from typing_extensions import TypedDict  # pydantic refuses the one in Python 3.11

_MOST_NAMED = 5


class Rle(TypedDict):
    """A mask in COCO's compressed run-length encoding. `size` is [height, width]."""

    size: list[int]
    counts: str


def encode_mask(mask: NDArray[np.bool_]) -> Rle:
    encoded = coco_mask.encode(np.asfortranarray(mask).view(np.uint8))
    return Rle(size=list(mask.shape), counts=encoded["counts"].decode("ascii"))


def in_brief(counts: Mapping[str, int]) -> str:
    """The commonest labels with their counts, for a `repr`."""
    commonest = Counter(counts).most_common(_MOST_NAMED)
    named = [f"{count:,} {repr(label) if label else 'unlabelled'}" for label, count in commonest]
    if (rest := len(counts) - len(named)) > 0:
        named.append(f"and {rest:,} more {'class' if rest == 1 else 'classes'}")
    return ", ".join(named) or "no objects"


@dataclass(frozen=True, eq=False)
class Instances:
    """Objects in one image. Boxes are in pixels, and a proposal's label is empty.

    `masks` is empty where there are only boxes, as from a baseline detector.
    """

    boxes_xywh: NDArray[np.float64]
    masks: Sequence[Rle]
    labels: tuple[str, ...]
    scores: NDArray[np.float64]

    def __post_init__(self) -> None:
        count = len(self.labels)
        shapes = (self.boxes_xywh.shape, len(self.masks) or count, self.scores.shape)
        if shapes != ((count, 4), count, (count,)):
            raise ValueError(f"boxes, masks and scores {shapes} don't align with {count} labels")

    @classmethod
    def from_masks(cls, masks: Sequence[Rle], scores: Sequence[float]) -> Self:
        """Unlabelled objects, each boxed by its mask's extent."""
        boxes = np.array([coco_mask.toBbox(mask) for mask in masks], float).reshape(-1, 4)
        return cls(boxes, tuple(masks), ("",) * len(masks), np.array(scores, float))

    @classmethod
    def empty(cls) -> Self:
        return cls.from_masks([], [])

    @classmethod
    def joined(cls, parts: Sequence["Instances"]) -> Self:
        """The objects of all parts, in order. All have masks, or none do."""
        return cls(
            np.vstack([np.empty((0, 4)), *(part.boxes_xywh for part in parts)]),
            tuple(mask for part in parts for mask in part.masks),
            tuple(label for part in parts for label in part.labels),
            np.concatenate([[], *(part.scores for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<Instances: {in_brief(Counter(self.labels))}>"

    def select(self, indices: Sequence[int] | NDArray[np.intp]) -> Self:
        """The objects at these positions, in that order."""
        rows = np.asarray(indices, dtype=np.intp)
        return replace(
            self,
            boxes_xywh=self.boxes_xywh[rows],
            masks=tuple(self.masks[row] for row in rows) if self.masks else (),
            labels=tuple(self.labels[row] for row in rows),
            scores=self.scores[rows],
        )

    @property
    def areas(self) -> NDArray[np.int64]:
        """Each mask's area, in pixels."""
        # One at a time: given more than 255, pycocotools overflows.
        return np.array([coco_mask.area(mask) for mask in self.masks], np.int64)

    def mask(self, index: int) -> NDArray[np.bool_]:
        """One object's mask, decoded to the size of the image."""
        return np.asarray(coco_mask.decode(self.masks[index]), dtype=bool)
