"""Detecting a data set's label format, and reading its labels from the folders that it came in."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.core.files import MAX_DATA_FILE_BYTES, read_bytes, read_json
from skytally.core.labels import by_key, label_key
from skytally.datasets import yolo
from skytally.datasets.annotations import ImageAnnotations, to_instances
from skytally.datasets.box_formats import NWPU_CLASSES, read_dota, read_nwpu, read_voc, read_xbd
from skytally.datasets.coco import parse_coco
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.data_folder import relabelled, used_labels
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
_DETECT_RESULT = re.compile(rb"Model-labelled by SkyTally \d")
"""An exported training set, which is meant to be read as labels, names no version."""
_VECTOR_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".gml", ".kml", ".kmz", ".gdb", ".sqlite")


@dataclass(frozen=True)
class Format:
    suffix: str
    patterns: tuple[bytes, ...]
    """What a file with the suffix must contain to be in this format."""
    read: Callable[[Path], ImageAnnotations] | None = None
    """Reads one image's file. None for COCO (one file for all) and YOLO (needs the size)."""
    usual_folders: tuple[str, ...] = ()
    """Where an image has several label files, the first of these decides."""
    classes: Mapping[str, str] = field(default_factory=dict)

    def rank(self, path: Path) -> list[bool]:
        return [folder in folders_of(path) for folder in self.usual_folders]


FORMATS = {
    "coco": Format(".json", (rb'"images"\s*:\s*\[', rb'"(annotations|categories)"\s*:\s*\[')),
    "voc": Format(
        ".xml", (rb"<annotation[\s/>]",), read_voc, ("horizontal bounding boxes", "annotations")
    ),
    "dota": Format(
        ".txt",
        (rb"(^|\xbf)(imagesource:|gsd:|([-\d.]+[ \t,;]+){8}[a-z])",),
        read_dota,
        ("labeltxt",),
    ),
    "nwpu": Format(
        ".txt", (rb"(^|\xbf) *\( *\d+ *[,;] *\d+ *\)",), read_nwpu, classes=NWPU_CLASSES
    ),
    "xbd": Format(".json", (rb'"features"\s*:\s*\{', rb'"xy"\s*:'), read_xbd),
    "yolo": Format(".txt", (rb"(^|\xbf) *\d+(\.0*)?([ \t,;]+[-+.\d]+(e[-+]?\d+)?){4,}[ \t]*$",)),
}
VECTOR = "vector"
"""Not in `FORMATS`: a layer names no images, so `vector_labels` reads it."""


class MissingDataError(InputError):
    """Part of a data set is missing, so the caller may add where to get it."""


@dataclass(frozen=True)
class _Entry:
    """One image's entry in a label file, with the image if found. Only COCO's are `parsed` yet."""

    file: Path
    name: str
    image: Path | None
    parsed: LabelledImage | None = None


def detect_format(
    files: Sequence[Path], place: Path, remedy: str = "choose with --format or --labels"
) -> str | None:
    """Return the one format that the files hold labels in, or None if they hold none."""
    found = {
        name: example
        for name, format in FORMATS.items()
        if (example := next((file for file in files if _has_format(format, file, files)), None))
    }
    if len(found) > 1:
        listed = " and ".join(f"{name} ({file.name})" for name, file in found.items())
        raise InputError(f"{place}: has labels as {listed}; {remedy}")
    return next(iter(found), None)


def is_vector(path: Path) -> bool:
    if path.suffix.lower() == ".json" and path.is_file():
        return bool(re.search(rb'"type"\s*:\s*"Feature(Collection)?"', _head(path)))
    return path.suffix.lower() in _VECTOR_SUFFIXES


def read_labels(
    format: str,
    root: Path,
    labels: Path | None = None,
    split: str | None = None,
    among: Sequence[Path] | None = None,
    options: LabelOptions | None = None,
) -> LabelledSet:
    """Read a data set, naming images by their path from `root`. Unlabelled ones are left out.

    `labels` is the file or folder to read, in place of all that are found under `root`. `among` are
    the files under `root` to consider, if not all.
    """
    if format not in FORMATS:
        raise InputError(f"{format!r} is not a label format; use one of {', '.join(FORMATS)}")
    spec, all_files = FORMATS[format], files_under(root) if among is None else among
    options, image_files = options or LabelOptions(), list(filter(is_image, all_files))
    finder, subset = ImageFinder(image_files), find_split(split, root, all_files)
    whole_set = labels is None or yolo.is_data_yaml(labels)
    if labels is None or whole_set:
        files = _label_files(spec, all_files, finder)
    else:
        files = _label_files(spec, files_under(labels), finder) if labels.is_dir() else [labels]
    if not files:
        raise MissingDataError(
            f"{labels or root}: no {format} labels here; name their file or folder with --labels"
        )
    if format == "coco":
        classes, entries = _coco_entries(files, finder, options.crowds)
    else:
        entries = [_Entry(file, file.stem, finder.find(file.name, file)) for file in files]
    chosen = _entry_per_image(_entries_in_split(entries, subset), spec)
    if format == "coco":
        parsed = {image: entry.parsed for image, entry in chosen.items() if entry.parsed}
    elif spec.read:
        annotations = {image: spec.read(entry.file) for image, entry in chosen.items()}
        classes, parsed = _labelled_images(annotations, chosen, spec.classes, labels or root)
    else:
        lists = _class_list_candidates(labels, all_files)
        names = yolo.find_class_names(
            sorted({file.parent for file in files}), lists, options.classes
        )
        annotations = {
            image: yolo.read_yolo(entry.file, names[entry.file.parent], _size_wh(image))
            for image, entry in chosen.items()
        }
        if options.backgrounds:
            in_split = (image for image in image_files if subset.holds(image.stem, image))
            empty = yolo.background_images(in_split, chosen, root, whole_set)
            annotations |= dict.fromkeys(empty, ImageAnnotations(()))
            if empty:
                logger.warning(
                    "%s: %d of %d images have no label file, so they count as background",
                    *(root, len(empty), len(annotations)),
                )
        numbered = [
            {str(n): name for n, name in found.by_number.items()} for found in names.values()
        ]
        declared = _common_classes(numbered)
        classes, parsed = _labelled_images(annotations, chosen, declared, labels or root)
    if not parsed:
        where = f" in the split {split!r}" if split else ""
        raise MissingDataError(f"{labels or root}: no image is labelled{where}; check the name")
    # Other people's results refer to a COCO file's ids, so they stay unless they clash.
    keep_ids = format == "coco" and len({image.id for image in parsed.values()}) == len(parsed)
    named = (
        replace(
            image, id=image.id if keep_ids else str(number), name=path.relative_to(root).as_posix()
        )
        for number, (path, image) in enumerate(sorted(parsed.items()), 1)
    )
    return LabelledSet(classes=classes, images=tuple(named), format=format)


def _label_files(format: Format, files: Sequence[Path], images: ImageFinder) -> list[Path]:
    """Pick the label files. One named after an image counts even if it is empty or damaged."""
    is_per_image = format is not FORMATS["coco"]
    chosen = [
        file
        for file in files
        if (is_per_image and file.suffix.lower() == format.suffix and images.has(file.stem))
        or _has_format(format, file, files)
    ]
    # xBD shows each place twice, and after the disaster it outlines buildings that are gone.
    if any(file.stem.lower().endswith("_pre_disaster") for file in chosen):
        return [file for file in chosen if not file.stem.lower().endswith("_post_disaster")]
    return chosen


def _has_format(format: Format, file: Path, files: Sequence[Path]) -> bool:
    if file.suffix.lower() != format.suffix:
        return False
    content = read_bytes(file, MAX_DATA_FILE_BYTES) if format.suffix == ".json" else _head(file)
    # What `detect` found passes for truth only if the user names that very file.
    if len(files) > 1 and _DETECT_RESULT.search(content[:_HEAD_BYTES]):
        return False
    return all(re.search(pattern, content, re.I | re.M) for pattern in format.patterns)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return (file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)).replace(b"\r", b"\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error


def _class_list_candidates(labels: Path | None, all_files: Sequence[Path]) -> Sequence[Path]:
    """List the files that may name YOLO's classes, up to two folders above `labels`."""
    if labels is None:
        return all_files
    if yolo.is_data_yaml(labels):
        return [labels]
    above = [file for folder in labels.absolute().parents[:2] for file in folder.glob("[!.]*.*")]
    return [*all_files, *(files_under(labels) if labels.is_dir() else ()), *above]


def _common_classes(numberings: Sequence[dict[str, str]]) -> dict[str, str]:
    if all(classes == numberings[0] for classes in numberings):
        return numberings[0]
    return _numbered(name for classes in numberings for name in classes.values())


def _coco_entries(
    files: Sequence[Path], images: ImageFinder, crowds: CrowdRule
) -> tuple[dict[str, str], list[_Entry]]:
    sets = [_read_coco_without_parents(file, crowds) for file in files]
    classes = _common_classes([labelled.classes for labelled in sets])
    names, entries = by_key(classes.values()), []
    for file, labelled in zip(files, sets, strict=True):
        spelled = {label: names[label_key(label)] for label in labelled.classes.values()}
        entries += [
            _Entry(file, image.name, images.find(image.name, file), relabelled(image, spelled))
            for image in labelled.images
        ]
    # Where a whole set lies beside its splits, its ids are the ones to keep.
    sizes = Counter(entry.file for entry in entries)
    return classes, sorted(entries, key=lambda entry: -sizes[entry.file])


def _read_coco_without_parents(path: Path, crowds: CrowdRule) -> LabelledSet:
    """Read a COCO file, dropping the parent category that Roboflow lists and no object has."""
    content = read_json(path)
    whole = parse_coco(content, path, crowds=crowds)
    pairs = [(entry["name"], entry.get("supercategory")) for entry in content["categories"]]
    parents = {label_key(str(parent)) for name, parent in pairs if parent != name}
    unwanted = parents - set(map(label_key, used_labels(whole)))
    kept = {id: name for id, name in whole.classes.items() if label_key(name) not in unwanted}
    return replace(whole, classes=kept)


def _entries_in_split(entries: Sequence[_Entry], split: Split) -> list[_Entry]:
    held = [entry for entry in entries if split.holds(stem_of(entry.name), entry.file, entry.image)]
    if held and (
        absent := sorted((split.stems or set()) - {stem_of(entry.name) for entry in held})
    ):
        logger.warning("the split lists %d images with no labels, from %s", len(absent), absent[0])
    return held


def _entry_per_image(entries: Sequence[_Entry], format: Format) -> dict[Path, _Entry]:
    """Choose each image's entry, and refuse missing images and entries that conflict."""
    if missing := [entry for entry in entries if entry.image is None]:
        raise MissingDataError(
            f"{missing[0].file}: its image {missing[0].name} is missing ({len(missing)} of "
            f"{len(entries)} are); add the images, or pick those that you have with --split"
        )
    candidates = defaultdict(list)
    for entry in entries:
        if entry.image:
            candidates[entry.image].append(entry)
    chosen = {}
    for image in sorted(candidates):
        best, *others = sorted(
            candidates[image], key=lambda entry: format.rank(entry.file), reverse=True
        )
        if others and best.file == others[0].file:
            raise InputError(f"{best.file}: has two entries for {image}; merge them")
        others = [other for other in others if not _same_objects(best.parsed, other.parsed)]
        if others and format.rank(best.file) == format.rank(others[0].file):
            raise InputError(
                f"{image}: has labels in both {best.file} and {others[0].file}; "
                "choose the file or folder with --labels"
            )
        chosen[image] = best
    return chosen


def _same_objects(first: LabelledImage | None, second: LabelledImage | None) -> bool:
    if first is None or second is None:
        return False
    return all(
        (a.labels, a.masks, a.boxes_xywh.tolist()) == (b.labels, b.masks, b.boxes_xywh.tolist())
        for a, b in ((first.objects, second.objects), (first.crowds, second.crowds))
    )


def _labelled_images(
    annotated: Mapping[Path, ImageAnnotations],
    entries: Mapping[Path, _Entry],
    declared: Mapping[str, str],
    place: Path,
) -> tuple[dict[str, str], dict[Path, LabelledImage]]:
    """Return the classes, which are those in use unless some are `declared`, and the images."""
    found = {
        annotation.label for annotations in annotated.values() for annotation in annotations.objects
    }
    spelled = merged_spellings([*declared.values(), *sorted(found)], place)
    classes = {id: spelled[name] for id, name in declared.items()} or _numbered(spelled)
    images = {}
    for image, annotations in annotated.items():
        size_wh = annotations.size_wh or _size_wh(image)
        try:
            objects = to_instances(annotations.objects, size_wh, spelled)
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
