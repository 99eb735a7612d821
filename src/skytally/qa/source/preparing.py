"""One image of the origin: opened, measured, and copied or cut into a staging folder."""

import logging
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from skytally.core.errors import ImageError, InputError
from skytally.core.files import replacing
from skytally.core.picture import Picture
from skytally.core.writing import sha256_of
from skytally.datasets.folders import files_under
from skytally.imagery.files import count_pages, read_picture
from skytally.params.qa import SourceParams
from skytally.qa.folder import IMAGES, QAFolder
from skytally.qa.records import ListedImage
from skytally.qa.source.facts import ImageFacts
from skytally.qa.source.listing import SourceImage
from skytally.qa.source.tiles import Tile, tiles_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """Faults are recorded, not raised, so that the gate can report them all."""

    source: SourceImage
    read_error: str | None = None
    label_error: str | None = None
    size_wh: tuple[int, int] | None = None
    labelled_size_wh: tuple[int, int] | None = None
    content: str | None = None
    """A hash of the pixels. A blank image has none, as it shows no place."""
    listed: list[ListedImage] = field(default_factory=list)
    facts: list[ImageFacts] = field(default_factory=list)


def source_files(root: Path, folder: QAFolder) -> list[Path]:
    """All under `root`, less the images of any set that was generated into it."""
    files = files_under(root)
    near = (QAFolder(file.parent.parent) for file in files if file.name == folder.image_list.name)
    generated = {one.images for one in near if one.root != root and one.image_list.exists()}
    files = [file for file in files if file.parent not in generated]
    out, images = folder.home.resolve(), QAFolder(folder.home).images.resolve()
    if out == root.resolve() or any(file.resolve().is_relative_to(images) for file in files):
        raise InputError(
            f"{folder.home}: the output would mix with the source, {root}; "
            "give --out a folder of its own"
        )
    return files


def prepare(source: SourceImage, params: SourceParams, staging: Path) -> Prepared:
    if source.path is None:
        return Prepared(source)
    try:
        picture = read_picture(source.path)
    except ImageError as error:
        return Prepared(source, read_error=str(error))
    if (pages := count_pages(source.path)) > 1:
        logger.warning("%s: a set takes only the first of its %d pages", source.path, pages)
    tiles = _named(tiles_of(picture.size_wh, params.tile_size), source.id)
    content = None if picture.is_blank else picture.digest
    known = Prepared(source, size_wh=picture.size_wh, content=content)
    facts = []
    if source.labels:
        try:
            labels = source.labels()
            known = replace(known, labelled_size_wh=labels.size_wh)
            facts = list(labels.facts(tiles, params)) if labels.size_wh == known.size_wh else []
        except ImageError as error:
            return replace(known, label_error=str(error))
    # The black border of a scene gives tiles that show nothing, and are alike in every split.
    occupied = {row.id for row in facts if row.footprints or any(row.counts.values())}
    kept = {
        id: tile
        for id, tile in tiles.items()
        if len(tiles) == 1 or id in occupied or not Picture(tile.of(picture.pixels)).is_blank
    }
    return replace(
        known,
        listed=[_written(source, source.path, picture, *one, staging) for one in kept.items()],
        facts=[row for row in facts if row.id in kept],
    )


def _named(tiles: list[Tile], id: str) -> dict[str, Tile]:
    if len(tiles) == 1:
        return {id: tiles[0]}
    return {f"{id}_x{tile.left}_y{tile.top}": tile for tile in tiles}


def _written(
    source: SourceImage, path: Path, picture: Picture, id: str, tile: Tile, staging: Path
) -> ListedImage:
    whole = tile.size_wh == picture.size_wh
    name = f"{IMAGES}/{id}{path.suffix.lower() if whole else '.png'}"
    with replacing(staging / name) as partial:
        if whole:
            shutil.copyfile(path, partial)
        else:
            Image.fromarray(tile.of(picture.pixels)).save(partial, "PNG", compress_level=1)
    return ListedImage(id=id, image=name, split=source.split, sha256=sha256_of(staging / name))
