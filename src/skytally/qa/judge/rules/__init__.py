"""The `rules` judge, for questions that ask for a number, for yes or no, or for a fixed option.

The truth is the pair's typed `value`, or else is read as the answer is. An answer with one reading
is correct or wrong. One with several is unscored, unless all of them are wrong.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from skytally.qa.judge.rules.comparison import (
    TIED,
    Outcomes,
    asked_outcome,
    by_counts,
    read_comparison,
)
from skytally.qa.judge.rules.count import Count, doubted, read_count, read_total
from skytally.qa.judge.rules.last_word import named_answer, second_thought
from skytally.qa.judge.rules.options import denies_afterwards, options_of, read_option
from skytally.qa.judge.rules.presence import read_presence, yes_or_no
from skytally.qa.judge.rules.tokens import Sentence, is_plain, statements, stems
from skytally.qa.judge.rulings import Ruling, is_caption, nothing_to_judge, ruled, unscored
from skytally.qa.nouns import counted, mass_noun
from skytally.qa.questions import RELATIONS, plain_type, related, subjects
from skytally.qa.records import TIE, Answer
from skytally.qa.text import in_digits, is_evasion

Text = Sequence[Sentence]

_OPEN = Ruling("unscored", "no rule reads this question", is_final=False)
_UNREADABLE_TRUTH = _OPEN._replace(reason="the rules can't read the true answer")
_TOTALS = ("total_count", "total")
_NO_CHOICE = re.compile(r"(?:yes|no|(?:in )?both(?: halves| sides)?|either)\W*", re.IGNORECASE)
_MOST_WITHOUT_A_NUMBER = 2
"""As in "a ship, and another"."""


def judge_by_rules(row: Answer) -> Ruling:
    if ruling := nothing_to_judge(row):
        return ruling
    if is_caption(row):
        return unscored("a caption gets no verdict, and a score only from the llm judge")
    if is_evasion(row.final_answer):
        return ruled(False, "the answer evades the question")
    question, answer = _read(row)
    return question.judge(answer)


def counts_in(row: Answer) -> tuple[int | None, int] | None:
    """For a question of how many: the one number that the answer gives, if any, and the truth."""
    question, answer = _read(row)
    if not question.asks_how_many or (true := question.true_count) is None:
        return None
    given = question.count(answer)
    is_a_number = given.sure and given.spans[0].is_exact and not is_evasion(row.final_answer)
    return given.spans[0].low if is_a_number else None, true


def _read(row: Answer) -> tuple["_Question", Text]:
    """Return the statements that hold at the answer's end, or else all, as open to doubt."""
    question, whole = _Question(row), statements(row.final_answer, row.question)
    if question.has_a_reading(named := statements(named_answer(row.final_answer) or "")):
        return question, named
    if (thought := second_thought(row.final_answer)) is None:
        return question, whole
    if not question.has_a_reading(last := statements(thought)):
        return replace(question, doubts=bool(re.search(r"\d", in_digits(thought)))), whole
    if is_plain(last, question.names, row.question):
        return question, last
    agree = question.judge(last).verdict == question.judge(whole).verdict
    return replace(question, doubts=not agree), whole


@dataclass(frozen=True)
class _Question:
    row: Answer
    doubts: bool = False
    """Whether the answer may take back what it says, so that no reading is sure."""

    def has_a_reading(self, text: Text) -> bool:
        return self.count(text).sure if self.asks_how_many else self.judge(text).is_final

    def judge(self, answer: Text) -> Ruling:
        if self.asks_how_many:
            return self._judge_count(answer)
        options = options_of(self.row.question, self._value)
        chooses = options or (self._compares and asked_outcome(self.row.question) is None)
        is_empty = len(answer) == 1 and _NO_CHOICE.fullmatch(answer[0].text)
        if chooses and is_empty and answer != self._truth:
            return ruled(False, "the answer chooses none of the options")
        if options:
            return self._judge_option(answer, options)
        if self._compares:
            return self._judge_comparison(answer)
        return self._judge_yes_or_no(answer)

    @cached_property
    def asks_how_many(self) -> bool:
        if self._value is not None:
            return type(self._value) is int
        is_worded_so = self.row.question.lower().startswith("how many") and self.names
        if is_worded_so and self.true_count is not None:
            return True
        return plain_type(self.row.question_type) in ("count", *_TOTALS)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return subjects(self.row.question)

    @cached_property
    def true_count(self) -> int | None:
        if type(self._value) is int:
            return self._value
        true = _Question(self.row).count(self._truth)
        return true.spans[0].low if true.sure and true.spans[0].is_exact else None

    def count(self, text: Text) -> Count:
        is_a_total = plain_type(self.row.question_type) in _TOTALS or len(self.names) > 1
        read = (read_total if is_a_total else read_count)(text, self.names)
        return doubted(read, text) if self.doubts else read

    def _judge_count(self, answer: Text) -> Ruling:
        if (true := self.true_count) is None:
            return _UNREADABLE_TRUTH
        given = self.count(answer)
        said = " or ".join("a vague amount" if s.vague else str(s) for s in given.spans)
        said = said or ("no one count" if given.implied else "no count")
        reason = f"the answer gives {said}, and the truth is {true}"
        stated = [span.low for span in given.spans if span.is_exact]
        if given.sure:
            return ruled(stated == [true], reason)
        if given == Count() and true <= _MOST_WITHOUT_A_NUMBER:
            stated = list(range(_MOST_WITHOUT_A_NUMBER + 1))
        if true in stated:
            noun = " and ".join(self.names) or "object"
            numbers = dict.fromkeys([true, *stated, 0 if true else 1])
            return unscored(
                reason, *(f"There {'is' if n == 1 else 'are'} {counted(n, noun)}." for n in numbers)
            )
        # An entailment model can't add up, so it is not asked.
        return unscored(reason) if true in given.implied else ruled(False, reason)

    def _judge_option(self, answer: Text, options: tuple[str, ...]) -> Ruling:
        names = related(self.row.question) if options in RELATIONS else ()
        truths = {str(self._value)} if self._value else read_option(self._truth, options, names)
        if len(truths) != 1:
            return _OPEN
        (true,), given = truths, read_option(answer, options, names)
        said = " and ".join(repr(option) for option in options if option in given)
        reason = f"the answer is {said or 'none of the options'}, and the truth is {true!r}"
        # "The left half is dry" names an option, and chooses the other.
        choosing = [s for s in answer if read_option([s], options, names)]
        is_sure = not self.doubts and is_plain(choosing, self.names + names, self.row.question)
        if given and is_sure and not denies_afterwards(choosing, options):
            if len(given) == 1 or true not in given:
                return ruled(true in given, reason)
            if {"and", "or"} & {*stems(answer[0].text)} and len(given) == len(options):
                return ruled(False, "the answer chooses all of the options")
        if (before := self.row.answer.partition(true))[1]:
            rivals = (option for option in options if option != true)
            return unscored(reason, *(before[0] + one + before[2] for one in (true, *rivals)))
        return _OPEN._replace(reason=reason)

    @property
    def _compares(self) -> bool:
        is_a_choice = re.search(r"\b(?:more|fewer|less|as many|as much)\b", self.row.question, re.I)
        return len(self.names) == 2 and is_a_choice is not None

    def _judge_comparison(self, answer: Text) -> Ruling:
        names, question = self.names, self.row.question
        true, given = self._true_outcomes(), read_comparison(answer, names, question)
        given = None if self.doubts else given
        first, second = names
        claims = [f"There are more {a} than {b}." for a, b in (names, names[::-1])]
        claims.append(f"There are as many {first} as {second}.")
        if (asked := asked_outcome(question)) is not None:
            truth = self._value if isinstance(self._value, bool) else _holds(asked, true)
            both = claims[asked], f"It is not true that {claims[asked].lower()}"
            return _agreement(truth, _holds(asked, given), both)
        if true is None or len(true) != 1:
            return _UNREADABLE_TRUTH
        if given is None or true < given:
            return unscored("the answer makes no plain choice", claims.pop(*true), *claims)
        said, real = (
            " or ".join(
                "a tie" if side == TIED else f"more {names[side]}" for side in sorted(sides)
            )
            for sides in (given, true)
        )
        return ruled(given == true, f"the answer is {said or 'both'}, and the truth is {real}")

    def _true_outcomes(self) -> Outcomes | None:
        if self._value == TIE:
            return frozenset({TIED})
        if isinstance(self._value, str):
            spellings = stems(self._value), stems(mass_noun(self._value))
            sides = [side for side, name in enumerate(self.names) if stems(name) in spellings]
            if len(sides) == 1:
                return frozenset(sides)
        truth, names = self._truth, self.names
        return by_counts(truth, names) or read_comparison(truth, names, self.row.question)

    def _judge_yes_or_no(self, answer: Text) -> Ruling:
        typed = self._value if isinstance(self._value, bool) else None
        if plain_type(self.row.question_type) == "presence" and self.names:
            true = read_presence(self._truth, self.names) if typed is None else typed
            thing = " or ".join(self.names)
            claims = f"There are {thing}.", f"There are no {thing}."
            given = None if self.doubts else read_presence(answer, self.names)
            return _agreement(true, given, claims)
        if (true := yes_or_no(self._truth[:1]) if typed is None else typed) is None:
            return self._judge_by_words(answer)
        # With no class to look for, only a bare "there are none" says more than yes or no.
        given = None if self.doubts else read_presence(answer, ("",))
        if match := re.fullmatch(r"(is|are) there (?:any )?(.+)\?", self.row.question, re.I):
            verb, rest = match[1].lower(), match[2]
            return _agreement(true, given, (f"There {verb} {rest}.", f"There {verb} no {rest}."))
        return _agreement(true, given, ())

    def _judge_by_words(self, answer: Text) -> Ruling:
        """An open question is settled here only by its typed value, or its truth, word for word."""
        said = stems(" ".join(sentence.text for sentence in answer))
        if said and said in (stems(self.row.answer), stems(str(self._value or ""))):
            return ruled(True, "the answer is the truth, word for word")
        return _OPEN

    @cached_property
    def _truth(self) -> Text:
        return statements(self.row.answer)

    @cached_property
    def _value(self) -> object:
        """Another tool's `value` may hold anything."""
        value = (self.row.model_extra or {}).get("value")
        return value if isinstance(value, bool | int | str) else None


def _agreement(true: bool | None, given: bool | None, yes_and_no: tuple[str, ...]) -> Ruling:
    if true is None:
        return _UNREADABLE_TRUTH
    if given is None:
        claims = yes_and_no[:: 1 if true else -1]
        return _OPEN._replace(reason="the answer is not plainly yes or no", claims=claims)
    words = ("no", "yes")
    return ruled(true == given, f"the answer is {words[given]}, and the truth is {words[true]}")


def _holds(outcome: int, allowed: Outcomes | None) -> bool | None:
    """Return whether `allowed` affirms or denies an outcome, or `None` if it leaves it open."""
    if allowed is None or {outcome} < allowed:
        return None
    return outcome in allowed
