"""Tiles and their objects, as a data set to train a detector on."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image
from ruamel.yaml import YAML

from skytally.datasets.objects import write_coco_stream
from skytally.exports.blocks import Block, blocks_of
from skytally.imagery.raster import Raster
from skytally.imagery.silhouettes import Silhouette
from skytally.results import ImageResult

_LEAST_SHARE = 0.1
"""A smaller part of an object, at a tile's edge, teaches nothing."""


class _Tile(NamedTuple):
    stem: str
    size_wh: tuple[int, int]
    objects: list[tuple[int, Silhouette]]
    """Each one's class, counted from 0, and its part in the tile."""


def write_training_set(
    images: Mapping[str, tuple[ImageResult, Raster]],
    labels: Sequence[str],
    form: str,
    side: int,
    folder: Path,
) -> None:
    (folder / "images").mkdir()
    tiles = (
        _saved(f"{stem}_{block.window.left}_{block.window.top}", block, labels, folder / "images")
        for stem, (image, raster) in images.items()
        for block in blocks_of(image, raster, side, with_empty=False)
    )
    if form == "coco":
        _write_coco(tiles, labels, folder)
    else:
        _write_yolo(tiles, labels, form, folder)


def _saved(stem: str, block: Block, labels: Sequence[str], folder: Path) -> _Tile:
    shown, objects = block.searched.copy(), []
    for index, label in enumerate(block.objects.labels):
        shape = Silhouette.of(block.objects, index)
        if (part := shape.cut_to(block.window)).area >= _LEAST_SHARE * shape.area:
            objects.append((labels.index(label), part))
            shown[part.box.slices] |= part.dense(part.box)
    # What was not searched is blacked out, or its objects would be taught as background.
    pixels = block.picture.pixels * shown[:, :, None]
    Image.fromarray(pixels).save(folder / f"{stem}.jpg", quality=95, subsampling=0)
    return _Tile(stem, block.picture.size_wh, objects)


def _write_coco(tiles: Iterator[_Tile], labels: Sequence[str], folder: Path) -> None:
    images, annotations = list[dict[str, Any]](), list[dict[str, Any]]()
    for number, (stem, (width, height), objects) in enumerate(tiles, 1):
        images.append({"id": number, "file_name": f"{stem}.jpg", "width": width, "height": height})
        annotations += [
            {
                "image_id": number,
                "category_id": label + 1,
                "bbox": shape.box,
                "area": shape.area,
                "segmentation": shape.as_mask((width, height)),
                "iscrowd": 0,
            }
            for label, shape in objects
        ]
    head = {
        "info": {"description": "Model-labelled by SkyTally"},
        "images": images,
        "categories": [{"id": number, "name": label} for number, label in enumerate(labels, 1)],
    }
    write_coco_stream(head, annotations, folder / "annotations.json")


def _write_yolo(tiles: Iterator[_Tile], labels: Sequence[str], form: str, folder: Path) -> None:
    (folder / "labels").mkdir()
    for stem, size_wh, objects in tiles:
        with (folder / "labels" / f"{stem}.txt").open("w", encoding="ascii") as file:
            for label, shape in objects:
                shares = (_yolo_points(shape, form) / size_wh).clip(0, 1)
                print(label, *(f"{share:.6f}" for share in shares.ravel()), file=file)
    definition = {"train": "images", "val": "images", "names": dict(enumerate(labels))}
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
