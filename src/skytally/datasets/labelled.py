"""Ground truth, as every label reader returns it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from skytally.core.instances import Instances
from skytally.core.labels import by_key, label_key
from skytally.datasets.crowds import CrowdRule

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LabelledImage:
    """Scores are 1, and there are masks only where the format has outlines."""

    id: str
    name: str
    size_wh: tuple[int, int]
    objects: Instances
    crowds: Instances = field(default_factory=Instances.empty)
    """COCO's `iscrowd` regions, where a prediction is neither right nor wrong."""


@dataclass(frozen=True, kw_only=True)
class LabelledSet:
    classes: dict[str, str]
    """Each class's name under its id, in the file's order. Ids are text, also if numeric."""
    images: tuple[LabelledImage, ...]
    format: str = "coco"
    """Only COCO has ids that other files can refer to. For the rest they are made up."""
    has_points: bool = False
    """Some objects are points with no size, so they can only be counted."""


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """The user's choices, for what a label file leaves open."""

    crowds: CrowdRule = field(default_factory=CrowdRule)
    classes: tuple[str, ...] = ()
    """Names for YOLO's class numbers, or the one class of a layer that has no field for it."""
    layer: str | None = None
    class_field: str | None = None
    backgrounds: bool = True
    """Whether an image with no YOLO label file shows no object, or else is unlabelled."""


def merged_spellings(labels: Iterable[str], place: object) -> dict[str, str]:
    """Map each label to the first spelling of its class, and say which were merged."""
    distinct = list(dict.fromkeys(labels))
    first = by_key(distinct)
    spelled = {label: first[label_key(label)] for label in distinct}
    if merged := [f"{label!r} as {name!r}" for label, name in spelled.items() if label != name]:
        logger.warning(
            "%s: spellings of one name are one class, so this reads %.300s; "
            "if they are different classes, rename one",
            *(place, ", ".join(merged)),
        )
    return spelled
