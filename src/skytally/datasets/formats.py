"""The label formats, and which files are in which."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skytally.datasets import dota, nwpu, voc, xbd
from skytally.datasets.drawings import Drawing
from skytally.datasets.folders import ImageFinder, folders_of
from skytally.errors import InputError
from skytally.files import MAX_DATA_FILE_BYTES, read_bytes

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
