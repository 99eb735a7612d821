"""URLs of images. Only the request for an image sees its user, password and query."""

import hashlib
import posixpath
import re
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from skytally.core.errors import InputError

_SCHEMES = ("http", "https", "s3")
# The parameters that change when S3, CloudFront, Google Cloud or Azure signs a URL again.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|signature|expires|policy|key-pair-id|(aws|google)access\w+"
    r"|sig|s[eprtv]|spr|sk\w+|(access_)?token",
    re.IGNORECASE,
)


def checked_url(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text := text.strip())
        if url.scheme in _SCHEMES and url.hostname and url.port != 0:
            return text
    raise InputError(
        f"{text}: not a URL that can be read; give a string that starts with https://, http:// "
        "or s3://, and percent-encode any password in it"
    )


def public_url(url: str) -> str:
    """The URL without its user, password, query and fragment."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def url_path(url: str) -> str:
    """The host and path as one absolute path, to name the image by."""
    parts = urlsplit(url)
    return posixpath.normpath(f"/{parts.hostname}/{unquote(parts.path)}")


def url_tags(urls: list[str]) -> list[str]:
    """Return short digests that tell URLs of one path apart, ignoring signatures if they can."""
    queries = [urlsplit(url).query for url in urls]
    unsigned = [
        str(sorted(pair for pair in parse_qsl(query, True) if not _SIGNING.fullmatch(pair[0])))
        for query in queries
    ]
    keys = [public_url(url) + query for url, query in zip(urls, unsigned, strict=True)]
    if len(set(keys)) < len(keys):
        keys = [public_url(url) + query for url, query in zip(urls, queries, strict=True)]
    return [hashlib.sha256(key.encode(errors="replace")).hexdigest()[:10] for key in keys]


def without_query(text: str, url: str) -> str:
    """Remove a URL's query from a message, also where GDAL quotes only its last part."""
    if not (query := urlsplit(url).query):
        return text
    text = text.replace(f"?{query}", "")
    tail = query.rpartition("/")[2]
    return re.sub(rf"(?<!\w){re.escape(tail)}(?!\w)", "", text) if "/" in query and tail else text
