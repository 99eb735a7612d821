"""The part of an answer that holds at its end: what it names as its answer, or corrects to."""

import re

_ANSWER_IS = re.compile(r"\banswer\W{0,4}(?:is\b|would be\b|:)[\s:*]*([^\n]*)", re.IGNORECASE)
_CORRECTION = re.compile(
    r"(?:\b(?:wait|correction|sorry|hmm+|oops|scratch that|on second thoughts?|recounting"
    r"|(?:up)?on (?:a )?(?:closer|further|second) \w+|looking (?:again|closer|more closely))\b"
    r"|(?<=[.!,;] )(?:actually|no(?=[,:]))\b)[\s,:.!-]*",
    re.IGNORECASE,
)
_FIRST_IMPRESSION = re.compile(
    r"\b(?:at first|initially|originally|(?:my|the) (?:first|initial) (?:guess|count|impression))\b"
    r".{0,200}?(?:\b(?:but|however|yet)\b,?|[.;](?=\s)|$)",
    re.IGNORECASE,
)


def named_answer(answer: str) -> str | None:
    """Return what follows the last "the answer is"."""
    return next((match[1] for match in reversed([*_ANSWER_IS.finditer(answer)])), None)


def second_thought(answer: str) -> str | None:
    """Return what follows the last sign of a change of mind. It may be only a remark."""
    standing = _FIRST_IMPRESSION.sub("", answer)
    *earlier, last = _CORRECTION.split(standing)
    return last if any(map(str.strip, earlier)) or standing != answer else None
