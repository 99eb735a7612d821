"""Objects that show what a class looks like: in COCO, a vector layer, or earlier corrections."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances
from skytally.core.labels import is_label, label_key
from skytally.datasets.coco import json_unless_vectors, parse_coco, with_points_as_boxes
from skytally.datasets.names import NameIndex
from skytally.imagery.scenes import find_scenes
from skytally.imagery.sources import Source
from skytally.outputs.corrections import read_corrections
from skytally.outputs.source_list import PixelIndex, read_source_list
from skytally.params import Params
from skytally.params.recognition import SceneParams
from skytally.recognition.examples import Example, ExampleFile

MAX_EXAMPLES = 1000
_OVERHANG_PIXELS = 2
"""Labelling tools let a box stick out of the image by a pixel or so."""

logger = logging.getLogger(__name__)


def read_examples(
    path: Path, inputs: Sequence[Source], params: Params, classes: Sequence[str] = ()
) -> ExampleFile:
    """Read a file of examples. Its images are looked for beside it, and then among `inputs`.

    If there is only one of `classes`, a vector layer need not name it.
    """
    if params.baseline.method or params.match.scoring == "cosine":
        raise InputError(f"{path}: only the default method takes examples; leave one of them out")
    if (content := json_unless_vectors(path)) is None:
        found = _of_layer(path, inputs, classes)
    elif isinstance(content, dict) and "corrections" in content:
        found = _of_corrections(path, inputs, params.scene)
    else:
        found = _of_coco(content, path, inputs, params.scene)
    examples, same_file = list[Example](), {_place(source): source for source in inputs}
    for example in found:
        if len(examples) == MAX_EXAMPLES:
            raise InputError(f"{path}: has over {MAX_EXAMPLES} examples; keep a few of each class")
        _check(example, path)
        source = same_file.get(_place(example.source), example.source)
        examples.append(replace(example, source=source))
    if not examples:
        raise InputError(
            f"{path}: has no examples; add a box that is no crowd, or leave the file out"
        )
    return ExampleFile(path, examples)


def _of_coco(
    content: object, path: Path, inputs: Sequence[Source], scene: SceneParams
) -> Iterator[Example]:
    for image in parse_coco(with_points_as_boxes(content), path).images:
        if not image.objects.labels:
            continue
        with _naming(image.name, path, scene):
            source = _beside(path, image.name, scene) or _among(inputs, image.name, path)
            width, height = source.raster.size_wh
        if image.size_wh not in (None, (width, height)):
            raise InputError(
                f"{path}: gives another size for {source.place} than its {width}x{height} "
                "pixels, after any EXIF rotation; draw the boxes on that very image"
            )
        for index, label in enumerate(image.objects.labels):
            yield Example(source, image.objects.select([index]), label)


def _of_layer(path: Path, inputs: Sequence[Source], classes: Sequence[str]) -> Iterator[Example]:
    from skytally.datasets.vector_labels import read_drawn  # GDAL and PROJ are slow to import

    sources = {source.name: source for source in inputs}
    scenes = {s.name: scene.source.name for scene in find_scenes(inputs) for s in scene.sheets}
    for image in read_drawn(path, inputs, classes, scenes).images:
        for index, label in enumerate(image.objects.labels):
            yield Example(sources[image.name], image.objects.select([index]), label)


def _of_corrections(path: Path, inputs: Sequence[Source], scene: SceneParams) -> Iterator[Example]:
    saved, listed, index = read_corrections(path), read_source_list(path.parent), PixelIndex(inputs)

    @cache
    def image_of(name: str) -> Source:
        """An input is never taken by its name alone: each flight has its own DJI_0001.png."""
        places = [listed.source(name, path.parent, scene), _beside(path, name, scene)]
        if fingerprint := saved.images.get(name):
            named = PixelIndex([source for source in places if source])
            if source := named.find(fingerprint) or index.find(fingerprint):
                return source
            raise ImageError(
                "no image beside it or among the inputs has the pixels that were corrected; "
                "put that image beside this file"
            )
        known, beside = places
        if known and (not isinstance(known.content, Path) or known.content.is_file()):
            return known
        if beside and _real_path(beside) not in map(_real_path, inputs):
            return beside
        raise ImageError("is not known by its name; put the corrections in their result's folder")

    for correction in saved.corrections:
        with _naming(correction.image, path, scene):
            source = image_of(correction.image)
            _ = source.raster  # opened here, so that a failure names this file
        shape = Instances(np.array([correction.bbox]), (), ("",), np.ones(1))
        label, was = correction.label, correction.was
        refutes = None if label is not None and label_key(label) == label_key(was) else was
        yield Example(source, shape, label, refutes)


def _place(source: Source) -> object:
    return _real_path(source) or source, source.page


def _real_path(source: Source) -> Path | None:
    return source.content.resolve() if isinstance(source.content, Path) else None


def _beside(path: Path, name: str, scene: SceneParams) -> Source | None:
    relative = name.strip().replace("\\", "/")
    for place in (path.parent / relative, path.parent / "images" / relative):
        if os.path.isfile(place):
            return Source(name, place, scene)
    return None


def _among(inputs: Sequence[Source], name: str, path: Path) -> Source:
    names = [source.name for source in inputs]
    position = NameIndex(names, [name], "the list of inputs").find(name)
    if (
        position is None
        or Path(names[position]).suffix.lower() != Path(name.strip()).suffix.lower()
    ):
        raise ImageError("not found; put it beside this file")
    source = inputs[position]
    logger.warning(
        "%s: %s is not beside it, so the input %s is taken for it", path, name, source.place
    )
    return source


@contextmanager
def _naming(name: str, path: Path, scene: SceneParams) -> Iterator[None]:
    """Turn an `ImageError` into an `InputError` that names the file of examples."""
    try:
        yield
    except ImageError as error:
        bands = ". Examples need the inputs' bands" if scene.bands else ""
        raise InputError(f"{path}: its image {name!r:.100}: {error}{bands}") from error


def _check(example: Example, path: Path) -> None:
    for label in (example.label, example.refutes):
        if label is not None and not is_label(label):
            raise InputError(f"{path}: {label!r:.60} can't be a class; name it in words")
    box, size_wh = example.shape.boxes_xywh[0], example.source.raster.size_wh
    near, sides = box[:2], box[2:]
    inside = np.minimum(near + sides, size_wh) - np.maximum(near, 0)
    if example.is_point and (near >= 0).all() and (near < size_wh).all():
        return
    if (inside < 1).any() or (sides - inside > _OVERHANG_PIXELS + sides / 2).any():
        raise InputError(
            f"{path}: the box {box.tolist()} is under a pixel wide or outside "
            f"{example.source.name}; give x, y, width and height, in its pixels"
        )
