"""Telling the format of a data set, and reading its labels from the folders that it came in."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.core.files import MAX_DATA_FILE_BYTES, read_bytes, read_json
from skytally.core.labels import by_key, label_key
from skytally.datasets import box_formats as dota
from skytally.datasets import box_formats as nwpu
from skytally.datasets import box_formats as voc
from skytally.datasets import box_formats as xbd
from skytally.datasets import yolo
from skytally.datasets.coco import parse_coco
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.data_folder import labels_in, relabelled
from skytally.datasets.drawings import Drawing, drawn_objects
from skytally.datasets.folders import (
    ImageFinder,
    Split,
    files_under,
    find_split,
    folders_of,
    is_image,
    stem_of,
)
from skytally.datasets.labelled import LabelledImage, LabelledSet, LabelOptions, merged_spellings
from skytally.imagery.sources import Source

logger = logging.getLogger(__name__)

_HEAD_BYTES = 4096
_OUR_OWN_RESULT = re.compile(rb"Model-labelled by SkyTally \d")
"""An exported training set, which is meant to be read as labels, names no version."""
_VECTOR_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".gml", ".kml", ".kmz", ".gdb", ".sqlite")


@dataclass(frozen=True)
class Format:
    suffix: str
    marks: tuple[bytes, ...]
    """Patterns that tell its files from others with the suffix."""
    read: Callable[[Path], Drawing] | None = None
    """Of one image's file. COCO has one file for many, and YOLO's need the image's size."""
    usual_folders: tuple[str, ...] = ()
    """Where an image has several label files, the first of these decides."""
    classes: Mapping[str, str] = field(default_factory=dict)

    def rank(self, path: Path) -> list[bool]:
        return [folder in folders_of(path) for folder in self.usual_folders]


FORMATS = {
    "coco": Format(".json", (rb'"images"\s*:\s*\[', rb'"(annotations|categories)"\s*:\s*\[')),
    "voc": Format(
        ".xml", (rb"<annotation[\s/>]",), voc.read_voc, ("horizontal bounding boxes", "annotations")
    ),
    "dota": Format(
        ".txt",
        (rb"(^|\xbf)(imagesource:|gsd:|([-\d.]+[ \t,;]+){8}[a-z])",),
        dota.read_dota,
        ("labeltxt",),
    ),
    "nwpu": Format(
        ".txt", (rb"(^|\xbf) *\( *\d+ *[,;] *\d+ *\)",), nwpu.read_nwpu, classes=nwpu.CLASSES
    ),
    "xbd": Format(".json", (rb'"features"\s*:\s*\{', rb'"xy"\s*:'), xbd.read_xbd),
    "yolo": Format(".txt", (rb"(^|\xbf) *\d+(\.0*)?([ \t,;]+[-+.\d]+(e[-+]?\d+)?){4,}[ \t]*$",)),
}
VECTOR = "vector"
"""A layer has no images of its own, so it is read apart from these."""


def detect_format(
    files: Sequence[Path], place: Path, remedy: str = "choose with --format or --labels"
) -> str | None:
    """None if none of the files holds labels."""
    found = {
        name: example
        for name, format in FORMATS.items()
        if (example := next((file for file in files if _is_in(format, file, files)), None))
    }
    if len(found) > 1:
        listed = " and ".join(f"{name} ({file.name})" for name, file in found.items())
        raise InputError(f"{place}: has labels as {listed}; {remedy}")
    return next(iter(found), None)


def is_vector(path: Path) -> bool:
    if path.suffix.lower() == ".json" and path.is_file():
        return bool(re.search(rb'"type"\s*:\s*"Feature(Collection)?"', _head(path)))
    return path.suffix.lower() in _VECTOR_SUFFIXES


def label_files(format: Format, files: Sequence[Path], images: ImageFinder) -> list[Path]:
    """A file named after an image counts whatever is in it, as it may be empty or damaged."""
    one_per_image = format is not FORMATS["coco"]
    chosen = [
        file
        for file in files
        if (one_per_image and file.suffix.lower() == format.suffix and images.has(file.stem))
        or _is_in(format, file, files)
    ]
    # xBD shows each place twice, and after the disaster it outlines buildings that are gone.
    if any(file.stem.lower().endswith("_pre_disaster") for file in chosen):
        return [file for file in chosen if not file.stem.lower().endswith("_post_disaster")]
    return chosen


def _is_in(format: Format, file: Path, files: Sequence[Path]) -> bool:
    if file.suffix.lower() != format.suffix:
        return False
    content = read_bytes(file, MAX_DATA_FILE_BYTES) if format.suffix == ".json" else _head(file)
    # What `detect` found passes for truth only if the user names that very file.
    if len(files) > 1 and _OUR_OWN_RESULT.search(content[:_HEAD_BYTES]):
        return False
    return all(re.search(mark, content, re.IGNORECASE | re.MULTILINE) for mark in format.marks)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return (file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)).replace(b"\r", b"\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error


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
