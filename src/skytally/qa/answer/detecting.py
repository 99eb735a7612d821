"""SkyTally as a candidate: it detects the classes that an image's questions name."""

from collections.abc import Iterable, Iterator, Sequence

from skytally.cache import ItemCache, digest
from skytally.core.errors import ImageError
from skytally.core.labels import MAX_LABELS, Counts, by_key, is_label, label_key
from skytally.imagery.sources import Source
from skytally.models.backends import Models
from skytally.params import Params
from skytally.params.recognition import BaselineParams, SceneParams
from skytally.qa.answer.candidates import ImageQuestions, Question, Response
from skytally.qa.nouns import counted, plural, singular
from skytally.qa.questions import plain_type, subjects
from skytally.recognition.engine import Engine
from skytally.recognition.instruction import Instruction
from skytally.recognition.planning import plan_scenes

_CLASSES_NAMED = {
    "count": range(1, MAX_LABELS),
    "total_count": range(1, MAX_LABELS),
    "presence": (1,),
    "comparison": (2,),
}


class DetectingCandidate:
    def __init__(self, params: Params, models: Models, cache: ItemCache) -> None:
        self._params = params.model_copy(update={"baseline": BaselineParams()})
        self._models, self._cache = models, cache

    def __call__(self, images: Iterable[ImageQuestions]) -> Iterator[Response]:
        for asked in images:
            named = [_classes_of(question) for question in asked.questions]
            classes = sorted(by_key(sorted(label for labels in named for label in labels)).values())
            try:
                counts, error = self._count(asked, classes) if classes else {}, None
            except ImageError as failure:
                counts, error = {}, str(failure)
            fingerprint = self._fingerprint() if classes else None
            for question, labels in zip(asked.questions, named, strict=True):
                if not labels:
                    yield Response(abstained=True)
                    continue
                answer = None if error else _worded(question, labels, counts)
                yield Response(model_answer=answer, error=error, fingerprint=fingerprint)

    def _count(self, asked: ImageQuestions, classes: Sequence[str]) -> Counts:
        """Count the classes in the image, under each one's key."""
        if len(classes) > MAX_LABELS:
            raise ImageError(f"its questions name over {MAX_LABELS} classes; ask about fewer")
        # The picture is rendered already, and has no place on the ground.
        tiling = self._params.scene.model_dump(include={"tile_size", "overlap"})
        plans = plan_scenes([Source(asked.image, asked.read(), SceneParams(**tiling))])
        engine = Engine(self._params, self._models, self._cache, show_progress=True, quiet=True)
        [image] = engine.detect(plans, Instruction.of(classes=classes)).images
        if image.counts is None or image.gaps:
            raise ImageError(image.error or next(t.error for t in image.tiles if t.error))
        return {label_key(label): image.counts.get(label, 0) for label in classes}

    def _fingerprint(self) -> str:
        masks = self._models.segmenter if self._params.learns else self._models.proposer
        used = [masks.fingerprint, self._models.embedder.fingerprint]
        if self._params.count.counter != "vote":
            used.append(self._models.counter.fingerprint)
        sections = {"scene", "count", "learn", "propose", "embed", "match"}
        return digest(used, self._params.model_dump(include=sections))


def _classes_of(question: Question) -> tuple[str, ...]:
    """Empty if counts can't answer the question."""
    labels = tuple(by_key(map(singular, subjects(question.text))).values())
    fits = len(labels) in _CLASSES_NAMED.get(plain_type(question.question_type), ())
    return labels if fits and all(map(is_label, labels)) else ()


def _worded(question: Question, labels: Sequence[str], counts: Counts) -> str:
    numbers = [counts[label_key(label)] for label in labels]
    total, kind = sum(numbers), plain_type(question.question_type)
    verb = "is" if total == 1 else "are"
    if kind == "comparison":
        first, second = map(plural, labels if numbers[0] >= numbers[1] else labels[::-1])
        if numbers[0] == numbers[1]:
            return f"There are as many {first} as {second}."
        return f"There are more {first} than {second}."
    if kind == "presence":
        return "Yes." if total else "No."  # with no number, since the class may be water
    if len(labels) == 1:
        return f"There {verb} {counted(total, labels[0])}."
    return f"There {verb} {total} in total."
