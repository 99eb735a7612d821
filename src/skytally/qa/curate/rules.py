"""Curation's rule checks: degenerate, duplicate, given-away and contradicted pairs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from skytally.core.labels import Counts
from skytally.qa.nouns import is_uncountable, mass_noun, plural, singular
from skytally.qa.questions import category_of
from skytally.qa.records import Flag, ImageRecord, QAPair, question_id
from skytally.qa.text import WORD, in_digits, text_fault_of, word_set

# Prose repeats few runs of words. A model that is stuck repeats nearly all of them.
_RUN, _MOST_REPEATS, _FEWEST_RUNS = 4, 0.5, 5
_STUCK_KEY = re.compile(r"(\S{1,4})\1{19}")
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

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_CLAUSE_END = re.compile(r" (?:;|but|while|although|though|whereas|yet) ")
_TOKEN = re.compile(r"[^\W_]+(?:\.\d+)?|[,;:()%]")
_NUMBER = re.compile(r"\d{1,9}")
_THE_PICTURE = re.compile(
    r"\b(?:in |within )?(?:the|this) (?:aerial |satellite )?(?:image|picture|photo|scene)\b"
)
# These say nothing of where, or of which ones, so a number among them is the whole image's.
_NEUTRAL_WORDS = word_set(
    ", there is are do does can be show shows contain contains has have depicts any a an exactly "
    "only just also total of visible present seen signs"
)
_QUESTION_WORDS = word_set(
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

_Claim = tuple[str, int | None]
"""A class's mark with its total, or with `None` if it is only said to be there."""


def checked_by_rules(record: ImageRecord, uncountable: Sequence[str]) -> ImageRecord:
    """Flag faulty and duplicate pairs, keeping the first sound copy, and make ids unique."""
    pairs, ids, first_to_ask = [], Counter[str](), dict[tuple[str, ...], QAPair]()
    for pair in record.vqa_pairs:
        ids[pair.question_id] += 1
        copy = ids[pair.question_id]
        flags = [*(pair.flags or ()), *_content_flags(pair, record, uncountable)]
        asked = content_words(pair.question) or (pair.question,)
        # Two computed questions that only look alike are about classes with odd names.
        if asked in first_to_ask and (copy > 1 or not is_computed(pair)):
            flags.append(Flag(kind="duplicate", reason=_duplicate_reason(first_to_ask[asked])))
        if not flags:
            first_to_ask.setdefault(asked, pair)
        if copy > 1:
            own_id = question_id(record.id, f"{pair.question}\n{copy}")
            pair = pair.model_copy(update={"question_id": own_id})
        pairs.append(pair.model_copy(update={"flags": tuple(flags)}) if flags else pair)
    return record.model_copy(update={"vqa_pairs": tuple(pairs)})


def is_computed(pair: QAPair) -> bool:
    """Return whether the answer was computed from labels, rather than written by a model."""
    return pair.source in ("labels", "geometry")


def _content_flags(pair: QAPair, record: ImageRecord, uncountable: Sequence[str]) -> Iterator[Flag]:
    if is_computed(pair) and not pair.worded_by:
        return
    for part, text in (("question", pair.question), ("answer", pair.answer)):
        if fault := text_fault_of(text) or ("repeats itself" if _repeats_itself(text) else None):
            yield Flag(kind="degenerate", reason=f"The {part} {fault}.")
            return
    if is_computed(pair):
        return
    if gives_away(pair.question, pair.answer):
        yield Flag(kind="given_away", reason="The question says all that the answer says.")
    if record.counts and (reason := contradiction(pair, record.counts, uncountable)):
        yield Flag(kind="contradiction", reason=reason)


def _duplicate_reason(first: QAPair) -> str:
    return f'Another pair asks "{first.question[:200]}", and answers "{first.answer[:200]}"'


def _repeats_itself(text: str) -> bool:
    words = WORD.findall(text.lower())
    runs = list(zip(*(words[start:] for start in range(_RUN)), strict=False))
    repeats = len(runs) - len(set(runs))
    stuck = len(runs) >= _FEWEST_RUNS and repeats > _MOST_REPEATS * len(runs)
    sentences = Counter(part for part in re.split(r"[.!?]\s*", text) if part.count(" ") >= _RUN)
    return stuck or max(sentences.values(), default=0) > 2 or _STUCK_KEY.search(text) is not None


def content_words(text: str) -> tuple[str, ...]:
    """Return a text's words in the singular, without fillers such as "the" and "image"."""
    words = WORD.findall(in_digits(text))
    return tuple(singular(word) for word in words if word not in _FILLERS)


def gives_away(question: str, answer: str) -> bool:
    """Return whether a question reveals its answer. A closed one can do so only in a premise."""
    premise, _, asked = question.lower().strip().rpartition(". ")
    closed = _YES_OR_NO.search(asked) or _CHOICE.search(asked) or _WHICH_OF.search(asked)
    if _OPEN.search(asked) and not closed:
        told, said = content_words(question), set(content_words(answer))
    else:
        told, said = content_words(premise), set(content_words(answer)) - {singular("yes")}
    return bool(said) and said <= set(told)


def contradiction(pair: QAPair, counts: Counts, uncountable: Sequence[str]) -> str | None:
    """Return how an answer plainly disagrees with the image's counts, or `None` if in doubt."""
    labels = tuple(counts)
    asked = _significant_words(_mark_classes(pair.question, labels))
    subjects = [word for word in asked if word not in _QUESTION_WORDS]
    whole_image = category_of(pair.question_type) == "captions" or all(map(_is_mark, subjects))
    for sentence in _SENTENCE_END.split(pair.answer.strip()):
        marked = _mark_classes(sentence, labels)
        # A bare "No" or "Three" takes its class from the question.
        if whole_image and len(subjects) == 1 and _is_amount(marked):
            marked = f"{marked} {subjects[0]}"
        for mark, number in _claims(marked, whole_image):
            label = labels[int(mark[1:])]
            count, has_number = counts[label], not is_uncountable(label, uncountable)
            if (number != 0) != bool(count) or (has_number and number not in (None, count)):
                known = count if has_number and count else "some" if count else "none"
                return f'It says "{sentence[:300]}", but of {label} the labels have {known}.'
    return None


def _claims(marked: str, whole_image: bool) -> Iterator[_Claim]:
    """Yield what a marked sentence claims about each class. Totals need `whole_image`."""
    mentions = Counter(marked.split())
    for clause in _CLAUSE_END.split(marked.removeprefix("no , ").removeprefix("yes , ")):
        words = clause.split()
        totals = _totals(_significant_words(clause)) if whole_image else []
        # In "there are two ships, while another ship leaves", two is not the total.
        yield from (claim for claim in totals if mentions[claim[0]] == 1)
        if _NEGATIONS.isdisjoint(words) and _HEDGES.isdisjoint(words):
            yield from ((word, None) for word in words if _is_mark(word))


def _totals(words: list[str]) -> list[_Claim]:
    """Read totals from words that are all amounts and classes, as in "2 @0 and no @1 @2"."""
    if len(words) == 2 and _is_mark(words[0]) and words[1] in ("not", "absent"):
        return [(words[0], 0)]
    # "No" holds up to the end of a list such as "no ships, planes or roads".
    last_or = max((index for index, word in enumerate(words) if word in ("or", "nor")), default=0)
    totals, amount = list[_Claim](), None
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


def _significant_words(marked: str) -> list[str]:
    whole = _THE_PICTURE.sub("", marked).replace("in total", "")
    return [word for word in whole.split() if word not in _NEUTRAL_WORDS]


def _is_amount(word: str) -> bool:
    return word in ("yes", "no", "none") or _NUMBER.fullmatch(word) is not None


def _is_mark(word: str) -> bool:
    return word.startswith("@")


def _mark_classes(sentence: str, labels: tuple[str, ...]) -> str:
    """Replace each class name with a mark, `@3` for the fourth, so one grammar serves all."""
    names, pattern = _class_spellings(labels)

    def mark(match: re.Match[str]) -> str:
        (index, is_plural), following = names[match["name"]], match["following"]
        is_noun = is_plural or following is None or following in _AFTER_A_NOUN
        return f"@{index}" if is_noun else match["name"]

    return pattern.sub(mark, _tokens(sentence))


def _tokens(text: str) -> str:
    return " ".join(_TOKEN.findall(re.sub(r"n['\u2019]t\b", " not", in_digits(text))))


@lru_cache(maxsize=64)
def _class_spellings(
    labels: tuple[str, ...],
) -> tuple[dict[str, tuple[int, bool]], re.Pattern[str]]:
    """Map each spelling to (class index, is plural). Names like "3" or "A" are too vague to use."""
    names = {
        _tokens(name): (index, name != singular(label))
        for index, label in enumerate(labels)
        for name in (singular(label), plural(label), mass_noun(label))
        if re.search(r"[^\W\d_]{2}", singular(label))
    }
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return names, re.compile(rf"\b(?P<name>{longest_first})\b(?= (?P<following>\S+)|$)")
