"""Boxes that show what a class looks like: a COCO file, or the corrections of an earlier run."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytally.datasets.coco import parse_coco
from skytally.datasets.corrections import read_corrections
from skytally.datasets.names import NameIndex
from skytally.datasets.source_list import listed_places
from skytally.errors import ImageError, InputError
from skytally.files import read_json
from skytally.imagery.sources import Source, find_sources
from skytally.instances import Instances
from skytally.labels import is_label, label_key
from skytally.params import Params
from skytally.params.scene import SceneParams

MAX_EXAMPLES = 1000
_SLACK = 2
"""Labelling tools let a box stick out of the image by a pixel or so."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    source: Source
    shape: Instances
    """One object, with a mask or only a box."""
    label: str | None
    refutes: str | None = None
    """What a run took it for, and a person says that it is not."""
    is_correction: bool = False


@dataclass(frozen=True)
class ExampleFile:
    path: Path
    examples: Sequence[Example]


def read_examples(path: Path, inputs: Sequence[Source], params: Params) -> ExampleFile:
    """An image is looked for beside the file, and then among the `inputs`."""
    if params.baseline.method or params.match.scoring == "cosine":
        raise InputError(f"{path}: only the default method takes examples; leave one of them out")
    content = read_json(path)
    corrections = isinstance(content, dict) and "corrections" in content
    images = _Images(path, listed_places(path.parent) if corrections else {}, inputs, params.scene)
    examples: list[Example] = []
    for example in _of_corrections(path, images) if corrections else _of_coco(content, images):
        if len(examples) == MAX_EXAMPLES:
            raise InputError(f"{path}: has over {MAX_EXAMPLES} examples; keep a few of each class")
        _check(example, path)
        examples.append(example)
    if not examples:
        raise InputError(
            f"{path}: has no examples; add a box that is no crowd, or leave the file out"
        )
    return ExampleFile(path, examples)


class _Images:
    def __init__(
        self, path: Path, places: dict[str, str], inputs: Sequence[Source], scene: SceneParams
    ) -> None:
        self.path, self._inputs, self._scene = path, inputs, scene
        self._places, self._found = places, dict[str, Source]()

    def named(self, name: str, size_wh: tuple[int, int] | None = None) -> Source:
        try:
            if name not in self._found:
                self._found[name] = self._find(name)
            size = self._found[name].raster.size_wh
        except ImageError as error:
            bands = ". Examples need the inputs' bands" if self._scene.bands else ""
            raise InputError(f"{self.path}: its image {name!r:.100}: {error}{bands}") from error
        if size_wh not in (None, size):
            raise InputError(
                f"{self.path}: gives another size for {self._found[name].place} than its "
                f"{size[0]}x{size[1]} pixels, after any EXIF rotation; "
                "draw the boxes on that very image"
            )
        return self._found[name]

    def _find(self, name: str) -> Source:
        folder, relative = self.path.parent, name.strip().replace("\\", "/")
        listed = self._places.get(name, "")
        for place in (listed, folder / relative, folder / "images" / relative):
            if os.path.isfile(place):
                return Source(name, Path(place), self._scene)
        if "://" in listed:
            return find_sources({name: listed}, self._scene)[0]
        names = [source.name for source in self._inputs]
        position = NameIndex(names, [name], "the list of inputs").find(name)
        if (
            position is None
            or Path(names[position]).suffix.lower() != Path(relative).suffix.lower()
        ):
            raise ImageError(
                "not found; put it beside this file, or corrections in their result's folder"
            )
        source = self._inputs[position]
        logger.warning(
            "%s: %s is not beside it, so the input %s is taken for it",
            self.path,
            name,
            source.place,
        )
        return source


def _of_coco(content: object, images: _Images) -> Iterator[Example]:
    for image in parse_coco(content, images.path).images:
        for index, label in enumerate(image.objects.labels):
            source = images.named(image.name, image.size_wh)
            yield Example(source, image.objects.select([index]), label)


def _of_corrections(path: Path, images: _Images) -> Iterator[Example]:
    for one in read_corrections(path):
        shape = Instances(np.array([one.bbox]), (), ("",), np.ones(1))
        confirms = one.label is not None and label_key(one.label) == label_key(one.was)
        refutes = None if confirms else one.was
        yield Example(images.named(one.image), shape, one.label, refutes, is_correction=True)


def _check(example: Example, path: Path) -> None:
    for label in (example.label, example.refutes):
        if label is not None and not is_label(label):
            raise InputError(f"{path}: {label!r:.60} can't be a class; name it in words")
    box, size_wh = example.shape.boxes_xywh[0], example.source.raster.size_wh
    near, sides = box[:2], box[2:]
    inside = np.minimum(near + sides, size_wh) - np.maximum(near, 0)
    if (inside < 1).any() or (sides - inside > _SLACK + sides / 2).any():
        raise InputError(
            f"{path}: the box {box.tolist()} is under a pixel wide or outside "
            f"{example.source.name}; give x, y, width and height, in its pixels"
        )
