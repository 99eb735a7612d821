"""Reading the answer out of a language model's reply: rightly, or not at all."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import json5

from skytally.core.final_answer import after_reasoning, final_answer
from skytally.core.labels import Counts, is_label, label_key, spoken, tally
from skytally.models.protocols import Reply
from skytally.recognition.vocabulary import counts_of_classes

_MAX_OBJECT_LENGTH = 20_000
_MAX_DEPTH = 4
_WRAPPERS = ("count", "answer", "object", "result")
_REFUSAL = re.compile(r"\b(sorry|apologi[sz]e|unable|not able|can ?not|can.t|won.t)\b", re.I)
# What a model writes when it copies the answer's format, and not what it sees.
_PLACEHOLDER = re.compile(
    r"((sub)?category|label|class|kind|type|item|object|name|key|count|answer|error|image)\d*"
)
_LIST_OF_OBJECTS = re.compile(r"\[\s*[{\]]")

T = TypeVar("T")


class Pairs(list[tuple[str, object]]):
    """A JSON object with its repeated keys kept."""


def read_counts(reply: Reply, categories: Sequence[str], max_count: int) -> Counts:
    """Counts for exactly `categories`, or for the reply's own labels if there are none.

    Raises `ValueError`, with the cause, unless the reply has one clear meaning.
    """
    counts = only_answer(reply, _counts_in)
    for label, count in counts.items():
        if count > max_count:
            raise ValueError(f"the count of {label!r} is above count.max_count, {max_count}")
    if categories:
        return _for_classes(counts, categories)
    return {read_label(label, ()): count for label, count in counts.items()}


def read_label(written: object, categories: Sequence[str]) -> str:
    """The one of `categories` that a model meant or, if there are none, its own label."""
    if not isinstance(written, str) or not is_label(written):
        raise ValueError(f"{written!r:.40} is not a label")
    if categories:
        named, _ = counts_of_classes({written: 1}, categories)
        if not named:
            raise ValueError(f"{written!r} is none of the classes")
        return next(iter(named))
    if _PLACEHOLDER.fullmatch(label_key(written)):
        raise ValueError("it has a placeholder for a label")
    return spoken(written)


def why_unusable(
    reply: Reply, cause: ValueError, seed: int, remedy: str = "reword the instruction"
) -> str:
    """Say why a reply can't be used, in words that follow "the model's"."""
    return (
        f"reply {reply.text[:60]!r} can't be used: {cause}; ask again with "
        f"--set count.seed={seed + 1}, or {'raise count.max_tokens' if reply.truncated else remedy}"
    )


def only_answer(
    reply: Reply,
    read: Callable[[Any], T],
    *,
    bare_lists: bool = False,
    max_length: int = _MAX_OBJECT_LENGTH,
) -> T:
    """Find the JSON in a reply, and return what `read` makes of it. Objects come as `Pairs`.

    With `bare_lists`, a list of objects is an answer too, and not one answer for each.
    """
    if reply.refused:
        raise ValueError("the model refused")
    if reply.truncated:
        raise ValueError("it was cut off at count.max_tokens")
    # A reply may mark only a total, and give its JSON beside it.
    text = marked if "{" in (marked := final_answer(reply.text)) else after_reasoning(reply.text)
    spans = list(_answers_in(text, bare_lists))
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    prose = " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    if _REFUSAL.search(prose):
        raise ValueError("the model refused, or was unsure")
    if not spans:
        raise ValueError("it has no JSON object")
    if sum(end - start for start, end in spans) > max_length:
        raise ValueError(f"its JSON is over {max_length} characters")
    first, *others = (read(_parse(text[start:end])) for start, end in spans)
    if any(other != first for other in others):
        raise ValueError("it has several answers that differ")
    return first


def _answers_in(text: str, bare_lists: bool) -> Iterator[tuple[int, int]]:
    """Where each outermost object, or list of objects, starts and ends."""
    lists = {match.start() for match in _LIST_OF_OBJECTS.finditer(text)} if bare_lists else set()
    depth, start, in_string, escaped = 0, 0, False, False
    for position, character in enumerate(text):
        if in_string:
            in_string, escaped = escaped or character != '"', not escaped and character == "\\"
        elif character == "{" or (depth and character == "[") or position in lists:
            start, depth = start if depth else position, depth + 1
            if depth > _MAX_DEPTH:
                raise ValueError("its JSON is nested too deeply")
        elif depth and character in "}]":
            depth -= 1
            if not depth:
                yield start, position + 1
        elif depth and character == '"':
            in_string = True
    if depth:
        raise ValueError("its JSON breaks off")


def _parse(text: str) -> Any:
    try:
        return json5.loads(text, object_pairs_hook=Pairs)
    except ValueError:
        raise ValueError("its JSON is malformed") from None


def _counts_in(pairs: Any) -> Counts:
    # As in {"counts": {...}}. A wrapper with any other name might be the label itself.
    if len(pairs) == 1 and isinstance(pairs[0][1], list) and label_key(pairs[0][0]) in _WRAPPERS:
        pairs = pairs[0][1]
    if isinstance(pairs, Pairs):
        return tally(pairs)
    entries = [_entry(item) for item in pairs]
    counts = tally(entries)
    if len(counts) < len(entries):
        raise ValueError("it lists one kind twice")
    return counts


def _entry(item: object) -> tuple[Any, object]:
    fields = dict(item) if isinstance(item, Pairs) and len(item) == 2 else {}
    if set(fields) != {"name", "count"}:
        raise ValueError("an entry is not a name and a count")
    return fields["name"], fields["count"]


def _for_classes(counts: Counts, categories: Sequence[str]) -> Counts:
    named, others = counts_of_classes(counts, categories)
    missing = [category for category in categories if category not in named]
    if missing and others:
        raise ValueError(
            f"it counts {next(iter(others))!r}, which may or may not be {missing[0]!r}"
        )
    return {category: named.get(category, 0) for category in categories}
