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


# Wherever they stand in a short text, these are no words about imagery.
_OF_A_FAILURE = re.compile(
    r"(?<!margin of )(?<!my )(?<!counting )(?<!take an )(?<![a-z])error\b|\btimed out\b|\bquota\b"
    r"|\b(?:model|server|service) is (?:\w+ )?(?:overloaded|unavailable)|\bbad gateway\b"
    r"|\bcontext (?:length|window)\b|\brate.?limit|\btry again later\b|\bapi.key\b",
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
_ASKS_FOR_MORE = re.compile(r"\b(?:need(?:ed)?|required?|send|provide|upload|share|would help)\b")
_TURNS = re.compile(r"\b(?:but|however|(?:al)?though|because|likely|probably|appears?|seems?)\b")
_CLAUSE_END = re.compile(r"[,;:.!]|\b(?:but|because)\b|$")
_GIVES_A_VALUE = re.compile(r"\d|\byes\b|^\W*no ?[,.!]|\b(?:so|say) no\W*$")
# Talk about the request, with nothing in it of what the image shows.
_OF_THE_REQUEST = frozenset(
    """a an the this that it its is are be am i m d ll s you your me my we of to for from with in if
    and or but however though although because so can could would will may might do please feel
    free sorry happy glad try again help helps need needed require required send provide upload
    share ask take look image images picture photo view one version copy higher better sharper
    clearer closer larger another different more further too very low small blurry resolution
    quality detail detailed information context answer question tell say count know let sure
    accurate accurately then there else anything other""".split()  # noqa: SIM905
)


def is_evasion(text: str) -> bool:
    """Return whether a text refuses or dodges its question, and offers nothing in its place."""
    # "A sharper one" is no number.
    plain = " ".join(in_digits(re.sub(r"(?i)(?<=er )one\b", "copy", text)).split())
    if _GIVES_A_VALUE.search(plain):
        return False
    if (dodge := _EVASION.search(plain)) is None:
        return bool(_ASKS_FOR_MORE.search(plain)) and {*WORD.findall(plain)} <= _OF_THE_REQUEST
    before = re.sub(r"^.{0,20}sorry\W+", "", plain[: dodge.start()])
    rest = plain[next(_CLAUSE_END.finditer(plain, dodge.end())).start() :]
    turns = _TURNS.search(plain, dodge.end()) or before.startswith(("although", "while"))
    goes_on = turns and not _OF_THE_REQUEST.issuperset(WORD.findall(rest))
    return not goes_on and not re.search(r"\w{2}[.!] ", before)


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
    is_short = len(text) <= _ERROR_OPENING_LENGTH
    return bool(_ERROR.match(opening) or (is_short and _OF_A_FAILURE.search(opening)))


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
