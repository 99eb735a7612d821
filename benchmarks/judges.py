"""The judges against GPT-4.1's verdicts on real answers, captions aside.

SKYTALLY_TEST_DATA=DIR python -m benchmarks.judges
"""

import argparse
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import conclude, machine
from skytally.cache import ItemCache
from skytally.cli.arguments import add_settings, settings
from skytally.models.backends import Backends
from skytally.params import Params
from skytally.qa.judge import judge_answers
from skytally.qa.judge.llm import read_verdict
from skytally.qa.judge.rulings import is_caption
from skytally.qa.questions import LABEL_TYPES
from skytally.qa.records import Verdict
from skytally.qa.rows import read_rows


class Agreement(NamedTuple):
    """All but `coverage` are of the scored answers."""

    coverage: float
    of_scored: float
    we_accept: float
    they_accept: float
    kappa: float


def agreement(rows: Sequence[Verdict]) -> Agreement:
    table = Counter(
        (row.verdict == "correct", read_verdict((row.model_extra or {})["judgment"]))
        for row in rows
        if row.verdict != "unscored"
    )
    scored, agreed = table.total(), table[True, True] + table[False, False]
    ours = (table[True, True] + table[True, False]) / scored
    theirs = (table[True, True] + table[False, True]) / scored
    chance = ours * theirs + (1 - ours) * (1 - theirs)
    kappa = (agreed / scored - chance) / (1 - chance)
    return Agreement(scored / len(rows), agreed / scored, ours, theirs, kappa)


def judged(answers: Path, kind: str, params: Params) -> list[Verdict]:
    with tempfile.TemporaryDirectory() as folder:
        out, chosen = Path(folder, "out.jsonl"), params.judge.model_copy(update={"kind": kind})
        judge_answers(answers, out, chosen, Backends(params), ItemCache())
        return [row for row in read_rows(out, Verdict) if not is_caption(row)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_settings(parser)
    params = settings(parser.parse_args())
    if not (data := os.environ.get("SKYTALLY_TEST_DATA")):
        parser.error("set SKYTALLY_TEST_DATA to the folder that has rsvlm-qa/")
    answers = Path(data, "rsvlm-qa/judged_answers.jsonl")

    by_rules = [r for r in judged(answers, "rules", params) if r.question_type in LABEL_TYPES]
    local = judged(answers, "local", params)
    is_open = [row for row in local if row.question_type not in LABEL_TYPES]
    by_length = sorted(is_open, key=lambda row: len(row.model_answer or ""))
    parts = {
        "`rules`, label track": by_rules,
        "`local`, all": local,
        "`local`, open questions": is_open,
        "the shorter half of those": by_length[: len(is_open) // 2],
        "the longer half": by_length[len(is_open) // 2 :],
    }
    print(f"{machine()[0]}; {params.judge.entailer}\n")
    print("| Judge and answers | Answers | Scored | Agrees | Accepts | GPT-4.1 accepts | Kappa |")
    print("|---|---|---|---|---|---|---|")
    for title, rows in parts.items():
        *shares, kappa = agreement(rows)
        cells = [title, str(len(rows)), *(f"{share:.1%}" for share in shares), f"{kappa:.2f}"]
        print(f"| {' | '.join(cells)} |")
    rules, whole = agreement(by_rules), agreement(local)
    conclude(
        {
            "`rules` scores at least 80% of the label track": rules.coverage >= 0.8,
            "`rules` agrees on at least 92% of those": rules.of_scored >= 0.92,
            "`local` scores at least 80% of all": whole.coverage >= 0.8,
            "`local` agrees on at least 88% of those": whole.of_scored >= 0.88,
        }
    )


if __name__ == "__main__":
    main()
