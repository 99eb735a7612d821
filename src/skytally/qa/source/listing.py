"""The images of an origin, each with its id, its split and the way to its labels."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.datasets.class_maps import MaskFormat
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.folders import find_split, folded, is_image, split_of
from skytally.datasets.label_sets import read_labels
from skytally.datasets.labelled import LabelOptions
from skytally.datasets.mask_sets import MASK_FORMATS, MaskedImage, pair_masks
from skytally.params.qa import FORMATS
from skytally.qa.source.measuring import MaskLabels, ObjectLabels
from skytally.qa.source.origin import Origin

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceImage:
    """`name` is its path from the root. Where the image is missing, it is the mask's."""

    name: str
    path: Path | None
    split: str | None
    labels: Callable[[], MaskLabels | ObjectLabels] | None = None
    lacks_mask: bool = False
    """It has none, though others in its folder do."""
    id: str = ""


def list_images(
    origin: Origin, files: Sequence[Path], seed: int, iscrowd: str | None = None
) -> list[SourceImage]:
    """Of the `files` under the origin's root, in order of name."""
    if origin.format not in FORMATS:
        raise InputError(f"{origin.format!r} is not a format; use one of {', '.join(FORMATS)}")
    if origin.labels and not origin.labels.exists():
        raise InputError(f"{origin.labels}: no such file or folder; check the path")
    if origin.labels and origin.format == "none":
        raise InputError(f"{origin.labels}: the format none reads no labels; name their format")
    has_objects = origin.format not in (*MASK_FORMATS, "none")
    images = _with_objects(origin, files, iscrowd) if has_objects else _with_masks(origin, files)
    if not images:
        part = f" in the split {origin.split!r}" if origin.split else ""
        raise InputError(f"{origin.root}: has no images{part}; check the name")
    # Each image draws its own lot, so that a new image displaces at most one other.
    drawn = sorted(_with_ids(images), key=lambda image: digest(seed, image.name))
    return sorted(drawn[: origin.max_images], key=lambda image: image.name)


def _with_objects(origin: Origin, files: Sequence[Path], iscrowd: str | None) -> list[SourceImage]:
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


def _with_masks(origin: Origin, files: Sequence[Path]) -> list[SourceImage]:
    root, form = origin.root, MASK_FORMATS.get(origin.format)
    if form:
        found = pair_masks(form, root, files, origin.labels)
    else:
        found = [MaskedImage(file) for file in files if is_image(file)]
    split = find_split(origin.split, root, files)
    labelled_folders = {one.file.parent for one in found if one.masks}
    return [
        SourceImage(
            (one.file.relative_to(root) if one.file.is_relative_to(root) else one.file).as_posix(),
            one.image,
            split_of(one.file, root),
            partial(_read_masks, form, one.masks) if form and one.masks else None,
            lacks_mask=not one.masks and one.file.parent in labelled_folders,
        )
        for one in found
        if split.holds(one.file.stem, one.file)
    ]


def _read_masks(form: MaskFormat, masks: Mapping[str, Path]) -> MaskLabels:
    return MaskLabels(form, form.read(masks))


def _with_ids(images: Sequence[SourceImage]) -> list[SourceImage]:
    """The stem; for namesakes, the path; and where only the suffix differs, that too."""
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
