"""One model's verdicts, boiled down to a few numbers each."""

import hashlib
import sys
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from skytally.core.usage import total_tokens
from skytally.qa.error_text import is_error_text
from skytally.qa.questions import LABEL_TYPES, category_of, plain_type
from skytally.qa.records import Verdict
from skytally.qa.score.result import OVERLAPS, SOURCES


class Question(NamedTuple):
    """Hashes, which are the same in every model's ledger. `image` is 0 if the row names none."""

    key: int
    image: int


class Caption(NamedTuple):
    question: Question
    reference: str
    candidate: str


@dataclass
class Sample:
    """The questions that count towards one measure: the scored ones, and why the others aren't."""

    keys: "array[int]" = field(default_factory=lambda: array("Q"))
    images: "array[int]" = field(default_factory=lambda: array("Q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    gaps: Counter[str] = field(default_factory=Counter)

    def add(self, question: Question, value: float | None, gap: str = "unreadable") -> None:
        if value is None:
            self.gaps[gap] += 1
        else:
            self.keys.append(question.key)
            self.images.append(question.image)
            self.values.append(value)


class Ledger:
    def __init__(self) -> None:
        self.samples: defaultdict[str, Sample] = defaultdict(Sample)
        self.captions: list[Caption] = []
        """They wait until every file has been read, since measuring them is the slow part."""
        self.judges, self.fingerprints, self.unknown_types = set[str](), set[str](), set[str]()
        self.tokens = Counter[str]()
        self.truncated = self.without_image = 0
        self.images = set[str]()
        self._answered = set[int]()
        self._times_asked = Counter[int]()

    def add(self, row: Verdict) -> None:
        """Raises `ValueError` for a second answer to the same question."""
        question, gap = self._question(row), _gap(row)
        category = category_of(row.question_type)
        if category == "captions":
            value = row.caption_score
            self.samples["caption_score"].add(question, value, gap)
            self._add_caption(question, row, gap)
        else:
            value = {"correct": 100.0, "wrong": 0.0}.get(row.verdict)
            source = str((row.model_extra or {}).get("source"))
            for name in _measures(row.question_type, source):
                self.samples[name].add(question, value, gap)
        if category is None:
            self.unknown_types.add(row.question_type)
        if value is not None:
            self.judges.add(row.judge)
        if row.fingerprint:
            self.fingerprints.add(row.fingerprint)
        self.tokens.update(total_tokens([row]))
        self.truncated += bool(row.truncated)

    def questions_hash(self) -> str:
        """Of what was asked and the right answers, in whatever order."""
        return hashlib.sha256(repr(sorted(self._times_asked.items())).encode()).hexdigest()

    def _question(self, row: Verdict) -> Question:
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
        return Question(key, _hash(image) if image else 0)

    def _add_caption(self, question: Question, row: Verdict, gap: str) -> None:
        if row.model_answer and gap == "unreadable":
            self.captions.append(Caption(question, sys.intern(row.answer), row.model_answer))
        else:
            for name in OVERLAPS:
                self.samples[name].add(question, None, gap)


def _gap(row: Verdict) -> str:
    """Why the row is unscored, if it is."""
    if row.abstained:
        return "abstained"
    text = (row.model_answer or "").strip()
    return "unreadable" if text and not is_error_text(text) else "failed"


@lru_cache(maxsize=1024)
def _measures(question_type: str, source: str) -> tuple[str, ...]:
    kind, source = plain_type(question_type), plain_type(source)
    return (
        "pooled",
        category_of(question_type) or "other",
        *([f"type_{kind}"] if kind in LABEL_TYPES else []),
        *([f"source_{source}"] if source in SOURCES else []),
    )


def _hash(*parts: str | None) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())
