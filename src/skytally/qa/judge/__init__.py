"""A verdict on each answer. The judges that need a model are imported when they are chosen."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from skytally.cache import ItemCache
from skytally.qa.answer_rows import read_answers
from skytally.qa.judge.by_rules import by_rules
from skytally.qa.judge.judged import Judged
from skytally.qa.records import Answer, Verdict
from skytally.qa.rows import write_rows

if TYPE_CHECKING:
    from skytally.models.backends import Models
    from skytally.params.qa import JudgeParams

__all__ = ["Tally", "judge_answers"]


@dataclass
class Tally:
    """Each row is under one of `outcomes`: its verdict, or "scored caption".

    Of the unscored, `failed` had no reply from the judge, and `unusable` one that can't be read.
    """

    outcomes: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    first_error: str | None = None
    unusable: int = 0
    first_unusable: str | None = None
    replies_read: int = 0

    def add(self, judged: Judged) -> None:
        scored = judged.caption_score is not None
        self.outcomes["scored caption" if scored else judged.ruling.verdict] += 1
        if judged.fault is None:
            self.replies_read += judged.reply is not None
            return
        cause = f"answer {self.outcomes.total()}: {judged.ruling.reason}"
        if judged.fault == "request":
            self.failed, self.first_error = self.failed + 1, self.first_error or cause
        else:
            self.unusable, self.first_unusable = self.unusable + 1, self.first_unusable or cause


def judge_answers(
    checked: Path, out: Path, params: "JudgeParams", models: "Models", cache: ItemCache
) -> Tally:
    """Writes every row of `checked` to `out`, in order, with its verdict."""
    tally = Tally()
    name, results = _judged((row for _, row in read_answers(checked)), params, models, cache)

    def verdicts() -> Iterator[Verdict]:
        for judged in tqdm(results, "Judging", leave=False, disable=None, unit=" answers"):
            tally.add(judged)
            yield judged.as_verdict(name)

    write_rows(out, verdicts())
    return tally


def _judged(
    rows: Iterable[Answer], params: "JudgeParams", models: "Models", cache: ItemCache
) -> tuple[str, Iterator[Judged]]:
    if params.kind == "llm":
        from skytally.qa.judge.llm import by_llm

        return f"llm:{params.model}", by_llm(rows, models.chat(params.model), params, cache)
    if params.kind == "local":
        from skytally.qa.judge.local import by_local

        return f"local:{params.entailer}", by_local(rows, models, cache)
    return "rules", (Judged(row, by_rules(row)) for row in rows)
