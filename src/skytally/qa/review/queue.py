"""The pairs that wait for a person, and the file that the decisions on them are saved to."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from skytally.core.errors import InputError
from skytally.core.files import replacing
from skytally.qa.curate.decisions import Key, ReviewDecision, key_of, read_decisions
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, QAPair
from skytally.qa.rows import read_rows


class Item(NamedTuple):
    record: ImageRecord
    pair: QAPair
    key: Key


class ReviewQueue:
    """The flagged pairs come first."""

    def __init__(self, folder: QAFolder, decisions: Path) -> None:
        if not folder.review_queue.is_file():
            raise InputError(
                f"{folder.root}: has no pairs to review; name the folder that "
                "`skytally qa generate` or `dvc repro` wrote"
            )
        records = read_rows(folder.review_queue, ImageRecord)
        items = [Item(one, pair, key_of(pair)) for one in records for pair in one.vqa_pairs]
        self.items = sorted(items, key=lambda item: not item.pair.flags)
        self.root, self.path = folder.root, decisions
        self._lock = threading.Lock()
        self._lines: dict[Key, str] = {}
        self._read()

    def first_undecided(self, start: int = 0) -> int:
        """From `start` on and round again. Past the last pair, if all are decided."""
        total = len(self.items)
        order = (index % total for index in range(start, start + total))
        return next((i for i in order if self.items[i].key not in self._decisions), total)

    def undecided(self) -> int:
        return sum(item.key not in self._decisions for item in self.items)

    def view(self, index: int) -> dict[str, Any]:
        """What the page shows. Past the last pair, there is only the progress."""
        with self._lock:
            self._read_if_changed()
            progress = {"index": index, "total": len(self.items), "undecided": self.undecided()}
            progress["next_undecided"] = self.first_undecided(index + 1)
            if index == len(self.items):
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

    def decide(self, index: int, seen: Key, reject: bool, question: str, answer: str) -> None:
        """To keep a pair with other words than the generated ones is to edit it."""
        record, pair, key = self.items[index]
        if seen != key:
            raise InputError("this page shows an older data set; reload it")
        typed = key_of(pair.model_copy(update={"question": question, "answer": answer}))
        edits = {
            "new_question": question.strip() if typed.question != key.question else None,
            "new_answer": answer.strip() if typed.answer != key.answer else None,
        }
        review = "rejected" if reject else "accepted" if typed == key else "edited"
        fields = pair.model_dump(include={"question_id", "question", "answer"})
        with self._lock:
            self._read_if_changed()
            earlier = self._decisions.get(key)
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
            partial.write_text("".join(lines[one] for one in sorted(lines)), encoding="ascii")
        self._lines, self._decisions[key], self._stamp = lines, decision, self._stamp_now()

    def _read_if_changed(self) -> None:
        """By an editor, a `git pull` or another review, whose decisions a save must not undo."""
        if self._stamp_now() != self._stamp:
            self._read()

    def _read(self) -> None:
        stamp = self._stamp_now()
        self._decisions = read_decisions(self.path)
        self._lines = {key: self._decisions[key].line for key in sorted(self._decisions)}
        self._ids, self._stamp = {key.question_id for key in self._decisions}, stamp

    def _stamp_now(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
