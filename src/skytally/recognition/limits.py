"""What the user wants of one raster: objects within an area, and of certain sizes."""

from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.imagery.hulls import length
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette, hold_centres, valid_polygons
from skytally.imagery.views import View

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

NO_RESOLUTION = "has no CRS, so sizes in metres don't apply; georeference it, or give --resolution"
_FINE_SCALE = 4


class Limits:
    def __init__(self, raster: Raster, aoi: "Areas | BaseGeometry | None") -> None:
        """A bare geometry is in the raster's pixels."""
        self._raster, params = raster, raster.params
        self._sizes = (params.min_size or 0, params.max_size or np.inf)
        self._by_size = bool(params.min_size or params.max_size)
        if (self._by_size or params.object_size) and raster.resolution is None:
            raise ImageError(NO_RESOLUTION)
        self.area: BaseGeometry | None = None
        """In pixels."""
        self._longest = np.inf
        if aoi is not None:
            extent = shapely.box(*raster.extent.xyxy)
            parts = [aoi] if isinstance(aoi, BaseGeometry) else aoi.on(raster.georeference)
            self.area = valid_polygons(shapely.union_all(parts) & extent)
            shapely.prepare(self.area)
            corners = shapely.bounds(shapely.get_parts(self.area))
            self._longest = (corners[:, 2:] - corners[:, :2]).max(initial=0)

    def reach(self, view: View) -> bool:
        """Whether the view must be searched."""
        box = shapely.box(*view.window.xyxy)
        if view.scale > _FINE_SCALE and view.least > self._longest:
            return False  # it would read far around the area, for objects longer than the area
        return self.area is None or (self.area.intersects(box) and not self.area.touches(box))

    def admit(self, objects: Instances, view: View) -> NDArray[np.intp]:
        """The indices of the objects that are whole in the view, of its pass, and wanted."""
        boxes = objects.boxes_xywh * view.scale + [view.window.left, view.window.top, 0, 0]
        held = np.arange(len(objects)) if view.inner is None else np.flatnonzero(view.holds(boxes))
        if self.area is None and not self._by_size:
            return held
        shapes = (Silhouette.of(objects, i).placed(view.window, view.scale) for i in held.tolist())
        return np.compress([self._wanted(shape) for shape in shapes], held)

    def _wanted(self, shape: Silhouette) -> bool:
        if self.area is not None and not hold_centres(self.area, shape.centroid[None])[0]:
            return False
        if not self._by_size or self._raster.resolution is None:
            return True
        if self._raster.georeference is None or self._raster.georeference.resolution is None:
            metres = length(shape.hull()) * self._raster.resolution
            return self._sizes[0] <= metres <= self._sizes[1]
        from skytally.imagery.georeference import measure

        return (
            self._sizes[0] <= measure(shape, self._raster.georeference).length_m <= self._sizes[1]
        )
