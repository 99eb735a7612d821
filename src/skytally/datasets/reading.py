"""`read_labels`: a data set in any of our formats, in the folders that it is distributed in."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skytally.datasets.canonical import labels_in, relabelled
from skytally.datasets.coco import parse_coco
from skytally.datasets.drawings import Drawing, drawn_objects
from skytally.datasets.folders import ImageFinder, files_under, is_image
from skytally.datasets.formats import FORMATS, Format, label_files
from skytally.datasets.labelled import LabelledImage, LabelledSet
from skytally.datasets.splits import Split, find_split, stem_of
from skytally.errors import ImageError, InputError
from skytally.files import read_json
from skytally.imagery.reading import read_picture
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
) -> LabelledSet:
    """Each image's name is its path from `root`. Images that have no labels are left out.

    `labels` is the file or folder to read, in place of all that are found under `root`.
    `among` are the files under `root` to consider, if not all.
    """
    if format not in FORMATS:
        raise InputError(f"{format!r} is not a label format; use one of {', '.join(FORMATS)}")
    form, everything = FORMATS[format], files_under(root) if among is None else among
    images = ImageFinder(filter(is_image, everything))
    if labels and not labels.is_dir():
        files = [labels]
    else:
        files = label_files(form, files_under(labels) if labels else everything, images)
    if not files:
        raise MissingDataError(
            f"{labels or root}: no {format} labels here; name their file or folder with --labels"
        )
    if form.read:
        entries = [_Entry(file, file.stem, images.find(file.name, file)) for file in files]
    else:
        classes, entries = _coco_entries(files, images)
    chosen = _one_for_each_image(_of_split(entries, find_split(split, root, everything)), form)
    if not chosen:
        part = f" in the split {split!r}" if split else ""
        raise MissingDataError(f"{labels or root}: no image is labelled{part}; check the name")
    if form.read:
        drawings = [form.read(entry.file) for entry in chosen.values()]
        found = sorted({figure.label for one in drawings for figure in one.figures})
        classes = dict(form.classes) or _numbered(found)
        spelled = _respelling(found, classes.values())
        parsed = [
            _drawn(image, entry.file, drawing, spelled)
            for (image, entry), drawing in zip(chosen.items(), drawings, strict=True)
        ]
    else:
        parsed = [entry.parsed for entry in chosen.values() if entry.parsed]
    # Other people's results refer to a COCO file's ids, so they stay unless they clash.
    keep_ids = not form.read and len({one.id for one in parsed}) == len(parsed)
    named = (
        replace(one, id=one.id if keep_ids else str(number), name=path.relative_to(root).as_posix())
        for number, (path, one) in enumerate(zip(chosen, parsed, strict=True), 1)
    )
    return LabelledSet(classes=classes, images=tuple(named))


def _coco_entries(
    files: Sequence[Path], images: ImageFinder
) -> tuple[dict[str, str], list[_Entry]]:
    sets = [_read_coco_less_parents(file) for file in files]
    classes = sets[0].classes
    if any(one.classes != classes for one in sets):
        classes = _numbered(name for one in sets for name in one.classes.values())
    entries = []
    for file, one in zip(files, sets, strict=True):
        spelled = _respelling(one.classes.values(), classes.values())
        entries += [
            _Entry(file, image.name, images.find(image.name, file), relabelled(image, spelled))
            for image in one.images
        ]
    return classes, entries


def _read_coco_less_parents(path: Path) -> LabelledSet:
    """Roboflow lists its classes' parent as one more category, which no object has."""
    content = read_json(path)
    whole = parse_coco(content, path)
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
        if others and form.rank(best.file) == form.rank(others[0].file):
            raise InputError(
                f"{image}: has labels in both {best.file} and {others[0].file}; "
                "choose the file or folder with --labels"
            )
        chosen[image] = best
    return chosen


def _drawn(image: Path, file: Path, drawing: Drawing, spelled: dict[str, str]) -> LabelledImage:
    try:
        size_wh = drawing.size_wh or read_picture(image).size_wh
        objects = drawn_objects(drawing, size_wh, spelled)
    except ImageError as error:
        raise InputError(f"{image}: {error}") from error
    except ValueError as error:
        raise InputError(f"{file}: {error}; correct the file") from error
    return LabelledImage(id="", name=image.name, size_wh=size_wh, objects=objects)


def _numbered(labels: Iterable[str]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(by_key(labels).values(), 1)}


def _respelling(labels: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    names = by_key(classes)
    return {label: names[label_key(label)] for label in labels}
