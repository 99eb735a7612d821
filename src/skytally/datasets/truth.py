"""The labels that `evaluate --truth` names: a COCO file, a data set's folder, or a vector layer."""

import logging
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from skytally.core.errors import InputError
from skytally.datasets import yolo
from skytally.datasets.coco import read_coco
from skytally.datasets.folders import files_under, is_image, split_of, without_result_folders
from skytally.datasets.label_formats import FORMATS, detect_format, is_vector, read_labels
from skytally.datasets.labelled import LabelledSet, LabelOptions
from skytally.datasets.predictions import read_scene_names
from skytally.imagery.sources import Source, find_sources
from skytally.params.recognition import SceneParams

ALL_SPLITS = "all"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Truth:
    labelled: LabelledSet
    images: Path | None = None
    """The folder of its images, where the labels tell it."""
    has_splits: bool = False


def read_truth(
    path: Path,
    options: LabelOptions,
    *,
    split: str | None,
    images: Path | None,
    predictions: Path | None,
    places: Callable[[], dict[str, str]],
    scene: SceneParams,
) -> Truth:
    """Read the truth. A layer is placed on `images`, or else on the files that `places` lists.

    It is divided among sheets as the objects in `predictions` are.
    """
    is_layer = is_vector(path)
    is_set = not is_layer and (path.is_dir() or yolo.is_data_yaml(path))
    if not is_layer and (options.layer or options.class_field):
        raise InputError(f"{path}: not a vector layer; leave out --layer and --class-field")
    if split is not None and not is_set:
        raise InputError(f"{path}: has no splits; leave out --split, or name a data set's folder")
    if images is not None and not (images.is_dir() or (is_layer and images.is_file())):
        raise InputError(f"{images}: not a folder; name the one that has the truth's images")
    if is_layer:
        from skytally.datasets.vector_labels import read_vector_labels  # GDAL is slow to import

        sources = _layer_images(path, images, places, scene)
        names = [source.name for source in sources]
        scenes = read_scene_names(predictions, names) if predictions else {}
        return Truth(read_vector_labels(path, sources, options, scenes), _shared_folder(sources))
    if not is_set:
        return Truth(read_coco(path, options.crowds))
    if path.is_dir():
        root, files, labels = path, without_result_folders(files_under(path), path), None
        format = detect_format(files, path, remedy="name a folder that has only one kind")
        if not any(map(is_image, files)):
            if images is None:
                raise InputError(f"{path}: has no images; name their folder with --images")
            root, files, labels = images, files_under(images), path
    else:
        (root, files), labels, format = yolo.data_yaml_files(path), path, "yolo"
    if format is None:
        raise InputError(
            f"{path}: no labels here as {', '.join(FORMATS)}; name their file, "
            "or the folder that holds both them and the images"
        )
    wanted = None if split == ALL_SPLITS else split
    # Here `--classes` picks the classes to score, so their order says nothing of YOLO's numbers.
    options = replace(options, classes=())
    return Truth(read_labels(format, root, labels, wanted, files, options), root, split is None)


def held_out_split(labelled: LabelledSet, predicted: Collection[str]) -> LabelledSet:
    """Keep only the validation or test images, if nothing else was predicted."""
    splits = {image.name: split_of(Path(image.name), Path()) for image in labelled.images}
    for split in ("val", "test"):
        kept = tuple(image for image in labelled.images if splits[image.name] == split)
        if {splits[name] for name in predicted} == {split} and len(kept) < len(splits):
            logger.warning(
                "only the split %s was predicted, so its %d of %d images are scored; "
                "--split %s scores every image",
                *(split, len(kept), len(splits), ALL_SPLITS),
            )
            return replace(labelled, images=kept)
    return labelled


def _layer_images(
    layer: Path, images: Path | None, places: Callable[[], dict[str, str]], scene: SceneParams
) -> list[Source]:
    if images is not None:
        return find_sources(images, scene)
    listed = places()
    moved = [place for place in listed.values() if "://" not in place and not os.path.exists(place)]
    if moved or not listed:
        cause = f"{os.path.normpath(moved[0])} is gone" if moved else "its images are not known"
        raise InputError(f"{layer}: can't be placed, as {cause}; name the images with --images")
    return find_sources(listed, scene)


def _shared_folder(sources: list[Source]) -> Path | None:
    folders = {s.content.parent if isinstance(s.content, Path) else None for s in sources}
    return folders.pop() if len(folders) == 1 else None
