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
from skytally.qa.judge.rules import has_rules
from skytally.qa.judge.rulings import is_caption
from skytally.qa.records import Verdict
from skytally.qa.rows import read_rows


class Agreement(NamedTuple):
    """`of_all` counts an unscored answer as a disagreement. `kappa` is of the scored ones."""

    coverage: float
    of_scored: float
    of_all: float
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
    return Agreement(scored / len(rows), agreed / scored, agreed / len(rows), kappa)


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

    by_rules = [row for row in judged(answers, "rules", params) if has_rules(row.question_type)]
    local = judged(answers, "local", params)
    chosen_on = sorted({str(row.id) for row in local})[::2]
    parts = {
        "`rules`, label track": by_rules,
        "`local`, all": local,
        "`local`, images it was chosen on": [row for row in local if row.id in chosen_on],
        "`local`, the other images": [row for row in local if row.id not in chosen_on],
        "`local`, open questions": [row for row in local if not has_rules(row.question_type)],
    }
    print(f"{machine()[0]}; {params.judge.entailer}\n")
    print("| Judge and answers | Answers | Scored | Agrees, of scored | Agrees, of all | Kappa |")
    print("|---|---|---|---|---|---|")
    for title, rows in parts.items():
        *shares, kappa = agreement(rows)
        cells = [title, str(len(rows)), *(f"{share:.1%}" for share in shares), f"{kappa:.2f}"]
        print(f"| {' | '.join(cells)} |")
    rules = agreement(by_rules)
    conclude(
        {
            "`rules` scores at least 80% of the label track": rules.coverage >= 0.8,
            "`rules` agrees on at least 92% of those": rules.of_scored >= 0.92,
            "`local` agrees on at least 80% of all": agreement(local).of_all >= 0.8,
        }
    )


if __name__ == "__main__":
    main()
