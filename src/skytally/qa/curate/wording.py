"""What a question or an answer says, less its grammar."""

import re

from skytally.qa.nouns import singular


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_NUMBERS = {word: number for number, word in enumerate(f"zero|{_UNITS}|{_TEENS}".split("|"))}
_NUMBERS |= {word: 10 * tens for tens, word in enumerate(_TENS.split("|"), 2)}
_SPELLED = re.compile(rf"\b(?:({_TENS})[ -]({_UNITS})|({'|'.join(_NUMBERS)}))\b")
_WORD = re.compile(r"[^\W_]+")
_FILLERS = word_set(
    "a an the this that these those it its they there is are be do does can you any of in on at "
    "and has have image picture photo scene visible see seen show shown shows present depicted "
    "depicts located situated positioned found contain contains"
)
_OPEN = re.compile(r"\b(?:what|where|which|how|why|who)\b")
_YES_OR_NO = re.compile(r"(?:^|, )(?:is|are|was|were|do|does|did|can|could|has|have|would)\b")
# An answer picks one of these questions' own words, or its whole content is "in" or "on".
_CHOICE = re.compile(r"\b(?:or|versus|vs|relative|relation|respect|compared|whether)\b")
_WHICH_OF = re.compile(r"\bwhich\b.{0,200}\band\b")


def in_digits(text: str) -> str:
    """In lower case, with the numbers below a hundred in digits."""
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text.lower())
    return _SPELLED.sub(lambda match: str(sum(_NUMBERS.get(w, 0) for w in match.groups())), plain)


def content_words(text: str) -> tuple[str, ...]:
    words = _WORD.findall(in_digits(text))
    return tuple(singular(word) for word in words if word not in _FILLERS)


def gives_away(question: str, answer: str) -> bool:
    """A yes-or-no or either-or question does so only by a statement that comes before it."""
    premise, _, asked = question.lower().strip().rpartition(". ")
    closed = _YES_OR_NO.search(asked) or _CHOICE.search(asked) or _WHICH_OF.search(asked)
    if _OPEN.search(asked) and not closed:
        told, said = content_words(question), set(content_words(answer))
    else:
        told, said = content_words(premise), set(content_words(answer)) - {singular("yes")}
    return bool(said) and said <= set(told)
