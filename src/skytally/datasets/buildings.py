"""WHU's and INRIA's masks: white for building."""

from collections.abc import Mapping
from pathlib import Path

from skytally.datasets.class_maps import BACKGROUND, ClassMap, MaskFormat, classified, read_numbers


def _read(masks: Mapping[str, Path]) -> ClassMap:
    (path,) = masks.values()
    values = read_numbers(path, through_palette=True)
    # Not "all but 0": beside 255, a 1 is the noise of a lossy format.
    white = 1 if values.max() == 1 else 255
    return ClassMap(classified(values, {0: BACKGROUND, white: 0}, path, "class id {}".format))


WHU = MaskFormat(classes=("building",), read=_read, usual_place="label/")
INRIA = MaskFormat(classes=("building",), read=_read, usual_place="gt/")
