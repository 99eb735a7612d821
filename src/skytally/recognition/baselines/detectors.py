"""The baselines in which a zero-shot detector looks for the classes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skytally.cache import ItemCache, digest
from skytally.cache.finite import finite_kind
from skytally.core.errors import InputError
from skytally.core.instances import Instances
from skytally.core.picture import Picture
from skytally.models.backends import Models
from skytally.models.protocols import Detector, UnreadableLabelError
from skytally.params import Params
from skytally.recognition.baselines.objects import likeliest_from
from skytally.recognition.instruction import Instruction
from skytally.recognition.values import ViewValues

_DETECTIONS = finite_kind("detections", "detector")


class ClassDetector:
    def __init__(
        self, params: Params, instruction: Instruction, models: Models, cache: ItemCache
    ) -> None:
        self._classes, self._threshold = instruction.categories, params.baseline.threshold
        self._detector, self._cache = models.detector, cache

    def __call__(self, values: ViewValues) -> Instances:
        try:
            boxes = detect_boxes(values.picture, self._classes, self._detector, self._cache)
        except UnreadableLabelError as error:
            raise InputError(str(error)) from error  # every image would fail alike
        return likeliest_from(boxes, self._threshold)


def detect_boxes(
    picture: Picture, labels: Sequence[str], detector: Detector, cache: ItemCache
) -> Instances:
    """All boxes are stored, so that another threshold costs nothing."""

    def compute() -> NDArray[np.float32]:
        found = detector.detect(picture.pixels, labels)
        indices = [labels.index(label) for label in found.labels]
        return np.column_stack([found.boxes_xywh, found.scores, indices]).astype(np.float32)

    key = digest(picture.digest, labels, detector.fingerprint)
    rows = cache.fetch(_DETECTIONS, key, compute).astype(np.float64)
    # By their corners, so that rounding takes no box out of the image.
    near, far = rows[:, :2].round(2), (rows[:, :2] + rows[:, 2:4]).round(2)
    names = tuple(labels[int(index)] for index in rows[:, 5])
    boxes = Instances(np.hstack([near, (far - near).round(2)]), (), names, rows[:, 4])
    return boxes.select(np.flatnonzero((far > near).all(axis=1)))


class NamedDetector:
    def __init__(self, params: Params, models: Models, cache: ItemCache) -> None:
        self._threshold, self._cache = params.baseline.threshold, cache
        # Looked for now, so that a wrong name shows before any counting is paid for.
        self._detector = models.detector

    def __call__(self, values: ViewValues) -> Instances:
        if values.counts is None:
            raise InputError(
                "the named-detector baseline gets no names from the vote counter; give counts, "
                "or set count.counter=openai|local with count.model=NAME"
            )
        # Sorted, so that the order of a reply changes nothing.
        labels = sorted(label for label, count in values.counts.items() if count)
        if not labels:
            return Instances.empty()
        boxes = detect_boxes(values.picture, labels, self._detector, self._cache)
        return likeliest_from(boxes, self._threshold)
