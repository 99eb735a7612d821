"""Listing and pruning the item cache."""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import ByteSize, TypeAdapter, ValidationError

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.storage import modified_at

PAID = "replies"
FEATURES = "features"
UNFINISHED = "unfinished"
_ENTRY = re.compile(r"/(\w+)/[0-9a-f]{2}/[0-9a-f]{64}\.\w+(\.[0-9a-f]{32}\.partial)?")
_ENTRIES_FOR_A_SPARE = 50
_DAY = 24 * 60 * 60


class Entry(NamedTuple):
    written: float
    kind: str
    size: int
    path: str


def entries(cache: ItemCache, kind: str = "") -> list[Entry]:
    """List the entries, oldest first, leaving out files that SkyTally did not write."""
    with cache.errors():
        found = cache.files.find(f"{cache.root}/{kind}", detail=True)
    return sorted(
        Entry(modified_at(info), UNFINISHED if match[2] else match[1], info["size"], path)
        for path, info in found.items()
        if (match := _ENTRY.fullmatch(path.removeprefix(cache.root)))
    )


def surplus(
    oldest_first: Sequence[Entry], kinds: Collection[str], days: float | None, size: int | None
) -> Iterator[Entry]:
    """Yield the entries to delete so that none is older than `days` and all fit in `size` bytes.

    With no `kinds`, any entry may go but replies, which may have cost money.
    """
    left, now = sum(entry.size for entry in oldest_first), time.time()
    for entry in oldest_first:
        age = (now - entry.written) / _DAY
        if entry.kind == UNFINISHED:
            is_surplus = age > 1  # a younger one may still be being written
        else:
            over = (days is not None and age > days) or (size is not None and left > size)
            is_surplus = over and (entry.kind in kinds if kinds else entry.kind != PAID)
        if is_surplus:
            left -= entry.size
            yield entry


def remove(cache: ItemCache, unwanted: Sequence[Entry]) -> None:
    if unwanted:
        with cache.errors():
            cache.files.rm([entry.path for entry in unwanted])


def make_room_for_features(cache: ItemCache) -> None:
    """Remove the oldest dense features, so that one more view's 11 MB stay within their limit."""
    limit = os.environ.get("SKYTALLY_FEATURES_LIMIT") or "5GB"
    try:
        size = TypeAdapter(ByteSize).validate_python(limit)
    except ValidationError:
        raise InputError(f"SKYTALLY_FEATURES_LIMIT is {limit!r}; give a size, as in 5GB") from None
    if cache.room_for_features:
        cache.room_for_features -= 1
        return
    with cache.errors(), suppress(FileNotFoundError):  # another run may be doing the same
        stored = entries(cache, FEATURES)
        # Room for several, since a listing for each view would cost the square of their number.
        cache.room_for_features = len(stored) // _ENTRIES_FOR_A_SPARE
        room = (1 + cache.room_for_features) * max((entry.size for entry in stored), default=0)
        for entry in surplus(stored, [FEATURES], None, size - room):
            cache.files.rm_file(entry.path)
