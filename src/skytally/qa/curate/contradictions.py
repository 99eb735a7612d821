"""Where a description plainly disagrees with an image's counts. Whatever is in doubt passes.

Each class's name is first replaced by a mark, `@3` for the fourth class, so that one grammar serves
for any classes.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from skytally.labels import Counts
from skytally.qa.curate.wording import in_digits
from skytally.qa.nouns import is_uncountable, mass, plural, singular
from skytally.qa.question_types import category_of
from skytally.qa.records import QAPair

_LONGEST_SENTENCE = 1000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_TOKEN = re.compile(r"\d+\.\d+|[^\W_]+|[,;:()%]")
_CLAUSE_END = re.compile(r" (?:, )?(?:;|but|while|although|though|whereas|yet) ")

_PICTURE = r"(?:the|this) (?:(?:aerial|satellite|entire|whole) )?(?:image|picture|photo|scene|tile)"
# These words hold for the whole image, and leave a claim as it is.
_IDLE = re.compile(
    rf" (?:(?:anywhere )?(?:in|within|across|throughout|from) {_PICTURE}|in total|a total of"
    r"|overall|altogether|exactly|only|just|also|clearly|however|visible|present|discernible|yes"
    r"|at all|(?:can be |to be )?(?:seen|found|identified|observed|detected|shown))"
    r"(?= |$)"
)
_SHOWS = r"(?:shows?|contains?|has|have|depicts?|features?|includes?)"
_FRAME = rf"(?:there (?:is|are)|{_PICTURE} {_SHOWS})"
_SAME_AS = [
    (re.compile(pattern), same)
    for pattern, same in (
        (r"^(?:no , |, )+", ""),
        (rf"{_PICTURE} (?:does not {_SHOWS}|lacks|is devoid of)(?: any| an?)?", "there are no"),
        (r"there (?:is|are) not(?: any| an?)?", "there are no"),
        (rf"^{_FRAME} an? (?:\w+ ){{0,3}}(?:area|landscape|scene) (?:, )?with", "there are "),
        (r"^there are out(?: any)?", "there are no"),
        (r"\bno (?:signs?|evidence|traces?) of(?: any)?", "no"),
        (r"^(@\d+) (?:is|are) (?:not|absent)$", r"no \1"),
        (r"\ba single\b", "1"),
        (" +", " "),
    )
]
_CLAIM = re.compile(rf"(?:{_FRAME} )?(no|\d{{1,9}}) (@\d+)(?: is| are)?")
_DENIED_LIST = re.compile(rf"(?:{_FRAME} )?no ([\w@ ,]+? (?:or|nor) [\w@ ]+?)(?: is| are)?")
_AND = re.compile(r" (?:, (?:and |or |nor )?|and |or |nor )")
_A_PART = re.compile(
    r"\b(?:in|on|at|near|along|alongside|around|beside|by|between|within|inside|outside|with|to"
    r"|towards?|above|below|behind|beyond|across|from|of|except|besides|here|nearby|elsewhere|each"
    r"|other|others|another|more|additional|left|right|top|bottom|north|south|east|west)\b|:"
)
_NEGATION = re.compile(
    r"\b(?:no|not|none|neither|nor|never|without|lack\w*|absen\w+|devoid|free|zero|0|instead"
    r"|rather|unlike|missing|empty|hardly)\b"
)
_HEDGE = re.compile(
    r"\b(?:possibl\w+|probabl\w+|likely|perhaps|may|might|could|would|appear\w*|seem\w*|suggest\w*"
    r"|resembl\w+|like|if|whether|either|or|typical\w*|usual\w*|often|potential\w*|presumabl\w+"
    r"|for|than|accommodate|unclear|uncertain|difficult|hard|any)\b"
)
# A singular name before any other word may only describe it, as in "water tower".
_AFTER_A_NOUN = re.compile(
    r" ?(?:$|[,;:()]|(?:is|are|was|can|has|and|or|nor|but|in|on|at|to|with|that|which|near|next"
    r"|along|beside|between|by|from|visible|present|located|body|bodies|areas?|patch|patches"
    r"|(?:run|cut|stand|sit|lie|cover|dominate|surround|border|span|flow)s|crosses|occupies)\b)"
)
_WHOLE_QUESTION = re.compile(
    r"(?:(?:what|which|kinds?|types?|of|main|objects?|features?|structures?|things|how|many|is|are"
    rf"|there|any|an?|does|do|can|you|see|or|and|@\d+|{_PICTURE}|{_SHOWS})(?: |$))*"
)


def contradiction(pair: QAPair, counts: Counts, uncountable: Sequence[str]) -> str | None:
    """The reason, for the first sentence of the answer that has one."""
    labels = tuple(counts)
    question = _marked(pair.question[:_LONGEST_SENTENCE], labels)
    is_caption = category_of(pair.question_type) == "captions"
    of_whole = is_caption or _WHOLE_QUESTION.fullmatch(question) is not None
    for sentence in _SENTENCE_END.split(pair.answer.strip()):
        if len(sentence) > _LONGEST_SENTENCE:
            continue
        said = _marked(sentence, labels)
        for mark, number in _claims(_spelled_out(said, question) if of_whole else said, of_whole):
            label = labels[int(mark[1:])]
            count, has_number = counts[label], not is_uncountable(label, uncountable)
            if (number != 0) != bool(count) or (has_number and number not in (None, count)):
                known = count if has_number and count else "some" if count else "none"
                return f'It says "{sentence}", but of {label} the labels have {known}.'
    return None


def _claims(said: str, of_whole: bool) -> Iterator[tuple[str, int | None]]:
    """Each class with its total, or with `None` if it is only said to be there."""
    if "@" not in said:
        return
    for clause in _CLAUSE_END.split(said):
        for pattern, same in _SAME_AS:
            clause = pattern.sub(same, clause)
        if of_whole and not _A_PART.search(clause):
            # In "two ships and three small ships", neither is the total.
            yield from (one for one in _totals(clause) if said.split().count(one[0]) == 1)
        if not _NEGATION.search(clause):
            for mention in re.finditer(r"@\d+", clause):
                before, after = clause[: mention.start()], clause[mention.end() :]
                if not _HEDGE.search(before + after.partition(",")[0]):
                    yield mention[0], None


def _totals(clause: str) -> Iterator[tuple[str, int]]:
    if denied := _DENIED_LIST.fullmatch(clause):
        yield from ((one, 0) for one in _AND.split(denied[1]) if re.fullmatch(r"@\d+", one))
    elif not _HEDGE.search(clause):
        claims = [_CLAIM.fullmatch(part) for part in _AND.split(clause)]
        # In "the farm has a pond and two buildings", they are the farm's.
        if claims[0] or re.match(rf"{_FRAME} ", clause):
            yield from ((one[2], 0 if one[1] == "no" else int(one[1])) for one in claims if one)


def _spelled_out(said: str, question: str) -> str:
    """A bare "No" or "Three" takes its class from the question."""
    marks = re.findall(r"@\d+", question)
    bare = re.fullmatch(r"(?:there (?:is|are) )?(no|none|\d+|)", said)
    if len(marks) != 1 or bare is None or not re.match(r"how many|is|are|do|can", question):
        return said
    return f"{bare[1].replace('none', 'no')} {marks[0]}"


def _marked(sentence: str, labels: tuple[str, ...]) -> str:
    names, pattern = _names(labels)

    def mark(name: re.Match[str]) -> str:
        index, is_plural = names[name[0]]
        is_noun = is_plural or _AFTER_A_NOUN.match(name.string, name.end())
        return f"@{index}" if is_noun else name[0]

    return _IDLE.sub("", f" {pattern.sub(mark, _tokens(sentence))}").strip(" ,")


def _tokens(text: str) -> str:
    return " ".join(_TOKEN.findall(re.sub(r"n['\u2019]t\b", " not", in_digits(text))))


@lru_cache(maxsize=64)
def _names(labels: tuple[str, ...]) -> tuple[dict[str, tuple[int, bool]], re.Pattern[str]]:
    names = {
        _tokens(name): (index, name != singular(label))
        for index, label in enumerate(labels)
        for name in (singular(label), plural(label), mass(label))
        if re.search(r"[^\W\d_]{2}", name)
    }
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return names, re.compile(rf"\b(?:{longest_first or '(?!)'})\b")
