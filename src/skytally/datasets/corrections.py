"""The corrections that `report.html` saves: objects that a person rejected or relabelled."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from skytally.errors import InputError
from skytally.files import describe_invalid, read_json
from skytally.labels import by_key, is_label, label_key
from skytally.results import ImageResult, Result

logger = logging.getLogger(__name__)


class Correction(BaseModel):
    """An object goes by its image and box, so that it is found again after another run."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    image: str
    bbox: tuple[float, float, float, float]
    was: str
    label: str | None
    """`None` rejects it."""

    @field_validator("label")
    @classmethod
    def _is_a_label(cls, label: str | None) -> str | None:
        if label is not None and not is_label(label):
            raise ValueError("not a label; give words, or null to reject the object")
        return label and label.strip()


class _Saved(BaseModel):
    format_version: Literal[1]
    corrections: list[Correction]


def read_corrections(path: Path) -> list[Correction]:
    try:
        return _Saved.model_validate(read_json(path)).corrections
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}; save it from report.html") from error


def corrected(result: Result, path: Path) -> Result:
    wanted: dict[tuple[object, ...], str | None] = {}
    spellings = by_key(result.labels)
    for one in read_corrections(path):
        label = one.label and spellings.setdefault(label_key(one.label), one.label)
        if wanted.setdefault((one.image, *one.bbox, label_key(one.was)), label) != label:
            raise InputError(f"{path}: corrects an object in {one.image} in two ways; remove one")
    unused = set(wanted)

    def correct(image: ImageResult) -> ImageResult:
        if (objects := image.objects) is None:
            return image
        boxes = zip(objects.boxes_xywh.tolist(), objects.labels, strict=True)
        keys = [(image.name, *box, label_key(label)) for box, label in boxes]
        unused.difference_update(keys)
        labels = [wanted.get(key, label) for key, label in zip(keys, objects.labels, strict=True)]
        kept = objects.select([index for index, label in enumerate(labels) if label])
        return replace(image, objects=replace(kept, labels=tuple(filter(None, labels))))

    images = tuple(map(correct, result.images))
    if unused:
        name, x, y, *_ = next(key for key in wanted if key in unused)
        raise InputError(
            f"{path}: {len(unused)} corrections are of objects that this result lacks, as in "
            f"{name} at {x}, {y}; save them from this result's own report.html"
        )
    logger.info("%s: %d corrections", path, len(wanted))
    return replace(result, images=images)
