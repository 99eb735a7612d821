"""The `threshold` baseline: the similarity model with a threshold in place of counts."""

from dataclasses import replace

import numpy as np

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.instances import Instances
from skytally.models.backends import Models
from skytally.params import Params
from skytally.recognition.baselines.objects import likeliest_from
from skytally.recognition.instruction import Instruction
from skytally.recognition.matching import GridMatcher
from skytally.recognition.values import ViewValues
from skytally.recognition.vocabulary import kinds_of, known_parents
from skytally.recognition.vote import candidate_labels


class Threshold:
    def __init__(
        self, params: Params, instruction: Instruction, models: Models, cache: ItemCache
    ) -> None:
        vocabulary = params.count.vocabulary
        if instruction.setting == "open-subclass" and not kinds_of(instruction.text, vocabulary):
            raise InputError(
                f"the threshold baseline knows no kinds of {instruction.text!r}, only of "
                f"{', '.join(known_parents(vocabulary))}; list them as classes"
            )
        self._labels = candidate_labels(instruction, vocabulary)
        self._matcher = GridMatcher(self._labels, params, models, cache)
        self._params = params.baseline

    def __call__(self, values: ViewValues) -> Instances:
        if not values.masks:
            return Instances.empty()
        scores = self._matcher.similarities(values.embeddings, self._labels)
        labels = tuple(self._labels[column] for column in scores.argmax(axis=1))
        objects = replace(values.masks, labels=labels, scores=scores.max(axis=1))
        if (threshold := self._params.threshold) is None:
            # A cosine has no natural threshold, and a probability has.
            is_likely = self._matcher.probabilities(values.embeddings).max(axis=1) >= 0.5
            objects, threshold = objects.select(np.flatnonzero(is_likely)), -1
        return likeliest_from(objects, threshold, self._params.nms_thresh)
