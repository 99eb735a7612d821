"""A mask as runs down its columns, so that it takes the same room in a scene of any size."""

from dataclasses import dataclass
from math import ceil, floor
from typing import Self, cast

import numpy as np
import shapely
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from shapely.geometry.base import BaseGeometry

from skytally.core.instances import Instances, Rle
from skytally.core.picture import Window
from skytally.core.rle import run_lengths

Integers = NDArray[np.int64]

_LONGEST_RUN = 1 << 28  # pycocotools overflows not far above this
_ANY_HEIGHT = 1 << 26
_NUDGE = (1e-4, 1.3e-4)


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A mask as vertical runs, sorted by column and row. `bottoms` are past each run's end."""

    columns: Integers
    tops: Integers
    bottoms: Integers

    @classmethod
    def of(cls, objects: Instances, index: int) -> Self:
        """Return an object's mask, or its box if it has no mask or an empty one."""
        if objects.masks and (shape := cls.of_mask(objects.masks[index])).area:
            return shape
        left, top, width, height = objects.boxes_xywh[index].round().astype(int).tolist()
        return cls.of_box(Window(left, top, max(1, width), max(1, height)))

    @classmethod
    def of_box(cls, box: Window) -> Self:
        columns = np.arange(box.left, box.right)
        return cls(columns, np.full_like(columns, box.top), np.full_like(columns, box.bottom))

    @classmethod
    def of_polygon(cls, polygon: BaseGeometry) -> Self:
        """Return the pixels whose centres are in the polygon, or else the one at its centroid."""
        left, top, right, bottom = polygon.bounds
        columns = np.arange(floor(left), ceil(right))
        ends = np.broadcast_arrays(columns[:, None] + 0.5 + _NUDGE[0], [top - 1, bottom + 1])
        crossings = shapely.intersection(
            shapely.linestrings(np.dstack(ends)), valid_polygons(polygon)
        )
        runs, owners = shapely.get_parts(crossings, return_index=True)
        tops, bottoms = np.floor(np.nan_to_num(shapely.bounds(runs)[:, 1::2].T) + 0.5).astype(int)
        order = np.lexsort((tops, owners))
        if not len(order := order[(tops < bottoms)[order]]):
            return cls.of_box(Window(floor(polygon.centroid.x), floor(polygon.centroid.y), 1, 1))
        return cls(columns[owners[order]], tops[order], bottoms[order])

    @classmethod
    def of_mask(cls, mask: Rle) -> Self:
        height, edges = mask["size"][0], run_lengths(mask).cumsum()
        starts, ends = edges[: len(edges) - 1 : 2], edges[1::2]
        starts, ends = starts[starts < ends], ends[starts < ends]
        # A run can go on from the foot of one column to the head of the next.
        spans = (ends - 1) // height - starts // height + 1
        run = np.repeat(np.arange(len(starts)), spans)
        columns = starts[run] // height + np.arange(len(run)) - (spans.cumsum() - spans)[run]
        tops, bottoms = ((edge[run] - columns * height).clip(0, height) for edge in (starts, ends))
        return cls(columns, tops, bottoms)

    @classmethod
    def of_array(cls, mask: NDArray[np.bool_]) -> Self:
        steps = np.diff(mask.T.astype(np.int8), axis=1, prepend=0, append=0)
        columns, tops = np.nonzero(steps > 0)
        return cls(columns, tops, np.nonzero(steps < 0)[1])

    def placed(self, window: Window, scale: int) -> Self:
        """Move the shape from a view of this window and scale into the raster's pixels."""
        columns = (self.columns[:, None] * scale + np.arange(scale)).ravel()
        order = np.argsort(columns, kind="stable")
        order = order[columns[order] < window.width]
        tops, bottoms = (
            np.minimum(rows * scale, window.height)[order // scale] + window.top
            for rows in (self.tops, self.bottoms)
        )
        return type(self)(columns[order] + window.left, tops, bottoms)

    def shifted(self, right: int, down: int) -> Self:
        return type(self)(self.columns + right, self.tops + down, self.bottoms + down)

    def as_mask(self, size_wh: tuple[int, int]) -> Rle:
        """Encode the shape for an image of this size, which must hold all of it."""
        width, height = size_wh
        edges, times = np.unique(self._edges(height), return_counts=True)
        counts = []
        changes = edges[(times == 1) & (edges < width * height)]
        for run in np.diff(changes, prepend=0, append=width * height).tolist():
            # A long run is split, with runs of no length between its parts.
            parts, rest = divmod(run - 1, _LONGEST_RUN) if run else (0, -1)
            counts += [*[_LONGEST_RUN, 0] * parts, rest + 1]
        encoded = coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
        return Rle(size=[height, width], counts=encoded["counts"].decode("ascii"))

    @property
    def area(self) -> int:
        return int((self.bottoms - self.tops).sum())

    @property
    def box(self) -> Window:
        left, top = int(self.columns[0]), int(self.tops.min())
        return Window(left, top, int(self.columns[-1]) + 1 - left, int(self.bottoms.max()) - top)

    @property
    def centroid(self) -> NDArray[np.float64]:
        middles = np.array([self.columns + 0.5, (self.tops + self.bottoms) / 2])
        centre: NDArray[np.float64] = middles @ (self.bottoms - self.tops) / self.area
        return centre

    @property
    def corners(self) -> NDArray[np.float64]:
        """Points whose convex hull is the shape's."""
        xs = np.concatenate([self.columns, self.columns + 1] * 2)
        ys = np.concatenate([self.tops, self.tops, self.bottoms, self.bottoms])
        return np.column_stack([xs, ys]).astype(np.float64)

    def hull(self) -> shapely.Polygon:
        return cast(shapely.Polygon, shapely.convex_hull(shapely.linestrings(self.corners)))

    def touches(self, other: "Silhouette") -> bool:
        """Whether they share a pixel, or a pixel's side."""
        grown = Silhouette(
            np.concatenate([self.columns - 1, self.columns, self.columns + 1]),
            np.concatenate([self.tops, self.tops - 1, self.tops]),
            np.concatenate([self.bottoms, self.bottoms + 1, self.bottoms]),
        )
        return grown.shared_with(other) > 0

    def shared_with(self, other: "Silhouette") -> float:
        """Return the number of pixels that are in both shapes."""
        lengths = (other.bottoms - other.tops).cumsum()
        so_far = np.column_stack([np.append(0, lengths[:-1]), lengths]).ravel()
        covered = np.interp(self._edges(_ANY_HEIGHT), other._edges(_ANY_HEIGHT), so_far)
        return float((covered[1::2] - covered[::2]).sum())

    def cut_to(self, window: Window) -> Self:
        """Return the part that is in a window, in the window's own pixels."""
        tops, bottoms = (
            (rows - window.top).clip(0, window.height) for rows in (self.tops, self.bottoms)
        )
        seen = (window.left <= self.columns) & (self.columns < window.right) & (tops < bottoms)
        return type(self)(self.columns[seen] - window.left, tops[seen], bottoms[seen])

    def dense(self, window: Window, scale: int = 1) -> NDArray[np.bool_]:
        """Return a window of the mask as an array. A coarse pixel is set if any in it is."""
        part = self.cut_to(window)
        (height, width), columns = window.shape_at(scale), part.columns // scale
        changes = np.zeros((height + 1, width), np.int16)
        np.add.at(changes, (part.tops // scale, columns), 1)
        np.add.at(changes, (-(-part.bottoms // scale), columns), -1)
        return changes.cumsum(axis=0, dtype=np.int16)[:-1] > 0

    def polygon(self) -> shapely.MultiPolygon:
        """Return the outline along the pixels' edges, as valid polygons."""
        # Not by rasterio, which starts an AWS session for each call whenever keys are set.
        order = np.lexsort((self.columns, self.bottoms, self.tops))
        columns, tops, bottoms = self.columns[order], self.tops[order], self.bottoms[order]
        # Equal runs in neighbouring columns make one box.
        ends = (np.diff(columns) != 1) | (np.diff(tops) != 0) | (np.diff(bottoms) != 0)
        first, last = np.append(True, ends), np.append(ends, True)
        boxes = shapely.box(columns[first], tops[first], columns[last] + 1, bottoms[first])
        return valid_polygons(shapely.union_all(boxes).simplify(0))

    def _edges(self, height: int) -> Integers:
        return (self.columns[:, None] * height + np.column_stack([self.tops, self.bottoms])).ravel()


def hold_centres(area: BaseGeometry, points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which points are in the area. One on the border of two areas is in just one."""
    return np.asarray(shapely.contains_xy(area, points + _NUDGE))


def valid_polygons(shape: BaseGeometry) -> shapely.MultiPolygon:
    """Repair a geometry, and drop its points and lines."""
    if not shape.is_valid:
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon)])
