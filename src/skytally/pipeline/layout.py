"""Where the stages' files are, from the project's root, and how their own records are stored."""

import datetime
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import TypeAdapter, ValidationError

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.files import read_json, replacing
from skytally.core.results import FINDER_FILE
from skytally.core.writing import sha256_of
from skytally.imagery.sources import Source, source_in
from skytally.outputs.examples import read_examples
from skytally.params import Params
from skytally.recognition.examples import ExampleFile
from skytally.recognition.finder import Finder, read_finder
from skytally.recognition.instruction import Instruction
from skytally.recognition.planning import Plan, plan_scenes, scene_params

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

FORMAT_VERSION = 1

PARAMS = Path("params.yaml")
DATA = Path("data")
RESULTS = Path("results")
DATA_DOCS = RESULTS / "data-docs"
DATES = "dates.json"
"""In the folder of a flow's data, each image's date."""
NIGHT = Path("night")
"""What a flow adds to its run in MLflow."""

PRECISION = RESULTS / "precision.txt"
IMAGE_LIST = RESULTS / "check/images.json"
LABELS = RESULTS / "check/labels.json"
BENCHMARK = RESULTS / "check/benchmark.yaml"
COUNTS = RESULTS / "count/counts.json"
FINDER = RESULTS / "learn" / FINDER_FILE
MARKS = RESULTS / "learn/marks.json"
SWEEP = RESULTS / "learn/sweep.json"
PROPOSALS = RESULTS / "propose/proposals.json"
MASKS = RESULTS / "propose/masks"
EMBEDDINGS = RESULTS / "embed/crops"
OBJECTS = RESULTS / "match/objects.json"
REPORT = RESULTS / "match/report.html"
STATISTICS = RESULTS / "match/statistics.json"
METRICS = RESULTS / "evaluate/metrics.json"

T = TypeVar("T")


def data_folder(params: Params) -> Path:
    return DATA / (params.dataset or "")


def checked_images(params: Params, root: Path = Path()) -> list[Source]:
    """The images that the gate let through."""
    listed = read_json(produced(root / IMAGE_LIST))["images"]
    folder, scene = root / data_folder(params) / "images", scene_params(params)
    dates = {i["name"]: datetime.date.fromisoformat(i["date"]) for i in listed if "date" in i}
    return [source_in(folder, image["name"], scene, dates.get(image["name"])) for image in listed]


def planned_scenes(params: Params, root: Path = Path()) -> list[Plan]:
    """Every stage plans alike, from the images that the gate let through."""
    return plan_scenes(checked_images(params, root))


def learned_finder(root: Path = Path()) -> Finder | None:
    """`None` for a method that learns nothing, and if no view can have objects."""
    produced(root / FINDER.parent)
    return read_finder(root / FINDER) if (root / FINDER).exists() else None


def given_finder(params: Params, root: Path = Path()) -> Finder | None:
    if (path := params.instruction.finder) is None:
        return None
    if not params.learns:
        raise InputError(f"{PARAMS}: only the default method uses instruction.finder; empty it")
    return read_finder(tracked_input(path, root))


def given_zones(params: Params, root: Path = Path()) -> "Areas | None":
    if (zones := params.zones).path is None:
        return None
    from skytally.imagery.areas import read_areas  # GDAL and PROJ are slow to import

    path = tracked_input(zones.path, root)
    return read_areas(path, zones.field, zones.layer, option="zones.layer")


def given_examples(params: Params, root: Path = Path()) -> ExampleFile | None:
    if (path := params.instruction.examples) is None:
        return None
    named = params.instruction.classes
    classes = Instruction.of(classes=named).categories if named else ()
    return read_examples(tracked_input(path, root), checked_images(params, root), params, classes)


def tracked_input(path: str, root: Path = Path()) -> Path:
    """A file or folder that a setting names."""
    if not Path(os.path.abspath(path)).is_relative_to(DATA.absolute()):
        raise InputError(
            f"{path}: DVC would not see it change; move it under {DATA}/, and name it there"
        )
    if not os.path.exists(root / path):
        raise InputError(f"{path}: no such file or folder; correct its name in {PARAMS}")
    return root / path


def produced(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: an earlier stage has not written it; run `dvc repro`")
    return path


def write_record(path: Path, record: object) -> None:
    content = TypeAdapter(type(record)).dump_python(record, mode="json")
    with replacing(path) as partial:
        text = json.dumps({"format_version": FORMAT_VERSION} | content, indent=1)
        partial.write_text(text + "\n", encoding="ascii")


def read_record(path: Path, shape: type[T]) -> T:
    content = read_json(produced(path))
    try:
        if not isinstance(content, dict) or content.pop("format_version", None) != FORMAT_VERSION:
            raise ValueError
        return TypeAdapter(shape).validate_python(content)
    except (ValueError, ValidationError) as error:
        raise InputError(
            f"{path}: damaged, or from a later SkyTally; upgrade, or run `dvc repro --force`"
        ) from error


def content_digest(path: Path) -> str:
    """Of a file, or of all files under a folder with their names."""
    digests = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            digests.append((file.relative_to(path).as_posix(), sha256_of(file)))
    return digest(digests)
