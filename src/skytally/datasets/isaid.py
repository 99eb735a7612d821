"""iSAID's masks: one coloured by class, and one by instance."""

import logging
from collections.abc import Mapping
from pathlib import Path

from skytally.datasets.class_maps import (
    BACKGROUND,
    ClassMap,
    MaskFormat,
    classified,
    first_of,
    read_colours,
)
from skytally.errors import ImageError

_BY_CLASS, _BY_INSTANCE = "_instance_color_RGB", "_instance_id_RGB"
_GREEN_AND_BLUE = {
    "ship": (0, 63),
    "storage tank": (63, 63),
    "baseball diamond": (63, 0),
    "tennis court": (63, 127),
    "basketball court": (63, 191),
    "ground track field": (63, 255),
    "bridge": (127, 63),
    "large vehicle": (127, 127),
    "small vehicle": (0, 127),
    "helicopter": (0, 191),
    "swimming pool": (0, 255),
    "roundabout": (191, 127),
    "soccer ball field": (127, 191),
    "plane": (127, 255),
    "harbor": (100, 155),
}
_MEANINGS = {0: BACKGROUND} | {
    green << 8 | blue << 16: place for place, (green, blue) in enumerate(_GREEN_AND_BLUE.values())
}

logger = logging.getLogger(__name__)


def _read(masks: Mapping[str, Path]) -> ClassMap:
    by_class, by_instance = masks.get(_BY_CLASS), masks.get(_BY_INSTANCE)
    if by_class is None:
        raise ImageError(f"{masks[_BY_INSTANCE].name} has no {_BY_CLASS} mask to give its classes")
    classes = classified(read_colours(by_class), _MEANINGS, by_class, _colour)
    if by_instance is None:
        logger.warning(
            "%s: with no %s mask, objects that touch count as one", by_class, _BY_INSTANCE
        )
        return ClassMap(classes)
    instances = read_colours(by_instance)
    if instances.shape != classes.shape:
        raise ImageError(f"{by_instance.name} and {by_class.name} differ in size")
    if (in_one_only := (instances == 0) != (classes == BACKGROUND)).any():
        y, x = first_of(in_one_only)
        raise ImageError(
            f"only one of {by_instance.name} and {by_class.name} has an object at x={x}, y={y}"
        )
    return ClassMap(classes, instances)


def _colour(value: int) -> str:
    return f"colour {tuple(value.to_bytes(3, 'little'))}"


ISAID = MaskFormat(
    classes=tuple(_GREEN_AND_BLUE),
    read=_read,
    usual_place=f"files named *{_BY_CLASS}.png",
    endings=(_BY_CLASS, _BY_INSTANCE),
)
