"""Reading a source data set: listing its images, and copying or tiling each with its labels."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from PIL import Image

from skytally.cache import digest
from skytally.core.errors import ImageError, InputError
from skytally.core.files import replacing
from skytally.core.picture import Picture
from skytally.core.writing import sha256_of
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.folders import files_under, find_split, is_image, split_of
from skytally.datasets.label_formats import read_labels
from skytally.datasets.labelled import LabelOptions
from skytally.datasets.mask_sets import MASK_FORMATS, MaskedImage, MaskFormat, pair_masks
from skytally.datasets.names import folded
from skytally.imagery.files import count_pages, read_picture
from skytally.params.qa import FIXED, FORMATS, SourceParams
from skytally.qa.fixed import image_files
from skytally.qa.folder import IMAGES, QAFolder
from skytally.qa.records import ImageFacts, ListedImage
from skytally.qa.source.measuring import MaskLabels, ObjectLabels, Tile, tiles_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """A source data set. `labels` is a file or folder, `split` an image list or folder name."""

    root: Path
    format: str
    labels: Path | None = None
    split: str | None = None
    max_images: int | None = None


@dataclass(frozen=True)
class SourceImage:
    """An image of the source. `name` is its path from the root, or its mask's if it is missing."""

    name: str
    path: Path | None
    split: str | None
    labels: Callable[[], MaskLabels | ObjectLabels] | None = None
    lacks_mask: bool = False
    """Whether it has no mask, though others in its folder do."""
    id: str = ""


def list_images(
    origin: Origin, files: Sequence[Path], seed: int, iscrowd: str | None = None
) -> list[SourceImage]:
    """Return the origin's images among `files`, sampled to `max_images` and sorted by name."""
    if origin.format not in FORMATS:
        raise InputError(f"{origin.format!r} is not a format; use one of {', '.join(FORMATS)}")
    if origin.labels and not origin.labels.exists():
        raise InputError(f"{origin.labels}: no such file or folder; check the path")
    if origin.labels and origin.format == "none":
        raise InputError(f"{origin.labels}: the format none reads no labels; name their format")
    has_objects = origin.format not in (*MASK_FORMATS, "none")
    if origin.format == FIXED:
        images = [SourceImage(name, path, None) for name, path in image_files(origin.root).items()]
    elif has_objects:
        images = _list_with_objects(origin, files, iscrowd)
    else:
        images = _list_with_masks(origin, files)
    if not images:
        part = f" in the split {origin.split!r}" if origin.split else ""
        raise InputError(f"{origin.root}: has no images{part}; check the name")
    # Each image draws its own lot, so that a new image displaces at most one other.
    drawn = sorted(_assign_ids(images), key=lambda image: digest(seed, image.name))
    return sorted(drawn[: origin.max_images], key=lambda image: image.name)


def _list_with_objects(
    origin: Origin, files: Sequence[Path], iscrowd: str | None
) -> list[SourceImage]:
    root = origin.root
    options = LabelOptions(crowds=CrowdRule(iscrowd, "--set source.iscrowd="))
    labelled = read_labels(origin.format, root, origin.labels, origin.split, files, options)
    if not origin.split and (others := sum(map(is_image, files)) - len(labelled.images)):
        logger.info("%s: images that the labels don't name are left out (%d)", root, others)
    classes = list(dict.fromkeys(labelled.classes.values()))
    return [
        SourceImage(
            image.name,
            root / image.name,
            split_of(root / image.name, root),
            partial(ObjectLabels, classes, image),
        )
        for image in labelled.images
    ]


def _list_with_masks(origin: Origin, files: Sequence[Path]) -> list[SourceImage]:
    root, mask_format = origin.root, MASK_FORMATS.get(origin.format)
    if mask_format:
        found = pair_masks(mask_format, root, files, origin.labels)
    else:
        found = [MaskedImage(file) for file in files if is_image(file)]
    split = find_split(origin.split, root, files)
    labelled_folders = {entry.file.parent for entry in found if entry.masks}
    return [
        SourceImage(
            (
                entry.file.relative_to(root) if entry.file.is_relative_to(root) else entry.file
            ).as_posix(),
            entry.image,
            split_of(entry.file, root),
            partial(_read_masks, mask_format, entry.masks) if mask_format and entry.masks else None,
            lacks_mask=not entry.masks and entry.file.parent in labelled_folders,
        )
        for entry in found
        if split.holds(entry.file.stem, entry.file)
    ]


def _read_masks(mask_format: MaskFormat, masks: Mapping[str, Path]) -> MaskLabels:
    return MaskLabels(mask_format, mask_format.read(masks))


def _assign_ids(images: Sequence[SourceImage]) -> list[SourceImage]:
    """Give each image the first unique id of: its stem, its path, its path with the suffix."""
    paths = [Path(image.name) for image in images]
    options = [
        (path.stem, "_".join((*path.parent.parts, path.stem)), "_".join(path.parts))
        for path in paths
    ]
    uses = Counter(name for names in options for name in set(map(folded, names)))
    return [
        replace(image, id=next((name for name in names if uses[folded(name)] == 1), names[-1]))
        for image, names in zip(images, options, strict=True)
    ]


@dataclass(frozen=True)
class Prepared:
    """What `prepare` found. Faults are recorded, not raised, so the gate can report them all."""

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
    """List the files under `root`, except the images of any set that was generated into it."""
    files = files_under(root)
    near = (QAFolder(file.parent.parent) for file in files if file.name == folder.image_list.name)
    generated = {other.images for other in near if other.root != root and other.image_list.exists()}
    files = [file for file in files if file.parent not in generated]
    out, images = folder.home.resolve(), QAFolder(folder.home).images.resolve()
    if out == root.resolve() or any(file.resolve().is_relative_to(images) for file in files):
        raise InputError(
            f"{folder.home}: the output would mix with the source, {root}; "
            "give --out a folder of its own"
        )
    return files


def prepare(source: SourceImage, params: SourceParams, staging: Path) -> Prepared:
    """Open an image, measure its labels, and copy it or cut it into tiles in `staging`."""
    if source.path is None:
        return Prepared(source)
    try:
        picture = read_picture(source.path)
    except ImageError as error:
        return Prepared(source, read_error=str(error))
    if (pages := count_pages(source.path)) > 1:
        logger.warning("%s: a set takes only the first of its %d pages", source.path, pages)
    tiles = _name_tiles(tiles_of(picture.size_wh, params.tile_size), source.id)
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
        if len(tiles) == 1 or id in occupied or not Picture(tile.crop(picture.pixels)).is_blank
    }
    return replace(
        known,
        listed=[_write_tile(source, source.path, picture, *item, staging) for item in kept.items()],
        facts=[row for row in facts if row.id in kept],
    )


def _name_tiles(tiles: list[Tile], id: str) -> dict[str, Tile]:
    if len(tiles) == 1:
        return {id: tiles[0]}
    return {f"{id}_x{tile.left}_y{tile.top}": tile for tile in tiles}


def _write_tile(
    source: SourceImage, path: Path, picture: Picture, id: str, tile: Tile, staging: Path
) -> ListedImage:
    whole = tile.size_wh == picture.size_wh
    name = f"{IMAGES}/{id}{path.suffix.lower() if whole else '.png'}"
    with replacing(staging / name) as partial:
        if whole:
            shutil.copyfile(path, partial)
        else:
            Image.fromarray(tile.crop(picture.pixels)).save(partial, "PNG", compress_level=1)
    return ListedImage(id=id, image=name, split=source.split, sha256=sha256_of(staging / name))
