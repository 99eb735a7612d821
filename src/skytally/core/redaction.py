"""Keeping the secrets of URLs out of errors, logs and stored files."""

import logging
import re
from typing import Any
from urllib.parse import urlsplit

# `Path` folds "//" into one separator. Only well-known schemes count then: a folder's name may
# end in a colon.
URL_START = re.compile(
    r"(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{1,31}://"
    r"|\b(?:https?|s?ftps?|s3a?|gc?s|az|abfss?)(?::/|:\\+)",
    re.IGNORECASE,
)
# Later words belong to a URL while they hold parameters, since a typed query may have spaces.
_WORD = re.compile(r'[^\s"<>]+(?: [^\s"<>&]*&[\w.-]+=[^\s"<>]*)*')
# A query with no scheme before it: libraries often quote only a URL's path or file name.
_LOOSE_QUERY = re.compile(r"\.[a-z]\w{1,7}(\?)[\w%]|[/.][^/.?]*(\?)[\w.%-]+=", re.IGNORECASE)
_PUNCTUATION = ".,:;!?'`)]}"
_MLFLOW_PAGE = re.compile(r"/experiments/\d+/runs/[0-9a-f]+")
# The others log the URLs that we give them.
_LOGGERS = ("skytally", "rasterio", "pyogrio", "openai", "httpx", "httpx2")


def without_passwords(text: str) -> str:
    """Remove the user, password, query and fragment of each URL in the text."""
    return _WORD.sub(lambda word: _redact_word(word[0]), text)


def redact_exception(error: BaseException | None) -> None:
    """Remove URLs' secrets from an exception and from those that it was raised after."""
    while error is not None:
        # An `OSError` prints its file name, and GDAL's errors make their arguments of `errmsg`.
        for name in ("filename", "errmsg"):
            if isinstance(text := getattr(error, name, None), str):
                setattr(error, name, without_passwords(text))
        arguments = tuple(without_passwords(a) if isinstance(a, str) else a for a in error.args)
        BaseException.args.__set__(error, arguments)  # type: ignore[attr-defined]
        error = error.__context__


def _redact_word(word: str) -> str:
    body = word.rstrip(_PUNCTUATION)
    kept, rest = "", body
    while start := URL_START.search(rest):
        kept += rest[: start.end()]
        rest = _without_credentials(start[0], rest[start.end() :])
    kept += rest
    if query := _LOOSE_QUERY.search(kept):
        kept = kept[: query.start(query.lastindex or 0)]
    return kept + word[len(body) :]


def _without_credentials(scheme: str, address: str) -> str:
    """The host, port and path of what follows a URL's scheme."""
    while True:
        # The parser refuses some hosts, so it gets a copy of the same length without brackets.
        parts = urlsplit("//" + re.sub(r"[^!-~]|[\[\]]", "_", address))
        end = len(parts.netloc)
        host = address[:end].rpartition("@")[2]
        name, colon, port = re.sub(r"^\[.*\]", "", host).partition(":")
        # A password with a raw "/", "?" or "#" ends the host early, and reads as a bad port.
        # In a database's URL, it may even look like a good one.
        unparsed = colon and (not port.isdecimal() or "sql" in scheme)
        if unparsed and "@" in address[end:]:
            address = address[end:].partition("@")[2]
        elif colon and not port.isdecimal() and not parts.path:
            return name  # a quotation that was cut short within the password
        else:
            page = f"#{parts.fragment}" if _MLFLOW_PAGE.fullmatch(parts.fragment) else ""
            return host + address[end : end + len(parts.path)] + page


def _redact_log_records() -> None:
    """A filter on our logger would not see the records of its children."""
    make_record = logging.getLogRecordFactory()

    def redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if str(record.name).partition(".")[0] in _LOGGERS:
            message = record.getMessage()
            if (redacted := without_passwords(message)) != message:
                record.msg, record.args = redacted, ()
        return record

    logging.setLogRecordFactory(redacted_record)


_redact_log_records()
