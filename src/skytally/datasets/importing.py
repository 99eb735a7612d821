"""`data import`: a user's copy of a data set, or a folder of their own, as the pipeline's data."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import rasterio
from rasterio.errors import RasterioError

from skytally.core.errors import ImageError, InputError
from skytally.core.results import SOURCE_LIST
from skytally.core.writing import Output
from skytally.datasets import yolo
from skytally.datasets.benchmark import Benchmark, write_benchmark
from skytally.datasets.data_folder import (
    BENCHMARK,
    IMAGES,
    LABELS,
    check_destination,
    with_classes_of,
    write_coco,
)
from skytally.datasets.folders import (
    ImageFinder,
    files_under,
    find_split,
    is_image,
    without_result_folders,
)
from skytally.datasets.label_formats import (
    FORMATS,
    VECTOR,
    MissingDataError,
    detect_format,
    is_vector,
    read_labels,
)
from skytally.datasets.labelled import LabelledSet, LabelOptions
from skytally.datasets.names import folded
from skytally.datasets.vector_labels import has_class_field, read_vector_labels
from skytally.imagery.files import PHOTO_SUFFIXES, is_left_out
from skytally.imagery.locations import sidecars_of
from skytally.imagery.raster import reading
from skytally.imagery.sources import Source

NO_LABELS = "none"

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    """What to import from `source`. With no `format`, it is detected from the files."""

    source: Path
    format: str | None = None
    labels: Path | None = None
    split: str | None = None
    keep_unlabelled: bool = False
    options: LabelOptions = field(default_factory=LabelOptions)


def import_data(
    selection: Selection,
    benchmark: Benchmark,
    to: Path,
    *,
    replace: bool,
    check: Callable[[Path], T],
    overwrite: bool = False,
) -> T:
    """Copy images, labels and the benchmark into `to`, and return what `check` returns.

    `check` gets the new folder before it takes its place, so bad data replaces nothing.
    """
    replace = replace or overwrite
    output = Output(to / BENCHMARK, "data import", [f"{IMAGES}/*", LABELS], overwrite)
    check_destination(to, filter(None, (selection.source, selection.labels)), replace)
    try:
        root, images, labelled = _read_selection(selection)
    except MissingDataError as error:
        where = benchmark.where_to_get and f". To get {benchmark.name}: {benchmark.where_to_get}"
        raise InputError(f"{error}{where}") from error
    # An image may be a link into the folder that is about to be replaced.
    check_destination(to, images, replace)
    if labelled is None and selection.format is None:
        _note_absent_labels(benchmark)
    names = _flat_names(images, root)
    if labelled is not None:
        benchmark = benchmark.or_classes(labelled.classes.values(), selection.source)
        if labelled.format != "coco":
            # No one else refers to the ids that we made up, so they follow the benchmark's order.
            labelled = LabelledSet(classes={}, images=labelled.images)
        labelled = _renamed(with_classes_of(benchmark, labelled, selection.source), names)
    with output.staged() as folder:
        (folder / IMAGES).mkdir()
        for path, name in names.items():
            _copy_image(root / path, folder / IMAGES / name)
        if labelled is not None:
            write_coco(labelled, benchmark.credit, folder / LABELS)
        write_benchmark(benchmark, folder / BENCHMARK)
        return check(folder)


def _note_absent_labels(benchmark: Benchmark) -> None:
    absent = (
        f"labels were found (as {', '.join(FORMATS)} or a layer), so the images are taken alone."
    )
    if benchmark.where_to_get:
        logger.warning("no %s To get %s: %s", absent, benchmark.name, benchmark.where_to_get)
    else:
        logger.info("No %s", absent)


def _read_selection(selection: Selection) -> tuple[Path, list[Path], LabelledSet | None]:
    """Return the folder that the images are named from, the images, and their labels."""
    source = selection.source
    if source.is_file() and yolo.is_data_yaml(source):
        root, files = yolo.data_yaml_files(source)
        selection = replace(selection, source=root, labels=selection.labels or source)
    elif source.is_dir():
        root, files = source, files_under(source)
    else:
        cause = "not a folder; unpack it first" if source.exists() else "no such folder; check it"
        raise MissingDataError(f"{source}: {cause}")
    if not (images := [file for file in files if is_image(file)]):
        raise MissingDataError(f"{source}: no images in it or its subfolders; unpack any archives")
    if repeats := [file for file in files if is_left_out(file)]:
        logger.info(
            "Left out %d mosaics and camera raw files, such as %s.", len(repeats), repeats[0]
        )
    split = find_split(selection.split, root, files)
    in_split = [image for image in images if split.holds(image.stem, image)]
    own = without_result_folders(files, root)
    format, options = _choose_format(selection, own), selection.options
    if format != VECTOR and (options.layer or options.class_field):
        raise InputError("--layer and --class-field are for a vector layer; name it with --labels")
    if format in (NO_LABELS, VECTOR) and not in_split:
        raise InputError(f"{source}: no image is in the split {selection.split!r}; check it")
    if format == NO_LABELS:
        return root, in_split, None
    if format == VECTOR:
        labelled = _read_layer(selection, own, sorted(set(in_split) & set(own)))
    else:
        among = files if selection.labels else own
        labelled = read_labels(format, root, selection.labels, selection.split, among, options)
    taken = {root / image.name for image in labelled.images}
    # Other folders hold masks, previews and the like.
    folders = {image.parent for image in taken}
    others = {image for image in in_split if image.parent in folders} - taken
    if selection.keep_unlabelled:
        taken |= others
    elif others:
        logger.info("Left out %d images with no labels; --keep-unlabelled takes them.", len(others))
    if elsewhere := [image for image in in_split if image.parent not in folders]:
        logger.info(
            "Left out %d images in folders that have no labelled one, such as %s.",
            *(len(elsewhere), elsewhere[0].parent),
        )
    return root, sorted(taken), labelled


def _read_layer(selection: Selection, files: Sequence[Path], images: Sequence[Path]) -> LabelledSet:
    root, named = selection.source, selection.labels
    if named and is_vector(named):
        layers = [named]
    else:
        found = _vector_files(files_under(named) if named else files)
        layers = [layer for layer in found if has_class_field(layer)] or found
    if len(layers) != 1:
        listed = f"several ({layers[0].name}, {layers[1].name})" if layers else "no"
        raise InputError(f"{named or root}: has {listed} vector files; name one with --labels")
    sources = [Source(image.relative_to(root).as_posix(), image) for image in images]
    labelled = read_vector_labels(layers[0], sources, selection.options)
    if labelled.has_points:
        raise InputError(
            f"{layers[0]}: has points, which give no box; buffer them to the objects' size, "
            "or score counts against them with `evaluate --truth`"
        )
    return labelled


def _vector_files(files: Sequence[Path]) -> list[Path]:
    """List the vector files, less those of `detect`, which are truth only if named."""
    results = {file.parent for file in files if file.name == SOURCE_LIST}
    others = (file for file in files if file.stem != "objects" or file.parent not in results)
    return [file for file in others if is_vector(file) and not is_image(file)]


def _choose_format(selection: Selection, files: Sequence[Path]) -> str:
    labels = selection.labels
    if labels and selection.format == NO_LABELS:
        raise InputError(f"--format {NO_LABELS} ignores all labels; leave out that or --labels")
    if labels and not labels.exists():
        raise MissingDataError(f"{labels}: no such file or folder; check the path")
    if selection.format:
        return selection.format
    if labels and (is_vector(labels) or yolo.is_data_yaml(labels)):
        return VECTOR if is_vector(labels) else "yolo"
    if labels:
        files = files_under(labels) if labels.is_dir() else [labels]
    if format := detect_format(files, labels or selection.source):
        return format
    layers, options = _vector_files(files), selection.options
    if any(labels or options.layer or options.class_field or has_class_field(f) for f in layers):
        return VECTOR
    if labels and labels.suffix.lower() == ".json":
        return "coco"  # whose reader says what is wrong with the file
    if labels:
        raise InputError(
            f"{labels}: not labels in a format that can be told; "
            f"give --format, one of {', '.join(FORMATS)}"
        )
    images = ImageFinder(filter(is_image, files))
    suffixes = {format.suffix for format in FORMATS.values()}
    if suspects := [
        file for file in files if file.suffix.lower() in suffixes and images.has(file.stem)
    ]:
        raise InputError(
            f"{suspects[0]}: may hold labels, in a format that can't be told; give --format, "
            f"one of {', '.join(FORMATS)}, or {NO_LABELS} to take the images alone"
        )
    if layers:
        logger.info("%s has no field such as `class`; if it holds labels, add --labels.", layers[0])
    return NO_LABELS


def _flat_names(images: Sequence[Path], source: Path) -> dict[str, str]:
    """Map each image's path to a name in one folder, prefixing folders where names clash."""
    paths = [image.relative_to(source).as_posix() for image in images]
    name_counts = Counter(folded(image.name) for image in images)
    # In one folder, a.jpg would take the a.prj or a.wld of another folder's a.png for its own.
    stems = Counter(stem for stem, _ in {(folded(image.stem), image.parent) for image in images})
    with_sidecars = {folded(i.stem) for i in images if stems[folded(i.stem)] > 1 and sidecars_of(i)}
    names = {
        path: path.replace("/", "_")
        if name_counts[folded(image.name)] > 1 or folded(image.stem) in with_sidecars
        else image.name
        for path, image in zip(paths, images, strict=True)
    }
    owners: dict[str, str] = {}
    for path, name in names.items():
        if (owner := owners.setdefault(folded(name), path)) != path:
            raise InputError(f"{source}: {owner} and {path} would share a name; rename one")
    return names


def _renamed(labelled: LabelledSet, names: dict[str, str]) -> LabelledSet:
    images = tuple(replace(image, name=names[image.name]) for image in labelled.images)
    return replace(labelled, images=images)


def _copy_image(image: Path, target: Path) -> None:
    if not image.is_file():
        raise InputError(f"{image}: a broken link, or not a plain file; restore or remove it")
    prefix = target.name.removesuffix(image.name)
    for file in {image, *sidecars_of(image), *_companion_files(image)}:
        shutil.copyfile(file, target.with_name(prefix + file.name))


def _companion_files(image: Path) -> list[Path]:
    """List what GDAL reads with a raster, such as its header, its RPCs or MapInfo's .tab."""
    if image.suffix.lower() in PHOTO_SUFFIXES:
        return []
    # The gate says what is wrong with one that doesn't open.
    with suppress(ImageError, RasterioError), reading(), rasterio.open(image.absolute()) as raster:
        return [
            part for name in raster.files if (part := image.with_name(Path(name).name)).is_file()
        ]
    return []
