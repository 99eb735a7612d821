"""Which tiles go into a training set, and which of them are held out for validation."""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import shapely

from skytally.core.picture import Window
from skytally.core.results import ImageResult
from skytally.imagery.raster import Raster
from skytally.outputs.blocks import Blocks

_VALIDATION_SHARE = 0.2
_EMPTY_SHARE = 0.1
"""Empty tiles for each tile with objects. They teach a detector what to leave alone."""
_TRIES_FOR_AN_EMPTY_TILE = 50
_FEWEST_PATCHES, _WIDEST_PATCH = 10, 8
_SLIVER = 0.01

logger = logging.getLogger(__name__)


class Tile(NamedTuple):
    image: str
    blocks: Blocks
    window: Window

    @property
    def stem(self) -> str:
        return f"{self.image}_{self.window.left}_{self.window.top}"

    @property
    def has_objects(self) -> bool:
        return bool(self.blocks.objects_in(self.window))


def split_tiles(
    images: Mapping[str, tuple[ImageResult, Raster]], side: int, seed: int
) -> dict[str, list[Tile]]:
    """The tiles of `train` and `val`. No ground is in both, also where rasters overlap."""
    chance = random.Random(seed)
    blocks = {name: Blocks(image, raster, side) for name, (image, raster) in images.items()}
    every = [Tile(name, own, window) for name, own in blocks.items() for window in own.windows]
    tiles = [tile for tile in every if tile.has_objects]
    occupied = set(range(len(tiles)))
    tiles += _empty_tiles(every, max(1, math.ceil(_EMPTY_SHARE * len(tiles))), chance)

    overlaps = _overlaps(tiles)
    held_out, barred = set[int](), set[int]()
    for patch in chance.sample(patches := _patches(tiles, side, len(occupied)), len(patches)):
        if len(held_out & occupied) >= _VALIDATION_SHARE * len(occupied):
            break
        # Another raster's tiles of the same ground go along.
        members = patch | {j for i in patch for j, share in overlaps[i].items() if share > 0.5}
        touched = members | {j for i in members for j in overlaps[i]}
        if occupied - barred - touched:
            held_out |= members
            barred |= touched
    if not held_out & occupied:
        logger.warning(
            "the objects are all in one place, so none is held out for validation; "
            "run `skytally export` with a smaller --tile-size"
        )
    if dropped := barred - held_out:
        logger.info("Left out %d tiles that overlap the validation tiles.", len(dropped))
    return {
        "train": [tile for index, tile in enumerate(tiles) if index not in barred],
        "val": [tiles[index] for index in sorted(held_out)],
    }


def _empty_tiles(tiles: Sequence[Tile], count: int, chance: random.Random) -> list[Tile]:
    empty = [tile for tile in tiles if not tile.has_objects]
    drawn = chance.sample(empty, min(len(empty), count * _TRIES_FOR_AN_EMPTY_TILE))
    blocks = ((tile, tile.blocks.read(tile.window)) for tile in drawn)
    return list(islice((tile for tile, block in blocks if block and block.searched.any()), count))


def _patches(tiles: Sequence[Tile], side: int, occupied: int) -> list[set[int]]:
    """Squares of neighbouring tiles. Neighbours look alike, so they stay on one side."""
    width = side * min(_WIDEST_PATCH, max(1, math.isqrt(occupied // _FEWEST_PATCHES)))
    if len({tile.image for tile in tiles if tile.has_objects}) >= _FEWEST_PATCHES:
        width = side * _WIDEST_PATCH
    patches = defaultdict(set)
    for index, (image, _, window) in enumerate(tiles):
        patches[image, window.left // width, window.top // width].add(index)
    return list(patches.values())


def _overlaps(tiles: Sequence[Tile]) -> list[dict[int, float]]:
    """For each tile, the share that it covers of each tile of another raster."""
    grounds = [_ground(tile) for tile in tiles]
    overlaps: list[dict[int, float]] = [{} for _ in tiles]
    pairs = shapely.STRtree(grounds).query(grounds, "intersects").T.tolist() if tiles else []
    for first, second in pairs:
        shared = grounds[first].intersection(grounds[second]).area
        smaller = min(grounds[first].area, grounds[second].area)
        if tiles[first].image != tiles[second].image and shared > _SLIVER * smaller:
            overlaps[first][second] = shared / grounds[second].area
    return overlaps


def _ground(tile: Tile) -> shapely.Polygon:
    """In degrees. Empty if the image has no place on the earth."""
    georeference = tile.blocks.raster.georeference
    if georeference is None or not georeference.is_on_earth:
        return shapely.Polygon()
    from skytally.imagery.georeference import unwrapped  # PROJ is slow to import

    corners = georeference.to_lonlat(shapely.get_coordinates(shapely.box(*tile.window.xyxy)))
    corners[:, 0] = unwrapped(corners[:, 0], corners[0, 0])
    return shapely.Polygon(corners)
