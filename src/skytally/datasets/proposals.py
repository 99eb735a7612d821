"""The proposals file: for each image, boxes, scores and run-length masks."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from skytally.core.errors import ImageError, InputError
from skytally.core.files import describe_invalid, read_json, replacing
from skytally.core.instances import Instances
from skytally.core.rle import Runs, checked_masks
from skytally.datasets.names import NameIndex

_SHAPE = '{"<file name>": {"bboxes": [], "scores": [], "segmentations": []}}'


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format_version: Literal[1] = 1  # version 1 leaves it out, as other programs' files do
    bboxes: list[tuple[float, float, float, float]]
    scores: list[float]
    segmentations: list[Runs]


class GivenProposals:
    """Looks up a file's proposals by image. `images` has the names of all images of the run."""

    def __init__(self, path: Path, images: Sequence[str]) -> None:
        content = read_json(path)
        if not isinstance(content, dict) or not all(isinstance(v, dict) for v in content.values()):
            raise InputError(f"{path}: not a proposals file; its shape should be {_SHAPE}")
        self._path, self._entries = path, list(content.values())
        self.index = NameIndex(content, images, str(path))

    def of(self, image: str, size_wh: tuple[int, int]) -> Instances:
        """Return an image's proposals. Raises `ImageError` if they are missing or invalid."""
        try:
            entry = _Entry.model_validate(self._entries[self.index.position(image)])
            return _to_instances(entry, size_wh)
        except (ValueError, OverflowError) as error:
            cause = describe_invalid(error) if isinstance(error, ValidationError) else error
            raise ImageError(
                f"its entry in {self._path} can't be used ({cause}); run `skytally propose` on it"
            ) from error


def write_proposals(proposals: Mapping[str, Instances], path: Path) -> None:
    content = {
        name: {
            "bboxes": instances.boxes_xywh.tolist(),
            "scores": instances.scores.tolist(),
            "segmentations": instances.masks,
        }
        for name, instances in proposals.items()
    }
    with replacing(path) as partial:
        partial.write_text(json.dumps(content) + "\n", encoding="ascii")


def _to_instances(entry: _Entry, size_wh: tuple[int, int]) -> Instances:
    if not len(entry.bboxes) == len(entry.scores) == len(entry.segmentations):
        raise ValueError("bboxes, scores and segmentations differ in length")
    masks = checked_masks(entry.segmentations, size_wh)
    boxes = np.array(entry.bboxes, float).reshape(-1, 4)
    if (boxes < -1).any() or (boxes[:, :2] + boxes[:, 2:] > np.add(size_wh, 1)).any():
        raise ValueError("a box lies outside the image; boxes are [x, y, width, height]")
    return Instances(boxes, masks, ("",) * len(masks), np.array(entry.scores, float))
