"""The review page's server, which answers only its own page on this machine."""

import io
import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from PIL import Image
from pydantic import BaseModel, ValidationError

from skytally.core.errors import ImageError, InputError, SkyTallyError
from skytally.core.rendering import render
from skytally.imagery.files import read_picture
from skytally.qa.curate.decisions import key_of
from skytally.qa.folder import IMAGES
from skytally.qa.records import QAPair
from skytally.qa.review.queue import ReviewQueue

_MAX_BODY_BYTES = 1 << 20
# Any port, since a tunnel may change it. Another name is a site that points itself at this machine.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?")
_ROUTE = re.compile(r"/(pairs|images)/(\d{1,9})")
_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'nonce-{nonce}'; frame-ancestors 'none'; form-action 'none'"
)

Response = tuple[HTTPStatus, str, bytes]


class Posted(BaseModel):
    """`pair` is the one that the page showed."""

    pair: QAPair
    reject: bool
    question: str
    answer: str


class ReviewServer(ThreadingHTTPServer):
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

    def _get(self) -> Response:
        queue, (what, index) = self.server.queue, self._route()
        if self.path == "/":
            page = render(
                "qa/review/review.html.jinja",
                nonce=self.server.nonce,
                name=queue.root.resolve().name,
                start=queue.first_undecided(),
                how_to_apply=how_to_apply(queue.path),
            )
            return HTTPStatus.OK, "text/html; charset=utf-8", page.encode(errors="replace")
        if what == "pairs" and index <= len(queue.items):
            return _json(HTTPStatus.OK, queue.view(index))
        if what == "images" and index < len(queue.items):
            return HTTPStatus.OK, "image/jpeg", _jpeg(queue.root, queue.items[index].record.image)
        return _json(HTTPStatus.NOT_FOUND, {"error": "there is no such pair; reload the page"})

    def _post(self) -> Response:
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
        return _json(HTTPStatus.OK, queue.view(queue.first_undecided(index + 1)))

    def _route(self) -> tuple[str | None, int]:
        match = _ROUTE.fullmatch(self.path.partition("?")[0])
        return (match[1], int(match[2])) if match else (None, 0)

    def _respond(self, answer: Callable[[], Response], allowed: bool) -> None:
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


def _json(status: HTTPStatus, content: object) -> Response:
    return status, "application/json", json.dumps(content).encode()


@lru_cache(maxsize=4)
def _jpeg(root: Path, image: str) -> bytes:
    """At full size, since small objects must be countable. Browsers show no TIFF."""
    parts = Path(image).parts
    if parts[:1] != (IMAGES,) or ".." in parts:
        raise ImageError("is not among the data set's images; generate the set again")
    buffer = io.BytesIO()
    pixels = read_picture(root / image).pixels
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()
