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
            r"failed to (?!see|find|spot|detect|identify|count)\w+",
            r"(?:unable to|could not|couldn't) (?:load|open|fetch|obtain|retrieve|connect|reach"
            r"|download|decode|(?:get|generate) (?:an? )?(?:answer|response|reply))\b",
            r"no (?:valid )?(?:answer|response|reply|output)(?: (?:was )?(?:received|returned"
            r"|generated)| from)\b",
            r"(?:timed out|timeout|service unavailable|internal server error|quota exceeded)\W*$",
            r"image (?:file )?(?:not found|could not be (?:loaded|opened|read))\b",
            r"(?:http )?[45]\d\d:? (?:bad (?:request|gateway)|unauthorized|forbidden|not found"
            r"|too many requests|(?:internal )?server error|client error|service unavailable)",
            r"(?:rate limit|max(?:imum)? retries) (?:reached|exceeded)\b",
            # Two of RSVLM-QA's scripts report theirs in Chinese.
            r"[\u4e00-\u9fff]{0,12}(?:错误|出错) ?[:\uff1a]",
        ]
    ),
    re.IGNORECASE,
)


# "I can't see any ships" is an answer, and "I can't see the image" is not.
_EVASION = re.compile(
    r"\btoo (?:many|numerous|small|dense|blurry|low|hard|difficult)\b.{0,30}\bto "
    r"(?:count|tell|say|determine)|\b(?:impossible|not possible|hard|difficult|no way|unable"
    r"|not able|can ?not|can.t|could ?n.t|could not|won.t|will not|refuse|decline|rather not"
    r"|prefer not)\b(?: \w+){0,3}? (?:count|tell|say|determine|know|answer|help|assist|comply"
    r"|provide|give|judge|estimate|confirm|analy[sz]e|(?:see|view) (?:the |this )?images?)"
    r"|\b(?:do not|don.t) know\b|\bno idea\b|\bnot (?:sure|certain|clear|enough information)\b"
    r"|\b(?:unclear|uncertain|insufficient)\b"
    r"|^\W*(?:unknown|n/?a|pass|skip|maybe|perhaps|possibly|(?:it )?depends|no comment)\W*$"
)
_GOES_ON_TO_ANSWER = re.compile(r"\b(?:but|however|though|likely|probably|appears?|seems?)\b")
_GIVES_A_VALUE = re.compile(r"\d|\byes\b|^\W*no ?[,.!]")


def is_evasion(text: str) -> bool:
    """Return whether a text refuses or dodges its question, and offers nothing in its place."""
    plain = " ".join(in_digits(text).split())
    if (dodge := _EVASION.search(plain)) is None or _GIVES_A_VALUE.search(plain):
        return False
    is_at_the_start = not re.search(
        r"\w{2}[.!] ", re.sub(r"^.{0,20}sorry\W+", "", plain[: dodge.start()])
    )
    return is_at_the_start and not _GOES_ON_TO_ANSWER.search(plain, dodge.end())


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


def is_one_relation(relation: str) -> bool:
    """Return false for a list of options, which a small model may copy from its prompt."""
    words = set(WORD.findall(relation.lower()))
    is_a_list = re.search(r"[/|]|\bor\b|,.*,", relation.lower())
    return bool(words) and not (is_a_list or {"above", "below"} <= words)


def text_fault_of(text: str) -> str | None:
    """Return why a question or an answer is unusable ("is empty"), or `None` if it is usable."""
    if not WORD.search(text):
        return "is empty"
    return "is an error message" if is_error_text(text) else None
