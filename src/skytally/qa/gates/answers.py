"""The gate before judging. It writes the copy of the answers that is judged.

A model's failures are part of its result, so they only warn. What stops is a file that was misread
or put together wrongly.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from skytally.integrations.gates import ROW, Check, Table, frame, gxe, run_gate
from skytally.qa.questions import CATEGORIES, category_of
from skytally.qa.records import Answer
from skytally.qa.rows import read_answers, write_rows
from skytally.qa.text import is_error_text

_QUOTED = 60
_ANSWER_KEYS = {"model_answer", "error", "abstained"}


def check_answers(source: Path, out: Path, docs: Path) -> None:
    """Copy answers to `out` as flat rows if the gate passes. Write Data Docs to `docs`."""
    write_rows(out, _read_then_check(source, docs))


def _read_then_check(source: Path, docs: Path) -> Iterator[Answer]:
    """Yield the answers, then run the gate, which raises before the copy replaces `out`."""
    facts = []
    for place, answer in read_answers(source):
        facts.append(_facts(place, answer))
        yield answer
    rows = frame(facts, list(facts[0]) if facts else [])
    run_gate([Table("the file", source, rows, _checks() if facts else [_has_rows()])], docs)


def _facts(place: str, row: Answer) -> dict[str, object]:
    """Return what the checks need of a row. Long texts are left out to keep the table small."""
    text, image = row.final_answer, row.id or row.image
    return {
        ROW: place,
        "question_type": row.question_type[:_QUOTED],
        "category": category_of(row.question_type),
        "has_answer_key": int(not _ANSWER_KEYS.isdisjoint(row.model_fields_set)),
        "empty_answer": not text and row.gap == "failed",
        "error_text": text[:_QUOTED] if is_error_text(text) else None,
        "unusable_truth": not row.answer.strip() or is_error_text(row.answer),
        # With the question, since other tools number the pairs of each track from 1.
        "answer_id": _hash_if(
            row.model, image, row.question_id, row.question, given=row.question_id
        ),
        "question_on_image": _hash_if(
            row.model, image, row.question_id or row.question, given=image
        ),
    }


def _hash_if(*parts: str | None, given: str | None) -> str | None:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=10).hexdigest() if given else None


def _has_rows() -> Check:
    return Check(
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
        "has no answers",
        "give one that `skytally qa answer` wrote, or rows like those",
    )


def _checks() -> list[Check]:
    return [
        _has_rows(),
        Check(
            gxe.ExpectColumnMaxToBeBetween(column="has_answer_key", min_value=1),
            "has no `model_answer` in any row",
            "put the model's words under that key, or under `<model>_answer` in RSVLM-QA's layout",
        ),
        Check(
            gxe.ExpectColumnValuesToBeUnique(column="answer_id"),
            "has the same `question_id`, question, image and model as another row",
            "keep one, or give each run its own name under `model`",
        ),
        Check(
            gxe.ExpectColumnValuesToBeUnique(column="question_on_image"),
            "shares its question or its `question_id` with another row of its image and model",
            "each is judged, but give each its own `question_id` before `qa score`",
            warn_only=True,
        ),
        Check(
            gxe.ExpectColumnValuesToNotBeNull(column="category"),
            "has the unknown `question_type` {question_type!r}",
            f"it is taken for an open question; types that scores know: {', '.join(CATEGORIES)}",
            warn_only=True,
        ),
        Check(
            gxe.ExpectColumnValuesToBeInSet(column="unusable_truth", value_set=[False]),
            "has nothing, or an error message, as its true `answer`",
            "it stays unscored until that is corrected",
            warn_only=True,
        ),
        Check(
            gxe.ExpectColumnValuesToBeNull(column="error_text"),
            "has an error message as its answer, {error_text!r}",
            "it stays unscored until the model is asked again",
            warn_only=True,
        ),
        Check(
            gxe.ExpectColumnValuesToBeInSet(column="empty_answer", value_set=[False]),
            "has no answer",
            "it stays unscored until the model is asked again",
            warn_only=True,
        ),
    ]
