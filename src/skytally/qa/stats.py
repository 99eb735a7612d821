"""A data set's statistics: RSVLM-QA's tables 1 to 3, and its figure 2."""

import logging
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import Any, Literal
from unicodedata import normalize

from skytally.core.errors import InputError
from skytally.core.rendering import drawing
from skytally.core.tables import NO_FIGURE, aligned, write_table
from skytally.qa.questions import CATEGORIES, OTHER, category_of
from skytally.qa.records import ImageRecord
from skytally.qa.rows import ratio, read_rows, write_json
from skytally.qa.text import WORD, first_few

logger = logging.getLogger(__name__)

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
    """The contents of `stats.json`. A mean of nothing is `None`."""

    format_version: Literal[1] = 1
    overall: Overall
    annotations: dict[str, PerImage]
    types: dict[str, TypeStats]
    """Each of `CATEGORIES`, and `OTHER` if a type is unknown."""
    total: TypeStats
    """As in the paper, its `words_per_answer` leaves out the captions."""
    unknown_types: dict[str, int]


def dataset_stats(dataset: Path) -> Stats:
    """Compute RSVLM-QA's tables 1 to 3 in one pass over a data set.

    The vocabulary is the distinct runs of letters and digits in questions and answers, whatever
    their case. A sentence ends at `.`, `!` or `?` before a space. The paper gives captions two
    mean lengths, 124.25 and 107.82 words; here there is one.
    """
    totals = _Totals(read_rows(dataset, ImageRecord))
    if not totals.pairs:
        raise InputError(f"{dataset}: has no vqa_pairs; give a data set, such as qa.jsonl")
    if unknown := Counter(dict(sorted(totals.unknown_types.items()))):
        named = first_few([f"{name[:60]!r} ({n})" for name, n in unknown.most_common()], 10)
        logger.warning("%s: unknown question types count as `other`: %s", dataset, named)
    pairs, asked, answered = totals.pairs, totals.question_words, totals.answer_words
    total, captions = pairs.total(), pairs["captions"]
    annotations = {name: _per_image(sizes) for name, sizes in totals.annotations.items()}
    overall = Overall(
        images=len(totals.annotations["tags"]),
        pairs=total,
        question_types=len(pairs.keys() - {OTHER}),
        vocabulary=len(totals.vocabulary),
        relations_per_image=annotations["relations"].mean,
        tags_per_image=annotations["tags"].mean,
        words_per_question=ratio(asked.total(), total),
        words_per_answer=ratio(answered.total(), total),
        caption_sentences=totals.sentences,
        sentences_per_caption=ratio(totals.sentences, captions),
        words_per_caption=ratio(answered["captions"], captions),
    )
    types = {
        name: TypeStats(
            pairs[name],
            ratio(100 * pairs[name], total),
            ratio(asked[name], pairs[name]),
            ratio(answered[name], pairs[name]),
        )
        for name in (*CATEGORIES, *pairs.keys() & {OTHER})
    }
    short_answers = ratio(answered.total() - answered["captions"], total - captions)
    return Stats(
        overall=overall,
        annotations=annotations,
        types=types,
        total=TypeStats(total, 100.0, overall.words_per_question, short_answers),
        unknown_types=dict(unknown),
    )


class _Totals:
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
            self.vocabulary.update(WORD.findall(text))
            if category == OTHER:
                self.unknown_types[pair.question_type] += 1
            elif category == "captions":
                parts = _SENTENCE_END.split(pair.answer)
                self.sentences += sum(1 for part in parts if WORD.search(part))


def _per_image(sizes: list[int]) -> PerImage:
    total, median = sum(sizes), float(statistics.median(sizes))
    return PerImage(total, ratio(total, len(sizes)), median, max(sizes), min(sizes))


def stats_lines(stats: Stats) -> Iterator[str]:
    """Yield the three tables as lines for the terminal."""
    for header, rows in _tables(stats).values():
        yield from aligned([[*map(_cell, row)] for row in (header, *rows)])
        yield ""
    yield "The total's words per answer leave out the captions."


def write_stats(stats: Stats, folder: Path) -> None:
    write_json(folder / "stats.json", asdict(stats))
    for name, (header, rows) in _tables(stats).items():
        write_table(header, rows, folder / name)


def _tables(stats: Stats) -> dict[str, tuple[list[str], list[tuple[Any, ...]]]]:
    """Return each table's header and rows, by file name."""
    return {
        "overall.csv": (["metric", "value"], list(asdict(stats.overall).items())),
        "annotations.csv": (
            ["per_image", *(field.name for field in fields(PerImage))],
            [(name, *astuple(row)) for name, row in stats.annotations.items()],
        ),
        "question-types.csv": (
            ["type", *(field.name for field in fields(TypeStats))],
            [(name, *astuple(row)) for name, row in (stats.types | {"total": stats.total}).items()],
        ),
    }


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value.replace("_", " ").capitalize()
    if value is None:
        return NO_FIGURE
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def plot_types(stats: Stats, path: Path) -> None:
    """Draw RSVLM-QA's figure 2: the share and the number of pairs of each type."""
    from matplotlib.ticker import MaxNLocator

    names = [name.capitalize() for name in stats.types]
    pairs = [row.pairs for row in stats.types.values()]
    colours = [f"C{index}" for index in range(len(names))]
    with drawing(path, (11, 4)) as figure:
        shares, numbers = figure.subplots(1, 2)
        # The shares are in a legend, where those of thin slices can't overlap.
        slices = shares.pie(pairs, colors=colours, startangle=90, counterclock=False)[0]
        percents = [f"{row.percent:.1f}%" for row in stats.types.values()]
        labels = [f"{name} {percent}" for name, percent in zip(names, percents, strict=True)]
        shares.legend(slices, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        shares.set_title("Share of pairs")
        numbers.bar_label(numbers.bar(names, pairs, color=colours), fmt="{:,.0f}", padding=2)
        numbers.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        numbers.yaxis.set_major_formatter("{x:,.0f}")
        numbers.tick_params(axis="x", labelsize=9)
        numbers.margins(y=0.1)
        numbers.set_title(f"Number of pairs, of {stats.total.pairs:,}")
