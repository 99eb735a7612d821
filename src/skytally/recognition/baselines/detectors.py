"""The baselines in which a zero-shot detector looks for the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import FiniteFloat

from skytally.cache import ItemCache, digest, json_kind
from skytally.cache.finite import check_finite
from skytally.core.errors import InputError
from skytally.core.instances import Instances, Rle
from skytally.core.picture import Picture
from skytally.models.backends import Models
from skytally.models.protocols import Detector, UnreadableLabelError
from skytally.params import Params
from skytally.params.recognition import BaselineParams
from skytally.recognition.baselines.objects import likeliest_from
from skytally.recognition.instruction import Instruction
from skytally.recognition.values import ViewValues


@dataclass(frozen=True)
class _Stored:
    boxes_xywh: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
    masks: list[Rle]
    labels: tuple[str, ...]
    scores: list[FiniteFloat]


_DETECTIONS = json_kind("detections", _Stored)


class ClassDetector:
    def __init__(
        self, params: Params, instruction: Instruction, models: Models, cache: ItemCache
    ) -> None:
        self._classes, self._params = instruction.categories, params.baseline
        self._detector, self._cache = models.detector, cache

    def __call__(self, values: ViewValues) -> Instances:
        try:
            return detect(values.picture, self._classes, self._detector, self._params, self._cache)
        except UnreadableLabelError as error:
            raise InputError(str(error)) from error  # every image would fail alike


def detect(
    picture: Picture,
    labels: Sequence[str],
    detector: Detector,
    params: BaselineParams,
    cache: ItemCache,
) -> Instances:
    """All boxes are stored, so that another threshold costs nothing."""

    def compute() -> _Stored:
        found = detector.detect(picture.pixels, labels)
        check_finite(np.column_stack([found.boxes_xywh, found.scores]), "detector")
        boxes = [*map(tuple, found.boxes_xywh.tolist())]
        return _Stored(boxes, list(found.masks), found.labels, found.scores.tolist())

    stored = cache.fetch(_DETECTIONS, digest(picture.digest, labels, detector.fingerprint), compute)
    rows = np.reshape(stored.boxes_xywh, (-1, 4))
    # By their corners, so that rounding takes no box out of the image.
    near, far = rows[:, :2].round(2), (rows[:, :2] + rows[:, 2:]).round(2)
    boxes = np.hstack([near, (far - near).round(2)])
    found = Instances(boxes, tuple(stored.masks), stored.labels, np.array(stored.scores, float))
    found = found.select(np.flatnonzero((far > near).all(axis=1)))
    threshold = detector.threshold if params.threshold is None else params.threshold
    return likeliest_from(found, threshold, params.nms_thresh)


class NamedDetector:
    def __init__(self, params: Params, models: Models, cache: ItemCache) -> None:
        self._params, self._cache = params.baseline, cache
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
        return detect(values.picture, labels, self._detector, self._params, self._cache)
