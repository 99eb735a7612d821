"""Tiles and their objects, as a data set to train a detector on."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image
from ruamel.yaml import YAML

from skytally.core.files import prepare_folder, write_jpeg
from skytally.imagery.silhouettes import Silhouette
from skytally.outputs.blocks import Block
from skytally.outputs.objects import write_coco_stream
from skytally.outputs.splitting import Tile

_LEAST_SHARE = 0.1
"""A smaller part of an object, at a tile's edge, teaches nothing."""


class _Labelled(NamedTuple):
    stem: str
    size_wh: tuple[int, int]
    objects: list[tuple[int, Silhouette]]
    """Each one's class, counted from 0, and its part in the tile."""


def write_training_set(
    tiles: Mapping[str, Sequence[Tile]], labels: Sequence[str], form: str, folder: Path
) -> None:
    """`tiles` are by split."""
    saved = {}
    for split, members in tiles.items():
        prepare_folder(images := folder / "images" / ("" if form == "coco" else split))
        blocks = ((tile.stem, tile.blocks.read(tile.window)) for tile in members)
        saved[split] = [_saved(stem, block, labels, images) for stem, block in blocks if block]
    if form == "coco":
        every = sorted(chain(*saved.values()), key=lambda tile: tile.stem)
        ids = {tile.stem: number for number, tile in enumerate(every, 1)}
        for name, labelled in {"annotations": every, **saved}.items():
            _write_coco(labelled, ids, labels, folder / f"{name}.json")
    else:
        _write_yolo(saved, labels, form, folder)


def _saved(stem: str, block: Block, labels: Sequence[str], folder: Path) -> _Labelled:
    shown, objects = block.searched.copy(), []
    for index, label in enumerate(block.objects.labels):
        shape = Silhouette.of(block.objects, index)
        if (part := shape.cut_to(block.window)).area < _LEAST_SHARE * shape.area:
            continue
        mask, valid = part.dense(part.box), block.picture.valid
        # Another sheet's object can lie on this one's collar, where there is nothing to see.
        if valid is None or valid[part.box.slices][mask].mean() >= _LEAST_SHARE:
            objects.append((labels.index(label), part))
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
        }
        for stem, size_wh, objects in tiles
        for label, shape in objects
    )
    write_coco_stream(head, annotations, path)


def _write_yolo(
    tiles: Mapping[str, Sequence[_Labelled]], labels: Sequence[str], form: str, folder: Path
) -> None:
    for split, members in tiles.items():
        prepare_folder(folder / "labels" / split)
        for stem, size_wh, objects in members:
            with (folder / "labels" / split / f"{stem}.txt").open("w", encoding="ascii") as file:
                for label, shape in objects:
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
