"""Which rasters are sheets of one scene: those that abut, or show the same where they overlap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from skytally.core.errors import ImageError, InputError
from skytally.core.picture import Window
from skytally.imagery.georeference import Georeference, Points, unwrapped
from skytally.imagery.mosaic import Placement, are_alike, window_around
from skytally.imagery.nodata import large_patches, looks_like_fill, patch_side
from skytally.imagery.raster import Samples
from skytally.imagery.silhouettes import valid_polygons
from skytally.imagery.sources import Source

_WIDEST_GAP = 0.75
"""In pixels, between sheets that abut. Reprojection leaves such slivers."""
_SAMPLE_SIDE, _SAMPLES_WANTED, _MOST_SAMPLES_TRIED = 512, 6, 32
_BLUR = 5
"""Pixels are compared as means of squares of this side, which compression hardly changes."""
_FAINT, _FAINT_SHARE = 10, 0.1
"""Of 255 levels. Light and season change the brightness of much of the ground by more."""
_STRONG, _STRONG_PIXELS = 48, 16
"""An object that came or went changes the colour of a few pixels by more."""
_LUMA = (0.299, 0.587, 0.114)


class _Contact(NamedTuple):
    """Two rasters that touch, by their indices. Geometry is in the coarser one's pixels."""

    coarser: int
    finer: int
    placement: Placement
    overlap: BaseGeometry


class ConflictError(InputError):
    """Two rasters overlap and differ there. `names` are theirs."""

    names: tuple[str, str]


def group_sheets(sources: Sequence[Source], must_agree: bool) -> list[list[Source]]:
    """Group georeferenced rasters into scenes. If they `must_agree`, two dates are an error."""
    sources = sorted(sources, key=lambda source: source.name)
    groups = DisjointSet(range(len(sources)))
    agreeing: defaultdict[int, set[int]] = defaultdict(set)
    for contact in sorted(_contacts(sources), key=lambda contact: -contact.overlap.area):
        first, second = contact.coarser, contact.finer
        groups.merge(first, second)
        if not must_agree or contact.overlap.buffer(-_BLUR / 2).is_empty:
            continue
        grid = _grid(sources[first])
        # Two sheets that agree with a third one, which covers their overlap, need no reading.
        thirds = (Placement(sources[i].raster, grid) for i in agreeing[first] & agreeing[second])
        is_known = any((contact.overlap - third.outline).area < 1 for third in thirds)
        if not is_known and _differ(Placement(sources[first].raster, grid), contact):
            conflict = ConflictError(
                f"{sources[first].name} and {sources[second].name} overlap but differ there, so "
                "they may be of two dates; add --sheets merge to count that ground once, or "
                "--sheets separate to count each image by itself"
            )
            conflict.names = sources[first].name, sources[second].name
            raise conflict
        agreeing[first].add(second)
        agreeing[second].add(first)
    return [[sources[index] for index in group] for group in groups.subsets()]


def _grid(source: Source) -> Georeference:
    assert source.raster.georeference is not None
    return source.raster.georeference


def _contacts(sources: Sequence[Source]) -> Iterator[_Contact]:
    for first, second in sorted(_nearby_pairs([_grid(source) for source in sources])):
        placement = Placement(sources[second].raster, _grid(sources[first]))
        if placement.pixel_size > 1.01:
            first, second = second, first
            placement = Placement(sources[second].raster, _grid(sources[first]))
        extent = shapely.box(*sources[first].raster.extent.xyxy)
        outline = valid_polygons(placement.outline)
        if extent.distance(outline) <= _WIDEST_GAP:
            yield _Contact(first, second, placement, valid_polygons(extent & outline))


def _nearby_pairs(grids: Sequence[Georeference]) -> set[tuple[int, int]]:
    """Return the pairs of indices of rasters whose bounds, with a small margin, meet."""
    by_crs: defaultdict[str | None, dict[int, BaseGeometry]] = defaultdict(dict)
    for index, grid in enumerate(grids):
        by_crs[grid.profile["crs"]][index] = _bounds(grid.to_crs(_edge(grid)))
    layers = [(boxes, 0) for boxes in by_crs.values()]
    if len(by_crs) > 1 or grids[0].is_in_degrees:
        in_degrees = {}
        for index, grid in enumerate(grids):
            if grid.is_on_earth and np.isfinite(points := grid.to_lonlat(_edge(grid))).all():
                points[:, 0] = unwrapped(points[:, 0], points[0, 0])
                in_degrees[index] = _bounds(points)
        layers += [(in_degrees, turn) for turn in (0, 360) if in_degrees]
    pairs = set()
    for boxes, turn in layers:
        tree = shapely.STRtree([*boxes.values()])
        found = np.array([*boxes])[tree.query([translate(box, turn) for box in boxes.values()])]
        pairs |= {(min(pair), max(pair)) for pair in found.T.tolist() if pair[0] != pair[1]}
    return pairs


def _edge(grid: Georeference) -> Points:
    width, height = grid.size_wh
    box = shapely.box(-1, -1, width + 1, height + 1)
    return shapely.get_coordinates(box.segmentize(box.length / 16))


def _bounds(points: Points) -> BaseGeometry:
    return shapely.envelope(shapely.MultiPoint(points))


def _differ(coarser: Placement, contact: _Contact) -> bool:
    """Whether two rasters show different things in a sample of their overlap."""
    sheets, compared = (coarser, contact.placement), 0
    alike = are_alike(coarser.raster, contact.placement.raster)
    same_scale = alike or all(sheet.raster.is_8_bit for sheet in sheets)
    side = patch_side(coarser.raster.resolution)
    for window in _sample_windows(contact.overlap):
        with suppress(ImageError):  # the search will report the damage
            pair = [sheet.read(window, 1, True, stretched=not alike) for sheet in sheets]
            shared = _shared_imagery(pair, coarser.raster.nodata if alike else None, side)
            if _values_differ(pair, shared, same_scale):
                if coarser.raster.is_8_bit or not alike:
                    return True
                # Finding a sheet's untagged fills means surveying it, so that comes last.
                for sheet in sheets:
                    shared &= sheet.read(window, 1, True, stretched=True).valid
                if _values_differ(pair, shared, same_scale):
                    return True
            if (compared := compared + bool(shared.any())) == _SAMPLES_WANTED:
                break
    return False


def _sample_windows(overlap: BaseGeometry) -> list[Window]:
    """Return windows of the overlap, in an order whose start is spread over all of it."""
    bounds = window_around(overlap)
    side = _SAMPLE_SIDE**2 // min(_SAMPLE_SIDE, bounds.width, bounds.height)
    blocks = [block for block in bounds.blocks(side) if (overlap & shapely.box(*block.xyxy)).area]
    order = np.random.default_rng(0).permutation(len(blocks))
    return [blocks[index] for index in order[:_MOST_SAMPLES_TRIED]]


def _shared_imagery(pair: Sequence[Samples], nodata: float | None, side: int) -> NDArray[np.bool_]:
    """Return where both rasters have data, and neither has a collar."""
    shared = pair[0].valid & pair[1].valid
    fills = [looks_like_fill(samples.values, nodata) for samples in pair]
    window = Window(0, 0, *shared.shape[::-1])
    for samples, own, other in zip(pair, fills, fills[::-1], strict=True):
        if nodata is not None:
            shared &= (samples.values != nodata).any(axis=2)
        if own.any():
            patches = large_patches(own, window, 1, window, side)[0]
            # Black or white that both rasters have is the ground's own colour.
            if 2 * np.count_nonzero(patches & other) < np.count_nonzero(patches):
                shared &= ~patches
    return shared


def _values_differ(pair: Sequence[Samples], shared: NDArray[np.bool_], same_scale: bool) -> bool:
    # Compression and resampling smear a collar into the imagery beside it.
    compared = ndimage.minimum_filter(shared, 2 * _BLUR + 1, mode="nearest")
    if not compared.any() or np.array_equal(pair[0].values, pair[1].values):
        return False
    first, second = (
        np.broadcast_to(np.where(shared[:, :, None], values, 0), (*shared.shape, 3)).astype("f4")
        for values, _ in pair
    )
    if not same_scale:
        gain = first[compared].std() / (second[compared].std() or 1)
        second = (second - second[compared].mean()) * gain + first[compared].mean()
    is_8_bit = pair[0].values.dtype == np.uint8
    level = 1 if is_8_bit else np.ptp([first[compared], second[compared]]) / 255
    first, second = (ndimage.uniform_filter(v, (_BLUR, _BLUR, 1)) for v in (first, second))
    brightness = _distance(first @ _LUMA, second @ _LUMA)[compared]
    colour = _distance(first, second).max(axis=2)[compared]
    return bool(
        np.mean(brightness > _FAINT * level) > _FAINT_SHARE
        or np.count_nonzero(colour > _STRONG * level) >= _STRONG_PIXELS
    )


def _distance(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return how far each value is from the other image's range within a pixel of it."""
    size = (3, 3, 1)[: first.ndim]
    distances: NDArray[Any] = np.maximum.reduce(
        [
            np.maximum(ndimage.minimum_filter(b, size) - a, a - ndimage.maximum_filter(b, size))
            for a, b in ((first, second), (second, first))
        ]
    )
    return distances
