"""Reading verdict files into each model's values by measure."""

import hashlib
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from skytally.core.errors import InputError
from skytally.core.tables import printable
from skytally.core.usage import total_tokens
from skytally.qa.judge.llm import read_judgment
from skytally.qa.judge.rules import counts_in
from skytally.qa.questions import LABEL_TYPES, OTHER, category_of, plain_type
from skytally.qa.records import Answer, Verdict
from skytally.qa.rows import as_row, read_flat
from skytally.qa.score.result import COUNT_ERRORS, OVERLAPS, SOURCES
from skytally.qa.text import first_few, is_evasion

MAX_MODELS = 30
"""Every two models are compared, so the work grows with the square of their number."""


class QuestionKey(NamedTuple):
    """Hashes that identify a question across models. `image` is 0 if the row names none."""

    key: int
    image: int


class Caption(NamedTuple):
    question: QuestionKey
    reference: str
    candidate: str


@dataclass
class MeasureValues:
    """One measure's value for each scored question, and counts of the unscored by reason."""

    keys: "array[int]" = field(default_factory=lambda: array("Q"))
    images: "array[int]" = field(default_factory=lambda: array("Q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    gaps: Counter[str] = field(default_factory=Counter)

    def add(self, question: QuestionKey, value: float | None, gap: str = "unreadable") -> None:
        if value is None:
            self.gaps[gap] += 1
            value = 0.0 if gap == "abstained" else None
        if value is not None:
            self.keys.append(question.key)
            self.images.append(question.image)
            self.values.append(value)


class ModelVerdicts:
    """One model's verdicts, reduced to a few numbers each."""

    def __init__(self) -> None:
        self.measures: defaultdict[str, MeasureValues] = defaultdict(MeasureValues)
        self.captions: list[Caption] = []
        """Measured only after every file has been read, since that is the slow part."""
        self.judges, self.fingerprints, self.unknown_types = set[str](), set[str](), set[str]()
        self.tokens = Counter[str]()
        self.truncated = self.without_image = 0
        self.images = set[str]()
        self._answered = set[int]()
        self._times_asked = Counter[int]()

    def add(self, row: Verdict) -> None:
        """Add a verdict. Raise `ValueError` for a second answer to the same question."""
        question, gap = self._question(row), why_unscored(row)
        category = category_of(row.question_type)
        if category == "captions":
            value = row.caption_score
            gives_scores = gap != "abstained" or not row.judge.startswith(("rules", "local:"))
            self.measures["caption_score"].add(
                question, value, gap if gives_scores else "unreadable"
            )
            self._add_caption(question, row, gap)
        else:
            value = {"correct": 100.0, "wrong": 0.0}.get(row.verdict)
            source = str((row.model_extra or {}).get("source"))
            for name in _measures_for(row.question_type, source):
                self.measures[name].add(question, value, gap)
            self._add_count_errors(question, row, gap)
        if category is None:
            self.unknown_types.add(row.question_type)
        if value is not None:
            self.judges.add(row.judge)
        if row.fingerprint:
            self.fingerprints.add(row.fingerprint)
        self.tokens.update(total_tokens([row]))
        self.truncated += bool(row.truncated)

    def questions_hash(self) -> str:
        """Hash the questions and their true answers, regardless of order."""
        return hashlib.sha256(repr(sorted(self._times_asked.items())).encode()).hexdigest()

    def _question(self, row: Verdict) -> QuestionKey:
        if image := row.id or row.image:
            if (answered := _hash(image, row.question_id, row.question)) in self._answered:
                raise ValueError(f"a second answer to {row.question[:60]!r} on image {image!r}")
            self._answered.add(answered)
            self.images.add(image)
        else:
            self.without_image += 1
        # With no question_id, which one tool may keep and another drop. Repeats pair up in order.
        asked = _hash(image, category_of(row.question_type), row.question, row.answer)
        self._times_asked[asked] += 1
        key = (asked + self._times_asked[asked]) % 2**64
        return QuestionKey(key, _hash(image) if image else 0)

    def _add_count_errors(self, question: QuestionKey, row: Verdict, gap: str) -> None:
        if (counts := counts_in(row)) is None:
            return
        given, true = counts
        error = 0 if row.verdict == "correct" else None if given is None else abs(given - true)
        errors = (None, None) if error is None else (error, 100 * error / max(true, 1))
        for name, value in zip(COUNT_ERRORS, errors, strict=True):
            # No number has no error, where zero would be the best of all.
            self.measures[name].add(question, value, gap if gap == "failed" else "unreadable")

    def _add_caption(self, question: QuestionKey, row: Verdict, gap: str) -> None:
        if gap == "unreadable":
            self.captions.append(Caption(question, sys.intern(row.answer), row.final_answer))
        else:
            for name in OVERLAPS:
                self.measures[name].add(question, None, gap)


def why_unscored(row: Verdict) -> str:
    """Return the one of `GAPS` that the row counts under if it has no score."""
    if row.gap is None and row.verdict == "unscored" and is_evasion(row.final_answer):
        return "abstained"
    return row.gap or "unreadable"


@lru_cache(maxsize=1024)
def _measures_for(question_type: str, source: str) -> tuple[str, ...]:
    """Return the accuracies that a question of this type and source counts towards."""
    kind, source = plain_type(question_type), plain_type(source)
    return (
        "pooled",
        category_of(question_type) or OTHER,
        *([f"type_{kind}"] if kind in LABEL_TYPES else []),
        *([f"source_{source}"] if source in SOURCES else []),
    )


def _hash(*parts: str | None) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())


def read_verdicts(
    files: Sequence[Path], on_row: Callable[[str, Verdict], None]
) -> dict[str, ModelVerdicts]:
    """Read verdict files, grouped by model and sorted by name. `on_row` gets the name too."""
    by_model = defaultdict[str, ModelVerdicts](ModelVerdicts)
    named_after: dict[str, Path] = {}
    for index, path in enumerate(files):
        if path.resolve() in map(Path.resolve, files[:index]):
            raise InputError(f"{path}: is given twice; name each file once")
        for line, content in read_flat(path):
            row = _parse_verdict(content, place := f"{path}: {line}")
            model = printable((row.model or "").strip())
            if not model and named_after.setdefault(model := printable(path.stem), path) != path:
                raise InputError(
                    f"{place}: has no `model`, and {named_after[model]} is named alike; "
                    "name each file after its model"
                )
            try:
                by_model[model].add(row)
            except ValueError as error:
                raise InputError(
                    f"{place}: {model!r} has {error}; remove one, "
                    "or give each run its own name under `model`"
                ) from error
            on_row(model, row)
            if len(by_model) > MAX_MODELS:
                raise InputError(
                    f"{place}: is over the limit of {MAX_MODELS} models; score fewer at once"
                )
    return dict(sorted(by_model.items()))


def _parse_verdict(content: dict[str, Any], place: str) -> Verdict:
    if "verdict" in content:
        verdict = str(content["verdict"]).strip().lower()
        return as_row({"judge": "unstated"} | content | {"verdict": verdict}, Verdict, place)
    if "judgment" in content:
        return read_judgment(as_row(content, Answer, place), str(content["judgment"]))
    raise InputError(f"{place}: has no `verdict`; judge the answers with `skytally qa judge`")


def warnings_about(by_model: Mapping[str, ModelVerdicts]) -> Iterator[str]:
    """Yield what a reader should know before trusting the scores."""
    if not by_model:
        yield "there are no answers to score; check that the data set has pairs"
    judged = {model: verdicts.judges for model, verdicts in by_model.items() if verdicts.judges}
    if len(set(map(frozenset, judged.values()))) > 1:
        listed = (f"{model}: {', '.join(sorted(judges))}" for model, judges in judged.items())
        yield (
            f"the models have different judges ({'; '.join(listed)}), so a difference may be "
            "the judges'; judge all answers alike"
        )
    if unknown := {name for verdicts in by_model.values() for name in verdicts.unknown_types}:
        yield (
            f"unknown question types ({_first_names(unknown)}) count as `other`: "
            "they are in the pooled accuracy, and not in the average"
        )
    if unplaced := [model for model, verdicts in by_model.items() if verdicts.without_image]:
        yield (
            f"answers of {_first_names(unplaced)} have neither `id` nor `image`, "
            "so their figures have no intervals"
        )
    if mixed := [model for model, verdicts in by_model.items() if len(verdicts.fingerprints) > 1]:
        yield (
            f"answers of {_first_names(mixed)} have several fingerprints, so they may be from "
            "several models; give each run its own name under `model`"
        )


def _first_names(names: Iterable[str]) -> str:
    return first_few([repr(name) for name in sorted(names)], 5)
