"""Where an image is stored: its URL, or the sidecar files that GDAL reads beside it."""

import hashlib
import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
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


_WORLD_FILES = (
    *(".wld", ".tfw", ".tifw", ".tiffw", ".gfw", ".gtiffw", ".gifw", ".j2w", ".jp2w", ".nfw"),
    *(".jgw", ".jpgw", ".jpegw", ".jfw", ".jfifw", ".pgw", ".pngw", ".bpw", ".bmpw", ".wpw"),
    *(".webpw", ".blw", ".bqw", ".igw"),
)
_OVERVIEWS_AND_MASKS = (".ovr", ".rrd", ".rde", ".aux", ".msk")
# ERDAS keeps the pixels of a large image in its .ige file.
_SUFFIXES = (".aux.xml", ".prj", ".hdr", ".ige", *_OVERVIEWS_AND_MASKS, *_WORLD_FILES)


def is_sidecar_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def sidecars_of(image: Path) -> list[Path]:
    endings = [spelling for suffix in _SUFFIXES for spelling in (suffix, suffix.upper())]
    names = [start + ending for start in (image.name, image.stem) for ending in endings]
    beside = (os.path.join(image.parent, name) for name in dict.fromkeys(names))
    return [Path(path) for path in beside if os.path.isfile(path)]
