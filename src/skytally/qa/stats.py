"""RSVLM-QA's tables 1 to 3 for a data set, in one pass. A mean of nothing is `None`."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from skytally.core.errors import InputError
from skytally.qa.questions import CATEGORIES, category_of
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows

OTHER = "other"
_WORD = re.compile(r"[^\W_]+")
_SENTENCE_END = re.compile(r"[.!?][\"')\u201d\u2019]?\s")


@dataclass(frozen=True)
class Overall:
    images: int
    pairs: int
    question_types: int
    vocabulary: int
    relations_per_image: float | None
    tags_per_image: float | None
    words_per_question: float | None
    words_per_answer: float | None
    caption_sentences: int
    sentences_per_caption: float | None
    words_per_caption: float | None


@dataclass(frozen=True)
class PerImage:
    total: int
    mean: float | None
    median: float
    max: int
    min: int


@dataclass(frozen=True)
class TypeStats:
    pairs: int
    percent: float | None
    words_per_question: float | None
    words_per_answer: float | None


@dataclass(frozen=True, kw_only=True)
class Stats:
    """As it stands in `stats.json`."""

    format_version: Literal[1] = 1
    overall: Overall
    annotations: dict[str, PerImage]
    types: dict[str, TypeStats]
    """Each of `CATEGORIES`, and `OTHER` if a type is unknown."""
    total: TypeStats
    """As in the paper, its `words_per_answer` leaves out the captions."""
    unknown_types: dict[str, int]


def dataset_stats(dataset: Path) -> Stats:
    tally = _Tally(read_rows(dataset, ImageRecord))
    if not tally.pairs:
        raise InputError(f"{dataset}: has no vqa_pairs; give a data set, such as qa.jsonl")
    pairs, asked, answered = tally.pairs, tally.question_words, tally.answer_words
    total, captions = pairs.total(), pairs["captions"]
    annotations = {name: _per_image(sizes) for name, sizes in tally.annotations.items()}
    overall = Overall(
        images=len(tally.annotations["tags"]),
        pairs=total,
        question_types=len(pairs.keys() - {OTHER}),
        vocabulary=len(tally.vocabulary),
        relations_per_image=annotations["relations"].mean,
        tags_per_image=annotations["tags"].mean,
        words_per_question=_mean(asked.total(), total),
        words_per_answer=_mean(answered.total(), total),
        caption_sentences=tally.sentences,
        sentences_per_caption=_mean(tally.sentences, captions),
        words_per_caption=_mean(answered["captions"], captions),
    )
    types = {
        name: TypeStats(
            pairs[name],
            _mean(100 * pairs[name], total),
            _mean(asked[name], pairs[name]),
            _mean(answered[name], pairs[name]),
        )
        for name in (*CATEGORIES, *pairs.keys() & {OTHER})
    }
    short_answers = _mean(answered.total() - answered["captions"], total - captions)
    return Stats(
        overall=overall,
        annotations=annotations,
        types=types,
        total=TypeStats(total, 100.0, overall.words_per_question, short_answers),
        unknown_types=dict(sorted(tally.unknown_types.items())),
    )


class _Tally:
    def __init__(self, records: Iterable[ImageRecord]) -> None:
        self.annotations = defaultdict[str, list[int]](list)
        self.pairs, self.unknown_types = Counter[str](), Counter[str]()
        self.question_words, self.answer_words = Counter[str](), Counter[str]()
        self.vocabulary, self.sentences = set[str](), 0
        for record in records:
            self._add(record)

    def _add(self, record: ImageRecord) -> None:
        self.annotations["relations"].append(len(record.relations))
        self.annotations["tags"].append(len(record.tags))
        for pair in record.vqa_pairs:
            category = category_of(pair.question_type) or OTHER
            self.pairs[category] += 1
            self.question_words[category] += len(pair.question.split())
            self.answer_words[category] += len(pair.answer.split())
            text = normalize("NFC", f"{pair.question} {pair.answer}".casefold())
            self.vocabulary.update(_WORD.findall(text))
            if category == OTHER:
                self.unknown_types[pair.question_type] += 1
            elif category == "captions":
                parts = _SENTENCE_END.split(pair.answer)
                self.sentences += sum(1 for part in parts if _WORD.search(part))


def _per_image(sizes: list[int]) -> PerImage:
    total, median = sum(sizes), float(statistics.median(sizes))
    return PerImage(total, _mean(total, len(sizes)), median, max(sizes), min(sizes))


def _mean(total: int, count: int) -> float | None:
    return round(total / count, 6) if count else None
