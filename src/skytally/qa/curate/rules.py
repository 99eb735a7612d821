"""The checks that need no model."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from skytally.qa.curate.contradictions import contradiction
from skytally.qa.curate.wording import content_words, gives_away
from skytally.qa.error_text import is_error_text
from skytally.qa.records import Flag, ImageRecord, QAPair, question_id

_WORD = re.compile(r"[^\W_]+")
# Prose repeats few runs of words. A model that is stuck repeats nearly all of them.
_RUN, _MOST_REPEATS, _FEWEST_RUNS = 4, 0.5, 5
_STUCK_KEY = re.compile(r"(\S{1,4})\1{19}")


def checked_by_rules(record: ImageRecord, uncountable: Sequence[str]) -> ImageRecord:
    """Of two pairs that ask the same, the first sound one stays. Each gets an id of its own."""
    pairs, ids, first_to_ask = [], Counter[str](), dict[tuple[str, ...], QAPair]()
    for pair in record.vqa_pairs:
        ids[pair.question_id] += 1
        copy = ids[pair.question_id]
        flags = [*(pair.flags or ()), *_own_flags(pair, record, uncountable)]
        asked = content_words(pair.question) or (pair.question,)
        # Two computed questions that only look alike are about classes with odd names.
        if asked in first_to_ask and (copy > 1 or not is_computed(pair)):
            flags.append(Flag(kind="duplicate", reason=_repeats(first_to_ask[asked])))
        if not flags:
            first_to_ask.setdefault(asked, pair)
        if copy > 1:
            own_id = question_id(record.id, f"{pair.question}\n{copy}")
            pair = pair.model_copy(update={"question_id": own_id})
        pairs.append(pair.model_copy(update={"flags": tuple(flags)}) if flags else pair)
    return record.model_copy(update={"vqa_pairs": tuple(pairs)})


def is_computed(pair: QAPair) -> bool:
    return pair.source in ("labels", "geometry")


def why_no_text(text: str) -> str | None:
    """What the gate would refuse in a question or an answer, whoever accepted it."""
    if not _WORD.search(text):
        return "is empty"
    return "is an error message" if is_error_text(text) else None


def _own_flags(pair: QAPair, record: ImageRecord, uncountable: Sequence[str]) -> Iterator[Flag]:
    if is_computed(pair) and not pair.worded_by:
        return
    for part, text in (("question", pair.question), ("answer", pair.answer)):
        if fault := why_no_text(text) or ("repeats itself" if _loops(text) else None):
            yield Flag(kind="degenerate", reason=f"The {part} {fault}.")
            return
    if is_computed(pair):
        return
    if gives_away(pair.question, pair.answer):
        yield Flag(kind="given_away", reason="The question says all that the answer says.")
    if record.counts and (reason := contradiction(pair, record.counts, uncountable)):
        yield Flag(kind="contradiction", reason=reason)


def _repeats(first: QAPair) -> str:
    return f'Another pair asks "{first.question[:200]}", and answers "{first.answer[:200]}"'


def _loops(text: str) -> bool:
    words = _WORD.findall(text.lower())
    runs = list(zip(*(words[start:] for start in range(_RUN)), strict=False))
    repeats = len(runs) - len(set(runs))
    stuck = len(runs) >= _FEWEST_RUNS and repeats > _MOST_REPEATS * len(runs)
    sentences = Counter(one for one in re.split(r"[.!?]\s*", text) if one.count(" ") >= _RUN)
    return stuck or max(sentences.values(), default=0) > 2 or _STUCK_KEY.search(text) is not None
