"""Which of a question's fixed options a text chooses: a side, a relation or a share."""

import re
from collections.abc import Sequence

from skytally.qa.judge.rules.tokens import NEGATIONS, ClassRef, Sentence, tokens
from skytally.qa.questions import RELATIONS, SHARES, SIDES

_NORTH, _SOUTH = r"top|upper|north(?:ern)?", r"bottom|lower|south(?:ern)?"
_LEFT, _RIGHT = r"left|west(?:ern)?", r"right(?! (?:above|below|next|at|by|in|on)\b)|east(?:ern)?"
_QUARTER, _HALF = (
    r"(?:(?:a |one[ -])?(?:quarter|fourth)|25 ?%|1/4)",
    r"(?:(?:a |one[ -])?half|50 ?%|1/2)",
)
_LESS, _MORE = r"(?:less than|under|below|<) ?", r"(?:more than|greater than|over|above|>) ?"
_WORDS = {
    option: re.compile(rf"(?<!\w)(?:{pattern})(?!\w)")
    for option, pattern in zip(
        (*SIDES[0], *SIDES[1], *RELATIONS[0], *RELATIONS[1], *SHARES),
        (
            *(_NORTH, _SOUTH, _LEFT, _RIGHT),
            *(rf"above|higher|{_NORTH}", rf"below|under(?:neath)?|beneath|{_SOUTH}", _LEFT, _RIGHT),
            _LESS + _QUARTER,
            rf"(?:{_QUARTER}|25) ?(?:and|to|-) ?{_HALF}"
            rf"|{_MORE}{_QUARTER},? (?:but|and) {_LESS}{_HALF}",
            rf"{_MORE}{_HALF}|the majority|most of",
        ),
        strict=True,
    )
}
_PERCENT = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d+)?) ?(?:%|percent)")
_BOUND = re.compile(r"\b(?:than|least|most|under|over|up to|between)\b|\d ?%? ?(?:-|to) ?\d")
_CLAUSE_END = re.compile(r"[,;:.]|\b(?:but|and)\b")
_DISMISSING = re.compile(r"\b(?:rather than|instead of|away from)\b")


def options_of(question: str, value: object) -> tuple[str, ...]:
    """Return the fixed options among which a question chooses, if it has any."""
    text = question.lower()
    for options in (SHARES, *RELATIONS, *SIDES):
        are_named = " or " in text and all(_WORDS[option].search(text) for option in options)
        if value in options or (are_named and value is None and not text.startswith("where")):
            return options
    return ()


def read_option(
    sentences: Sequence[Sentence], options: tuple[str, ...], names: tuple[str, ...]
) -> set[str]:
    """Return the options that a text chooses, or else does not deny. `names` are a relation's."""
    chosen, denied = set[str](), set[str]()
    for sentence in sentences:
        text = sentence.text.lower()
        for option in options:
            for match in _WORDS[option].finditer(text):
                before = _CLAUSE_END.split(text[: match.start()])[-1]
                is_denied = NEGATIONS.intersection(tokens(before, ())) or _DISMISSING.search(before)
                is_reversed = options in RELATIONS and _subject(text[: match.start()], names) == 1
                meant = options[1 - options.index(option)] if is_reversed else option
                (denied if is_denied else chosen).add(meant)
        if options == SHARES and not chosen and not _BOUND.search(text):
            percents = (float(number) for number in _PERCENT.findall(text))
            chosen = {SHARES[(percent >= 25) + (percent > 50)] for percent in percents}
    return chosen or (set(options) - denied if denied else set())


def denies_afterwards(sentences: Sequence[Sentence], options: tuple[str, ...]) -> bool:
    """Return whether an option's own clause goes on with a negation: "the left half has none"."""
    return any(
        NEGATIONS.intersection(tokens(_CLAUSE_END.split(text[match.end() :])[0], ()))
        for text in (sentence.text.lower() for sentence in sentences)
        for option in options
        for match in _WORDS[option].finditer(text)
    )


def _subject(text: str, names: tuple[str, ...]) -> int | None:
    """Return which class was named last: "the road is below" turns a relation to the road round."""
    named = [token for token in tokens(text, names, loosely=True) if isinstance(token, ClassRef)]
    return named[-1].index if named else None
