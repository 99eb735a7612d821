"""From a chat model's reply to the sentences that state something."""

import re
from functools import lru_cache
from typing import NamedTuple

from skytally.core.labels import label_key

_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2013": "-", "\u2014": ", ", "_": " "}
    | dict.fromkeys('*`#"\u201c\u201d{}$')
)
_BULLET = re.compile(r"[\s*#]{0,12}(?:[-*•]|\d{1,2}[.)])\s+(?=\S)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!approx\.)(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.) ")
_SPEAKER = re.compile(r"(?:assistant|(?:short )?answer|a): ?|\\boxed", re.IGNORECASE)
_PREAMBLE = re.compile(
    r"(?:based on|looking at|from|in) (?:the|this) (?:\w+ )?(?:image|view|picture)(?: provided)?, ",
    re.IGNORECASE,
)
_CHATTER = re.compile(
    r"(?:(?:okay|ok|sure|alright|certainly)\b[,.!]? ?)?"
    r"(?:$|let's |let me |here(?:'s| is) (?:an? |what |how |my |why).*:$|if you |feel free)",
    re.IGNORECASE,
)
_ENDING = re.compile(r"(?<=\w{5})(?:al|ed|e)$")
_WORD = re.compile(r"[^\W_]+")


class Sentence(NamedTuple):
    text: str
    listed: bool
    """It is in a list, and so about a part of the whole."""


def statements(text: str, question: str = "") -> list[Sentence]:
    """In order, less markup, greetings, offers of help, questions and echoes of `question`."""
    found, asked = [], _WORD.findall(question.lower())
    for line in text.rpartition("</think>")[2].splitlines():
        bullet = _BULLET.match(line)
        plain = " ".join(line[bullet.end() if bullet else 0 :].translate(_MARKS).split())
        for sentence in _SENTENCE_END.split(plain):
            for opening in (_SPEAKER, _PREAMBLE):
                if match := opening.match(sentence):
                    sentence = sentence[match.end() :]
            said = _WORD.findall(sentence.lower())
            if said and said != asked and sentence[-1] != "?" and not _CHATTER.match(sentence):
                found.append(Sentence(sentence, bullet is not None))
    return found


def stems(text: str) -> list[str]:
    return [stem(word) for word in _WORD.findall(text.lower())]


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """The same for "forests" and "forested", and for "agriculture" and "agricultural"."""
    return _ENDING.sub("", label_key(word)) if word.isalpha() and len(word) < 40 else word
