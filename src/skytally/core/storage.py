"""Folders, buckets and servers that may fail, and may have a password in their address."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from skytally.core.errors import InputError, SkyTallyError, StorageError
from skytally.core.redaction import URL_START
from skytally.core.redaction import without_passwords as without_passwords


@contextmanager
def storage_errors(place: object, fault: str, remedy: str) -> Iterator[None]:
    """Turn any library's error into a `StorageError` that shows no password."""
    try:
        yield
    except SkyTallyError:
        raise
    except Exception as error:  # each kind of store has errors of its own
        cause = str(getattr(error, "strerror", None) or error) or type(error).__name__
        detail = without_passwords(" ".join(cause.split()))[:160]
        raise StorageError(f"{place}: {fault} ({detail}); {remedy}") from None


def refuse_urls(*paths: object) -> None:
    """Refuse URLs where local paths are due, before a secret can end up in a file's name."""
    for path in paths:
        if isinstance(path, str | os.PathLike) and URL_START.search(str(path)):
            url = str(path).replace(" ", "%20")  # or its secret would seem to end at a space
            raise InputError(
                f"{url}: is a URL, which only an image may be; give a path on this machine"
            )


def modified_at(info: Mapping[str, Any]) -> float:
    """Return a file's time in seconds since 1970, from fsspec's info, whose key varies by store."""
    keys = ("mtime", "LastModified", "last_modified", "created")
    when = next((info[key] for key in keys if info.get(key)), 0)
    return when.timestamp() if isinstance(when, datetime) else float(when)
