"""Training sets: choosing tiles, holding some out for validation, and writing them."""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image
from ruamel.yaml import YAML

from skytally.core.files import prepare_folder, write_jpeg
from skytally.core.picture import Window
from skytally.core.results import ImageResult
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette
from skytally.outputs.blocks import Block, Blocks
from skytally.outputs.objects import write_coco_stream

logger = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.2
_EMPTY_SHARE = 0.1
"""Empty tiles for each tile with objects. They teach a detector what to leave alone."""
_TRIES_FOR_AN_EMPTY_TILE = 50
_FEWEST_PATCHES, _WIDEST_PATCH = 10, 8
_SLIVER = 0.01
_LEAST_SHARE = 0.1
"""A smaller part of an object, at a tile's edge, teaches nothing."""


class Tile(NamedTuple):
    """A square of an image that may go into a training set."""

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
    rng = random.Random(seed)
    blocks = {name: Blocks(image, raster, side) for name, (image, raster) in images.items()}
    every = [Tile(name, own, window) for name, own in blocks.items() for window in own.windows]
    tiles = [tile for tile in every if tile.has_objects]
    occupied = set(range(len(tiles)))
    tiles += _empty_tiles(every, max(1, math.ceil(_EMPTY_SHARE * len(tiles))), rng)

    overlaps = _overlaps(tiles)
    held_out, not_for_training = set[int](), set[int]()
    for patch in rng.sample(patches := _patches(tiles, side, len(occupied)), len(patches)):
        if len(held_out & occupied) >= _VALIDATION_SHARE * len(occupied):
            break
        # Another raster's tiles of the same ground go along.
        members = patch | {j for i in patch for j, share in overlaps[i].items() if share > 0.5}
        touched = members | {j for i in members for j in overlaps[i]}
        if occupied - not_for_training - touched:
            held_out |= members
            not_for_training |= touched
    if occupied and not held_out & occupied:
        logger.warning(
            "the objects are all in one place, so none is held out for validation; "
            "run `skytally export` with a smaller --tile-size"
        )
    if dropped := not_for_training - held_out:
        logger.info("Left out %d tiles that overlap the validation tiles.", len(dropped))
    return {
        "train": [tile for index, tile in enumerate(tiles) if index not in not_for_training],
        "val": [tiles[index] for index in sorted(held_out)],
    }


def _empty_tiles(tiles: Sequence[Tile], count: int, rng: random.Random) -> list[Tile]:
    empty = [tile for tile in tiles if not tile.has_objects]
    drawn = rng.sample(empty, min(len(empty), count * _TRIES_FOR_AN_EMPTY_TILE))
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
    """Return a tile's outline in degrees. It is empty if the image has no place on the earth."""
    georeference = tile.blocks.raster.georeference
    if georeference is None or not georeference.is_on_earth:
        return shapely.Polygon()
    from skytally.imagery.georeference import unwrapped  # PROJ is slow to import

    corners = georeference.to_lonlat(shapely.get_coordinates(shapely.box(*tile.window.xyxy)))
    corners[:, 0] = unwrapped(corners[:, 0], corners[0, 0])
    return shapely.Polygon(corners)


class _Labelled(NamedTuple):
    stem: str
    size_wh: tuple[int, int]
    objects: list[tuple[int, Silhouette, bool]]
    """Each one's class, counted from 0, and its part in the tile."""


def write_training_set(
    tiles: Mapping[str, Sequence[Tile]], labels: Sequence[str], form: str, folder: Path
) -> None:
    """Write tiles, given by their split, with their labels in a COCO or YOLO format."""
    saved = {}
    for split, members in tiles.items():
        prepare_folder(images := folder / "images" / ("" if form == "coco" else split))
        blocks = ((tile.stem, tile.blocks.read(tile.window)) for tile in members)
        saved[split] = [_save_tile(stem, block, labels, images) for stem, block in blocks if block]
    if form == "coco":
        every = sorted(chain(*saved.values()), key=lambda tile: tile.stem)
        ids = {tile.stem: number for number, tile in enumerate(every, 1)}
        for name, labelled in {"annotations": every, **saved}.items():
            _write_coco(labelled, ids, labels, folder / f"{name}.json")
    else:
        _write_yolo(saved, labels, form, folder)


def _save_tile(stem: str, block: Block, labels: Sequence[str], folder: Path) -> _Labelled:
    """Save a tile's JPEG, and return its labels."""
    shown, objects = block.searched.copy(), []
    for index, label in enumerate(block.objects.labels):
        shape = Silhouette.of(block.objects, index)
        if (part := shape.cut_to(block.window)).area < _LEAST_SHARE * shape.area:
            continue
        mask, valid = part.dense(part.box), block.picture.valid
        # Another sheet's object can lie on this one's collar, where there is nothing to see.
        if valid is None or valid[part.box.slices][mask].mean() >= _LEAST_SHARE:
            objects.append((labels.index(label), part, block.marked[index]))
            shown[part.box.slices] |= mask
    # What was not searched is blacked out, or its objects would be taught as background.
    pixels = block.picture.pixels * shown[:, :, None]
    write_jpeg(Image.fromarray(pixels), folder / f"{stem}.jpg", quality=95, subsampling=0)
    return _Labelled(stem, block.picture.size_wh, objects)


def _write_coco(
    tiles: Sequence[_Labelled], ids: Mapping[str, int], labels: Sequence[str], path: Path
) -> None:
    head = {
        "info": {"description": "Model-labelled by SkyTally"},
        "images": [
            {"id": ids[stem], "file_name": f"{stem}.jpg", "width": width, "height": height}
            for stem, (width, height), _ in tiles
        ],
        "categories": [{"id": number, "name": label} for number, label in enumerate(labels, 1)],
    }
    annotations = (
        {
            "image_id": ids[stem],
            "category_id": label + 1,
            "bbox": shape.box,
            "area": shape.area,
            "segmentation": shape.as_mask(size_wh),
            "iscrowd": 0,
            **({"marked": True} if is_marked else {}),
        }
        for stem, size_wh, objects in tiles
        for label, shape, is_marked in objects
    )
    write_coco_stream(head, annotations, path)


def _write_yolo(
    tiles: Mapping[str, Sequence[_Labelled]], labels: Sequence[str], form: str, folder: Path
) -> None:
    for split, members in tiles.items():
        prepare_folder(folder / "labels" / split)
        for stem, size_wh, objects in members:
            with (folder / "labels" / split / f"{stem}.txt").open("w", encoding="ascii") as file:
                for label, shape, _ in objects:
                    shares = (_yolo_points(shape, form) / size_wh).clip(0, 1)
                    print(label, *(f"{share:.6f}" for share in shares.ravel()), file=file)
    definition = {split: f"images/{split}" for split in tiles} | {"names": dict(enumerate(labels))}
    writer = YAML()
    writer.version = (1, 1)  # which trainers read, and in which a class "no" needs quotes
    writer.dump(definition, folder / "data.yaml")


def _yolo_points(shape: Silhouette, form: str) -> Any:
    if form == "yolo":
        left, top, width, height = shape.box
        return np.array([[left + width / 2, top + height / 2], [width, height]])
    if form == "yolo-obb":
        outline = shapely.oriented_envelope(shapely.linestrings(shape.corners))
    else:
        largest = max(shape.polygon().geoms, key=lambda part: part.area)
        outline = shapely.Polygon(largest.exterior).simplify(0.5)
    return shapely.get_coordinates(outline)[:-1]
