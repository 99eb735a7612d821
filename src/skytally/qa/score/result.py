"""What scoring gives. A figure that lacks data is `None`, and never zero."""

from dataclasses import dataclass
from typing import Literal, get_args

from skytally.qa.questions import LABEL_TYPES
from skytally.qa.records import AnswerSource

AVERAGED = ("objects", "features", "spatial", "quantity", "presence")
"""The categories of the paper's figure 3, in its order."""
SOURCES = get_args(AnswerSource)
DETAILS = (
    *(f"type_{name}" for name in LABEL_TYPES),
    *(f"source_{name}" for name in SOURCES),
    "other",
)
ACCURACIES = (*AVERAGED, "average", "pooled", *DETAILS)
OVERLAPS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "meteor")
CAPTION_MEASURES = (*OVERLAPS, "caption_score")
COUNT_ERRORS = ("count_absolute_error", "count_relative_error")
MEASURES = (*ACCURACIES, *COUNT_ERRORS, *CAPTION_MEASURES)
GAPS = ("failed", "abstained", "unreadable")
"""Why an answer has no verdict. An abstention still counts, as zero; the other two are left out."""

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Score:
    value: float | None
    interval: Interval | None
    scored: int
    failed: int
    abstained: int
    unreadable: int
    bounds: Interval | None = None
    """An accuracy's ends, were all that is left out wrong, or all of it correct."""

    @property
    def asked(self) -> int:
        return self.scored + self.failed + self.abstained + self.unreadable

    @property
    def counted(self) -> int:
        return self.scored + self.abstained

    @property
    def coverage(self) -> float:
        return round(100 * self.counted / self.asked, 6)


@dataclass(frozen=True, kw_only=True)
class ModelScores:
    scores: dict[str, Score]
    """A score for each of `MEASURES` that the model had questions for."""
    averaged: tuple[str, ...]
    """The categories that `average` is the mean of. They are the same for all models."""
    images: int
    truncated: int
    tokens: dict[str, int]
    judges: tuple[str, ...]
    fingerprints: tuple[str, ...]
    questions_hash: str


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Two models' means on the questions scored for both. `difference` is `b - a`."""

    a: float
    b: float
    difference: float
    interval: Interval | None
    questions: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    a: str
    b: str
    differences: dict[str, Difference]
    averaged: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The contents of `scores.json`."""

    format_version: Literal[1] = 1
    models: dict[str, ModelScores]
    comparisons: tuple[Comparison, ...]


def metrics_of(model: ModelScores) -> dict[str, float]:
    """Flatten a model's scores to numbers, under fixed names that MLflow accepts."""
    metrics: dict[str, float] = {}
    for measure, score in model.scores.items():
        name = metric_name(measure)
        if score.value is not None:
            metrics[name] = score.value
        if score.interval:
            metrics[f"{name}_low"], metrics[f"{name}_high"] = score.interval
        if score.bounds:
            metrics[f"{name}_at_least"], metrics[f"{name}_at_most"] = score.bounds
        metrics[f"{name}_coverage"] = score.coverage
    for kind, measure in {"questions": "pooled", "captions": "meteor"}.items():
        if counted := model.scores.get(measure):
            metrics[kind] = counted.asked
            metrics |= {f"{kind}_{state}": getattr(counted, state) for state in ("scored", *GAPS)}
    metrics |= {"categories_averaged": len(model.averaged), "truncated": model.truncated}
    if model.images:
        metrics["images"] = model.images
    return metrics | {f"{side}_tokens": count for side, count in model.tokens.items()}


def metric_name(measure: str) -> str:
    return f"accuracy_{measure}" if measure in ACCURACIES else measure
