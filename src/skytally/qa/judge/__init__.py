"""Judging: a verdict on each answer, from rules, an entailment model or a language model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from skytally.cache import ItemCache
from skytally.models.backends import Models
from skytally.params.qa import JudgeParams
from skytally.qa.judge.llm import judge_by_llm
from skytally.qa.judge.local import judge_locally
from skytally.qa.judge.rules import judge_by_rules
from skytally.qa.judge.rulings import Judgment
from skytally.qa.records import Answer, Verdict
from skytally.qa.rows import read_answers, write_rows


@dataclass
class JudgingSummary:
    """Counts of rows by verdict, or as "scored caption".

    Of the unscored, `failed` had no reply from the judge, and `unusable` one that can't be read.
    """

    outcomes: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    first_error: str | None = None
    unusable: int = 0
    first_unusable: str | None = None
    replies_read: int = 0

    def add(self, judgment: Judgment) -> None:
        scored = judgment.caption_score is not None
        self.outcomes["scored caption" if scored else judgment.ruling.verdict] += 1
        if judgment.fault is None:
            self.replies_read += judgment.reply is not None or judgment.by_entailer
            return
        cause = f"answer {self.outcomes.total()}: {judgment.ruling.reason}"
        if judgment.fault == "request":
            self.failed, self.first_error = self.failed + 1, self.first_error or cause
        else:
            self.unusable, self.first_unusable = self.unusable + 1, self.first_unusable or cause


def judge_answers(
    checked: Path, out: Path, params: JudgeParams, models: Models, cache: ItemCache
) -> JudgingSummary:
    """Write every row of `checked` to `out`, in order, with its verdict."""
    summary = JudgingSummary()
    name, results = _run_judge((row for _, row in read_answers(checked)), params, models, cache)

    def verdicts() -> Iterator[Verdict]:
        for judgment in tqdm(results, "Judging", leave=False, disable=None, unit=" answers"):
            summary.add(judgment)
            yield judgment.as_verdict(name)

    write_rows(out, verdicts())
    return summary


def _run_judge(
    rows: Iterable[Answer], params: JudgeParams, models: Models, cache: ItemCache
) -> tuple[str, Iterator[Judgment]]:
    """Return the chosen judge's name and its judgments."""
    if params.kind == "llm":
        return f"llm:{params.model}", judge_by_llm(rows, models.chat(params.model), params, cache)
    if params.kind == "local":
        return f"local:{params.entailer}", judge_locally(rows, models, cache)
    return "rules", (Judgment(row, judge_by_rules(row)) for row in rows)
