"""The part of an answer that holds at its end: what it names as its answer, or corrects to."""

import re
from collections.abc import Iterator

_ANSWER_IS = re.compile(r"\banswer\W{0,4}(?:is\b|would be\b|:)[\s:*]*([^\n]*)", re.IGNORECASE)
_CORRECTION = re.compile(
    r"\b(?:wait|correction|on second thoughts?|on (?:a )?closer (?:look|inspection)"
    r"|looking (?:again|closer|more closely)|recounting)\b[\s,:.!-]*",
    re.IGNORECASE,
)
_FIRST_IMPRESSION = re.compile(
    r"\b(?:at first|initially|originally|(?:my|the) (?:first|initial) (?:guess|count|impression))\b"
    r".{0,200}?(?:\b(?:but|however|yet)\b,?|[.;](?=\s)|$)",
    re.IGNORECASE,
)


def last_words(answer: str) -> Iterator[str]:
    """Yield the parts that would outrank the whole, the likeliest first. Any may say nothing."""
    yield from (match[1] for match in [*_ANSWER_IS.finditer(answer)][-1:])
    standing = _FIRST_IMPRESSION.sub("", answer)
    *earlier, last = _CORRECTION.split(standing)
    if earlier:
        yield last
    elif standing != answer:
        yield standing
