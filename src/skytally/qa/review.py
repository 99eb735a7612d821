"""The page on which people accept, edit and reject pairs: its queue and its server."""

import io
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from flask import Flask, Response, abort
from PIL import Image
from pydantic import BaseModel, ValidationError

from skytally.core.errors import ImageError, InputError
from skytally.core.files import replacing, stamp_of
from skytally.core.rendering import render
from skytally.imagery.files import read_picture
from skytally.integrations.server import guarded_app, posted
from skytally.qa.curate.decisions import DecisionKey, ReviewDecision, key_of, read_decisions
from skytally.qa.folder import IMAGES, QAFolder
from skytally.qa.records import ImageRecord, QAPair
from skytally.qa.rows import read_rows


class Item(NamedTuple):
    record: ImageRecord
    pair: QAPair
    key: DecisionKey


class Posted(BaseModel):
    """A decision that the page posts. `pair` and `review` are as it showed them."""

    pair: QAPair
    review: str | None = None
    reject: bool
    question: str
    answer: str


class ReviewQueue:
    """The pairs to review, flagged ones first, and the file that decisions are saved to."""

    def __init__(self, folder: QAFolder, decisions: Path) -> None:
        if not folder.review_queue.is_file():
            raise InputError(
                f"{folder.root}: has no pairs to review; name the folder that "
                "`skytally qa generate` or `dvc repro` wrote"
            )
        self.root, self.path, self._queue = folder.root, decisions, folder.review_queue
        self._lock = threading.Lock()
        self._lines: dict[DecisionKey, str] = {}
        self._read_pairs()
        self._read()

    def first_undecided(self, start: int = 0) -> int:
        """Return the next undecided index from `start`, wrapping round, or the total if none."""
        total = len(self.items)
        order = (index % total for index in range(start, start + total))
        return next((i for i in order if self.items[i].key not in self._decisions), total)

    def undecided(self) -> int:
        return sum(item.key not in self._decisions for item in self.items)

    def page_state(self, index: int) -> dict[str, Any]:
        """Return what the page shows for a pair. Past the last pair, that is only the progress."""
        with self._lock:
            self._read_if_changed()
            index = min(index, len(self.items))
            progress = {"index": index, "total": len(self.items), "undecided": self.undecided()}
            progress["next_undecided"] = self.first_undecided(index + 1)
            if not 0 <= index < len(self.items):
                return progress
            record, pair, key = self.items[index]
            decision = self._decisions.get(key)
            return progress | {
                "image": record.image,
                "counts": record.counts,
                "pair": pair.model_dump(),
                "review": decision and decision.review,
                "texts": decision.texts if decision else (pair.question, pair.answer),
                "stale": decision is None and key.question_id in self._ids,
            }

    def decide(self, index: int, seen: Posted) -> None:
        """Save a decision. Keeping changed words counts as an edit."""
        with self._lock:
            self._read_if_changed()
            items = self.items
        if index >= len(items) or key_of(seen.pair) != items[index].key:
            raise InputError("this page shows an older data set; reload it")
        (record, pair, key), question, answer = items[index], seen.question, seen.answer
        typed = key_of(pair.model_copy(update={"question": question, "answer": answer}))
        edits = {
            "new_question": question.strip() if typed.question != key.question else None,
            "new_answer": answer.strip() if typed.answer != key.answer else None,
        }
        review = "rejected" if seen.reject else "accepted" if typed == key else "edited"
        fields = pair.model_dump(include={"question_id", "question", "answer"})
        with self._lock:
            self._read_if_changed()
            earlier = self._decisions.get(key)
            if (earlier and earlier.review) != seen.review:
                raise InputError("this pair was decided elsewhere meanwhile; reload the page")
            notes = (earlier and earlier.model_extra) or {}
            try:
                self._save(
                    ReviewDecision.model_validate(
                        notes | fields | edits | {"id": record.id, "review": review}
                    )
                )
            except ValidationError as error:
                raise InputError(str(error.errors()[0]["ctx"]["error"])) from error

    def _save(self, decision: ReviewDecision) -> None:
        key = key_of(decision)
        lines = self._lines | {key: decision.line}
        # Resolved, so that a link to the tracked file stays a link.
        with replacing(self.path.resolve()) as partial:
            partial.write_text("".join(lines[other] for other in sorted(lines)), encoding="ascii")
        self._lines, self._decisions[key], self._stamp = lines, decision, stamp_of(self.path)

    def _read_if_changed(self) -> None:
        """Reload after an editor or a `git pull` changed the file, so a save undoes nothing."""
        if stamp_of(self.path) != self._stamp:
            self._read()
        if stamp_of(self._queue) not in (self._queue_stamp, None):  # it is gone while DVC runs
            self._read_pairs()

    def _read_pairs(self) -> None:
        stamp, records = stamp_of(self._queue), read_rows(self._queue, ImageRecord)
        items = [
            Item(record, pair, key_of(pair)) for record in records for pair in record.vqa_pairs
        ]
        self.items, self._queue_stamp = sorted(items, key=lambda item: not item.pair.flags), stamp
        _jpeg.cache_clear()

    def _read(self) -> None:
        stamp = stamp_of(self.path)
        self._decisions = read_decisions(self.path)
        self._lines = {key: self._decisions[key].line for key in sorted(self._decisions)}
        self._ids, self._stamp = {key.question_id for key in self._decisions}, stamp


def how_to_apply(decisions: Path) -> str:
    return (
        f"Decisions are saved to {decisions} as you go. To apply them, run the same `skytally qa "
        "generate` again (with --decisions, if you gave it here), or `dvc repro`, which reads "
        "review/decisions.jsonl."
    )


def page_of(queue: ReviewQueue) -> Flask:
    app, nonce = guarded_app()

    @app.get("/")
    def page() -> bytes:
        html = render(
            "qa/review.html.jinja",
            nonce=nonce,
            name=queue.root.resolve().name,
            start=queue.page_state(-1)["next_undecided"],
            how_to_apply=how_to_apply(queue.path),
        )
        return html.encode(errors="replace")

    @app.get("/pairs/<int:index>")
    def pair(index: int) -> dict[str, Any]:
        return queue.page_state(index)

    @app.get("/images/<int:index>")
    def image(index: int) -> Response:
        record = queue.items[index].record if index < len(queue.items) else abort(404)
        return Response(_jpeg(queue.root, record.image), mimetype="image/jpeg")

    @app.post("/pairs/<int:index>")
    def decide(index: int) -> dict[str, Any]:
        queue.decide(index, posted(Posted))
        return queue.page_state(queue.first_undecided(index + 1))

    return app


@lru_cache(maxsize=4)
def _jpeg(root: Path, image: str) -> bytes:
    """Encode an image at full size, so small objects stay countable. Browsers show no TIFF."""
    parts = Path(image).parts
    if parts[:1] != (IMAGES,) or ".." in parts:
        raise ImageError("is not among the data set's images; generate the set again")
    buffer = io.BytesIO()
    pixels = read_picture(root / image).pixels
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()
