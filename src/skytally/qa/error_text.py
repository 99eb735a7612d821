"""Telling an answer from an error message that a script saved in its place."""

import re

_OPENING = 300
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


def is_error_text(text: str) -> bool:
    opening = " ".join(text.lstrip()[:_OPENING].split()).lstrip("*#`❌✗ ")
    return _ERROR.match(opening) is not None
