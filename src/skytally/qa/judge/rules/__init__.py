"""The `rules` judge. Truth and answer are read alike, and then compared.

An answer is correct if it says the truth, wrong if it rules the truth out, and else unscored.
"""

from collections.abc import Callable, Sequence
from functools import partial

from skytally.qa.judge.rules.comparison import TIED, asked_outcome, by_counts, read_comparison
from skytally.qa.judge.rules.count import Readings, read_count, read_total
from skytally.qa.judge.rules.presence import read_presence, yes_or_no
from skytally.qa.judge.rules.tokens import Sentence, statements
from skytally.qa.judge.rulings import (
    Ruling,
    is_caption,
    nothing_to_judge,
    ruled,
    unscored,
    why_no_answer,
)
from skytally.qa.questions import plain_type, subjects
from skytally.qa.records import Answer

Text = Sequence[Sentence]

_UNREADABLE_TRUTH = unscored("the rules can't read the true answer")


def decide(question_type: str, question: str, answer: str, model_answer: str | None) -> Ruling:
    """Rule on `model_answer`, with `answer` as the truth."""
    if reason := why_no_answer(model_answer):
        return unscored(reason)
    if not (rule := _RULES.get(plain_type(question_type))):
        return unscored("no rule reads this type of question")
    return rule(question, statements(answer), statements(model_answer or "", question))


def has_rules(question_type: str) -> bool:
    return plain_type(question_type) in _RULES


def decide_choice(question: str, answer: str, model_answer: str) -> Ruling:
    """Rule on an open question that turns out to ask yes or no, or more or fewer."""
    return _judge_comparison(question, statements(answer), statements(model_answer, question))


def _judge_count(
    read: Callable[[Text, tuple[str, ...]], Readings], question: str, truth: Text, answer: Text
) -> Ruling:
    names = subjects(question)
    true, given = read(truth, names), read(answer, names)
    if len(true) != 1 or true[0].low != true[0].high:
        return _UNREADABLE_TRUTH
    if not given:
        return unscored("the answer gives no count")
    reason = f"the answer gives {' or '.join(map(str, given))}, and the truth is {true[0]}"
    if given != true and any(span.low <= true[0].low <= span.high for span in given):
        return unscored(reason)
    return ruled(given == true, reason)


def _judge_presence(question: str, truth: Text, answer: Text) -> Ruling:
    names = subjects(question)
    return _agreement(read_presence(truth, names), read_presence(answer, names))


def _agreement(true: bool | None, given: bool | None) -> Ruling:
    if true is None:
        return _UNREADABLE_TRUTH
    if given is None:
        return unscored("the answer is not plainly yes or no")
    words = ("no", "yes")
    return ruled(true == given, f"the answer is {words[given]}, and the truth is {words[true]}")


def _judge_comparison(question: str, truth: Text, answer: Text) -> Ruling:
    names = subjects(question)
    if len(names) != 2:
        return _agreement(yes_or_no(truth[:1]), yes_or_no(answer))
    true = by_counts(truth, names) or read_comparison(truth, names, question)
    given = read_comparison(answer, names, question)
    if (asked := asked_outcome(question)) is not None:
        return _agreement(_holds(asked, true), _holds(asked, given))
    if true is None or len(true) != 1:
        return _UNREADABLE_TRUTH
    if given is None or true < given:
        return unscored("the answer makes no plain choice")
    said, real = (
        " or ".join("a tie" if side == TIED else f"more {names[side]}" for side in sorted(outcomes))
        for outcomes in (given, true)
    )
    return ruled(given == true, f"the answer is {said or 'more of both'}, and the truth is {real}")


def _holds(outcome: int, allowed: frozenset[int] | None) -> bool | None:
    """Return whether `allowed` affirms or denies an outcome, or `None` if it leaves it open."""
    if allowed is None or {outcome} < allowed:
        return None
    return outcome in allowed


_RULES: dict[str, Callable[[str, Text, Text], Ruling]] = {
    "count": partial(_judge_count, read_count),
    "total_count": partial(_judge_count, read_total),
    "total": partial(_judge_count, read_total),
    "presence": _judge_presence,
    "comparison": _judge_comparison,
}


def judge_by_rules(row: Answer) -> Ruling:
    if ruling := nothing_to_judge(row):
        return ruling
    if is_caption(row):
        return unscored("a caption gets no verdict, and a score only from the llm judge")
    return decide(row.question_type, row.question, row.answer, row.model_answer)
