"""The first step: from images to scenes, from scenes to views, and from a view to its pixels."""

import logging
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from skytally.core.errors import ImageError, InputError
from skytally.core.picture import Picture, Window
from skytally.core.results import ImageResult, Result
from skytally.imagery.scenes import Scene, find_scenes
from skytally.imagery.sources import Source
from skytally.imagery.views import View, plan_views, tile_size
from skytally.params import Params
from skytally.params.recognition import SceneParams
from skytally.recognition.limits import Limits

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

_CACHED_SECONDS = 0.3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cutout:
    """A view with its pixels, and all else that a step needs to know on another machine."""

    view: View
    picture: Picture
    resolution: float | None
    """Metres on the ground to a pixel of the picture."""
    place: str
    """What a message calls it."""
    side: float
    """Of a square with the area of the view, before any nodata was trimmed."""


@dataclass(frozen=True)
class Plan:
    """A scene's views and what is wanted of them, or why the scene can't be searched."""

    scene: Scene
    positions: Sequence[int]
    """Of its sheets among the run's images."""
    views: Sequence[View] = ()
    limits: Limits | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return self.scene.source.name

    @property
    def views_to_search(self) -> list[View]:
        return [view for view in self.views if self.limits and self.limits.reach(view)]

    def waiting_in(self, sheet: ImageResult) -> list[View]:
        """The views of which this sheet's result has a waiting tile."""
        tiles = [tile for tile in sheet.tiles if tile.status == "waiting"]
        if not tiles:
            return []
        views, placement = self.views, getattr(self.scene.source.raster, "placements", None)
        waiting = {(tile.window, tile.scale) for tile in tiles}
        move = placement[sheet.name].window_to_sheet if placement else lambda window: window
        return [view for view in views if (move(view.window), view.scale) in waiting]

    def read(self, view: View) -> Cutout | None:
        """Read the view. `None` if it shows nothing that it could report."""
        source = self.scene.source
        resolution = source.raster.resolution and source.raster.resolution * view.scale
        side = tile_size(source.raster) or (view.window.width * view.window.height) ** 0.5
        if view.inner is None:
            cutout = Cutout(view, source.read(), resolution, source.place, side)
            return cutout if cutout.picture.has_data else None
        picture = source.raster.read(view.window, view.scale)
        place = f"{source.name} at {view.window.left}, {view.window.top}"
        if picture.is_blank:
            return None
        return _cut_to_data(Cutout(view, picture, resolution, place, side))

    def has_data(self) -> bool:
        """Whether any view to search has imagery, if only of one colour."""
        raster = self.scene.source.raster
        return any(raster.read(view.window, view.scale).has_data for view in self.views_to_search)

    def cutouts(self) -> Iterator[Cutout]:
        """Read each view to search. One that can't be read is for the matching to report."""
        for view in self.views_to_search:
            with suppress(ImageError):
                if cutout := self.read(view):
                    yield cutout


def scene_params(params: Params) -> SceneParams:
    """Another program's objects are given for each image as a whole, which is then one view."""
    if params.baseline.method in ("segmentation", "results"):
        return params.scene.model_copy(update={"tile_size": sys.maxsize, "sheets": "separate"})
    return params.scene


def plan_scenes(sources: Sequence[Source], aoi: "Areas | None" = None) -> list[Plan]:
    check_placing(sources, aoi)
    positions = {source.name: position for position, source in enumerate(sources)}
    return [
        _plan(scene, [positions[sheet.name] for sheet in scene.sheets], aoi)
        for scene in find_scenes(sources)
    ]


def plans_of(result: Result, sources: Sequence[Source]) -> list[Plan]:
    """The plans by which a result was made, each with its area of interest."""
    plans = plan_scenes(sources)
    for index, plan in enumerate(plans):
        images = [result.images[position] for position in plan.positions]
        areas = [
            shapely.transform(
                shapely.from_wkt(image.area_wkt), partial(plan.scene.points_to_grid, image.name)
            )
            for image in images
            if image.area_wkt
        ]
        if areas and plan.limits:
            limits = Limits(plan.scene.source.raster, shapely.union_all(areas))
            plans[index] = replace(plan, limits=limits)
    return plans


def announce(plans: Sequence[Plan]) -> None:
    """Log the size of the job in each large or georeferenced scene."""
    for plan in plans:
        if plan.error or not (len(plan.views) > 1 or plan.scene.source.raster.georeference):
            continue
        raster, views = plan.scene.source.raster, plan.views_to_search
        size, coarse = tile_size(raster), sum(view.scale > 1 for view in views)
        logger.info(
            "%s: %dx%d pixels%s, in %d %s%s",
            *(plan.name, *raster.size_wh),
            f" of {raster.resolution:.3g} m" if raster.resolution else "",
            *(len(views), "tile" if len(views) == 1 else "tiles"),
            f" of {size} pixels, {coarse} of them coarser" if size else "",
        )


class Pace:
    """Says once, as soon as one view has been timed, how long a long sweep will take."""

    def __init__(
        self, plans: Sequence[Plan], scale: Callable[[Cutout], str], scouted: Collection[str]
    ) -> None:
        self._scale, self._scouted = scale, scouted
        self._views = self._left = sum(len(plan.views_to_search) for plan in plans)
        self._has_spoken = False

    def note(self, cutout: Cutout, seconds: float) -> None:
        if self._left == self._views:
            tiles = "1 tile" if self._views == 1 else f"{self._views} tiles"
            logger.info("Sweeping %s %s", tiles, self._scale(cutout))
        self._left -= 1
        # A view that was scouted, or is in the cache, says nothing of the others.
        is_typical = seconds > _CACHED_SECONDS and cutout.picture.digest not in self._scouted
        if is_typical and not self._has_spoken and (minutes := seconds * self._left / 60) >= 1:
            time = f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:.1f} h"
            logger.info("The other %d will take about %s", self._left, time)
            self._has_spoken = True


def check_placing(sources: Sequence[Source], areas: "Areas | None") -> None:
    """Refuse polygons that miss all the imagery. They most likely have the wrong CRS."""
    if areas is None:
        return
    causes: list[str] = []
    for source in sources:
        try:
            extent = shapely.box(*source.raster.extent.xyxy)
            if any(
                shape.intersection(extent).area for shape in areas.on(source.raster.georeference)
            ):
                return
            causes.insert(0, f"{areas.path}: lies outside the imagery; check its CRS")
        except ImageError as error:
            causes.append(f"{source.place}: {error}")
    raise InputError(causes[0])


def _plan(scene: Scene, positions: list[int], aoi: "Areas | None") -> Plan:
    try:
        raster = scene.source.raster
        return Plan(scene, positions, plan_views(scene.source.name, raster), Limits(raster, aoi))
    except ImageError as error:
        return Plan(scene, positions, error=str(error))


def _cut_to_data(cutout: Cutout) -> Cutout | None:
    """Trim a tile's nodata, on which SAM2 would spend its points and its resolution."""
    view, picture, scale = cutout.view, cutout.picture, cutout.view.scale
    if picture.valid is None:
        return cutout
    columns, rows = (np.flatnonzero(picture.valid.any(axis=axis)) for axis in (0, 1))
    if (1 + max(np.ptp(columns), np.ptp(rows))) * scale <= view.least:
        return None
    (left, width), (top, height) = map(_span_around, (columns, rows), picture.size_wh)
    part = Window(left, top, width, height).slices
    corner = (view.window.left + left * scale, view.window.top + top * scale)
    window = Window(*corner, width * scale, height * scale).within(view.window)
    trimmed = Picture(picture.pixels[part], picture.valid[part])
    return replace(cutout, view=replace(view, window=window), picture=trimmed)


def _span_around(with_data: NDArray[np.intp], side: int) -> tuple[int, int]:
    """A start and a length. No less than half of the side, since a sliver would be distorted."""
    first, last = int(with_data[0]), int(with_data[-1])
    length = max(last + 1 - first, side // 2)
    return min(max(0, (first + last + 1 - length) // 2), side - length), length
