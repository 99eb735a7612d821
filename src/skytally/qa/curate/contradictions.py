"""Where a description plainly disagrees with an image's counts. Whatever is in doubt passes.

Each class's name is first replaced by a mark, `@3` for the fourth class, so that one grammar serves
for any classes.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from skytally.core.labels import Counts
from skytally.qa.curate.wording import in_digits, word_set
from skytally.qa.nouns import is_uncountable, mass, plural, singular
from skytally.qa.questions import category_of
from skytally.qa.records import QAPair

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_CLAUSE_END = re.compile(r" (?:;|but|while|although|though|whereas|yet) ")
_TOKEN = re.compile(r"[^\W_]+(?:\.\d+)?|[,;:()%]")
_NUMBER = re.compile(r"\d{1,9}")
_THE_PICTURE = re.compile(
    r"\b(?:in |within )?(?:the|this) (?:aerial |satellite )?(?:image|picture|photo|scene)\b"
)
# These say nothing of where, or of which ones, so a number among them is the whole image's.
_IDLE = word_set(
    ", there is are do does can be show shows contain contains has have depicts any a an exactly "
    "only just also total of visible present seen signs"
)
_ASKING = word_set(
    "what which how many kinds types main objects features structures you see and or"
)
_NONE = word_set("no not none neither nor lacks")
_NEGATIONS = _NONE | word_set(
    "0 never without lack lacking absent absence devoid free instead rather unlike missing empty"
)
_HEDGES = word_set(
    "possible possibly probably likely perhaps may might could would appear appears seem seems "
    "suggest suggests suggesting resemble resembles resembling like if whether either or typical "
    "typically usually potential potentially presumably for than unclear uncertain any"
)
# A singular name before any other word may only describe it, as in "water tower".
_AFTER_A_NOUN = word_set(
    ", ; : ( ) is are can has and or nor but in on at to with that which near next along beside "
    "between by from visible present located body bodies area areas runs stands sits lies covers"
)

Claim = tuple[str, int | None]
"""A class's mark with its total, or with `None` if it is only said to be there."""


def contradiction(pair: QAPair, counts: Counts, uncountable: Sequence[str]) -> str | None:
    """The reason, for the first sentence of the answer that has one."""
    labels = tuple(counts)
    asked = _telling_words(_marked(pair.question, labels))
    subjects = [word for word in asked if word not in _ASKING]
    of_whole = category_of(pair.question_type) == "captions" or all(map(_is_mark, subjects))
    for sentence in _SENTENCE_END.split(pair.answer.strip()):
        said = _marked(sentence, labels)
        # A bare "No" or "Three" takes its class from the question.
        if of_whole and len(subjects) == 1 and _is_amount(said):
            said = f"{said} {subjects[0]}"
        for mark, number in _claims(said, of_whole):
            label = labels[int(mark[1:])]
            count, has_number = counts[label], not is_uncountable(label, uncountable)
            if (number != 0) != bool(count) or (has_number and number not in (None, count)):
                known = count if has_number and count else "some" if count else "none"
                return f'It says "{sentence[:300]}", but of {label} the labels have {known}.'
    return None


def _claims(said: str, of_whole: bool) -> Iterator[Claim]:
    mentions = Counter(said.split())
    for clause in _CLAUSE_END.split(said.removeprefix("no , ").removeprefix("yes , ")):
        words = clause.split()
        totals = _totals(_telling_words(clause)) if of_whole else []
        # In "there are two ships, while another ship leaves", two is not the total.
        yield from (claim for claim in totals if mentions[claim[0]] == 1)
        if not _denies(words) and _HEDGES.isdisjoint(words):
            yield from ((word, None) for word in words if _is_mark(word))


def _totals(words: list[str]) -> list[Claim]:
    """Nothing, unless the words are all amounts and classes: "2 @0 and no @1 @2"."""
    if len(words) == 2 and _is_mark(words[0]) and words[1] in ("not", "absent"):
        return [(words[0], 0)]
    # "No" holds up to the end of a list such as "no ships, planes or roads".
    last_or = max((index for index, word in enumerate(words) if word in ("or", "nor")), default=0)
    totals, amount = list[Claim](), None
    for index, word in enumerate(words):
        if _is_mark(word):
            if amount is not None:
                totals.append((word, amount))
            amount = 0 if amount == 0 and index < last_or else None
        elif word in _NONE:
            amount = 0
        elif _NUMBER.fullmatch(word) and amount is None:
            amount = int(word)
        elif word == "and":
            amount = None
        elif word != "or" or amount != 0:
            return []
    return totals


def _telling_words(marked: str) -> list[str]:
    whole = _THE_PICTURE.sub("", marked).replace("in total", "")
    return [word for word in whole.split() if word not in _IDLE]


def _denies(words: list[str]) -> bool:
    return not _NEGATIONS.isdisjoint(words)


def _is_amount(word: str) -> bool:
    return word in ("yes", "no", "none") or _NUMBER.fullmatch(word) is not None


def _is_mark(word: str) -> bool:
    return word.startswith("@")


def _marked(sentence: str, labels: tuple[str, ...]) -> str:
    names, pattern = _names(labels)

    def mark(match: re.Match[str]) -> str:
        (index, is_plural), following = names[match["name"]], match["following"]
        is_noun = is_plural or following is None or following in _AFTER_A_NOUN
        return f"@{index}" if is_noun else match["name"]

    return pattern.sub(mark, _tokens(sentence))


def _tokens(text: str) -> str:
    return " ".join(_TOKEN.findall(re.sub(r"n['\u2019]t\b", " not", in_digits(text))))


@lru_cache(maxsize=64)
def _names(labels: tuple[str, ...]) -> tuple[dict[str, tuple[int, bool]], re.Pattern[str]]:
    """A class that is named by a number or a letter can't be told from other words."""
    names = {
        _tokens(name): (index, name != singular(label))
        for index, label in enumerate(labels)
        for name in (singular(label), plural(label), mass(label))
        if re.search(r"[^\W\d_]{2}", singular(label))
    }
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return names, re.compile(rf"\b(?P<name>{longest_first})\b(?= (?P<following>\S+)|$)")
