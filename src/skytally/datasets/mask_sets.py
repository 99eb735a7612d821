"""The data sets whose labels are masks: WHU, INRIA, LoveDA and iSAID."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.datasets.class_maps import (
    BACKGROUND,
    NO_DATA,
    ClassMap,
    MaskFormat,
    classified,
    first_of,
    read_colours,
    read_numbers,
)
from skytally.datasets.folders import ImageFinder, files_under, folded, is_image, split_of
from skytally.datasets.label_sets import MissingDataError

logger = logging.getLogger(__name__)


def _read(masks: Mapping[str, Path]) -> ClassMap:
    (path,) = masks.values()
    values = read_numbers(path, through_palette=True)
    # Not "all but 0": beside 255, a 1 is the noise of a lossy format.
    white = 1 if values.max() == 1 else 255
    return ClassMap(classified(values, {0: BACKGROUND, white: 0}, path, "class id {}".format))


WHU = MaskFormat(classes=("building",), read=_read, usual_place="label/")
INRIA = MaskFormat(classes=("building",), read=_read, usual_place="gt/")


_CLASSES = ("building", "road", "water", "barren", "forest", "agriculture")
_MEANINGS = {0: NO_DATA, 1: BACKGROUND} | {place + 2: place for place in range(len(_CLASSES))}


def _read_loveda(masks: Mapping[str, Path]) -> ClassMap:
    (path,) = masks.values()
    return ClassMap(classified(read_numbers(path), _MEANINGS, path, "class id {}".format))


LOVEDA = MaskFormat(
    classes=_CLASSES, read=_read_loveda, usual_place="masks_png/", land_cover=_CLASSES[1:]
)


_BY_CLASS, _BY_INSTANCE = "_instance_color_RGB", "_instance_id_RGB"
_GREEN_AND_BLUE = {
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
_MEANINGS_ISAID = {0: BACKGROUND} | {
    green << 8 | blue << 16: place for place, (green, blue) in enumerate(_GREEN_AND_BLUE.values())
}


def _read_isaid(masks: Mapping[str, Path]) -> ClassMap:
    by_class, by_instance = masks.get(_BY_CLASS), masks.get(_BY_INSTANCE)
    if by_class is None:
        raise ImageError(f"{masks[_BY_INSTANCE].name} has no {_BY_CLASS} mask to give its classes")
    classes = classified(read_colours(by_class), _MEANINGS_ISAID, by_class, _colour)
    if by_instance is None:
        logger.warning(
            "%s: with no %s mask, objects that touch count as one", by_class, _BY_INSTANCE
        )
        return ClassMap(classes)
    instances = read_colours(by_instance)
    if instances.shape != classes.shape:
        raise ImageError(f"{by_instance.name} and {by_class.name} differ in size")
    if (in_one_only := (instances == 0) != (classes == BACKGROUND)).any():
        y, x = first_of(in_one_only)
        raise ImageError(
            f"only one of {by_instance.name} and {by_class.name} has an object at x={x}, y={y}"
        )
    return ClassMap(classes, instances)


def _colour(value: int) -> str:
    return f"colour {tuple(value.to_bytes(3, 'little'))}"


ISAID = MaskFormat(
    classes=tuple(_GREEN_AND_BLUE),
    read=_read_isaid,
    usual_place=f"files named *{_BY_CLASS}.png",
    endings=(_BY_CLASS, _BY_INSTANCE),
)


MASK_FORMATS = {"loveda": LOVEDA, "isaid": ISAID, "whu": WHU, "inria": INRIA}

_MASK_FOLDERS = {"masks_png", "masks", "mask", "labels", "label", "gt"}
_IMAGE_FOLDERS = {"images_png", "images", "image"}


@dataclass(frozen=True)
class MaskedImage:
    """Either may be missing: a test image has no masks, and a mask can have lost its image."""

    image: Path | None
    masks: dict[str, Path] = field(default_factory=dict)

    @property
    def file(self) -> Path:
        return self.image or min(self.masks.values())


def pair_masks(
    form: MaskFormat, root: Path, files: Sequence[Path], labels: Path | None = None
) -> list[MaskedImage]:
    """Of the `files` under `root`. `labels` has the masks to read, in place of those among them."""
    pictures = list(filter(is_image, files))
    masks = usual = [file for file in pictures if _is_mask(form, file.relative_to(root))]
    if labels:
        given = filter(is_image, files_under(labels) if labels.is_dir() else [labels])
        masks = [file for file in given if _ending(form, file) is not None]
    if not masks:
        raise MissingDataError(
            f"{labels or root}: no masks here, such as in {form.usual_place}; name their folder "
            "with --labels, or use --format none for images with no labels"
        )
    not_images = {file.resolve() for file in (*masks, *usual)}
    paired = {file: MaskedImage(file) for file in pictures if file.resolve() not in not_images}
    finder = ImageFinder(paired)
    for mask in masks:
        ending = _ending(form, mask) or ""
        image = finder.find(mask.stem[: len(mask.stem) - len(ending)] + mask.suffix, mask)
        # A namesake in another split is another place.
        if image is None or len({split_of(image, root), split_of(mask, root)} - {None}) > 1:
            paired[mask] = MaskedImage(None, {ending: mask})
        elif (other := paired[image].masks.setdefault(ending, mask)) != mask:
            raise InputError(
                f"{image}: has masks in both {other} and {mask}; "
                "remove one, or choose their folder with --labels"
            )
    return list(paired.values())


def _ending(form: MaskFormat, file: Path) -> str | None:
    return next((one for one in form.endings if folded(file.stem).endswith(folded(one))), None)


def _is_mask(form: MaskFormat, inside: Path) -> bool:
    if any(form.endings):
        return _ending(form, inside) is not None
    folders = map(folded, reversed(inside.parent.parts))
    nearest = next((one for one in folders if one in _MASK_FOLDERS | _IMAGE_FOLDERS), None)
    return nearest in _MASK_FOLDERS
