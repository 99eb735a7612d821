"""YOLO's text files, in fractions of the image, and the files that name their classes."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from skytally.core.errors import InputError
from skytally.core.files import read_yaml
from skytally.core.labels import is_label
from skytally.datasets.annotations import (
    DECIMALS,
    Annotation,
    ImageAnnotations,
    parse_numbers,
    read_annotation_lines,
    read_text,
)
from skytally.datasets.folders import files_under, split_of
from skytally.datasets.names import folded

_NAME_LISTS = ("classes.txt", "_darknet.labels")
_SPLIT_KEYS = ("train", "val", "test")
_BOX_NUMBERS = 4
_OVERHANG = 1
"""An oriented box's corners may lie outside the image, by at most this fraction of it."""


@dataclass(frozen=True)
class ClassNames:
    by_number: Mapping[int, str]
    has_keypoints: bool = False
    """Then the numbers after a box are a pose, which would pass for an outline."""


def is_data_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_yolo(path: Path, names: ClassNames, size_wh: tuple[int, int]) -> ImageAnnotations:
    """Read lines of a class number and a box's centre and size, or an outline's corners."""
    annotations = read_annotation_lines(
        path, partial(_parse_line, names, size_wh), "0 0.5 0.4 0.2 0.1"
    )
    return ImageAnnotations(annotations.objects, size_wh)


def find_class_names(
    folders: Iterable[Path], files: Sequence[Path], given: Sequence[str]
) -> dict[Path, ClassNames]:
    """Return each label folder's nearest list of classes among `files`, or else `given`."""
    lists = {file: names for file in files if (names := _read_names(file))}
    found = {}
    for folder in folders:
        if not lists and not given:
            raise InputError(
                f"{folder}: YOLO's labels only number their classes; put a data.yaml or a "
                "classes.txt, with one name a line, beside them"
            )
        ranked = sorted(lists, key=partial(_distance, folder))
        nearest = [
            file for file in ranked if _distance(folder, file) == _distance(folder, ranked[0])
        ]
        if others := [file for file in nearest if lists[file] != lists[nearest[0]]]:
            raise InputError(
                f"{folder}: {nearest[0]} and {others[0]} name its classes differently; remove one"
            )
        found[folder] = lists[nearest[0]] if nearest else ClassNames(dict(enumerate(given)))
    return found


def data_yaml_files(data_yaml: Path) -> tuple[Path, list[Path]]:
    """Return the root and the files of the data set that a `data.yaml` describes."""
    content, home = read_yaml(data_yaml), data_yaml.parent
    if not _read_names(data_yaml):
        raise InputError(f"{data_yaml}: has no `names`, so it is no YOLO data.yaml; add them")
    listed = (content.get(key) or [] for key in _SPLIT_KEYS)
    entries = [
        str(entry) for part in listed for entry in (part if isinstance(part, list) else [part])
    ]
    # `path` is often that of another machine, so the file's own folder is tried first.
    for base in (home, home / str(content.get("path") or "")):
        places = [place for entry in entries if (place := _resolved(entry, base))]
        if places and all(place.is_dir() for place in places):
            folders = {*places, *(_label_folder(place) for place in places)}
            files = {file for folder in folders if folder.is_dir() for file in files_under(folder)}
            inside = all(not os.path.relpath(place, base).startswith("..") for place in folders)
            if not inside:
                files = {Path(os.path.abspath(file)) for file in files}
                base = Path(os.path.commonpath([os.path.abspath(place) for place in folders]))
            return Path(os.path.normpath(base)), sorted(files)
        if places:  # lists of images
            return base, files_under(base)
    return home, files_under(home)


def background_images(
    images: Iterable[Path], labelled: Iterable[Path], root: Path, whole_set: bool
) -> list[Path]:
    """List the images that lack a label file because they show no object, as YOLO has it.

    Test images may have none because their labels are withheld, and other folders hold previews.
    """
    done = set(labelled)
    folders = {image.parent for image in done}

    def is_for_training(image: Path) -> bool:
        in_images = "images" in map(folded, image.relative_to(root).parts)
        return in_images and split_of(image, root) in ("train", "val")

    return [
        image
        for image in images
        if image not in done and (image.parent in folders or (whole_set and is_for_training(image)))
    ]


def _parse_line(names: ClassNames, size_wh: tuple[int, int], line: str) -> Annotation:
    # Between spaces, a comma inside a field is a decimal comma, which is refused.
    fields = line.split() if len(line.split()) > 1 else re.findall("[^,;]+", line)
    number, *values = parse_numbers(field.strip(",;") for field in fields)
    if names.has_keypoints:
        values = values[:_BOX_NUMBERS]
    if len(values) < _BOX_NUMBERS or len(values) % 2:
        raise ValueError(
            f"it has {len(values) + 1} numbers, where a box has 5 and an outline an odd number "
            "(a prediction's score is not read)"
        )
    if not number.is_integer() or int(number) not in names.by_number:
        raise ValueError(
            f"the class {number:g} is not among the {len(names.by_number)} names, counted from 0"
        )
    points = np.reshape(values, (-1, 2))
    if points.min() < -_OVERHANG or points.max() > 1 + _OVERHANG:
        raise ValueError("its numbers are not fractions of the image's width and height")
    if len(values) == _BOX_NUMBERS:
        centre, size = points
        points = np.array([centre - size / 2, centre + size / 2]).clip(0, 1)
    xy = (points * size_wh).round(DECIMALS).ravel().tolist()
    return Annotation(names.by_number[int(number)], tuple(xy))


def _read_names(path: Path) -> ClassNames | None:
    """Read a list of class names, or return None if the file is none."""
    content: object = None
    if is_data_yaml(path) and re.search(r"\bnames\W?\s*:", read_text(path)):
        content = read_yaml(path)
    elif folded(path.name) in _NAME_LISTS or path.suffix.lower() == ".names":
        content = {"names": read_text(path).splitlines()}
    if not isinstance(content, dict) or not isinstance(names := content.get("names"), list | dict):
        return None
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    by_number = {}
    for number, name in pairs:
        if not (text := " ".join(str("" if name is None else name).split())):
            continue
        if not str(number).isdecimal() or not is_label(text):
            raise InputError(f"{path}: `{number}: {text:.60}` is not a class's number and name")
        by_number[int(number)] = text
    return (
        ClassNames(dict(sorted(by_number.items())), "kpt_shape" in content) if by_number else None
    )


def _distance(folder: Path, file: Path) -> tuple[int, int]:
    """Count the steps down and up to a file, so that a folder above beats a side branch."""
    steps = Path(os.path.relpath(file.parent, folder)).parts
    up = steps.count("..")
    return len(steps) - up, up


def _resolved(entry: str, base: Path) -> Path | None:
    # Roboflow writes "../train/images" for a folder beside the file.
    path = entry.replace("\\", "/")
    places = (Path(os.path.normpath(base / form)) for form in (path.removeprefix("../"), path))
    return next((place for place in places if place.exists()), None)


def _label_folder(images: Path) -> Path:
    """Ultralytics' rule: the last `images` in the path becomes `labels`."""
    parts = list(images.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)
