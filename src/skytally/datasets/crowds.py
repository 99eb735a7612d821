"""What `iscrowd` means in a COCO file.

COCO marks a group of objects with it, which is neither counted nor scored. CVAT and some
converters set it on every run-length mask, also of a single object.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from skytally.core.errors import InputError

MEANINGS = ("objects", "crowds")
_OBJECTS_IN_A_GROUP = 2


@dataclass(frozen=True)
class CrowdRule:
    """What the user says that `iscrowd` means, if anything, and the option that says it."""

    meaning: str | None = None
    option: str | None = None

    def __post_init__(self) -> None:
        if self.meaning not in (None, *MEANINGS):
            raise InputError(f"iscrowd is {self.meaning!r:.40}; give {' or '.join(MEANINGS)}")

    @property
    def how_to_count(self) -> str:
        return f"add {self.option}objects" if self.option else "set iscrowd to 0 in the file"


def crowd_rows(
    shapes: Sequence[Mapping[str, Any]],
    labels: Mapping[int, str],
    rule: CrowdRule,
    path: Path,
    written_by_skytally: bool,
) -> set[int]:
    """Return the rows that are real crowds, or stop where the file doesn't show which are.

    In the files that SkyTally writes, `iscrowd` is only ever a crowd.
    """
    marked = {row for row, shape in enumerate(shapes) if shape.get("iscrowd")}
    if rule.meaning == "objects":
        return set()
    if rule.meaning == "crowds":
        return marked
    masks = {row for row in marked if isinstance(shapes[row].get("segmentation"), dict)}
    # CVAT writes `occluded` on every annotation.
    from_cvat = {row for row in masks if "occluded" in shapes[row].get("attributes", {})}
    unsure = masks - from_cvat
    if unsure and not written_by_skytally and not _are_groups(unsure, shapes, labels):
        crowds = f", or {rule.option}crowds to leave them out" if rule.option else ""
        raise InputError(
            f"{path}: {len(unsure)} of {len(shapes)} annotations are masks marked iscrowd that may "
            f"be single objects, as CVAT writes them; {rule.how_to_count} to count each as one"
            f"{crowds}"
        )
    return marked - from_cvat


def _are_groups(
    rows: set[int], shapes: Sequence[Mapping[str, Any]], labels: Mapping[int, str]
) -> bool:
    """Whether most of their boxes are much larger than a typical single object of the class."""
    areas = {row: box[2] * box[3] for row, shape in enumerate(shapes) if (box := shape.get("bbox"))}
    singles = defaultdict(list)
    for row, area in areas.items():
        if not shapes[row].get("iscrowd"):
            singles[labels[row]].append(area)
    least = {label: _OBJECTS_IN_A_GROUP * median(sizes) for label, sizes in singles.items()}
    large = sum(labels[row] in least and areas.get(row, 0) > least[labels[row]] for row in rows)
    return 2 * large > len(rows)
