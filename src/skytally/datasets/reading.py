"""`read_labels`: a data set in any of our formats, in the folders that it is distributed in."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skytally.datasets import yolo
from skytally.datasets.canonical import labels_in, relabelled
from skytally.datasets.coco import parse_coco
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.drawings import Drawing, drawn_objects
from skytally.datasets.folders import ImageFinder, files_under, is_image
from skytally.datasets.formats import FORMATS, Format, label_files
from skytally.datasets.labelled import LabelledImage, LabelledSet, LabelOptions, merged_spellings
from skytally.datasets.splits import Split, find_split, stem_of
from skytally.errors import ImageError, InputError
from skytally.files import read_json
from skytally.imagery.sources import Source
from skytally.labels import by_key, label_key

logger = logging.getLogger(__name__)


class MissingDataError(InputError):
    """Part of a data set is not there, so that it helps to say where to get it."""


@dataclass(frozen=True)
class _Entry:
    """What `file` says about the image that it calls `name`. Only COCO's are parsed by now."""

    file: Path
    name: str
    image: Path | None
    parsed: LabelledImage | None = None


def read_labels(
    format: str,
    root: Path,
    labels: Path | None = None,
    split: str | None = None,
    among: Sequence[Path] | None = None,
    options: LabelOptions | None = None,
) -> LabelledSet:
    """Each image's name is its path from `root`. Images that have no labels are left out.

    `labels` is the file or folder to read, in place of all that are found under `root`.
    `among` are the files under `root` to consider, if not all.
    """
    if format not in FORMATS:
        raise InputError(f"{format!r} is not a label format; use one of {', '.join(FORMATS)}")
    form, everything = FORMATS[format], files_under(root) if among is None else among
    options, pictures = options or LabelOptions(), list(filter(is_image, everything))
    images, part = ImageFinder(pictures), find_split(split, root, everything)
    whole_set = labels is None or yolo.is_definition(labels)
    if labels is None or whole_set:
        files = label_files(form, everything, images)
    else:
        files = label_files(form, files_under(labels), images) if labels.is_dir() else [labels]
    if not files:
        raise MissingDataError(
            f"{labels or root}: no {format} labels here; name their file or folder with --labels"
        )
    if format == "coco":
        classes, entries = _coco_entries(files, images, options.crowds)
    else:
        entries = [_Entry(file, file.stem, images.find(file.name, file)) for file in files]
    chosen = _one_for_each_image(_of_split(entries, part), form)
    if format == "coco":
        parsed = {image: entry.parsed for image, entry in chosen.items() if entry.parsed}
    elif form.read:
        drawings = {image: form.read(entry.file) for image, entry in chosen.items()}
        classes, parsed = _drawn(drawings, chosen, form.classes, labels or root)
    else:
        lists = _name_files(labels, everything)
        names = yolo.find_class_names(
            sorted({file.parent for file in files}), lists, options.classes
        )
        drawings = {
            image: yolo.read_yolo(entry.file, names[entry.file.parent], _size_wh(image))
            for image, entry in chosen.items()
        }
        if options.backgrounds:
            in_split = (image for image in pictures if part.holds(image.stem, image))
            empty = yolo.background_images(in_split, chosen, root, whole_set)
            drawings |= dict.fromkeys(empty, Drawing(()))
            if empty:
                logger.warning(
                    "%s: %d of %d images have no label file, so they count as background",
                    *(root, len(empty), len(drawings)),
                )
        numbered = [
            {str(n): name for n, name in found.by_number.items()} for found in names.values()
        ]
        classes, parsed = _drawn(drawings, chosen, _common_classes(numbered), labels or root)
    if not parsed:
        where = f" in the split {split!r}" if split else ""
        raise MissingDataError(f"{labels or root}: no image is labelled{where}; check the name")
    # Other people's results refer to a COCO file's ids, so they stay unless they clash.
    keep_ids = format == "coco" and len({image.id for image in parsed.values()}) == len(parsed)
    named = (
        replace(one, id=one.id if keep_ids else str(number), name=path.relative_to(root).as_posix())
        for number, (path, one) in enumerate(sorted(parsed.items()), 1)
    )
    return LabelledSet(classes=classes, images=tuple(named), format=format)


def _name_files(labels: Path | None, everything: Sequence[Path]) -> Sequence[Path]:
    """Where YOLO's class names may be. A `labels/train` elsewhere has them two folders up."""
    if labels is None:
        return everything
    if yolo.is_definition(labels):
        return [labels]
    above = [file for folder in labels.absolute().parents[:2] for file in folder.glob("[!.]*.*")]
    return [*everything, *(files_under(labels) if labels.is_dir() else ()), *above]


def _common_classes(numberings: Sequence[dict[str, str]]) -> dict[str, str]:
    if all(classes == numberings[0] for classes in numberings):
        return numberings[0]
    return _numbered(name for classes in numberings for name in classes.values())


def _coco_entries(
    files: Sequence[Path], images: ImageFinder, crowds: CrowdRule
) -> tuple[dict[str, str], list[_Entry]]:
    sets = [_read_coco_less_parents(file, crowds) for file in files]
    classes = _common_classes([labelled.classes for labelled in sets])
    entries = []
    for file, one in zip(files, sets, strict=True):
        spelled = _respelling(one.classes.values(), classes.values())
        entries += [
            _Entry(file, image.name, images.find(image.name, file), relabelled(image, spelled))
            for image in one.images
        ]
    # Where a whole set lies beside its splits, its ids are the ones to keep.
    sizes = Counter(entry.file for entry in entries)
    return classes, sorted(entries, key=lambda entry: -sizes[entry.file])


def _read_coco_less_parents(path: Path, crowds: CrowdRule) -> LabelledSet:
    """Roboflow lists its classes' parent as one more category, which no object has."""
    content = read_json(path)
    whole = parse_coco(content, path, crowds=crowds)
    pairs = [(one["name"], one.get("supercategory")) for one in content["categories"]]
    parents = {label_key(str(parent)) for name, parent in pairs if parent != name}
    unwanted = parents - set(map(label_key, labels_in(whole)))
    kept = {id: name for id, name in whole.classes.items() if label_key(name) not in unwanted}
    return replace(whole, classes=kept)


def _of_split(entries: Sequence[_Entry], split: Split) -> list[_Entry]:
    held = [one for one in entries if split.holds(stem_of(one.name), one.file, one.image)]
    if held and (absent := sorted((split.stems or set()) - {stem_of(one.name) for one in held})):
        logger.warning("the split lists %d images with no labels, from %s", len(absent), absent[0])
    return held


def _one_for_each_image(entries: Sequence[_Entry], form: Format) -> dict[Path, _Entry]:
    if missing := [entry for entry in entries if entry.image is None]:
        raise MissingDataError(
            f"{missing[0].file}: its image {missing[0].name} is missing ({len(missing)} of "
            f"{len(entries)} are); add the images, or pick those that you have with --split"
        )
    rivals = defaultdict(list)
    for entry in entries:
        if entry.image:
            rivals[entry.image].append(entry)
    chosen = {}
    for image in sorted(rivals):
        best, *others = sorted(rivals[image], key=lambda one: form.rank(one.file), reverse=True)
        if others and best.file == others[0].file:
            raise InputError(f"{best.file}: has two entries for {image}; merge them")
        others = [other for other in others if not _agree(best.parsed, other.parsed)]
        if others and form.rank(best.file) == form.rank(others[0].file):
            raise InputError(
                f"{image}: has labels in both {best.file} and {others[0].file}; "
                "choose the file or folder with --labels"
            )
        chosen[image] = best
    return chosen


def _agree(first: LabelledImage | None, second: LabelledImage | None) -> bool:
    if first is None or second is None:
        return False
    return all(
        (a.labels, a.masks, a.boxes_xywh.tolist()) == (b.labels, b.masks, b.boxes_xywh.tolist())
        for a, b in ((first.objects, second.objects), (first.crowds, second.crowds))
    )


def _drawn(
    drawings: Mapping[Path, Drawing],
    entries: Mapping[Path, _Entry],
    declared: Mapping[str, str],
    place: Path,
) -> tuple[dict[str, str], dict[Path, LabelledImage]]:
    """Return the classes, which are the drawn ones unless some are `declared`, and the images."""
    found = {figure.label for drawing in drawings.values() for figure in drawing.figures}
    spelled = merged_spellings([*declared.values(), *sorted(found)], place)
    classes = {id: spelled[name] for id, name in declared.items()} or _numbered(spelled)
    images = {}
    for image, drawing in drawings.items():
        size_wh = drawing.size_wh or _size_wh(image)
        try:
            objects = drawn_objects(drawing, size_wh, spelled)
        except ValueError as error:
            raise InputError(f"{entries[image].file}: {error}; correct the file") from error
        images[image] = LabelledImage(id="", name=image.name, size_wh=size_wh, objects=objects)
    return classes, images


def _size_wh(image: Path) -> tuple[int, int]:
    try:
        return Source(image.name, image).raster.size_wh
    except ImageError as error:
        raise InputError(f"{image}: {error}") from error


def _numbered(labels: Iterable[str]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(by_key(labels).values(), 1)}


def _respelling(labels: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    names = by_key(classes)
    return {label: names[label_key(label)] for label in labels}
