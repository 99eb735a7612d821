"""Data sets whose labels are mask images: WHU, INRIA, LoveDA and iSAID."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skytally.core.errors import ImageError, InputError
from skytally.datasets.folders import ImageFinder, files_under, is_image, split_of
from skytally.datasets.label_formats import MissingDataError
from skytally.datasets.names import folded
from skytally.imagery.raster import MAX_PIXELS

logger = logging.getLogger(__name__)

BACKGROUND, NO_DATA, _UNKNOWN = -1, -2, -3


@dataclass(frozen=True, eq=False)
class ClassMap:
    """`classes` holds an index into the format's classes, `BACKGROUND` or `NO_DATA`."""

    classes: NDArray[np.int8]
    instances: NDArray[np.uint32] | None = None


@dataclass(frozen=True, kw_only=True)
class MaskFormat:
    """A data set's masks. `read` takes one image's files by ending, and raises `ImageError`."""

    classes: Sequence[str]
    read: Callable[[Mapping[str, Path]], ClassMap]
    usual_place: str
    endings: Sequence[str] = ("",)
    """What a mask's stem adds to its image's stem. If nothing, masks are known by their folder."""
    land_cover: Sequence[str] = ()
    """The classes that are areas, and are not counted as objects."""


def read_numbers(path: Path, *, through_palette: bool = False) -> NDArray[Any]:
    """Read a mask with one number a pixel, also if it was saved as grey in three bands."""
    values = _read_pixels(path, through_palette)
    if values.ndim == 2:
        return values
    if values.shape[2] >= 3:
        coloured = (values[..., 0] != values[..., 1]) | (values[..., 0] != values[..., 2])
        if coloured.any():
            colour = tuple(values[first_pixel(coloured)][:3].tolist())
            raise ImageError(f"{path.name} has the unknown colour {colour}")
    return values[..., 0]


def read_colours(path: Path) -> NDArray[np.uint32]:
    """Read a colour mask, with each pixel packed as R + 256 G + 65536 B."""
    values = _read_pixels(path, through_palette=True)
    if values.ndim == 2 or values.shape[2] < 3:
        raise ImageError(f"{path.name} is grey, where colours are expected")
    colours = values[..., 2].astype(np.uint32)
    for band in (1, 0):
        colours <<= 8
        colours |= values[..., band]
    return colours


def classify_pixels(
    values: NDArray[Any], meanings: Mapping[int, int], path: Path, describe: Callable[[Any], str]
) -> NDArray[np.int8]:
    """Map pixel values to classes. `describe` words an unknown value for the error."""
    classes = np.full(values.shape, _UNKNOWN, np.int8)
    for value, meaning in meanings.items():
        classes[values == value] = meaning
    if classes.min() == _UNKNOWN:
        y, x = first_pixel(classes == _UNKNOWN)
        raise ImageError(
            f"{path.name} has the unknown {describe(values[y, x].item())} at x={x}, y={y}"
        )
    return classes


def first_pixel(mask: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the row and column of the first true pixel."""
    return divmod(int(mask.argmax()), int(mask.shape[1]))


def _read_pixels(path: Path, through_palette: bool) -> NDArray[Any]:
    """Read with Pillow, since rasterio would swap white and black in a WhiteIsZero TIFF."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageError(
                    f"{path.name} is over the limit of {MAX_PIXELS // 10**6} megapixels"
                )
            return np.asarray(
                image.convert("RGB") if through_palette and image.mode == "P" else image
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ImageError(f"{path.name} can't be read ({error})") from error


_LOVEDA_CLASSES = ("building", "road", "water", "barren", "forest", "agriculture")
_LOVEDA_VALUES = {0: NO_DATA, 1: BACKGROUND} | {
    index + 2: index for index in range(len(_LOVEDA_CLASSES))
}
# The endings of the names of iSAID's two masks.
_BY_CLASS, _BY_INSTANCE = "_instance_color_RGB", "_instance_id_RGB"
_ISAID_GREEN_AND_BLUE = {
    "ship": (0, 63),
    "storage tank": (63, 63),
    "baseball diamond": (63, 0),
    "tennis court": (63, 127),
    "basketball court": (63, 191),
    "ground track field": (63, 255),
    "bridge": (127, 63),
    "large vehicle": (127, 127),
    "small vehicle": (0, 127),
    "helicopter": (0, 191),
    "swimming pool": (0, 255),
    "roundabout": (191, 127),
    "soccer ball field": (127, 191),
    "plane": (127, 255),
    "harbor": (100, 155),
}
_ISAID_VALUES = {0: BACKGROUND} | {
    green << 8 | blue << 16: index
    for index, (green, blue) in enumerate(_ISAID_GREEN_AND_BLUE.values())
}
_MASK_FOLDERS = {"masks_png", "masks", "mask", "labels", "label", "gt"}
_IMAGE_FOLDERS = {"images_png", "images", "image"}


def _read_building_mask(masks: Mapping[str, Path]) -> ClassMap:
    (path,) = masks.values()
    values = read_numbers(path, through_palette=True)
    # Not "all but 0": beside 255, a 1 is the noise of a lossy format.
    white = 1 if values.max() == 1 else 255
    return ClassMap(classify_pixels(values, {0: BACKGROUND, white: 0}, path, "class id {}".format))


def _read_loveda_mask(masks: Mapping[str, Path]) -> ClassMap:
    (path,) = masks.values()
    return ClassMap(classify_pixels(read_numbers(path), _LOVEDA_VALUES, path, "class id {}".format))


def _read_isaid_masks(masks: Mapping[str, Path]) -> ClassMap:
    by_class, by_instance = masks.get(_BY_CLASS), masks.get(_BY_INSTANCE)
    if by_class is None:
        raise ImageError(f"{masks[_BY_INSTANCE].name} has no {_BY_CLASS} mask to give its classes")
    classes = classify_pixels(read_colours(by_class), _ISAID_VALUES, by_class, _describe_colour)
    if by_instance is None:
        logger.warning(
            "%s: with no %s mask, objects that touch count as one", by_class, _BY_INSTANCE
        )
        return ClassMap(classes)
    instances = read_colours(by_instance)
    if instances.shape != classes.shape:
        raise ImageError(f"{by_instance.name} and {by_class.name} differ in size")
    if (in_one_only := (instances == 0) != (classes == BACKGROUND)).any():
        y, x = first_pixel(in_one_only)
        raise ImageError(
            f"only one of {by_instance.name} and {by_class.name} has an object at x={x}, y={y}"
        )
    return ClassMap(classes, instances)


def _describe_colour(value: int) -> str:
    return f"colour {tuple(value.to_bytes(3, 'little'))}"


MASK_FORMATS = {
    "loveda": MaskFormat(
        classes=_LOVEDA_CLASSES,
        read=_read_loveda_mask,
        usual_place="masks_png/",
        land_cover=_LOVEDA_CLASSES[1:],
    ),
    "isaid": MaskFormat(
        classes=tuple(_ISAID_GREEN_AND_BLUE),
        read=_read_isaid_masks,
        usual_place=f"files named *{_BY_CLASS}.png",
        endings=(_BY_CLASS, _BY_INSTANCE),
    ),
    "whu": MaskFormat(classes=("building",), read=_read_building_mask, usual_place="label/"),
    "inria": MaskFormat(classes=("building",), read=_read_building_mask, usual_place="gt/"),
}


@dataclass(frozen=True)
class MaskedImage:
    """An image and its masks by ending. A test image has no masks, and a stray mask no image."""

    image: Path | None
    masks: dict[str, Path] = field(default_factory=dict)

    @property
    def file(self) -> Path:
        return self.image or min(self.masks.values())


def pair_masks(
    format: MaskFormat, root: Path, files: Sequence[Path], labels: Path | None = None
) -> list[MaskedImage]:
    """Pair the images among `files` with their masks: those among `files`, or else in `labels`."""
    pictures = list(filter(is_image, files))
    masks = usual = [file for file in pictures if _is_mask(format, file.relative_to(root))]
    if labels:
        given = filter(is_image, files_under(labels) if labels.is_dir() else [labels])
        masks = [file for file in given if _ending(format, file) is not None]
    if not masks:
        raise MissingDataError(
            f"{labels or root}: no masks here, such as in {format.usual_place}; name their folder "
            "with --labels, or use --format none for images with no labels"
        )
    not_images = {file.resolve() for file in (*masks, *usual)}
    paired = {file: MaskedImage(file) for file in pictures if file.resolve() not in not_images}
    finder = ImageFinder(paired)
    for mask in masks:
        ending = _ending(format, mask) or ""
        image = finder.find(mask.stem[: len(mask.stem) - len(ending)] + mask.suffix, mask)
        # An image of the same name in another split shows another place.
        if image is None or len({split_of(image, root), split_of(mask, root)} - {None}) > 1:
            paired[mask] = MaskedImage(None, {ending: mask})
        elif (other := paired[image].masks.setdefault(ending, mask)) != mask:
            raise InputError(
                f"{image}: has masks in both {other} and {mask}; "
                "remove one, or choose their folder with --labels"
            )
    return list(paired.values())


def _ending(format: MaskFormat, file: Path) -> str | None:
    return next(
        (ending for ending in format.endings if folded(file.stem).endswith(folded(ending))), None
    )


def _is_mask(format: MaskFormat, relative: Path) -> bool:
    if any(format.endings):
        return _ending(format, relative) is not None
    folders = map(folded, reversed(relative.parent.parts))
    nearest = next((name for name in folders if name in _MASK_FOLDERS | _IMAGE_FOLDERS), None)
    return nearest in _MASK_FOLDERS
