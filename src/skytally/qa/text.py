"""Checks on the text of questions and answers, shared by curation, the gates and the judges."""

import re
from collections.abc import Sequence

WORD = re.compile(r"[^\W_]+")
_UNITS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TEENS = ("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen")
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
NUMBER_WORDS = {
    **{word: n for n, word in enumerate(("zero", *_UNITS, *_TEENS, "eighteen", "nineteen"))},
    **{word: 10 * n for n, word in enumerate(TENS, 2)},
}
_SPELLED = re.compile(
    rf"\b(?:({'|'.join(TENS)})[ -]({'|'.join(_UNITS)})|({'|'.join(NUMBER_WORDS)}))\b"
)

_ERROR_OPENING_LENGTH = 300
_FAULT = r"(?:error|exception|failure)"
# Only the opening counts, so that an answer may speak of an error.
_ERROR = re.compile(
    "|".join(
        [
            rf"[\[<(] ?(?:{_FAULT}|failed|timeout)\b",
            rf"(?:(?:an?|api|fatal|http|inference|internal|runtime|server|unexpected|unknown) )*"
            rf"{_FAULT}(?: code)?(?:\W*$| ?[:!]| - |:? \d{{3}}\b| (?:has )?occurred\b)",
            r"error (?:\w+ing|during|while)\b[^.]{0,80}(?::|\.?$)",
            r"(?-i:[\w.]{0,80}[a-zA-Z](?:Error|Exception))(?: ?[:(]|$)",
            r"traceback \(most recent call last\)",
            r"\{ ?[\"']error[\"'] ?:",
            r"(?:(?:cuda|mps backend|cpu) )?out of memory\b",
            r"(?:api |request |call |inference |generation |connection )+(?:failed|timed out)\b",
            r"failed to (?:load|open|read|process|generate|connect|get)\b",
            r"(?:http )?[45]\d\d:? (?:bad (?:request|gateway)|unauthorized|forbidden|not found"
            r"|too many requests|(?:internal )?server error|client error|service unavailable)",
            r"(?:rate limit|max(?:imum)? retries) (?:reached|exceeded)\b",
            # Two of RSVLM-QA's scripts report theirs in Chinese.
            r"[\u4e00-\u9fff]{0,12}(?:错误|出错) ?[:\uff1a]",
        ]
    ),
    re.IGNORECASE,
)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def first_few(names: Sequence[str], most: int) -> str:
    """Join up to `most` names with commas, and end in "..." if there are more."""
    return ", ".join([*names[:most], *["..."] * (len(names) > most)])


def in_digits(text: str) -> str:
    """Return the text in lower case, with spelled numbers below a hundred as digits."""
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text.lower())
    return _SPELLED.sub(lambda m: str(sum(NUMBER_WORDS.get(w, 0) for w in m.groups())), plain)


def is_error_text(text: str) -> bool:
    """Return whether a text is an error message that a script saved in place of an answer."""
    opening = " ".join(text.lstrip()[:_ERROR_OPENING_LENGTH].split()).lstrip("*#`❌✗ ")
    return _ERROR.match(opening) is not None


def text_fault_of(text: str) -> str | None:
    """Return why a question or an answer is unusable ("is empty"), or `None` if it is usable."""
    if not WORD.search(text):
        return "is empty"
    return "is an error message" if is_error_text(text) else None
