"""A result's objects in their scenes' pixels, where the page shows them and plots hold them."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.results import ImageResult, Result, object_id
from skytally.imagery.scenes import Scene, whole_shape
from skytally.imagery.silhouettes import hold_centres

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas


class Located(NamedTuple):
    id: str
    scene: int
    box_xywh: tuple[float, ...]
    label: str
    score: float
    is_marked: bool
    zones: tuple[int, ...]

    @property
    def centre(self) -> tuple[float, float]:
        left, top, width, height = self.box_xywh
        return left + width / 2, top + height / 2


class Locator:
    """Remembers each object, since a result changes by only a few at a time."""

    def __init__(self, scenes: Sequence[Scene], zones: "Areas | None") -> None:
        self.scenes, self._zones = scenes, zones
        self.zone_names = zones.names if zones else []
        self.number_of = {s.name: n for n, scene in enumerate(scenes) for s in scene.sheets}
        self._known: dict[tuple[object, ...], Located] = {}
        self.zones_on = cache(self._zones_on)

    def locate(self, result: Result) -> list[Located]:
        """In the order of the result's images and objects."""
        return [found for image in result.images for found in self._in_image(image)]

    def zones_at(self, scene: int, points_xy: NDArray[np.float64]) -> list[tuple[int, ...]]:
        found: list[tuple[int, ...]] = [()] * len(points_xy)
        if zones := self.zones_on(scene):
            tree = shapely.STRtree(np.asarray(shapely.points(points_xy)))
            for zone, shape in zones.items():
                close = tree.query(shapely.box(*np.add(shape.bounds, (-1, -1, 1, 1))))
                for row in close[hold_centres(shape, points_xy[close])].tolist():
                    found[row] += (zone,)
        return found

    def _zones_on(self, scene: int) -> dict[int, BaseGeometry]:
        try:
            place = self.scenes[scene].source.raster.georeference
            return dict(self._zones.by_index_on(place)) if self._zones else {}
        except ImageError:  # it has no position, so its objects are in no zone
            return {}

    def _in_image(self, image: ImageResult) -> list[Located]:
        if not (objects := image.objects):
            return []
        boxes, scores = objects.boxes_xywh.tolist(), objects.scores.tolist()
        keys = [
            (image.name, *box, label, scores[index], index in image.marked)
            for index, (box, label) in enumerate(zip(boxes, objects.labels, strict=True))
        ]
        if new := [index for index, key in enumerate(keys) if key not in self._known]:
            scene = self.scenes[number := self.number_of[image.name]]
            whole = [image.uncut[i].box if i in image.uncut else boxes[i] for i in new]
            placed = scene.boxes_to_grid(image.name, np.array(whole, float))
            centroids = placed[:, :2]  # unused where there are no zones, and slow to find
            if self.zones_on(number):
                own = np.array([whole_shape(image, index).centroid for index in new])
                centroids = scene.points_to_grid(image.name, own)
            for index, box, zones in zip(
                new, placed.tolist(), self.zones_at(number, centroids), strict=True
            ):
                id, label = object_id(image.name, boxes[index]), objects.labels[index]
                self._known[keys[index]] = Located(
                    id, number, tuple(box), label, scores[index], index in image.marked, zones
                )
        return [self._known[key] for key in keys]
