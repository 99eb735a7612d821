"""The data sets whose labels are masks, and which mask belongs to which image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skytally.datasets.buildings import INRIA, WHU
from skytally.datasets.class_maps import MaskFormat
from skytally.datasets.folders import ImageFinder, files_under, folded, is_image
from skytally.datasets.isaid import ISAID
from skytally.datasets.loveda import LOVEDA
from skytally.datasets.reading import MissingDataError
from skytally.datasets.splits import split_of
from skytally.errors import InputError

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
