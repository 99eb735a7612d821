"""The server of both review pages. It listens on 127.0.0.1, and answers only its own page."""

import logging
import re
import secrets
import socket
from typing import TypeVar

from flask import Flask, Response, jsonify, request
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from skytally.core.errors import InputError, SkyTallyError

_MAX_BODY_BYTES = 1 << 20
# Any port, since a tunnel may change it. Another name is a site that points itself at this machine.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?")
_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'nonce-{nonce}'; frame-ancestors 'none'; form-action 'none'"
)
_REFUSALS = {
    404: "there is no such thing here; reload the page",
    413: f"the text is over the limit of {_MAX_BODY_BYTES >> 20} MiB; trim it",
}

Model = TypeVar("Model", bound=BaseModel)


def guarded_app() -> tuple[Flask, str]:
    """Return an app with no routes, and the nonce that its page's scripts must have."""
    app, nonce = Flask(__name__, static_folder=None), secrets.token_hex(16)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_BODY_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def refuse_strangers() -> tuple[Response, int] | None:
        host = request.headers.get("Host", "")
        is_own = request.headers.get("Origin") == f"http://{host}"
        # Another site's page may link to ours, but must not start work through an <img>.
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_read = request.method == "GET" and (request.path == "/" or not is_foreign)
        if _OWN_HOST.fullmatch(host) and (is_read or is_own):
            return None
        return jsonify(error="open the address that the command printed"), 403

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers["Cache-Control"] = "no-store"
        response.headers["Content-Security-Policy"] = _POLICY.format(nonce=nonce)
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.errorhandler(SkyTallyError)
    def explain(error: SkyTallyError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 409

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Response, int]:
        return jsonify(error=_REFUSALS.get(error.code or 0, error.name)), error.code or 500

    return app, nonce


def posted(shape: type[Model]) -> Model:
    try:
        return shape.model_validate_json(request.get_data())
    except ValidationError as error:
        raise InputError("the request can't be read; reload the page") from error


def listening(app: Flask, port: int) -> BaseWSGIServer:
    """Its `serve_forever` returns on Ctrl-C."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        # Werkzeug would print its own message, and exit.
        with socket.create_server(("127.0.0.1", port)) as bound:
            return make_server("127.0.0.1", port, app, threaded=True, fd=bound.fileno())
    except OSError as error:
        raise InputError(
            f"port {port} can't be used ({error.strerror}); choose another with --port"
        ) from error


def url_of(server: BaseWSGIServer) -> str:
    return f"http://127.0.0.1:{server.socket.getsockname()[1]}/"
