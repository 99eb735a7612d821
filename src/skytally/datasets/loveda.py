"""LoveDA's masks: a class id to a pixel."""

from collections.abc import Mapping
from pathlib import Path

from skytally.datasets.class_maps import (
    BACKGROUND,
    NO_DATA,
    ClassMap,
    MaskFormat,
    classified,
    read_numbers,
)

_CLASSES = ("building", "road", "water", "barren", "forest", "agriculture")
_MEANINGS = {0: NO_DATA, 1: BACKGROUND} | {place + 2: place for place in range(len(_CLASSES))}


def _read(masks: Mapping[str, Path]) -> ClassMap:
    (path,) = masks.values()
    return ClassMap(classified(read_numbers(path), _MEANINGS, path, "class id {}".format))


LOVEDA = MaskFormat(classes=_CLASSES, read=_read, usual_place="masks_png/", land_cover=_CLASSES[1:])
