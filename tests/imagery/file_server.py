"""A web server on loopback that serves a folder by ranges, and counts the bytes that it sends.

`/NAME` is a file, and so is any path with `?file=NAME`. It runs in a process of its own, since
GDAL holds Python's lock while it waits.
"""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from urllib.request import ProxyHandler, build_opener


@dataclass
class Served:
    folder: Path
    url: str

    def bytes_sent(self):
        with build_opener(ProxyHandler({})).open(f"{self.url}/bytes-sent") as reply:
            return int(reply.read())


@contextmanager
def serving(folder):
    with subprocess.Popen([sys.executable, __file__], cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            yield Served(folder, f"http://127.0.0.1:{int(server.stdout.readline())}")
        finally:
            server.terminate()


class _Handler(BaseHTTPRequestHandler):
    sent = 0

    def do_GET(self):
        url = urlsplit(self.path)
        path = Path(Path(parse_qs(url.query).get("file", [unquote(url.path)])[0]).name)
        if path.name == "bytes-sent":
            return self._reply(200, str(_Handler.sent).encode())
        if not path.is_file():
            return self._reply(404, b"")
        size, wanted = path.stat().st_size, self.headers.get("Range", "bytes=0-")
        first, last = wanted.removeprefix("bytes=").split("-")
        with path.open("rb") as file:
            file.seek(int(first))
            body = file.read(int(last or size) + 1 - int(first))
        _Handler.sent += len(body) * (self.command == "GET")
        span = {"Content-Range": f"bytes {first}-{int(first) + len(body) - 1}/{size}"}
        return self._reply(206, body, span) if "Range" in self.headers else self._reply(200, body)

    def do_HEAD(self):
        self.do_GET()

    def _reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
