"""The `local` judge: the rules first, and an entailment model for what they leave."""

from collections.abc import Iterable, Iterator
from itertools import islice

from skytally.cache import ItemCache
from skytally.models.backends import Models
from skytally.qa.judge.by_rules import by_rules
from skytally.qa.judge.chances import cached_chances
from skytally.qa.judge.judged import Judged, is_caption, nothing_to_judge
from skytally.qa.judge.rules import decide_choice, has_rules
from skytally.qa.judge.ruling import Ruling, unscored
from skytally.qa.judge.support import Claim, weigh
from skytally.qa.records import Answer

_ROWS_AT_ONCE = 128


def by_local(rows: Iterable[Answer], models: Models, cache: ItemCache) -> Iterator[Judged]:
    """The model is not even looked for until an answer needs it."""
    remaining = iter(rows)
    while window := list(islice(remaining, _ROWS_AT_ONCE)):
        found = [_without_model(row) or Claim.of(row) for row in window]
        pairs = [pair for one in found if isinstance(one, Claim) for pair in one.pairs]
        chances = cached_chances(models.entailer, pairs, cache) if pairs else {}
        for row, case in zip(window, found, strict=True):
            if not isinstance(case, Claim):
                yield Judged(row, case)
            elif chances.keys() >= set(case.pairs):
                yield Judged(row, weigh(case, chances))
            else:
                cause = "the entailer gave a value that is not finite"
                yield Judged(row, unscored(cause), fault="request")


def _without_model(row: Answer) -> Ruling | None:
    ruling = by_rules(row)
    if is_caption(row) or nothing_to_judge(row):
        return ruling
    if not has_rules(row.question_type):
        ruling = decide_choice(row.question, row.answer, row.model_answer or "")
    return None if ruling.verdict == "unscored" else ruling
