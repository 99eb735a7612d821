"""The page on which people accept, edit and reject pairs: its queue and its server."""

import io
import json
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from pydantic import BaseModel, ValidationError

from skytally.core.errors import ImageError, InputError, SkyTallyError
from skytally.core.files import replacing
from skytally.core.rendering import render
from skytally.imagery.files import read_picture
from skytally.qa.curate.decisions import DecisionKey, ReviewDecision, key_of, read_decisions
from skytally.qa.folder import IMAGES, QAFolder
from skytally.qa.records import ImageRecord, QAPair
from skytally.qa.rows import read_rows

_MAX_BODY_BYTES = 1 << 20
# Any port, since a tunnel may change it. Another name is a site that points itself at this machine.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?")
_ROUTE = re.compile(r"/(pairs|images)/(\d{1,9})")
_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'nonce-{nonce}'; frame-ancestors 'none'; form-action 'none'"
)

_HttpResponse = tuple[HTTPStatus, str, bytes]


class Item(NamedTuple):
    record: ImageRecord
    pair: QAPair
    key: DecisionKey


class ReviewQueue:
    """The pairs to review, flagged ones first, and the file that decisions are saved to."""

    def __init__(self, folder: QAFolder, decisions: Path) -> None:
        if not folder.review_queue.is_file():
            raise InputError(
                f"{folder.root}: has no pairs to review; name the folder that "
                "`skytally qa generate` or `dvc repro` wrote"
            )
        records = read_rows(folder.review_queue, ImageRecord)
        items = [
            Item(record, pair, key_of(pair)) for record in records for pair in record.vqa_pairs
        ]
        self.items = sorted(items, key=lambda item: not item.pair.flags)
        self.root, self.path = folder.root, decisions
        self._lock = threading.Lock()
        self._lines: dict[DecisionKey, str] = {}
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

    def decide(
        self, index: int, seen: DecisionKey, reject: bool, question: str, answer: str
    ) -> None:
        """Save a decision. Keeping a pair with changed words counts as an edit."""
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
            partial.write_text("".join(lines[other] for other in sorted(lines)), encoding="ascii")
        self._lines, self._decisions[key], self._stamp = lines, decision, self._stamp_now()

    def _read_if_changed(self) -> None:
        """Reload after an editor or a `git pull` changed the file, so a save undoes nothing."""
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


class Posted(BaseModel):
    """A decision that the page posts. `pair` is the one that it showed."""

    pair: QAPair
    reject: bool
    question: str
    answer: str


class ReviewServer(ThreadingHTTPServer):
    """Serves the review page on 127.0.0.1, and answers only requests from that page."""

    def __init__(self, queue: ReviewQueue, port: int) -> None:
        self.queue, self.nonce = queue, secrets.token_hex(16)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"port {port} can't be used ({error.strerror}); choose another with --port"
            ) from error
        self.url = f"http://127.0.0.1:{self.server_port}/"


def how_to_apply(decisions: Path) -> str:
    return (
        f"Decisions are saved to {decisions} as you go. To apply them, run the same `skytally qa "
        "generate` again (with --decisions, if you gave it here), or `dvc repro`, which reads "
        "review/decisions.jsonl."
    )


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer

    def do_GET(self) -> None:
        self._respond(self._get, allowed=True)

    def do_POST(self) -> None:
        self._respond(self._post, self.headers["Origin"] == f"http://{self.headers['Host']}")

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _get(self) -> _HttpResponse:
        queue, (what, index) = self.server.queue, self._route()
        if self.path == "/":
            page = render(
                "qa/review.html.jinja",
                nonce=self.server.nonce,
                name=queue.root.resolve().name,
                start=queue.first_undecided(),
                how_to_apply=how_to_apply(queue.path),
            )
            return HTTPStatus.OK, "text/html; charset=utf-8", page.encode(errors="replace")
        if what == "pairs" and index <= len(queue.items):
            return _json(HTTPStatus.OK, queue.page_state(index))
        if what == "images" and index < len(queue.items):
            return HTTPStatus.OK, "image/jpeg", _jpeg(queue.root, queue.items[index].record.image)
        return _json(HTTPStatus.NOT_FOUND, {"error": "there is no such pair; reload the page"})

    def _post(self) -> _HttpResponse:
        queue, (what, index) = self.server.queue, self._route()
        if what != "pairs" or index >= len(queue.items):
            return _json(HTTPStatus.NOT_FOUND, {"error": "there is no such pair; reload the page"})
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"\d{1,9}", length) or int(length) > _MAX_BODY_BYTES:
            raise InputError(f"the text is over the limit of {_MAX_BODY_BYTES >> 20} MiB; trim it")
        try:
            posted = Posted.model_validate_json(self.rfile.read(int(length)))
        except ValidationError as error:
            raise InputError("the decision can't be read; reload the page") from error
        queue.decide(index, key_of(posted.pair), posted.reject, posted.question, posted.answer)
        return _json(HTTPStatus.OK, queue.page_state(queue.first_undecided(index + 1)))

    def _route(self) -> tuple[str | None, int]:
        match = _ROUTE.fullmatch(self.path.partition("?")[0])
        return (match[1], int(match[2])) if match else (None, 0)

    def _respond(self, answer: Callable[[], _HttpResponse], allowed: bool) -> None:
        status, kind, body = _json(HTTPStatus.FORBIDDEN, {"error": f"open {self.server.url}"})
        if allowed and _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            try:
                status, kind, body = answer()
            except SkyTallyError as error:
                status, kind, body = _json(HTTPStatus.CONFLICT, {"error": str(error)})
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": _POLICY.format(nonce=self.server.nonce),
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        # The page drops a picture that is still on its way when a person moves on.
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


def _json(status: HTTPStatus, content: object) -> _HttpResponse:
    return status, "application/json", json.dumps(content).encode()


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
