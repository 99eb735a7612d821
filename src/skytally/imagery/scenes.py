"""A scene is one piece of ground: a photo, a raster, or several sheets that fit together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.core.picture import Window
from skytally.core.results import ImageResult, Searched, Uncut
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette, hold_centres
from skytally.imagery.sources import Source

if TYPE_CHECKING:
    from skytally.imagery.mosaic import Mosaic, Placement


class _Object(NamedTuple):
    shape: Silhouette
    label: str
    score: float
    has_mask: bool


@dataclass(frozen=True, eq=False)
class Scene:
    source: Source
    """What is searched: the one image, or the mosaic of the sheets."""
    sheets: tuple[Source, ...]

    @property
    def outlines(self) -> dict[str, BaseGeometry]:
        """Each sheet's outline in the pixels of a scene that has several."""
        placements = cast("Mosaic", self.source.raster).placements
        return {name: sheet.outline for name, sheet in placements.items()}

    def points_to_grid(self, sheet: str, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """From a sheet's pixels to the scene's."""
        if len(self.sheets) == 1 or not len(points_xy):
            return points_xy
        placement = cast("Mosaic", self.source.raster).placements[sheet]
        moved = points_xy + placement.box[:2] if placement.is_aligned else None
        return placement.to_grid(points_xy) if moved is None else moved

    def boxes_to_grid(self, sheet: str, boxes_xywh: NDArray[np.float64]) -> NDArray[np.float64]:
        steps = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
        corners = boxes_xywh[:, None, :2] + steps * boxes_xywh[:, None, 2:]
        corners = self.points_to_grid(sheet, corners.reshape(-1, 2)).reshape(-1, 4, 2)
        return np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])

    def to_grid(self, sheet: str, shape: Silhouette) -> Silhouette:
        if len(self.sheets) == 1:
            return shape
        return cast("Mosaic", self.source.raster).placements[sheet].silhouette_to_grid(shape)

    def to_sheet(self, shape: Silhouette) -> tuple[str, Silhouette]:
        """The sheet that reports a shape of the scene, and the shape in its pixels."""
        if len(self.sheets) == 1:
            return self.source.name, shape
        return owning_sheet(shape, cast("Mosaic", self.source.raster))

    def split(self, result: ImageResult) -> list[ImageResult]:
        """Divide the scene's result among its sheets, in their order. Each object goes to one."""
        if len(self.sheets) == 1:
            return [result]
        mosaic = cast("Mosaic", self.source.raster)
        objects, tiles, misses = defaultdict(list), defaultdict(list), defaultdict(list)
        for found in _objects(result):
            name, shape = owning_sheet(found.shape, mosaic)
            objects[name].append(found._replace(shape=shape))
        for miss in result.near_misses:
            name, shape = owning_sheet(Silhouette.of_box(miss.box), mosaic)
            box = shape.box.within(mosaic.placements[name].raster.extent)
            misses[name].append(miss._replace(box=box))
        for tile in result.tiles:
            for name in mosaic.sheets_in(tile.window):
                if window := mosaic.placements[name].window_to_sheet(tile.window):
                    tiles[name].append(tile._replace(window=window))
        # By name, so that the order of the input does not decide who gets a remainder.
        parts = [
            _sheet_result(result, name, sheet, objects[name], tiles[name], self.source.name)
            for name, sheet in mosaic.placements.items()
        ]
        by_name = {part.name: part for part in _with_shares(result, parts)}
        for name, own in misses.items():
            if by_name[name].error is None:
                by_name[name] = replace(by_name[name], near_misses=tuple(own))
        return [by_name[sheet.name] for sheet in self.sheets]

    def join(self, objects: Mapping[str, Instances]) -> Instances:
        """Move each sheet's objects, given by its name, into the scene's pixels."""
        if len(self.sheets) == 1:
            return objects[self.source.name]
        mosaic = cast("Mosaic", self.source.raster)
        moved = []
        for name, sheet in mosaic.placements.items():
            width, height = sheet.raster.size_wh
            if any(list(mask["size"]) != [height, width] for mask in objects[name].masks):
                raise ImageError(
                    f"the masks given for {name} are not of its {width}x{height} pixels; "
                    "make them from that very image"
                )
            for found in _objects(ImageResult(name=name, objects=objects[name])):
                moved.append(found._replace(shape=sheet.silhouette_to_grid(found.shape)))
        return _instances(moved, mosaic.extent)


def find_scenes(sources: Sequence[Source]) -> list[Scene]:
    """Group images into scenes, in the order of each scene's first image.

    Raises `InputError` where rasters overlap and differ, unless `scene.sheets` says what to do.
    """
    by_date = defaultdict(list)
    for source in sources:
        if source.params.sheets != "separate" and source.is_georeferenced:
            by_date[source.date].append(source)
    first_of: dict[Source, Source] = {}
    for rasters in by_date.values():
        if len(rasters) > 1:
            from skytally.imagery.sheets import group_sheets  # GDAL and PROJ are slow to import

            groups = group_sheets(rasters, must_agree=rasters[0].params.sheets != "merge")
            first_of |= {sheet: group[0] for group in groups for sheet in group}
    members: defaultdict[Source, list[Source]] = defaultdict(list)
    for source in sources:
        members[first_of.get(source, source)].append(source)
    return [Scene(_joined(sheets), tuple(sheets)) for sheets in members.values()]


def whole_shape(image: ImageResult, index: int) -> Silhouette:
    """Return an object's shape with any part of it that lies beyond its sheet."""
    if (uncut := image.uncut.get(index)) is None:
        return Silhouette.of(image.objects or Instances.empty(), index)
    box, mask = uncut
    return Silhouette.of_mask(mask).shifted(box.left, box.top) if mask else Silhouette.of_box(box)


def with_neighbours_objects(
    images: Sequence[tuple[ImageResult, Raster]],
) -> list[tuple[ImageResult, Raster]]:
    """Add to each sheet the visible parts of objects that other sheets of its scene report."""
    from skytally.imagery.mosaic import Mosaic  # GDAL and PROJ are slow to import

    scenes: defaultdict[str, dict[str, Raster]] = defaultdict(dict)
    for image, raster in images:
        if image.scene is not None and raster.georeference:
            scenes[image.scene][image.name] = raster
    results = {image.name: image for image, _ in images}
    added = defaultdict(list)
    for sheets in scenes.values():
        mosaic = Mosaic(sheets, next(iter(sheets.values())).params)
        for owner, placement in mosaic.placements.items():
            for found in _objects(results[owner]):
                shape = placement.silhouette_to_grid(found.shape)
                for name in set(mosaic.sheets_in(shape.box)) - {owner}:
                    moved = mosaic.placements[name].silhouette_to_sheet(shape)
                    added[name].append(found._replace(shape=moved))
    for name, others in added.items():
        extent = scenes[cast(str, results[name].scene)][name].extent
        objects = _instances([*_objects(results[name]), *others], extent)
        results[name] = replace(results[name], objects=objects, uncut={})
    return [(results[image.name], raster) for image, raster in images]


def _joined(sheets: Sequence[Source]) -> Source:
    if len(sheets) == 1:
        return sheets[0]
    first, *others = ordered = sorted(sheets, key=lambda sheet: sheet.name)
    # Short, since the name also names files.
    is_short = len(others) == 1 and len(first.name + others[0].name) < 100
    rest = others[0].name if is_short else f"{len(others)} more sheets"
    return Source(f"{first.name} and {rest}", tuple(ordered), first.params)


def _objects(image: ImageResult) -> list[_Object]:
    objects = image.objects or Instances.empty()
    return [
        _Object(whole_shape(image, index), label, float(score), bool(objects.masks))
        for index, (label, score) in enumerate(zip(objects.labels, objects.scores, strict=True))
    ]


def _instances(objects: Iterable[_Object], extent: Window) -> Instances:
    """Cut the objects to an image, and leave out those that have no part in it."""
    cut = (found._replace(shape=found.shape.cut_to(extent)) for found in objects)
    kept = [found for found in cut if found.shape.area]
    has_masks = all(found.has_mask for found in kept)
    return Instances(
        np.array([found.shape.box for found in kept], float).reshape(-1, 4),
        tuple(found.shape.as_mask(extent[2:]) for found in kept) if has_masks else (),
        tuple(found.label for found in kept),
        np.array([found.score for found in kept], float),
    )


def owning_sheet(shape: Silhouette, mosaic: "Mosaic") -> tuple[str, Silhouette]:
    """Choose the sheet that reports an object, and return the object in that sheet's pixels."""
    centre, box = shape.centroid[None], shape.box
    near = mosaic.sheets_in(box) or list(mosaic.placements)
    moved = {name: mosaic.placements[name].silhouette_to_sheet(shape) for name in near}
    ranks = {}
    for name, own in moved.items():
        sheet = mosaic.placements[name]
        share = own.cut_to(sheet.raster.extent).area / own.area
        ranks[name] = (share > 0, bool(hold_centres(sheet.outline, centre)[0]), share)
    best = max(rank[:2] for rank in ranks.values())
    rivals = [name for name in near if ranks[name][:2] == best]
    name = rivals[0]
    if len(rivals) > 1:
        # A sheet's bounds can hold an object that only its collar covers.
        seen = {name: mosaic.imagery_share(name, box) for name in rivals}
        rivals = [name for name in rivals if seen[name] >= 0.95 * max(seen.values())]
        name = max(rivals, key=lambda name: ranks[name])
    if ranks[name][0]:
        return name, moved[name]
    # A box from a detector can lie in a gap. It still counts, at the nearest edge of a sheet.
    name = min(near, key=lambda n: mosaic.placements[n].outline.distance(shapely.Point(centre[0])))
    last = np.subtract(mosaic.placements[name].raster.size_wh, 1)
    x, y = moved[name].centroid.clip(0, last).astype(int).tolist()
    return name, Silhouette.of_box(Window(x, y, 1, 1))


def _sheet_result(
    result: ImageResult,
    name: str,
    sheet: "Placement",
    objects: Sequence[_Object],
    tiles: Sequence[Searched],
    scene: str,
) -> ImageResult:
    """Return a sheet's result, but for its counter's figures. Objects and tiles are its own."""
    extent, error = sheet.raster.extent, result.error
    area = None
    if result.area_wkt is not None:
        area = sheet.shape_to_sheet(shapely.from_wkt(result.area_wkt))
        tiles = [
            tile
            if (area & shapely.box(*tile.window.xyxy)).area
            else Searched(tile.window, tile.scale, "outside")
            for tile in tiles
        ]
        error = None if area.is_empty else error
    failed = [tile for tile in tiles if tile.status == "failed"]
    if failed and not objects and not any(tile.status == "done" for tile in tiles):
        error = error or f"every tile with data failed. The first: {failed[0].error}"
    uncut = {
        index: Uncut(box, shape.cut_to(box).as_mask(box[2:]) if has_mask else None)
        for index, (shape, _, _, has_mask) in enumerate(objects)
        if (box := shape.box).within(extent) != box
    }
    return ImageResult(
        name=name,
        size_wh=sheet.raster.size_wh,
        objects=None if error else _instances(objects, extent),
        error=error,
        classes=result.classes,
        tiles=tuple(tiles),
        area_wkt=None if area is None else area.wkt,
        scene=scene,
        uncut=uncut,
    )


def _with_shares(result: ImageResult, parts: Sequence[ImageResult]) -> list[ImageResult]:
    """Divide the scene's expected counts and tokens among the sheets that were searched.

    A sheet expects the objects that it has, and the first one also those that none has.
    """
    searched = [part for part in parts if part.error is None and not part.is_outside] or parts
    unmet = Counter(result.expected)
    expected: list[Counts] = []
    for part in searched:
        found = Counter(part.objects.labels if part.objects else ())
        expected.append({label: min(left, found[label]) for label, left in unmet.items()})
        unmet.subtract(expected[-1])
    expected[0] = {label: count + unmet[label] for label, count in expected[0].items()}

    def share(total: int | None, index: int) -> int | None:
        return total and total // len(searched) + (index < total % len(searched))

    shared = {
        part.name: replace(
            part,
            expected=None if result.expected is None else expected[index],
            input_tokens=share(result.input_tokens, index),
            output_tokens=share(result.output_tokens, index),
        )
        for index, part in enumerate(searched)
    }
    return [shared.get(part.name, part) for part in parts]
