"""The `results` baseline: another program's objects, from a COCO results list or data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances
from skytally.datasets.coco import read_coco
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.names import NameIndex
from skytally.datasets.predictions import read_predictions
from skytally.recognition.baselines.objects import names_asked_for
from skytally.recognition.instruction import Instruction
from skytally.recognition.values import ViewValues

_SET_IDS = "set baseline.ids to the COCO file that gave its ids, or to null if it lists its images"


class Results:
    def __init__(
        self, path: Path, ids: str | None, asked: Instruction, images: Sequence[str]
    ) -> None:
        if ids and not Path(ids).is_file():
            raise InputError(f"{path}: there is no {ids} to tell what it refers to; {_SET_IDS}")
        labelled = read_coco(Path(ids), CrowdRule("objects")) if ids else None
        predictions = read_predictions(path, labelled, skip_unlabelled=True)
        if predictions.unlabelled:
            raise InputError(
                f"{path}: {ids} lacks its image {predictions.unlabelled[0]:.200}; {_SET_IDS}"
            )
        self._path, self._entries = path, predictions.images
        self._index = NameIndex((entry.name for entry in self._entries), images, str(path))

        found = [name for entry in self._entries if entry.objects for name in entry.objects.labels]
        known = list(labelled.classes.values()) if labelled else []
        # If it uses the names of the ids file, a class that it never has was simply not found.
        labels = [*found, *known] if set(found) <= set(known) else found
        self._names = names_asked_for(labels, asked, str(path))

    def __call__(self, values: ViewValues) -> Instances:
        entry = self._entries[self._index.position(values.view.scene)]
        size_wh = values.picture.size_wh
        if (objects := entry.objects) is None:
            raise ImageError(f"{self._path} lists it as failed: {entry.error}")
        if entry.size_wh != size_wh:
            raise ImageError(
                f"is {size_wh[0]}x{size_wh[1]}, and {self._path} is for another size; "
                "use the image that those results were made on"
            )
        near, sides = objects.boxes_xywh[:, :2], objects.boxes_xywh[:, 2:]
        if (sides < 0).any() or (near > size_wh).any() or (near + sides < 0).any():
            raise ImageError(
                f"{self._path} has a box that is inverted or wholly outside it; "
                "write boxes as [x, y, width, height] in its pixels"
            )
        asked = objects.select([i for i, name in enumerate(objects.labels) if name in self._names])
        return replace(asked, labels=tuple(self._names[name] for name in asked.labels))
